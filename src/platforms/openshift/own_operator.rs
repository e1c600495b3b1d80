//! The ClusterOperator that shows the daemon in `oc get clusteroperators`.

use serde_json::{Value, json};

use super::operators::OWN_OPERATOR;
use super::{CLUSTER_OPERATORS, ClusterOperator};
use crate::cluster::effect::Write;
use crate::cluster::objects::{Conditions, OWN_NAMESPACE, our_metadata};
use crate::common::time::format_time;
use crate::platforms::OwnStatus;

/// The desired status. A condition keeps its transition time for as long as its value is the same.
fn desired_status(
    conditions: &Conditions,
    OwnStatus { version, problem, now }: OwnStatus,
) -> Value {
    let condition = |kind: &str, value: bool, why: Option<&str>| {
        let since = conditions
            .with_status(kind, value)
            .and_then(|condition| condition.last_transition_time);
        let mut condition = json!({
            "type": kind, "status": if value { "True" } else { "False" },
            "reason": if why.is_some() { "CannotRecord" } else { "AsExpected" },
            "lastTransitionTime": format_time(since.unwrap_or(now)),
        });
        if let Some(why) = why {
            condition["message"] = why.into();
        }
        condition
    };
    json!({
        "conditions": [
            condition("Available", true, None),
            condition("Degraded", problem.is_some(), problem),
            condition("Progressing", false, None),
            condition("Upgradeable", true, None),
        ],
        "versions": [{"name": "operator", "version": version}],
        "relatedObjects": [{"group": "", "resource": "namespaces", "name": OWN_NAMESPACE}],
    })
}

pub fn create_or_update_write(current: Option<&ClusterOperator>, own: OwnStatus) -> Option<Write> {
    let source = CLUSTER_OPERATORS.clone();
    let name = OWN_OPERATOR.to_owned();
    let mut body = json!({
        "apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "metadata": our_metadata(OWN_OPERATOR), "spec": {},
    });
    let Some(current) = current else { return Some(Write::Create { source, name, body }) };
    let wanted = desired_status(&current.status.conditions, own);
    let mut stored: Value = serde_json::from_str(current.metadata.json.as_deref()?).ok()?;
    let mut found = stored.get_mut("status").map(Value::take).unwrap_or_default();
    found.as_object_mut().into_iter().for_each(|found| found.retain(|_, value| !value.is_null()));
    if found == wanted {
        return None;
    }
    body["metadata"]["resourceVersion"] = current.metadata.resource_version.as_str().into();
    body["status"] = wanted;
    Some(Write::ReplaceStatus { source, name, body })
}
