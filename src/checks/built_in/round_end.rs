//! What the built-in checks judge.

use jiff::Timestamp;

use crate::config::DrillSettings;
use crate::faults::ConfiguredFault;
use crate::journal::{Round, Run};
use crate::targets::CheckNames;

#[derive(Clone, Copy)]
pub struct RoundEnd<'a> {
    pub settings: &'a DrillSettings,
    pub names: &'a CheckNames,
    pub faults: &'a [ConfiguredFault],
    pub run: &'a Run,
    pub round: &'a Round,
    pub now: Timestamp,
}
