//! Whether a fault could ever start on this cluster.

use super::{ConfiguredFault, PodSelector, VictimSelector};
use crate::cluster::PreflightFindings;
use crate::cluster::objects::Pod;
use crate::cluster::snapshot::Snapshot;
use crate::common::text::join_first;
use crate::health::hold::Hold;
use crate::health::topology::Topology;
use crate::health::{control_plane, guard};
use crate::journal::{EtcdProblem, Inventory, RoundPlan};
use crate::platforms;
use crate::targets::changed_workloads;

fn pod_findings(
    fault: &ConfiguredFault,
    selector: &PodSelector,
    snapshot: &Snapshot,
    plan: &RoundPlan,
) -> PreflightFindings {
    let key = format!("`{}` ({})", fault.target_key_path(), selector.labels());
    let see = format!("see `kubectl get pods -n {} --show-labels`", selector.namespace);
    let pods = fault.action.victim_selector().pods(snapshot);
    let changed = changed_workloads(plan);
    let is_upgraded =
        |pod: &&Pod| pod.workload_id().is_some_and(|id| changed.contains(&id.to_string()));
    let mut found = PreflightFindings::default();
    match (pods.is_empty(), selector.updated) {
        (true, true) if !changed.is_empty() => found.notes.push(format!(
            "{key} matches no pod yet, so the upgrade has to bring those labels"
        )),
        (_, true) if !pods.iter().any(is_upgraded) => found.problems.push(format!(
            "{key} has `updated`, and matches no pod of a workload that the drill upgrades: remove `updated`, or {see}"
        )),
        (true, _) => {
            found.problems.push(format!("{key} matches no pod that is ready and has a controller: {see}"))
        }
        _ if fault.node_pod().is_some() && pods.iter().all(|pod| pod.container_id.is_empty()) => {
            found.problems.push(format!(
                "{key} matches no pod whose status names its container, so no process could be found: use `delete-pod`"
            ))
        }
        _ => {}
    }
    found
}

/// `plan` is the target's part of the round's.
pub fn preflight_findings(
    fault: &ConfiguredFault,
    snapshot: &Snapshot,
    inventory: &Inventory,
    plan: &RoundPlan,
) -> PreflightFindings {
    let name = fault.labels().noun;
    let target = fault.action.victim_selector();
    let target_key = fault.target_key_path();
    let during = fault.key_path("during");
    let allow = fault.key_path("allowQuorumLoss");
    let mut found = PreflightFindings::default();
    let candidates = target.nodes(snapshot);
    match &target {
        VictimSelector::Pods(pods) => found.extend(pod_findings(fault, pods, snapshot, plan)),
        VictimSelector::LeaseHolder(_) => {}
        _ if !candidates.is_empty() => {}
        VictimSelector::Nodes(selector) => found.problems.push(format!(
            "`{target_key}` ({selector}) matches no node: see `kubectl get nodes --show-labels`"
        )),
        _ => found.problems.push(format!(
            "no control-plane node is visible, as on a managed cluster: set `{target_key}` to aim at workers"
        )),
    }
    if candidates.is_empty() {
        return found;
    }
    if candidates.iter().all(|node| node.boot_id().is_empty()) {
        let names = Vec::from_iter(candidates.iter().map(|node| node.name()));
        let names = join_first(&names, 3, ", ");
        found.problems.push(format!(
            "no {name} could be proven, as no boot ID is reported by {names}: check the kubelets"
        ));
    }
    let footprint = fault.action.footprint(fault.first_mode());
    if fault.schedule.allow_quorum_loss || !footprint.touches_the_control_plane() {
        return found;
    }
    let ask = |node| guard::check_may_go_down(snapshot, inventory, <_>::default(), node, footprint);
    let mut holds = candidates.iter().filter_map(|node| ask(node).err());
    let permanent =
        holds.find(|hold| matches!(hold, Hold::TopologyUnknown { .. } | Hold::OnlyApiServer(_)));
    found.notes.extend(permanent.map(|hold| format!("the guard will hold: {hold}")));
    let topology = Topology::from_snapshot(snapshot);
    let voters = candidates.iter().filter(|node| topology.voters.contains(node.name())).count();
    if voters == 0 {
        return found;
    }
    let members = guard::count_etcd_members(&topology, inventory);
    let problems = control_plane::problems(snapshot, inventory);
    let etcd_problem = guard::etcd_problem(&problems);
    if guard::tolerated_losses(members) == 0 && footprint.etcd_member {
        found.problems.push(format!(
            "with {members} etcd member(s), every {name} of a master loses quorum: set \
             `{allow}: true` if you mean that, or keep to workers with `{target_key}`"
        ));
    } else if let Some(problem) =
        etcd_problem.filter(|problem| !matches!(problem, EtcdProblem::Updating(_)))
    {
        found.problems.push(format!("{problem}: a drill needs etcd healthy"));
    }
    let only_during = |name: &str| voters == candidates.len() && fault.schedule.during == [name];
    let mut updaters = platforms::apis().map(|api| api.details().node_updater_component);
    if let Some(updater) = updaters.find(|updater| only_during(updater)) {
        found.problems.push(format!(
            "the guard holds for as long as {updater} is updating, so `{during}` would never fire: name \
             another operator, or aim at workers with `{target_key}`"
        ));
    }
    if !inventory.etcd_reports.is_empty() && only_during("etcd") {
        found.notes.push(format!("the guard holds while etcd's operator restarts its members, which leaves `{during}` little time"));
    }
    found
}
