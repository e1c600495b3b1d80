//! `kill`: a process of the control plane dies, and releases no lease.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::FaultKind;
use super::node_script::{ControlPlaneProcess, NodeScript, ScriptFault, read_script, script};
use crate::cluster::snapshot::Source;
use crate::config::{DurationRange, schema_of};
use crate::health::guard::Footprint;

pub static KIND: FaultKind = FaultKind {
    name: "kill",
    ongoing: "killing a process on",
    read: read_script::<Kill>,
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

    fn mode(&self) -> &'static str {
        self.process.name()
    }

    fn duration(&self) -> Option<DurationRange> {
        None
    }

    fn footprint(&self) -> Footprint {
        self.process.footprint()
    }

    fn pods_that_recover(&self) -> Option<Source> {
        self.process.pods()
    }
}
