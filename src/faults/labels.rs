//! What messages, checks and random streams call a fault.

use jiff::Timestamp;

use super::reboot;
use crate::common::time::{between, format_duration};
use crate::journal::{CheckId, CheckResult, FaultRecord, Round, Verdict};

pub struct FaultLabels {
    /// Any one occurrence, such as `fault freeze`.
    pub noun: String,
    /// Joins that to a node or a pod.
    preposition: &'static str,
    /// Begins the names of its random streams. It never changes, since seeds repeat runs.
    pub stream_prefix: String,
    /// The check that one occurrence was proven, and the check that what it hit came back.
    pub proven: CheckLabel,
    pub recovered: CheckLabel,
}

pub struct CheckLabel {
    pub id: CheckId,
    junit_name: String,
}

impl CheckLabel {
    fn new(id: impl Into<String>, junit_name: impl Into<String>) -> Self {
        Self { id: CheckId::Named(id.into()), junit_name: junit_name.into() }
    }

    pub fn into_check_result(self, result: Verdict, message: String) -> CheckResult {
        CheckResult::new(self.id, &self.junit_name, result, message)
    }
}

impl FaultLabels {
    pub fn for_name(name: &str) -> Self {
        // The fault of that name has check IDs, JUnit names and random streams that pipelines rely on.
        if name == reboot::KIND.name {
            return Self {
                noun: name.to_owned(),
                preposition: "of",
                stream_prefix: String::new(),
                proven: CheckLabel::new("rebootsProven", "[upheaval] A reboot is proven"),
                recovered: CheckLabel::new("nodesReturn", "[upheaval] Rebooted nodes come back"),
            };
        }
        Self {
            noun: format!("fault {name}"),
            preposition: "on",
            stream_prefix: format!("{name}/"),
            proven: CheckLabel::new(
                format!("fault-proven/{name}"),
                format!("[upheaval] Fault {name} is proven"),
            ),
            recovered: CheckLabel::new(
                format!("fault-recovered/{name}"),
                format!("[upheaval] The cluster recovers from fault {name}"),
            ),
        }
    }

    /// One occurrence, such as `fault freeze on master-1`.
    pub fn title(&self, place: &str) -> String {
        format!("{} {} {place}", self.noun, self.preposition)
    }
}

/// How our latest fault stands to something that happened between these two times.
pub fn describe_nearest_fault(round: &Round, from: Timestamp, to: Timestamp) -> String {
    let earlier = round.faults.iter().filter(|fault| fault.requested <= to && !fault.never_acted());
    let ended = |fault: &FaultRecord| fault.end.as_ref().map_or(Timestamp::MAX, |end| end.at);
    let Some(nearest) = earlier.max_by_key(|fault| ended(fault)) else {
        return "no fault of ours came before it".to_owned();
    };
    let title = FaultLabels::for_name(&nearest.name).title(&nearest.intent.victim_name());
    if ended(nearest) >= from {
        return format!("our {title} was in flight");
    }
    format!("our {title} had ended {} before", format_duration(between(ended(nearest), to)))
}
