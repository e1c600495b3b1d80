//! Settings that may hold a password, such as a command's arguments. A run stores them only as hashes
//! under a key that is in a Secret.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::cluster::{Api, hash_key, retry_for};
use crate::common::redact::keyed_hash;
use crate::drill::Drill;
use crate::journal::RunHeader;
use crate::supervisor::RunContext;

/// A cluster that cannot serve Secrets may still need its rollback, so a resume goes on without the key.
const RETRY_LIMIT: Duration = Duration::from_secs(2);

/// By drill-file key. `None` if there is nothing to hide, or the key cannot be had.
pub async fn hash_settings(context: &RunContext, api: &Api) -> Option<BTreeMap<String, String>> {
    let hidden = Some(context.drill.secret_settings()).filter(|hidden| !hidden.is_empty())?;
    let key = context.hash_key(api, RETRY_LIMIT).await.ok()?;
    let hash = |(name, value): (String, String)| {
        (name, keyed_hash::hash_with_key_id(&key, value.as_bytes()))
    };
    Some(hidden.into_iter().map(hash).collect())
}

/// The key of the first that the drill has changed since the run began.
pub async fn first_changed_setting(drill: &Drill, api: &Api, stored: &RunHeader) -> Option<String> {
    if stored.setting_hashes.is_empty() {
        return None;
    }
    let key = retry_for(RETRY_LIMIT, || hash_key::read(api)).await.ok()??;
    let differs = |(name, value): &(String, String)| {
        let hash = stored.setting_hashes.get(name);
        hash.and_then(|hash| keyed_hash::matches(hash, &key, value.as_bytes())) == Some(false)
    };
    drill.secret_settings().into_iter().find(differs).map(|(name, _)| name)
}
