//! Every key of the drill file, with its default. The reader and the JSON Schema both follow it.

pub(super) struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub absent: Absent,
    pub about: &'static str,
}

/// What it means when a key is left out.
pub(super) enum Absent {
    Unset,
    Refused,
    Default(&'static str),
}

pub(super) enum Shape {
    Text,
    Name,
    Variable,
    Switch,
    Whole { min: u64, max: u64 },
    Times,
    Duration,
    Range,
    TimeOfDay,
    Choice(&'static [&'static str]),
    Audit,
    Release,
    RollbackPoint,
    Images,
    Command,
    OneOrMore(&'static Shape),
    Section(&'static [Key]),
    Sections(&'static [Key]),
}

use Absent::{Default, Refused, Unset};
use Shape::*;

const fn key(name: &'static str, shape: Shape, absent: Absent, about: &'static str) -> Key {
    Key { name, shape, absent, about }
}

pub(super) const API_VERSION: &str = "upheaval/v1";
pub(super) const WORKLOAD_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
pub(super) const ON_FAILURE: [&str; 2] = ["leave", "rollback"];
pub(super) const MODES: [&str; 3] = ["graceful", "force", "mixed"];
pub(super) const FORMATS: [&str; 2] = ["json", "slack"];
pub(super) const AUDIT_MODES: [&str; 3] = ["warn", "fail", "off"];
#[rustfmt::skip]
pub(super) const DAYS: [&str; 14] = [
    "mon", "tue", "wed", "thu", "fri", "sat", "sun",
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday",
];

const COUNT: Shape = Whole { min: 1, max: u32::MAX as u64 };

#[rustfmt::skip]
pub(super) const DRILL: &[Key] = &[
    key("apiVersion", Choice(&[API_VERSION]), Default(API_VERSION), "The format of this file."),
    key("kind", Choice(&["Drill"]), Default("Drill"), "What this file describes."),
    key("name", Name, Refused, "Names the drill in reports, and its output folder."),
    key("seed", Whole { min: 0, max: u64::MAX }, Unset, "Repeats a run's random choices. Drawn and recorded if left out."),
    key("cluster", Section(CLUSTER), Unset, "Which cluster the drill is for, and which of its nodes vote."),
    key("upgrade", Section(UPGRADE), Unset, "What is upgraded, and how long it may take. Required unless --to-image is given."),
    key("rollback", Section(ROLLBACK), Unset, "When to turn back. No rollback if left out."),
    key("reboots", Section(REBOOTS), Unset, "Reboots during the upgrade. None if left out; {} for the defaults."),
    key("probes", Sections(PROBE), Unset, "HTTP endpoints to watch for outages, and budgets for the API probes."),
    key("repeat", Section(REPEAT), Unset, "Runs the drill again and again."),
    key("notify", Sections(NOTIFY), Unset, "Webhooks called at the start, the rollback and the verdict."),
    key("audit", Audit, Default("warn"), "What findings of the DaemonSet audit do to the verdict."),
    key("publishOperator", Switch, Default("false"), "Keeps a ClusterOperator named upheaval while the drill runs."),
];

#[rustfmt::skip]
const CLUSTER: &[Key] = &[
    key("id", Text, Unset, "ClusterVersion's clusterID, or the UID of kube-system. Any other cluster is refused."),
    key("voters", Text, Unset, "A label selector for the nodes that vote in etcd. If left out: told from their roles and pods."),
];

#[rustfmt::skip]
const UPGRADE: &[Key] = &[
    key("to", OneOrMore(&Release), Unset, "A version, a release image, or a list of them to go through in order."),
    key("workloads", Sections(WORKLOAD), Unset, "Workloads to give new images, in place of `to`."),
    key("force", Switch, Default("false"), "Waives the release's signature and preconditions."),
    key("acceptTimeout", Duration, Default("10m"), "For the cluster to accept a request."),
    key("timeout", Duration, Default("150m"), "For the upgrade, and again for the rollback."),
    key("expectWithin", Duration, Unset, "A slower upgrade fails one check, and the drill goes on."),
    key("poolTimeout", Duration, Default("30m"), "For machine config pools, after completion."),
    key("settle", Duration, Default("5m"), "How long the cluster must stay healthy at the end."),
    key("settleTimeout", Duration, Unset, "To get that unbroken period. If left out: 30m, or settle plus 25m if longer."),
    key("onFailure", Choice(&ON_FAILURE), Default("leave"), "What to do with an upgrade that failed."),
];

#[rustfmt::skip]
const WORKLOAD: &[Key] = &[
    key("kind", Choice(&WORKLOAD_KINDS), Refused, "The workload's kind."),
    key("namespace", Text, Refused, "The workload's namespace."),
    key("name", Text, Refused, "The workload's name."),
    key("images", Images, Refused, "New images by container name, init containers included."),
    key("stage", Whole { min: 0, max: u32::MAX as u64 }, Unset, "Equal stages go together, lower ones first. If left out: the order listed."),
];

#[rustfmt::skip]
const ROLLBACK: &[Key] = &[
    key("at", RollbackPoint, Unset, "1% to 100%, random, sweep, or {operator: NAME}."),
    key("force", Switch, Default("true"), "Waives the cluster's preconditions for the rollback."),
    key("onBudgetBreach", Switch, Default("false"), "Rolls back as soon as a probe exceeds its budget."),
];

#[rustfmt::skip]
pub(super) const AT_OPERATOR: &[Key] = &[
    key("operator", Text, Refused, "Rolls back once this operator or workload is updated."),
];

#[rustfmt::skip]
const REBOOTS: &[Key] = &[
    key("mode", Choice(&MODES), Default("graceful"), "A clean shutdown, a hard reset, or either by chance."),
    key("delay", Range, Default("0s..90s"), "Before each reboot."),
    key("cooldown", Range, Default("5m..15m"), "After each reboot, counted from its start."),
    key("startTimeout", Duration, Unset, "A reboot that starts later does nothing. If left out: 60s, or half of recoveryTimeout if shorter."),
    key("recoveryTimeout", Duration, Default("20m"), "For the node to be Ready with a new boot ID."),
    key("image", Text, Unset, "The reboot pod's image, which needs a POSIX shell."),
    key("namespace", Text, Default("upheaval"), "Where reboot pods are created."),
    key("selector", Text, Unset, "A label selector for the nodes. If left out: the control plane."),
    key("during", OneOrMore(&Text), Unset, "Reboots only while one of these operators or workloads is updating."),
    key("max", COUNT, Unset, "The most reboots in a round."),
    key("allowQuorumLoss", Switch, Default("false"), "Lifts the guard that protects etcd's quorum."),
    key("command", Command, Unset, "A program and its arguments, with {node} and optionally {mode}, run in place of the pod."),
];

#[rustfmt::skip]
const PROBE: &[Key] = &[
    key("name", Name, Refused, "The probe's name. kube-api stands for both API probes."),
    key("url", Text, Unset, "An http or https URL. Required, except for the API probes."),
    key("budget", Duration, Unset, "The most outage allowed in a round."),
    key("expectStatus", Whole { min: 200, max: 599 }, Unset, "The one good status. If left out: 200 to 399."),
    key("expectBody", Text, Unset, "Text that the body must contain."),
    key("caFile", Text, Unset, "PEM certificates to trust, relative to this file."),
    key("tokenFrom", Variable, Unset, "The environment variable that holds a bearer token."),
];

#[rustfmt::skip]
const REPEAT: &[Key] = &[
    key("times", Times, Refused, "A number, or forever."),
    key("pause", Duration, Default("0s"), "Between rounds."),
    key("stopOnFailure", Switch, Default("true"), "Ends the drill at the first failed round."),
    key("waitTimeout", Duration, Default("30m"), "How long an unhealthy cluster is waited for before a round."),
    key("keep", COUNT, Default("20"), "How many finished rounds stay in the journal and the reports."),
    key("windows", Sections(WINDOW), Unset, "When rounds and reboots may start. If left out: at any time."),
];

#[rustfmt::skip]
const WINDOW: &[Key] = &[
    key("days", OneOrMore(&Choice(&DAYS)), Unset, "The days on which the window opens. If left out: all."),
    key("from", TimeOfDay, Refused, "When it opens, on the 24-hour clock."),
    key("to", TimeOfDay, Refused, "When it closes: on the next day, unless later than `from`."),
    key("zone", Text, Default("UTC"), "An IANA time zone, such as Europe/Berlin."),
];

#[rustfmt::skip]
const NOTIFY: &[Key] = &[
    key("urlFrom", Variable, Refused, "The environment variable that holds the webhook's URL."),
    key("format", Choice(&FORMATS), Default("json"), "The body that the receiver expects."),
];

impl Shape {
    /// The keys that a mapping of this shape, or each one in a list, may have.
    pub fn keys(&self) -> &'static [Key] {
        match self {
            Section(keys) | Sections(keys) => keys,
            RollbackPoint => AT_OPERATOR,
            _ => &[],
        }
    }
}

/// The full paths at which a key of this name belongs.
pub(super) fn homes(name: &str, keys: &[Key]) -> Vec<String> {
    let mut found = Vec::new();
    for key in keys {
        if key.name == name {
            found.push(name.to_owned());
        }
        let below = homes(name, key.shape.keys());
        found.extend(below.iter().map(|path| format!("{}.{path}", key.name)));
    }
    found
}
