//! `freeze`: a process of the control plane hangs, with its connections open.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FaultKind;
use super::node_script::{NodeScript, ScriptFault, read_script_fault, script};
use crate::config::{
    As, ControlPlaneProcess, DurationRange, RangeText, schema_of, seconds_between,
};

pub static KIND: FaultKind = FaultKind {
    name: "freeze",
    ongoing: "freezing",
    read: read_script_fault::<Freeze>,
    schema: schema_of::<ScriptFault<Freeze>>,
    proof: "a process that was seen stopped, then running",
    modes: &[],
};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct Freeze {
    /// The process that gets SIGSTOP.
    process: ControlPlaneProcess,
    /// Until SIGCONT.
    #[serde(default = "seconds_between::<30, 30>", with = "As::<RangeText>")]
    duration: DurationRange,
}

impl NodeScript for Freeze {
    const SCRIPT: &'static str = script!("../node_script/process.sh", "freeze.sh");

    fn describe(&self) -> String {
        format!("{} frozen", self.process.name())
    }

    fn process(&self) -> Option<ControlPlaneProcess> {
        Some(self.process)
    }

    fn duration(&self) -> Option<DurationRange> {
        Some(self.duration)
    }
}
