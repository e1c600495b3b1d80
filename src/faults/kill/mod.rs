//! `kill`: a process of the control plane dies, and releases no lease.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FaultKind;
use super::node_script::{NodeScript, ScriptFault, read_script_fault, script};
use crate::config::{ControlPlaneProcess, schema_of};

pub static KIND: FaultKind = FaultKind {
    name: "kill",
    ongoing: "killing a process on",
    read: read_script_fault::<Kill>,
    schema: schema_of::<ScriptFault<Kill>>,
    proof: "a new process",
    modes: &[],
};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Kill {
    /// The process that gets SIGKILL.
    process: ControlPlaneProcess,
}

impl NodeScript for Kill {
    const SCRIPT: &'static str = script!("../node_script/process.sh", "kill.sh");

    fn describe(&self) -> String {
        format!("{} killed", self.process.name())
    }

    fn process(&self) -> Option<ControlPlaneProcess> {
        Some(self.process)
    }
}
