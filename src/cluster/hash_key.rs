//! The key with which a run hashes values that may be secret.

use serde_json::{Value, json};

use super::objects::{Collection, KEY_SECRET, OWN_NAMESPACE, our_metadata};
use super::{Api, ApiError, ApiResult};

fn secrets() -> Collection {
    Collection::SECRETS.within(OWN_NAMESPACE)
}

fn key_in(secret: Value) -> ApiResult<String> {
    let key = secret["data"]["key"].as_str().filter(|key| !key.is_empty());
    key.map(str::to_owned)
        .ok_or_else(|| ApiError::Malformed(format!("Secret {KEY_SECRET} has no key")))
}

pub async fn read(api: &Api) -> ApiResult<Option<String>> {
    api.find(secrets().get(KEY_SECRET)).await?.map(key_in).transpose()
}

pub async fn delete(api: &Api) -> ApiResult<()> {
    api.call_if_exists(secrets().delete(KEY_SECRET)).await.map(drop)
}

/// Stores `new_key` unless there is a key already. A Secret keeps the key out of every file, outlasts
/// the process, and is deleted by the clean-up.
pub async fn read_or_create(api: &Api, new_key: &str) -> ApiResult<String> {
    if let Some(key) = read(api).await? {
        return Ok(key);
    }
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": our_metadata(KEY_SECRET), "data": {"key": new_key}});
    key_in(api.call(secrets().create(&secret)).await.map_err(ApiError::retry_conflict)?)
}
