//! The ClusterOperator that shows the daemon in `oc get clusteroperators`.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Api, Collection, Error, HOME, our_metadata};
use crate::drill::{health::operators::OWN_OPERATOR, objects::ClusterOperator, time::stamp};

/// The status that it should have. A condition keeps its transition time while its value stays.
fn status(current: &ClusterOperator, version: &str, broken: Option<&str>, now: Timestamp) -> Value {
    let condition = |kind: &str, value: bool, why: Option<&str>| {
        let since =
            current.status.conditions.when(kind, value).and_then(|it| it.last_transition_time);
        let mut condition = json!({
            "type": kind, "status": if value { "True" } else { "False" },
            "reason": if why.is_some() { "CannotRecord" } else { "AsExpected" },
            "lastTransitionTime": stamp(since.unwrap_or(now)),
        });
        if let Some(why) = why {
            condition["message"] = why.into();
        }
        condition
    };
    json!({
        "conditions": [
            condition("Available", true, None),
            condition("Degraded", broken.is_some(), broken),
            condition("Progressing", false, None),
            condition("Upgradeable", true, None),
        ],
        "versions": [{"name": "operator", "version": version}],
        "relatedObjects": [{"group": "", "resource": "namespaces", "name": HOME}],
    })
}

/// The one write that brings it closer to what it should be, if any is needed.
pub fn correction(
    current: Option<&ClusterOperator>,
    version: &str,
    broken: Option<&str>,
    now: Timestamp,
) -> Option<super::Call> {
    let mut object = json!({
        "apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "metadata": our_metadata(OWN_OPERATOR), "spec": {},
    });
    let Some(current) = current else { return Some(Collection::OPERATORS.create(&object)) };
    let wanted = status(current, version, broken, now);
    let mut stored: Value = serde_json::from_str(current.metadata.wire.as_deref()?).ok()?;
    let mut found = stored.get_mut("status").map(Value::take).unwrap_or_default();
    found.as_object_mut().into_iter().for_each(|found| found.retain(|_, value| !value.is_null()));
    if found == wanted {
        return None;
    }
    object["metadata"]["resourceVersion"] = current.metadata.resource_version.as_str().into();
    object["status"] = wanted;
    Some(Collection::OPERATORS.replace(&format!("{OWN_OPERATOR}/status"), &object))
}

/// Whether there was one.
pub async fn remove(api: &Api) -> Result<bool, Error> {
    Ok(api.find::<IgnoredAny>(Collection::OPERATORS.delete(OWN_OPERATOR)).await?.is_some())
}
