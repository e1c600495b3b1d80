//! When to reboot which node, and what came of it.

pub mod past;
pub mod proof;
pub mod schedule;

use super::{
    health,
    objects::Node,
    quorum::{self, Hold},
    snapshot::{Snapshot, Source},
    state::{Inventory, Round},
    target::Findings,
    text::some_of,
    topology::Topology,
};
use crate::config::Reboots;

/// What a drill with reboots watches besides the control plane. A node that the round has rebooted is
/// followed by name once no selector matches it.
pub fn sources(settings: &Reboots, round: Option<&Round>, known: &Snapshot) -> Vec<Source> {
    let selected = settings.selector.clone().map(Source::Selected);
    let pods = settings.command.is_none().then(|| Source::RebootPods(settings.namespace.clone()));
    let rebooted = round.into_iter().flat_map(|it| &it.reboots).map(|it| &it.intent.node);
    let unlisted = rebooted.filter(|node| !known.lists_node(node)).cloned().map(Source::Node);
    selected.into_iter().chain(pods).chain(unlisted).collect()
}

/// The nodes that may be picked, by name.
pub fn candidates<'a>(settings: &Reboots, snapshot: &'a Snapshot) -> Vec<&'a Node> {
    match &settings.selector {
        Some(selector) => snapshot.all(&Source::Selected(selector.clone())).collect(),
        None => Topology::of(snapshot).nodes.into_iter().filter(|node| node.is_master()).collect(),
    }
}

/// Whether the drill's reboots could ever fire.
pub fn preflight(
    settings: Option<&Reboots>,
    snapshot: &Snapshot,
    inventory: &Inventory,
) -> Findings {
    let mut found = Findings::default();
    let Some(settings) = settings else { return found };
    let candidates = candidates(settings, snapshot);
    if candidates.is_empty() {
        found.problems.push(match &settings.selector {
            Some(selector) => format!("`reboots.selector` ({selector}) matches no node: see `kubectl get nodes --show-labels`"),
            None => "no control-plane node is visible, as on a managed cluster: set `reboots.selector` to reboot workers"
                .to_owned(),
        });
        return found;
    }
    if candidates.iter().all(|node| node.boot_id().is_empty()) {
        let names: Vec<_> = candidates.iter().map(|node| node.name().to_owned()).collect();
        let names = some_of(&names, 3, ", ");
        found.problems.push(format!(
            "no reboot could be proven, as no boot ID is reported by {names}: check the kubelets"
        ));
    }
    if settings.allow_quorum_loss {
        return found;
    }
    let topology = Topology::of(snapshot);
    let lasting = |node: &&Node| match quorum::may_reboot(snapshot, inventory, <_>::default(), node)
    {
        Err(hold @ (Hold::TopologyUnknown { .. } | Hold::OnlyApiServer(_))) => Some(hold),
        _ => None,
    };
    found
        .notes
        .extend(candidates.iter().find_map(lasting).map(|it| format!("the guard will hold: {it}")));
    let voters = candidates.iter().filter(|node| topology.voters.contains(node.name())).count();
    if voters == 0 {
        return found;
    }
    let members = quorum::members(snapshot, &topology, inventory);
    let complaint = quorum::etcd_hold(&health::of_control_plane(snapshot, inventory));
    if quorum::spare(members) == 0 {
        found.problems.push(format!(
            "with {members} etcd member(s), every reboot of a master loses quorum: set `reboots.allowQuorumLoss: true` \
             if you mean that, or keep to workers with `reboots.selector`"
        ));
    } else if let Some(complaint) = complaint.filter(|it| !matches!(it, Hold::EtcdUpdating(_))) {
        found.problems.push(format!("{complaint}: a drill needs etcd healthy"));
    }
    if voters == candidates.len() && settings.during == ["machine-config"] {
        found.problems.push(
            "the guard holds for as long as machine-config is updating, so `reboots.during` would never fire: name \
             another operator, or reboot workers with `reboots.selector`"
                .to_owned(),
        );
    }
    if voters == candidates.len() && inventory.etcd_status && settings.during == ["etcd"] {
        let note = "the guard holds while etcd's operator restarts its members, which leaves `reboots.during` little time";
        found.notes.push(note.to_owned());
    }
    found
}
