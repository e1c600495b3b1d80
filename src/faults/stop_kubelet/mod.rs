//! `stop-kubelet`: a node falls silent, while its containers go on. Nothing on it is restarted or
//! reported meanwhile, so the guard counts the whole node as down.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FaultKind;
use super::node_script::{NodeScript, ScriptFault, read_script_fault, script};
use crate::config::{As, DurationRange, Field, KeyError, RangeText, schema_of, seconds_between};

pub static KIND: FaultKind = FaultKind {
    name: "stop-kubelet",
    ongoing: "stopping the kubelet of",
    read: read_script_fault::<StopKubelet>,
    schema: schema_of::<ScriptFault<StopKubelet>>,
    proof: "a node lease that stood still",
    modes: &[],
};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct StopKubelet {
    /// Until it is started again. At least 30s.
    #[serde(default = "seconds_between::<120, 120>", with = "As::<RangeText>")]
    duration: DurationRange,
}

impl NodeScript for StopKubelet {
    const SCRIPT: &'static str = script!("stop_kubelet.sh");
    const STOPS_THE_NODE_LEASE: bool = true;

    fn validate(&self, section: &Field) -> Result<(), KeyError> {
        if self.duration.min < Duration::from_secs(30) {
            let cause =
                "a kubelet renews its lease every 10s, so a stop this short could not be proven";
            return Err(section.key("duration").refuse(cause, "give it 30s or more"));
        }
        Ok(())
    }

    fn describe(&self) -> String {
        "the kubelet stopped".to_owned()
    }

    fn duration(&self) -> Option<DurationRange> {
        Some(self.duration)
    }
}
