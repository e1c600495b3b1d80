//! `kill` with `process`: a process of the control plane.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::ControlPlaneProcess;
use crate::faults::node_script::{NodeScript, script};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct KillProcess {
    /// The process of the control plane that gets SIGKILL.
    process: ControlPlaneProcess,
}

impl NodeScript for KillProcess {
    const SCRIPT: &'static str = script!("../node_script/process.sh", "kill.sh");

    fn describe(&self) -> String {
        format!("{} killed", self.process.name())
    }

    fn process(&self) -> Option<ControlPlaneProcess> {
        Some(self.process)
    }
}
