//! Whether a fault could ever start on this cluster.

use super::fault::{ConfiguredFault, FaultKind};
use crate::health::control_plane;
use crate::health::topology::Topology;
use crate::hold::Hold;

use crate::snapshot::Snapshot;
use crate::state::{EtcdProblem, Inventory};
use crate::targets::PreflightFindings;
use crate::text::join_first;
use crate::{guard, platforms};

pub fn check(
    fault: &ConfiguredFault,
    snapshot: &Snapshot,
    inventory: &Inventory,
) -> PreflightFindings {
    let (FaultKind { name, key, modes, .. }, settings) = (fault.kind, &fault.schedule);
    let (mut found, candidates) = (PreflightFindings::default(), settings.candidates(snapshot));
    if candidates.is_empty() {
        found.problems.push(match &settings.selector {
            Some(selector) => format!("`{key}.selector` ({selector}) matches no node: see `kubectl get nodes --show-labels`"),
            None => format!("no control-plane node is visible, as on a managed cluster: set `{key}.selector` to {name} workers"),
        });
        return found;
    }
    if candidates.iter().all(|node| node.boot_id().is_empty()) {
        let names = Vec::from_iter(candidates.iter().map(|node| node.name().to_owned()));
        let names = join_first(&names, 3, ", ");
        found.problems.push(format!(
            "no {name} could be proven, as no boot ID is reported by {names}: check the kubelets"
        ));
    }
    let footprint = fault.action.footprint(modes.first().copied().unwrap_or_default());
    if settings.allow_quorum_loss || !footprint.touches_the_control_plane() {
        return found;
    }
    let ask = |node| guard::may_take_down(snapshot, inventory, <_>::default(), node, footprint);
    let mut holds = candidates.iter().filter_map(|node| ask(node).err());
    let permanent =
        holds.find(|it| matches!(it, Hold::TopologyUnknown { .. } | Hold::OnlyApiServer(_)));
    found.notes.extend(permanent.map(|hold| format!("the guard will hold: {hold}")));
    let topology = Topology::of(snapshot);
    let voters = candidates.iter().filter(|node| topology.voters.contains(node.name())).count();
    if voters == 0 {
        return found;
    }
    let members = guard::members(snapshot, &topology, inventory);
    let problems = control_plane::problems(snapshot, inventory);
    let etcd_problem = guard::etcd_problem(&problems);
    if guard::spare(members) == 0 && footprint.etcd_member {
        found.problems.push(format!(
            "with {members} etcd member(s), every {name} of a master loses quorum: set \
             `{key}.allowQuorumLoss: true` if you mean that, or keep to workers with `{key}.selector`"
        ));
    } else if let Some(problem) = etcd_problem.filter(|it| !matches!(it, EtcdProblem::Updating(_)))
    {
        found.problems.push(format!("{problem}: a drill needs etcd healthy"));
    }
    let only_during =
        |component: &str| voters == candidates.len() && settings.during == [component];
    let mut updaters = platforms::apis().map(|api| api.details().node_updater_component);
    if let Some(updater) = updaters.find(|it| only_during(it)) {
        found.problems.push(format!(
            "the guard holds for as long as {updater} is updating, so `{key}.during` would never fire: name \
             another operator, or {name} workers with `{key}.selector`"
        ));
    }
    if !inventory.etcd_reports.is_empty() && only_during("etcd") {
        found.notes.push(format!("the guard holds while etcd's operator restarts its members, which leaves `{key}.during` little time"));
    }
    found
}
