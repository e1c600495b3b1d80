//! `pause`, `unpause` and `abort`: switches in a ConfigMap that the drill watches.

use serde::de::IgnoredAny;
use serde_json::json;

use super::objects::{CONTROL_MAP, Collection, OWN_NAMESPACE, our_config_map};
use super::{Api, ApiResult};

/// Turns the switch `key` on for the run `uid`, or off if `uid` is `None`.
pub async fn set_control_key(api: &Api, key: &str, uid: Option<&str>) -> ApiResult<()> {
    let collection = Collection::CONFIG_MAPS.within(OWN_NAMESPACE);
    let patch = collection.merge(CONTROL_MAP, &json!({"data": {key: uid}}));
    let create = collection.create(&our_config_map(CONTROL_MAP, json!({key: uid})));
    if api.call_if_exists(patch.clone()).await?
        || uid.is_none()
        || api.create_if_absent(create).await?
    {
        return Ok(());
    }
    // Someone else created the ConfigMap between our two requests.
    api.call::<IgnoredAny>(patch).await.map(drop)
}
