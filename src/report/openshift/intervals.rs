//! The run as the intervals that OpenShift CI's tools draw.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::disruption::{connection_type, outage_message};
use crate::common::text::sanitize;
use crate::common::time::format_time;
use crate::journal::{Direction, FaultOutcome, Run};
use crate::report::round_view::{ComponentCondition, Period, RoundView};
use crate::report::{layout, round_view, wording};

/// An interval without its times. `source` says who reports it, and `locator` what it is about.
fn interval_json(source: &str, locator: Value, (level, reason): (&str, &str), text: &str) -> Value {
    let message = json!({
        "reason": reason,
        "cause": "",
        "humanMessage": sanitize(text),
        "annotations": {"reason": reason},
    });
    json!({"level": level, "source": source, "display": true, "locator": locator, "message": message})
}

/// It is described only as it is written, since a long run has very many.
struct Interval<'a> {
    when: Period,
    describe: Box<dyn Fn() -> Value + 'a>,
}

fn interval<'a>(when: Period, describe: impl Fn() -> Value + 'a) -> Interval<'a> {
    Interval { when, describe: Box::new(describe) }
}

impl Serialize for Interval<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut described = (self.describe)();
        let (from, to) = self.when;
        described["from"] = format_time(from).into();
        described["to"] = format_time(to.max(from)).into();
        described.serialize(serializer)
    }
}

fn outage_intervals(view: RoundView<'_>) -> impl Iterator<Item = Interval<'_>> {
    view.round.outages.iter().map(move |outage| {
        interval(view.outage_period(outage), move || {
            let keys = json!({
                "backend-disruption-name": outage.probe,
                "connection": connection_type(&outage.probe).to_lowercase(),
            });
            // OpenShift CI's tools count only the intervals of level Error as disruption.
            let kind = if outage.is_counted() {
                ("Error", "DisruptionBegan")
            } else {
                ("Warning", "DisruptionSamplerOutageBegan")
            };
            let locator = json!({"type": "Disruption", "keys": keys});
            let cause = wording::describe_outage_cause(&outage.cause);
            let mut described =
                interval_json("Disruption", locator, kind, &outage_message(view, outage));
            described["message"]["cause"] = sanitize(&cause).into();
            described
        })
    })
}

fn operator_interval_json(operator: &str, condition: ComponentCondition, message: &str) -> Value {
    let (kind, name, status) = match condition {
        ComponentCondition::Updating => (("Info", "Updating"), "Progressing", "True"),
        ComponentCondition::Degraded => (("Warning", "Degraded"), "Degraded", "True"),
        ComponentCondition::Unavailable => (("Error", "Unavailable"), "Available", "False"),
    };
    let locator = json!({"type": "ClusterOperator", "keys": {"clusteroperator": operator}});
    let message = wording::with_detail(condition.to_string(), message);
    let mut described = interval_json("OperatorState", locator, kind, &message);
    described["message"]["annotations"]["condition"] = name.into();
    described["message"]["annotations"]["status"] = status.into();
    described
}

fn operator_intervals(view: RoundView<'_>) -> impl Iterator<Item = Interval<'_>> {
    view.components().flat_map(|operator| {
        ComponentCondition::ALL.into_iter().flat_map(move |condition| {
            operator.spans_in(condition).into_iter().map(move |span| {
                let name = &operator.last.name;
                let message = span.message();
                interval(span.period, move || operator_interval_json(name, condition, message))
            })
        })
    })
}

fn upgrade_state(source: &str, kind: (&str, &str), message: String) -> Value {
    let locator = json!({"type": "ClusterVersion", "keys": {"clusterversion": "cluster"}});
    interval_json(source, locator, kind, &message)
}

fn request_intervals<'a>(
    view: RoundView<'a>,
    source: &'static str,
) -> impl Iterator<Item = Interval<'a>> {
    let legs = view.round.request_legs();
    let ends = legs.clone().skip(1).map(|next| next.request.requested_at).chain([view.end]);
    legs.zip(ends).map(move |(leg, end)| {
        let kind = match leg.request.direction {
            Direction::Upgrade => ("Info", "UpgradeStarted"),
            Direction::Rollback => ("Warning", "UpgradeRollback"),
            Direction::Withdrawal => ("Error", "UpgradeFailed"),
        };
        let when = (leg.request.requested_at, leg.reached().unwrap_or(end));
        interval(when, move || upgrade_state(source, kind, wording::describe_request(&leg.request)))
    })
}

