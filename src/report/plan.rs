//! Describes what a run is about to do, for the user to confirm.

use super::schedule::fault_as_yaml;
use super::{layout, owners, time_limit, wording};
use crate::cluster::snapshot::Snapshot;
use crate::common::text::{join_first, sanitize};
use crate::common::time::{format_exact as exact, format_time};
use crate::config::{DurationRange, HoldSettings, OnFailure, RollbackAt, TimeWindow, program_name};
use crate::drill::Drill;
use crate::faults::{ConfiguredFault, FaultMechanism, MOST_IN_A_ROUND, VictimSelector, leg_named};
use crate::journal::{RoundPlan, Run};
use crate::targets::track;

pub struct ClusterDescription<'a> {
    pub server: &'a str,
    pub id: &'a str,
    pub simulated: Option<&'a str>,
    pub lab: Option<&'a str>,
    pub snapshot: &'a Snapshot,
}

fn describe_range(DurationRange { min, max }: DurationRange) -> String {
    if min == max { exact(min) } else { format!("{} to {}", exact(min), exact(max)) }
}

fn describe_rollback(drill: &Drill, first: &RoundPlan) -> String {
    let rollback = drill.rollback.as_ref();
    let mut occasions = Vec::from_iter(first.rollback_at.iter().map(|trigger| {
        let detail = match rollback.and_then(|settings| settings.at.as_ref()) {
            Some(RollbackAt::Random) => " (drawn from the seed)",
            Some(RollbackAt::Sweep) => " first, then at each further point",
            _ => "",
        };
        wording::describe_trigger(trigger) + detail
    }));
    if rollback.is_some_and(|settings| settings.on_budget_breach) {
        occasions.push("when a probe exceeds its budget".to_owned());
    }
    if drill.on_failure() == OnFailure::Rollback {
        occasions.push("on a failure".to_owned());
    }
    if occasions.is_empty() {
        return "none".to_owned();
    }
    let forced = drill.upgrades_platform() && rollback.is_none_or(|settings| settings.force);
    let forced = if forced { "; forced" } else { "" };
    format!("to {}, {}{forced}", first.from.label(), occasions.join(", or "))
}

fn describe_hold(hold: &HoldSettings) -> String {
    let actions = [
        hold.rewrite.then_some("EVERY OBJECT IS STORED AGAIN"),
        hold.replace_pods.then_some("ONE POD OF EACH WORKLOAD IS EVICTED"),
    ];
    let actions = Vec::from_iter(actions.into_iter().flatten()).join(" and ");
    let stay = format!("{} on the new version", exact(hold.duration));
    if actions.is_empty() {
        return format!("{stay}; no object is rewritten, and no pod is evicted");
    }
    format!(
        "{stay}; in the drill's namespaces {actions}, which can do damage that the rollback does not undo"
    )
}

fn describe_fault(ConfiguredFault { name, schedule, action, .. }: &ConfiguredFault) -> String {
    let nodes = format!("{name}: {}", action.victim_selector());
    let mode = action.describe();
    let start = match schedule.starting_point() {
        Some((leg, share)) => format!("at {share}% of the {leg}"),
        None => format!("delay {}", describe_range(schedule.delay)),
    };
    let cooldown = describe_range(schedule.cooldown);
    let mut parts = vec![format!("{nodes}, one at a time, {mode}; {start}, cooldown {cooldown}")];
    if let FaultMechanism::Program(program) = action.mechanism() {
        parts.push(format!("by {program}"));
    }
    if !schedule.during.is_empty() {
        let window = |name: &String| match leg_named(name) {
            Some(_) => format!("in the {name}"),
            None => format!("while {name} is updating"),
        };
        let windows = Vec::from_iter(schedule.during.iter().map(window));
        parts.push(format!("only {}", windows.join(" or ")));
    }
    parts.extend(schedule.max.map(|max| format!("at most {} a round", max.min(MOST_IN_A_ROUND))));
    parts.extend(schedule.allow_quorum_loss.then(|| "EVEN IF QUORUM IS LOST".to_owned()));
    parts.join("; ")
}

/// What each fault may hit, as the cluster is now. Faults with the same victims share a line.
fn victim_lines(drill: &Drill, snapshot: &Snapshot) -> Vec<String> {
    let mut lines = Vec::<(String, Vec<&str>)>::new();
    for fault in &drill.faults {
        let victims = match fault.action.victim_selector() {
            target @ VictimSelector::Pods(_) => {
                wording::pluralize(target.pods(snapshot).len(), "pod")
            }
            VictimSelector::LeaseHolder(_) => "whichever node holds the lease".to_owned(),
            target => {
                let nodes = target.nodes(snapshot);
                join_first(nodes.iter().map(|node| node.name()), 9, ", ")
            }
        };
        match lines.iter_mut().find(|(known, _)| *known == victims) {
            Some((_, faults)) => faults.push(&fault.name),
            None => lines.push((victims, vec![&fault.name])),
        }
    }
    lines.iter().map(|(victims, faults)| format!("{victims} ({})", faults.join(", "))).collect()
}

