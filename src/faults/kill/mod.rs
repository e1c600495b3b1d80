//! `kill`: a process dies, and releases no lease. It is one of the control plane's, or a pod's.

mod pod;
mod process;

use std::sync::Arc;

use serde_json::{Value, json};

use self::pod::KillPod;
use self::process::KillProcess;
use super::node_script::{ScriptFault, read_script_fault};
use super::{Fault, FaultKind, read_fault};
use crate::config::{Field, KeyError, merge_schema, schema_of};

pub static KIND: FaultKind = FaultKind {
    name: "kill",
    ongoing: "killing a process on",
    read,
    schema,
    proof: "a new process",
    modes: &[],
};

fn read(section: &Field) -> Result<Arc<dyn Fault>, KeyError> {
    match (section.get("pods"), section.get("process")) {
        (None, Some(_)) => read_script_fault::<KillProcess>(section),
        (Some(_), _) if let Some(key) = section.get("process").or(section.get("target")) => {
            let cause = "`pods` already says which process is killed, and where";
            Err(key.refuse(cause, "remove this key, or `pods`"))
        }
        (Some(_), _) => read_fault::<KillPod>(section),
        (None, None) => {
            let fix =
                "add one, like `process: etcd` or `pods: {namespace: ops, selector: app=operator}`";
            Err(section.refuse("`process` or `pods` is missing", fix))
        }
    }
}

fn schema() -> Value {
    let mut schema = schema_of::<ScriptFault<KillProcess>>();
    merge_schema(&mut schema, schema_of::<KillPod>());
    let either = json!([{"required": ["process"]}, {"required": ["pods"]}]);
    json_patch::merge(&mut schema, &json!({"required": null, "oneOf": either}));
    schema
}