/// OpenShift CI's tools take an upgrade to last until one of these.
fn upgrade_end_interval(view: RoundView<'_>) -> Option<Interval<'_>> {
    let last = view.round.last_request_leg();
    let leg = last.filter(|leg| leg.request.direction != Direction::Withdrawal)?;
    let (at, kind, message) = match leg.pools_done_at() {
        Some(at) => {
            (at, ("Info", "UpgradeComplete"), "the cluster is at the release that was asked for")
        }
        None => (view.round.halted?, ("Error", "UpgradeFailed"), "a check failed"),
    };
    Some(interval((at, at), move || upgrade_state("KubeEvent", kind, message.to_owned())))
}

fn node_intervals(view: RoundView<'_>) -> Vec<Interval<'_>> {
    let on_node = |node: &str, (level, reason): (&'static str, &str), message: String, when| {
        let node = node.to_owned();
        let reason = reason.to_owned();
        interval(when, move || {
            let locator = json!({"type": "Node", "keys": {"node": node}});
            interval_json("NodeMonitor", locator, (level, &reason), &message)
        })
    };
    let mut intervals = Vec::new();
    for (node, history) in &view.round.nodes {
        for span in view.spans(history, |state| !state.ready) {
            let message = format!("{node} is not Ready");
            intervals.push(on_node(node, ("Warning", "NotReady"), message, span.period));
        }
        for span in view.spans(history, |state| state.updating) {
            let message = format!("the machine-config operator is updating {node}");
            intervals.push(on_node(node, ("Info", "NodeUpdate"), message, span.period));
        }
    }
    for fault in &view.round.faults {
        let lost = fault.outcome() == Some(FaultOutcome::NotRecovered);
        let words = fault.intent.kind.split('-').map(wording::upper_first);
        let reason = String::from_iter(words) + "Requested";
        let kind = (if lost { "Error" } else { "Warning" }, reason.as_str());
        let result = wording::fault_summary(fault);
        let message = format!("our {}: {result}", wording::fault_label(fault));
        intervals.push(on_node(&fault.intent.node, kind, message, view.fault_period(fault)));
    }
    for boot in view.unrequested_boots() {
        let kind = (if boot.by_upgrade { "Info" } else { "Warning" }, "Rebooted");
        intervals.push(on_node(boot.node, kind, boot.describe(), (boot.at, boot.at)));
    }
    intervals
}

fn write_intervals<'a, U: Iterator<Item = Interval<'a>>>(
    run: &'a Run,
    upgrade: impl Fn(RoundView<'a>) -> U,
    to: &mut dyn Write,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Intervals<'a> {
        items: Vec<Interval<'a>>,
        simulated: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        lab: Option<&'a str>,
    }
    let mut items = Vec::new();
    for view in round_view::round_views(run) {
        items.extend(upgrade(view).chain(operator_intervals(view)));
        items.extend(node_intervals(view).into_iter().chain(outage_intervals(view)));
    }
    items.sort_by_key(|interval| interval.when);
    layout::write_json(
        &Intervals {
            items,
            simulated: run.header.simulated.is_some(),
            lab: run.header.lab.as_deref(),
        },
        to,
    )
}

/// e2e-events.json of the output folder. Its requests keep the source that they were released with.
pub fn write_events(run: &Run, to: &mut dyn Write) -> io::Result<()> {
    write_intervals(run, |view| request_intervals(view, "OperatorState"), to)
}

/// With the upgrade's own intervals as `openshift-tests` writes them.
pub fn write_timeline(run: &Run, to: &mut dyn Write) -> io::Result<()> {
    let upgrade = |view| request_intervals(view, "KubeEvent").chain(upgrade_end_interval(view));
    write_intervals(run, upgrade, to)
}
