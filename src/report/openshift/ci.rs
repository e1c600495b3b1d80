//! The run in the formats that OpenShift CI's tools read.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::config::API_PROBE_REUSED;
use crate::report::round_view::{ComponentCondition, Period, RoundView};
use crate::report::{layout, round_view, wording};
use crate::state::{Direction, FaultOutcome, Outage, Run};
use crate::text::sanitize;
use crate::time::{format_duration, format_time};

/// An interval's `source` and `locator`: who reports it, and what it is about.
type Origin = (&'static str, Value);

/// One item of e2e-events.json.
struct Interval {
    origin: Origin,
    level: &'static str,
    cause: String,
    message: String,
    annotations: BTreeMap<&'static str, String>,
    when: Period,
}

impl Interval {
    /// `kind` is the level and the reason.
    fn new(origin: Origin, kind: (&'static str, &str), message: String, when: Period) -> Self {
        let annotations = BTreeMap::from([("reason", kind.1.to_owned())]);
        Self { origin, level: kind.0, cause: String::new(), message, annotations, when }
    }
}

fn connection(probe: &str) -> &'static str {
    if probe == API_PROBE_REUSED { "Reused" } else { "New" }
}

fn outage_message(view: RoundView, outage: &Outage) -> String {
    let length = format_duration(view.outage_length(outage));
    wording::quoting(format!("{} did not answer for {length}", outage.probe), &outage.error)
}

fn outages(view: RoundView) -> impl Iterator<Item = Interval> {
    view.round.outages.iter().map(move |outage| {
        let keys = json!({
            "backend-disruption-name": outage.probe,
            "connection": connection(&outage.probe).to_lowercase(),
        });
        // OpenShift CI's tools count only the intervals of level Error as disruption.
        let kind = match outage.is_counted() {
            true => ("Error", "DisruptionBegan"),
            false => ("Warning", "DisruptionSamplerOutageBegan"),
        };
        let origin = ("Disruption", json!({"type": "Disruption", "keys": keys}));
        let (message, when) = (outage_message(view, outage), view.outage_period(outage));
        let cause = wording::cause(&outage.cause);
        Interval { cause, ..Interval::new(origin, kind, message, when) }
    })
}

fn operators(view: RoundView) -> Vec<Interval> {
    let mut intervals = Vec::new();
    for operator in view.components() {
        let keys = json!({"clusteroperator": operator.last.name});
        for condition in ComponentCondition::ALL {
            let (kind, name, status) = match condition {
                ComponentCondition::Updating => (("Info", "Updating"), "Progressing", "True"),
                ComponentCondition::Degraded => (("Warning", "Degraded"), "Degraded", "True"),
                ComponentCondition::Unavailable => (("Error", "Unavailable"), "Available", "False"),
            };
            for span in operator.spans_in(condition) {
                let origin = ("OperatorState", json!({"type": "ClusterOperator", "keys": keys}));
                let message = wording::quoting(condition.name(), span.message());
                let mut item = Interval::new(origin, kind, message, span.period);
                item.annotations.extend([("condition", name.into()), ("status", status.into())]);
                intervals.push(item);
            }
        }
    }
    intervals
}

fn requests(view: RoundView) -> impl Iterator<Item = Interval> {
    let legs = &view.round.legs;
    let ends = legs.iter().skip(1).map(|next| next.request.requested_at).chain([view.end]);
    legs.iter().zip(ends).filter(|_| !view.round.plan.faults_alone).map(|(leg, end)| {
        let kind = match leg.request.direction {
            Direction::Upgrade => ("Info", "UpgradeStarted"),
            Direction::Rollback => ("Warning", "UpgradeRollback"),
            Direction::Withdrawal => ("Error", "UpgradeFailed"),
        };
        let locator = json!({"type": "ClusterVersion", "keys": {"clusterversion": "cluster"}});
        let when = (leg.request.requested_at, leg.reached.unwrap_or(end));
        Interval::new(("OperatorState", locator), kind, wording::request(&leg.request), when)
    })
}

fn nodes(view: RoundView) -> Vec<Interval> {
    let on = |node: &str, kind: (&'static str, &str), message, when| {
        let locator = json!({"type": "Node", "keys": {"node": node}});
        Interval::new(("NodeMonitor", locator), kind, message, when)
    };
    let mut intervals = Vec::new();
    for (node, history) in &view.round.nodes {
        for span in view.spans(history, |state| !state.ready) {
            let message = format!("{node} is not Ready");
            intervals.push(on(node, ("Warning", "NotReady"), message, span.period));
        }
        for span in view.spans(history, |state| state.updating) {
            let message = format!("the machine-config operator is updating {node}");
            intervals.push(on(node, ("Info", "NodeUpdate"), message, span.period));
        }
    }
    for fault in &view.round.faults {
        let lost = fault.outcome() == Some(FaultOutcome::NotRecovered);
        let reason = format!(
            "{}Requested",
            String::from_iter(fault.kind().split('-').map(wording::upper_first))
        );
        let kind = (if lost { "Error" } else { "Warning" }, reason.as_str());
        let result = wording::fault_result(fault);
        let message = format!("our {}: {result}", wording::fault_label(fault));
        intervals.push(on(&fault.intent.node, kind, message, view.fault_period(fault)));
    }
    for boot in view.other_boots() {
        let kind = (if boot.by_upgrade { "Info" } else { "Warning" }, "Rebooted");
        intervals.push(on(boot.node, kind, boot.describe(), (boot.at, boot.at)));
    }
    intervals
}

pub fn events(run: &Run) -> String {
    let of_round = |it| requests(it).chain(operators(it)).chain(nodes(it)).chain(outages(it));
    let mut intervals: Vec<_> = round_view::rounds(run).flat_map(of_round).collect();
    intervals.sort_by_key(|interval| interval.when);
    let item = |it: Interval| {
        let ((source, locator), (from, to)) = (it.origin, it.when);
        json!({
            "level": it.level,
            "source": source,
            "display": true,
            "locator": locator,
            "message": {
                "reason": it.annotations.get("reason"),
                "cause": sanitize(&it.cause),
                "humanMessage": sanitize(&it.message),
                "annotations": it.annotations,
            },
            "from": format_time(from),
            "to": format_time(to.max(from)),
        })
    };
    let items: Vec<_> = intervals.into_iter().map(item).collect();
    layout::json(&json!({"items": items, "simulated": run.header.simulated.is_some()}))
}

pub fn disruption(run: &Run) -> String {
    let backend = |probe: &str| {
        let down = round_view::downtime(run, probe);
        let messages = round_view::rounds(run).flat_map(|view| {
            view.round.outages_of(probe).filter(|it| it.is_counted()).map(move |outage| {
                let (from, cause) = (format_time(outage.from), wording::cause(&outage.cause));
                sanitize(&format!("{from} {} (cause: {cause})", outage_message(view, outage)))
            })
        });
        let entry = json!({
            "Name": probe,
            "BackendName": probe,
            "ConnectionType": connection(probe),
            "DisruptedDuration": format!("{}s", wording::seconds(down)),
            "DisruptionMessages": messages.collect::<Vec<_>>(),
        });
        (probe.to_owned(), entry)
    };
    let backends: BTreeMap<_, _> = round_view::probes(run).into_iter().map(backend).collect();
    let simulated = run.header.simulated.is_some();
    layout::json(&json!({"BackendDisruptions": backends, "simulated": simulated}))
}
