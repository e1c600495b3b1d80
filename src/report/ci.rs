//! The run in the formats that OpenShift CI's tools read.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    layout,
    spans::{self, Observed, Spell},
    words,
};
use crate::{
    config::API_PROBE_REUSED,
    drill::{
        state::{Direction, Outage, Outcome, Run},
        text::plain,
        time::{human, stamp},
    },
};

struct Interval {
    level: &'static str,
    source: &'static str,
    locator: Value,
    reason: &'static str,
    cause: String,
    message: String,
    annotations: BTreeMap<&'static str, &'static str>,
    from: Timestamp,
    to: Timestamp,
}

impl Interval {
    fn new(
        source: &'static str,
        locator: Value,
        (level, reason): (&'static str, &'static str),
        message: String,
        (from, to): (Timestamp, Timestamp),
    ) -> Self {
        let annotations = BTreeMap::from([("reason", reason)]);
        Self {
            level,
            source,
            locator,
            reason,
            cause: String::new(),
            message,
            annotations,
            from,
            to,
        }
    }
}

fn connection(probe: &str) -> &'static str {
    if probe == API_PROBE_REUSED { "Reused" } else { "New" }
}

fn outage_message(observed: Observed, outage: &Outage) -> String {
    let length = human(observed.outage_length(outage));
    words::quoting(format!("{} did not answer for {length}", outage.probe), &outage.error)
}

fn outages(observed: Observed) -> impl Iterator<Item = Interval> {
    observed.round.outages.iter().map(move |outage| {
        let keys = json!({
            "backend-disruption-name": outage.probe,
            "connection": connection(&outage.probe).to_lowercase(),
        });
        // Those tools add up the intervals of level Error.
        let kind = match spans::counts(outage) {
            true => ("Error", "DisruptionBegan"),
            false => ("Warning", "DisruptionSamplerOutageBegan"),
        };
        let locator = json!({"type": "Disruption", "keys": keys});
        let when = (outage.from, observed.outage_end(outage));
        Interval {
            cause: words::cause(&outage.cause),
            ..Interval::new("Disruption", locator, kind, outage_message(observed, outage), when)
        }
    })
}

fn operators(observed: Observed) -> Vec<Interval> {
    let mut intervals = Vec::new();
    for (last, history) in observed.components() {
        for spell in Spell::ALL {
            let (kind, condition, status) = match spell {
                Spell::Updating => (("Info", "Updating"), "Progressing", "True"),
                Spell::Degraded => (("Warning", "Degraded"), "Degraded", "True"),
                Spell::Unavailable => (("Error", "Unavailable"), "Available", "False"),
            };
            for span in observed.spells(history, spell) {
                let locator =
                    json!({"type": "ClusterOperator", "keys": {"clusteroperator": last.name}});
                let message = words::quoting(spell.name(), span.message());
                let mut interval =
                    Interval::new("OperatorState", locator, kind, message, (span.from, span.to));
                interval.annotations.extend([("condition", condition), ("status", status)]);
                intervals.push(interval);
            }
        }
    }
    intervals
}

fn requests(observed: Observed) -> impl Iterator<Item = Interval> {
    let legs = &observed.round.legs;
    let ends = legs.iter().skip(1).map(|next| next.mark.requested_at).chain([observed.end]);
    legs.iter().zip(ends).map(|(leg, end)| {
        let kind = match leg.mark.direction {
            Direction::Upgrade => ("Info", "UpgradeStarted"),
            Direction::Rollback => ("Warning", "UpgradeRollback"),
            Direction::Withdrawal => ("Error", "UpgradeFailed"),
        };
        let locator = json!({"type": "ClusterVersion", "keys": {"clusterversion": "cluster"}});
        let when = (leg.mark.requested_at, leg.reached.unwrap_or(end));
        Interval::new("OperatorState", locator, kind, words::request(&leg.mark), when)
    })
}

fn nodes(observed: Observed) -> Vec<Interval> {
    let on = |node: &str, kind, message, when| {
        let locator = json!({"type": "Node", "keys": {"node": node}});
        Interval::new("NodeMonitor", locator, kind, message, when)
    };
    let mut intervals = Vec::new();
    for (node, history) in &observed.round.nodes {
        for span in observed.spans(history, |state| !state.ready) {
            let message = format!("{node} is not Ready");
            intervals.push(on(node, ("Warning", "NotReady"), message, (span.from, span.to)));
        }
        for span in observed.spans(history, |state| state.updating) {
            let message = format!("the machine-config operator is updating {node}");
            intervals.push(on(node, ("Info", "NodeUpdate"), message, (span.from, span.to)));
        }
    }
    for reboot in &observed.round.reboots {
        let lost = reboot.outcome() == Some(Outcome::NotRecovered);
        let kind = (if lost { "Error" } else { "Warning" }, "RebootRequested");
        let message =
            format!("our {} reboot: {}", reboot.intent.mode, words::reboot_result(reboot));
        let when = (reboot.requested, reboot.end.as_ref().map_or(observed.end, |end| end.at));
        intervals.push(on(&reboot.intent.node, kind, message, when));
    }
    for boot in observed.other_boots() {
        let kind = (if boot.by_upgrade { "Info" } else { "Warning" }, "Rebooted");
        intervals.push(on(boot.node, kind, boot.words(), (boot.at, boot.at)));
    }
    intervals
}

pub fn events(run: &Run) -> String {
    let mut intervals: Vec<_> = spans::rounds(run)
        .flat_map(|it| requests(it).chain(operators(it)).chain(nodes(it)).chain(outages(it)))
        .collect();
    intervals.sort_by_key(|interval| (interval.from, interval.to));
    let item = |it: Interval| {
        json!({
            "level": it.level,
            "source": it.source,
            "display": true,
            "locator": it.locator,
            "message": {
                "reason": it.reason,
                "cause": plain(&it.cause),
                "humanMessage": plain(&it.message),
                "annotations": it.annotations,
            },
            "from": stamp(it.from),
            "to": stamp(it.to.max(it.from)),
        })
    };
    let items: Vec<_> = intervals.into_iter().map(item).collect();
    layout::json(&json!({"items": items, "simulated": run.header.simulated.is_some()}))
}

pub fn disruption(run: &Run) -> String {
    let backend = |(probe, down): (&str, Duration)| {
        let messages = spans::rounds(run).flat_map(|observed| {
            let own = observed.round.outages.iter().filter(|it| it.probe == probe);
            own.filter(|outage| spans::counts(outage)).map(move |outage| {
                let (from, cause) = (stamp(outage.from), words::cause(&outage.cause));
                plain(&format!("{from} {} (cause: {cause})", outage_message(observed, outage)))
            })
        });
        let entry = json!({
            "Name": probe,
            "BackendName": probe,
            "ConnectionType": connection(probe),
            "DisruptedDuration": format!("{}s", words::seconds(down)),
            "DisruptionMessages": messages.collect::<Vec<_>>(),
        });
        (probe.to_owned(), entry)
    };
    let backends: BTreeMap<_, _> = spans::downtime(run).into_iter().map(backend).collect();
    let simulated = run.header.simulated.is_some();
    layout::json(&json!({"BackendDisruptions": backends, "simulated": simulated}))
}
