//! Kubernetes Events.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::lease;
use super::objects::{OWN_NAMESPACE, our_metadata};
use crate::common::text::truncate;
use crate::common::time::format_time;

pub const OUR_LEASE: [&str; 4] = ["coordination.k8s.io/v1", "Lease", OWN_NAMESPACE, lease::NAME];

pub fn event_json(
    [api_version, kind, namespace, subject]: [&str; 4],
    name: &str,
    reason: &str,
    warning: bool,
    message: &str,
    at: Timestamp,
) -> Value {
    let about =
        json!({"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": subject});
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": our_metadata(name), "involvedObject": about,
        "reason": reason, "message": truncate(message), "type": if warning { "Warning" } else { "Normal" },
        "source": {"component": "upheaval"}, "count": 1, "firstTimestamp": format_time(at), "lastTimestamp": format_time(at),
    })
}