/// The checks that a drill has without asking.
fn describe_checks(drill: &Drill, first: &RoundPlan) -> Vec<String> {
    let judged = match first.inventory.as_ref() {
        Some(inventory) if inventory.whole_platform => "the whole platform is",
        Some(inventory) if !inventory.unread.contains("nodes") && !first.faults_alone => {
            "the nodes, kube-system and what was upgraded are"
        }
        _ => "what was upgraded is",
    };
    let legs = if first.rollback_at.is_some() {
        "the rollback goes out at its point, and completes"
    } else {
        "the upgrade completes"
    };
    let checks = [
        (!first.faults_alone).then(|| format!("{legs} in time")),
        (!drill.faults.is_empty())
            .then(|| "each fault is proven to have acted, and what it hit comes back".to_owned()),
        Some(format!("at the end {judged} there, and healthy for {}", exact(drill.upgrade.settle))),
    ];
    let listed = drill.observing_checks().map(|configured| configured.check.describe());
    checks.into_iter().flatten().chain(listed).collect()
}

fn describe_window(window: &TimeWindow) -> String {
    let overnight = window.to <= window.from && window.to != jiff::civil::Time::midnight();
    window.to_string() + if overnight { ", through the night" } else { "" }
}

pub fn describe_plan(
    drill: &Drill,
    place: ClusterDescription,
    seed: u64,
    first: &RoundPlan,
    notes: &[String],
) -> String {
    let cluster = match place.simulated {
        Some(scenario) => format!("simulated ({scenario})"),
        None => format!("{} ({})", place.server, place.id),
    };
    let mut rows = vec![("drill", format!("{}, seed {seed}", drill.name)), ("cluster", cluster)];
    rows.extend(place.lab.map(|lab| ("lab", sanitize(lab))));
    match &drill.target {
        None => {
            let duration = exact(drill.duration.unwrap_or_default());
            rows.push(("upgrade", format!("none; faults alone for {duration}")))
        }
        Some(target) => {
            let upgrade = target.describe(drill, first);
            let timeout = exact(drill.upgrade.timeout);
            let mut line = format!("{upgrade}; up to {timeout} each way");
            if let Some(stall) = drill.upgrade.stall_timeout {
                line += &format!(", or {} with no movement", exact(stall));
            }
            rows.push(("upgrade", line));
            let hold = drill.hold().filter(|_| first.holds);
            rows.extend(hold.map(|hold| ("hold", describe_hold(hold))));
            rows.push(("rollback", describe_rollback(drill, first)));
            rows.extend(first.retries.then(|| {
                ("then", format!("the upgrade again; the cluster STAYS on {}", first.to.label()))
            }));
        }
    }
    match &drill.schedule {
        None => rows.extend(drill.faults.iter().map(|fault| ("faults", describe_fault(fault)))),
        Some(schedule) => {
            for entry in &schedule.faults {
                rows.push(("schedule", fault_as_yaml(entry, first.faults_alone)));
            }
            for fault in drill.faults.iter().filter(|fault| fault.schedule.allow_quorum_loss) {
                rows.push(("schedule", format!("{}: EVEN IF QUORUM IS LOST", fault.name)));
            }
        }
    }
    rows.extend(drill.faults.is_empty().then(|| ("faults", "none".to_owned())));
    rows.extend(victim_lines(drill, place.snapshot).into_iter().map(|line| ("may hit", line)));
    rows.extend(describe_checks(drill, first).into_iter().map(|line| ("check", line)));
    rows.push((
        "scope",
        format!("the drill's namespaces: {}", drill.upgrade_scope(first).namespaces),
    ));
    rows.extend(
        (!drill.skipped_checks.is_empty()).then(|| ("skipped", drill.skipped_checks.join(", "))),
    );
    rows.extend(drill.probes.iter().filter_map(|probe| {
        Some(("budget", format!("{} of outage for {}", exact(probe.budget?), probe.name)))
    }));
    let written =
        drill.target.iter().flat_map(|target| target.changed_objects(place.snapshot, first));
    let written = Vec::from_iter(written);
    rows.extend(owners::owner_lines(&written).into_iter().map(|line| ("owner", line)));
    rows.push(("at worst", time_limit::describe_time_limit(drill, first)));
    if let Some(repeat) = &drill.repeat {
        let times =
            repeat.times.map_or("for ever".into(), |times| wording::pluralize(times, "time"));
        rows.push(("repeat", format!("{times}, with a pause of {}", exact(repeat.pause))));
        rows.extend(repeat.windows.iter().map(|open| ("window", describe_window(open))));
    }
    rows.extend(drill.reset.iter().map(|reset| {
        let when = if reset.after_any_verdict { "each try" } else { "a failed round" };
        ("reset", format!("{} rebuilds the cluster after {when}", program_name(&reset.run)))
    }));
    if place.simulated.is_some() && track::is_tracked(first) {
        rows.push(("note", wording::STAND_INS.to_owned()));
    }
    let of_inventory = first.inventory.iter().flat_map(|inventory| inventory.notes());
    rows.extend(of_inventory.chain(notes.iter().cloned()).map(|note| ("note", note)));
    let line = |(label, text): &(&str, String)| {
        layout::wrap_text(&format!("{label:<9} "), text, layout::terminal_width())
    };
    rows.iter().map(line).collect()
}

pub fn describe_resumption(server: &str, run: &Run) -> String {
    let name = &run.header.name;
    let started = format_time(run.started);
    let phase = run.phase();
    let state = format!("drill {name} began at {started} on {server} and was last seen {phase}");
    sanitize(&format!("{state}; this command resumes it")) + "\n"
}
