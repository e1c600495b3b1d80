//! A drill after validation: flags and defaults applied, no bad value left.

use std::{fmt, path::PathBuf, time::Duration};

use jiff::{civil, tz::TimeZone};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq)]
pub struct Drill {
    pub name: String,
    pub seed: Option<u64>,
    pub cluster_id: Option<String>,
    /// A label selector for the nodes that vote in etcd, where their roles do not tell.
    pub voters: Option<String>,
    pub upgrade: Upgrade,
    pub rollback: Option<Rollback>,
    pub reboots: Option<Reboots>,
    /// The two API probes first, then the user's.
    pub probes: Vec<Probe>,
    pub repeat: Option<Repeat>,
    pub notify: Vec<Notify>,
    pub audit: AuditMode,
    pub publish_operator: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Upgrade {
    pub subject: Subject,
    pub force: bool,
    pub accept_timeout: Duration,
    pub timeout: Duration,
    pub expect_within: Option<Duration>,
    pub pool_timeout: Duration,
    pub settle: Duration,
    pub settle_timeout: Duration,
    pub on_failure: OnFailure,
}

/// What is upgraded. Neither list is empty.
#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    Releases(Vec<Hop>),
    Workloads(Vec<Workload>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hop {
    /// Without a leading `v`.
    Version(String),
    Image(String),
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Version(text) | Self::Image(text)) = self;
        f.write_str(text)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Workload {
    pub id: WorkloadId,
    /// New image by container name; not empty.
    pub images: std::collections::BTreeMap<String, String>,
    pub stage: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkloadId {
    pub kind: WorkloadKind,
    pub namespace: String,
    pub name: String,
}

impl WorkloadId {
    /// Whether `rollback.at.operator` or `reboots.during` means this workload.
    pub fn answers_to(&self, name: &str) -> bool {
        name == self.name
            || name == format!("{}/{}", self.namespace, self.name)
            || name == self.to_string()
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.kind.name(), self.namespace, self.name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    /// As the API spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Leave,
    Rollback,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Rollback {
    /// Absent only with `on_budget_breach`.
    pub at: Option<RollbackAt>,
    pub force: bool,
    pub on_budget_breach: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RollbackAt {
    /// 1 to 100.
    Percent(u8),
    Random,
    /// An operator's name, or a workload's id in full.
    Operator(String),
    Sweep,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Reboots {
    pub mode: ModeChoice,
    pub delay: Span,
    pub cooldown: Span,
    /// Shorter than `recovery_timeout`, so that nothing fires after its outcome was declared.
    pub start_timeout: Duration,
    pub recovery_timeout: Duration,
    pub image: Option<String>,
    pub namespace: String,
    /// A valid, non-empty label selector.
    pub selector: Option<String>,
    /// Operators' names, or workloads' ids in full.
    pub during: Vec<String>,
    pub max: Option<u32>,
    pub allow_quorum_loss: bool,
    /// A program and its arguments; not empty.
    pub command: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ModeChoice {
    Always(RebootMode),
    Mixed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RebootMode {
    Graceful,
    Force,
}

impl fmt::Display for RebootMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Graceful => "graceful",
            Self::Force => "force",
        })
    }
}

/// An inclusive range with `min <= max`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub min: Duration,
    pub max: Duration,
}

pub const API_PROBE_NEW: &str = "kube-api-new-connections";
pub const API_PROBE_REUSED: &str = "kube-api-reused-connections";

#[derive(Debug, Clone, PartialEq)]
pub struct Probe {
    pub name: String,
    pub kind: ProbeKind,
    /// The most outage allowed in one round.
    pub budget: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ProbeKind {
    ApiNewConnections,
    ApiReusedConnections,
    Http(HttpProbe),
}

#[derive(Debug, Clone, PartialEq)]
pub struct HttpProbe {
    /// Absolute, http or https, without user information.
    pub url: http::Uri,
    /// In place of 200 to 399.
    pub expect_status: Option<u16>,
    /// Text that the body must contain.
    pub expect_body: Option<String>,
    pub ca_file: Option<PathBuf>,
    /// The variable that holds a bearer token.
    pub token_from: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Repeat {
    /// `None` is forever.
    pub times: Option<u64>,
    pub pause: Duration,
    pub stop_on_failure: bool,
    /// How long an unhealthy cluster is waited for before a round.
    pub wait_timeout: Duration,
    /// How many finished rounds stay in the journal and the reports.
    pub keep: usize,
    pub windows: Vec<Window>,
}

/// Opens at `from` on each of `days`. When `to` is not after `from`, it closes on the next day.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub days: Vec<civil::Weekday>,
    pub from: civil::Time,
    pub to: civil::Time,
    pub zone: TimeZone,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notify {
    /// The variable that holds the URL.
    pub url_from: String,
    pub format: NotifyFormat,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotifyFormat {
    Json,
    Slack,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AuditMode {
    Warn,
    Fail,
    Off,
}
