//! Whether the cluster is fit for a round. It is asked before the run, and again before every round.

use super::Drill;
use crate::cluster::PreflightFindings;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::text::join_first;
use crate::config::RollbackAt;
use crate::faults;
use crate::faults::VictimSelector;
use crate::health;
use crate::health::inventory;
use crate::health::workloads::WORKLOAD;
use crate::journal::{
    HealthProblem, Inventory, NodeProblem, Progress, RollbackTrigger, Round, RoundPlan,
    ScheduledFault,
};
use crate::platforms;
use crate::targets::PreflightInputs;

/// For the round that follows `last`.
pub fn take_round_inventory(drill: &Drill, snapshot: &Snapshot, last: Option<&Round>) -> Inventory {
    let taken = inventory::take_full_inventory(snapshot, drill.judges_whole_platform());
    // After a `reset` nothing is owed to the round before.
    match last.filter(|round| round.reset.is_none()).and_then(|round| round.plan.inventory.as_ref())
    {
        Some(last) => inventory::inherit_from(taken, snapshot, last),
        None => taken,
    }
}

/// For a round that was begun in format 1.
pub fn inventory_on_resume(drill: &Drill, snapshot: &Snapshot, round: &Round) -> Inventory {
    let taken = take_round_inventory(drill, snapshot, None);
    let had = round.plan.partial_inventory.clone().unwrap_or_default();
    inventory::complete_partial(taken, snapshot, &had, needs_healthy_masters(drill))
}

fn needs_healthy_masters(drill: &Drill) -> bool {
    drill.upgrades_platform() || !drill.faults.is_empty()
}

pub fn target_findings(drill: &Drill, snapshot: &Snapshot, hop: usize) -> PreflightFindings {
    let mut named = Vec::new();
    if let Some(RollbackAt::Component(name)) = drill.rollback_at() {
        named.push(("rollback.at".to_owned(), name.as_str()));
    }
    for fault in &drill.faults {
        named.extend(
            fault.schedule.during_names().map(|name| (fault.key_path("during"), name.as_str())),
        );
    }
    let inputs = PreflightInputs {
        settings: drill,
        snapshot,
        hop,
        named_components: &named,
        has_faults: !drill.faults.is_empty(),
    };
    drill.target.as_ref().map(|target| target.preflight(inputs)).unwrap_or_default()
}

pub fn cluster_findings(
    drill: &Drill,
    snapshot: &Snapshot,
    inventory: &Inventory,
    hop: usize,
) -> PreflightFindings {
    let mut found = target_findings(drill, snapshot, hop);
    if let Some(selector) = &drill.cluster.voters
        && snapshot.metadata(&Source::declared_voters(selector)).next().is_none()
    {
        found.problems.push(format!(
            "`cluster.voters` ({selector}) matches no node: see `kubectl get nodes --show-labels`"
        ));
    }
    for problem in health::problems(snapshot, inventory, &<_>::default()) {
        found.problems.extend(describe_blocking_problem(drill, snapshot, inventory, &problem));
    }
    found.problems.extend(describe_bad_schedule_nodes(drill, snapshot));
    let aims_at_new_pods =
        drill.faults.iter().any(|fault| fault.action.victim_selector().wants_updated_pods());
    let target = drill.target.as_ref().filter(|_| aims_at_new_pods);
    let plan = target.map(|target| target.plan_round(snapshot, hop)).unwrap_or_default();
    for fault in &drill.faults {
        found.extend(faults::preflight::preflight_findings(fault, snapshot, inventory, &plan));
    }
    found
}

/// A warning if the planned share is reached only when nothing is left to update.
pub fn unreachable_rollback_warning(plan: &RoundPlan) -> Option<String> {
    let Some(RollbackTrigger::Percent(percent @ ..100)) = plan.rollback_at else { return None };
    let total = plan.size;
    let last = plan.size.checked_sub(1)?;
    let highest = Progress { updated: last, total }.whole_percent();
    let fix = if highest > 0 { format!("{highest}% or less, or 100%") } else { "100%".to_owned() };
    (u64::from(percent) > highest && !plan.sweep).then(|| {
        format!("{percent}% is not reached before all {total} are updated, so the rollback may come too late to count: choose {fix}")
    })
}

/// Why a node that the schedule names cannot be hit on this cluster. A schedule never widens a fault's target.
fn describe_bad_schedule_nodes(drill: &Drill, snapshot: &Snapshot) -> Vec<String> {
    let problem = |(index, entry): (usize, &ScheduledFault)| {
        let node = entry.node.as_ref()?;
        let fault = drill.faults.iter().find(|fault| fault.name == entry.name)?;
        let target = Some(fault.action.victim_selector())
            .filter(|target| !matches!(target, VictimSelector::Pods(_)))?;
        let names = Vec::from_iter(target.nodes(snapshot).into_iter().map(|node| node.name()));
        (!names.contains(&node.as_str())).then(|| {
                format!(
                    "`faults[{index}].node` in the schedule is {node}, which {} may not hit: remove it, or name one of: {}",
                    fault.labels().noun,
                    join_first(&names, 6, ", ")
                )
            })
    };
    let entries = drill.schedule.iter().flat_map(|schedule| &schedule.faults);
    entries.enumerate().filter_map(problem).collect()
}

/// Any other problem is noted in the inventory, and is not held against the drill.
fn describe_blocking_problem(
    drill: &Drill,
    snapshot: &Snapshot,
    inventory: &Inventory,
    problem: &HealthProblem,
) -> Option<String> {
    let remedy = match problem {
        // The target has said what is wrong with its workloads.
        _ if problem.name_if_kind(WORKLOAD).is_some() => return None,
        _ if !problem.is_preexisting(inventory) => "this appeared after the previous round began",
        HealthProblem::Object(problem) => problem.remedy?,
        HealthProblem::Node(name, problem) => {
            // The guard deals with a silent node, and with a voter that only its vendor's label shows.
            let refused = match problem {
                NodeProblem::Silent | NodeProblem::ApiServerPodNotReady => false,
                NodeProblem::EtcdPodNotReady => !drill.faults.is_empty(),
                _ => {
                    needs_healthy_masters(drill)
                        && snapshot.node(name).is_some_and(platforms::has_upstream_role)
                }
            };
            refused.then_some("a drill needs every master healthy")?
        }
        _ => return None,
    };
    Some(format!("{problem}: {remedy}"))
}
