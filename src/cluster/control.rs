//! `pause`, `unpause` and `abort`: switches in a ConfigMap that the drill watches.

use serde::de::IgnoredAny;
use serde_json::json;

use super::{Api, Error, checkpoint, our_metadata};

pub const NAME: &str = "upheaval-control";

/// Turns the switch `key` on for the run `uid`, or off.
pub async fn set(api: &Api, key: &str, uid: Option<&str>) -> Result<(), Error> {
    let collection = checkpoint::collection();
    let patch = json!({"data": {key: uid}});
    if api.find::<IgnoredAny>(collection.merge(NAME, &patch)).await?.is_some() || uid.is_none() {
        return Ok(());
    }
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": our_metadata(NAME), "data": {key: uid}});
    match api.call::<IgnoredAny>(collection.create(&map)).await {
        Err(error) if error.is_conflict() => {
            api.call::<IgnoredAny>(collection.merge(NAME, &patch)).await.map(drop)
        }
        created => created.map(drop),
    }
}
