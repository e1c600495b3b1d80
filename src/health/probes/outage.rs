//! From a probe's samples to outages, their likely causes and their budgets.

use std::time::Duration;

use jiff::Timestamp;

use super::samples::ProbeSample;
use crate::common::text::truncate_to;
use crate::common::time::{after, format_duration};
use crate::config::Probe;
use crate::journal::{
    CheckId, CheckResult, Event, FaultRecord, History, Outage, OutageCause, Round, Verdict, latest,
    values_since,
};
use crate::platforms;

/// The first bad sample may have started this long before what broke it.
const ONSET: Duration = Duration::from_secs(1);

/// Whether an outage is likely enough to sample ten times a second.
pub fn needs_fast_sampling(round: &Round, probe: &str) -> bool {
    let mut nodes = round.nodes.values().filter_map(|history| latest(history));
    round.fault_in_flight().is_some()
        || round.open_outage(probe).is_some()
        || nodes.any(|node| node.updating || !node.ready)
}

/// What one sample adds to the journal. Samples must come in the order in which they started.
pub fn events_for_sample(
    round: &Round,
    probe: &Probe,
    started: Timestamp,
    sample: &ProbeSample,
) -> Vec<Event> {
    let (name, at) = (&probe.name, started.max(round.started));
    let failure = match sample {
        ProbeSample::Good => None,
        ProbeSample::Bad(error) | ProbeSample::NoAnswer(error) => Some((false, error)),
        ProbeSample::Unusable(error) => Some((true, error)),
    };
    let open = round.open_outage(name);
    let mut events = Vec::new();
    if open.map(|outage| outage.cause == OutageCause::OurSide)
        != failure.map(|(observer, _)| observer)
    {
        events.extend(open.map(|outage| outage_ended_event(round, probe, outage, at)));
        events.extend(failure.map(|(observer, error)| Event::OutageBegan {
            probe: name.clone(),
            from: at,
            error: truncate_to(error, 200),
            observer,
        }));
    }
    if let Some(budget) =
        probe.budget.filter(|budget| open.is_some() && round.downtime(name, at) > *budget)
        && !round.failed(&CheckId::Budget(name.clone()))
    {
        let message = format!("{name} went over its budget of {}", format_duration(budget));
        events.push(Event::Checked(budget_check_result(name, Verdict::Fail, message)));
    }
    events
}

pub fn budget_check_result(probe: &str, result: Verdict, message: String) -> CheckResult {
    let name = format!("[upheaval] Probe {probe} stays within its budget");
    CheckResult::new(CheckId::Budget(probe.to_owned()), &name, result, message)
}

fn held_between<T>(
    history: &History<T>,
    from: Timestamp,
    to: Timestamp,
    wanted: impl Fn(&T) -> bool,
) -> bool {
    values_since(history, from).take_while(|since| since.at <= to).any(|since| wanted(&since.value))
}

fn outage_ended_event(round: &Round, probe: &Probe, outage: &Outage, to: Timestamp) -> Event {
    let (from, of_api) = (outage.from, probe.is_api_probe());
    let ours = round.faults.iter().rfind(|fault| {
        (fault.intent.hits_control_plane || !of_api)
            && !fault.never_acted()
            && fault.requested <= after(from, ONSET)
            && fault.end.as_ref().is_none_or(|end| end.at >= from)
    });
    let given = |ours| likely_cause(round, of_api, from, to, ours);
    let (cause, otherwise) = match outage.cause {
        OutageCause::OurSide => (OutageCause::OurSide, None),
        _ => (given(ours), ours.filter(|fault| fault.end.is_none()).map(|_| given(None))),
    };
    Event::OutageEnded { probe: probe.name.clone(), to, cause, otherwise }
}

fn likely_cause(
    round: &Round,
    of_api: bool,
    from: Timestamp,
    to: Timestamp,
    ours: Option<&FaultRecord>,
) -> OutageCause {
    let onset = after(from, ONSET);
    // Workers are watched once a fault has hit them, and take no API server down.
    let worker = |name| {
        round.faults.iter().any(|it| it.intent.node == name && !it.intent.hits_control_plane)
            && !round.plan.inventory.iter().any(|it| it.nodes.contains_key(name))
    };
    let being_updated = round.nodes.iter().filter(|(name, history)| {
        !(of_api && worker(name.as_str())) && held_between(history, from, to, |node| node.updating)
    });
    // Of two masters that were being updated in that time, the one that still is.
    let upgrades = being_updated
        .max_by_key(|(_, history)| held_between(history, from, onset, |node| node.updating));
    let details = platforms::apis().map(|api| api.details());
    let suspects = Vec::from_iter(
        details.flat_map(|it| if of_api { it.api_components } else { it.ingress_components }),
    );
    let updating = round
        .components
        .iter()
        .filter(|(_, history)| held_between(history, from, onset, |it| it.updating));
    let component = updating
        .min_by_key(|(name, _)| suspects.iter().position(|it| *it == name).unwrap_or(usize::MAX));
    match (ours, upgrades, component) {
        (Some(fault), Some(_), _) if fault.contested => {
            OutageCause::NodeUpdate(fault.intent.node.clone())
        }
        (Some(fault), Some((node, _)), _) if fault.withdrawn.is_some() => {
            OutageCause::NodeUpdate(node.clone())
        }
        (Some(fault), _, _) => {
            OutageCause::OurFault { name: fault.name.clone(), node: fault.intent.victim_name() }
        }
        (None, Some((node, _)), _) => OutageCause::NodeUpdate(node.clone()),
        (None, None, Some((name, _))) => OutageCause::Updating(name.clone()),
        (None, None, None) => OutageCause::Unknown,
    }
}
