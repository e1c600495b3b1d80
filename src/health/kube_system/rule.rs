//! What is wrong with kube-system, and how it differs from its inventory.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::component::LiveComponent;
use super::{KUBE_SYSTEM, LEADER_LEASES, SYSTEM_PODS, component};
use crate::cluster::objects::{LeaseRenewal, STATIC_POD, system_component_name};
use crate::cluster::snapshot::Snapshot;
use crate::common::time::between;
use crate::health::control_plane::SILENCE;
use crate::health::nodes;
use crate::health::topology::Topology;
use crate::health::workloads::WORKLOAD;
use crate::journal::{
    HealthProblem, Inventory, InventoryUpdate, NodeInventory, Round, SystemComponent,
    SystemInventory,
};

/// No upgrade may drop the cluster's DNS or a part of its control plane. Each is a name or an app label.
const ESSENTIAL: [&str; 7] = [
    "kube-dns",
    "coredns",
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "cloud-controller-manager",
];

/// The components that are left to this rule, by ID. The drill's own workloads, etcd and the API
/// servers have stricter ones.
fn judged_components<'a>(
    snapshot: &'a Snapshot,
    inventory: &Inventory,
) -> BTreeMap<String, LiveComponent<'a>> {
    let control_plane_pods =
        [("etcd", &inventory.etcd_pods), ("kube-apiserver", &inventory.api_server_pods)];
    let has_its_own_rule = |live: &LiveComponent| match live.workload {
        Some((kind, workload)) => {
            let id = format!("{kind:?}/{KUBE_SYSTEM}/{}", workload.metadata.name);
            inventory.of_kind(WORKLOAD).contains_key(&id)
        }
        None => control_plane_pods.iter().any(|(name, hosts)| {
            !hosts.is_empty() && live.id == system_component_name(STATIC_POD, name)
        }),
    };
    let all = component::all(snapshot).filter(|live| !has_its_own_rule(live));
    all.map(|live| (live.id.clone(), live)).collect()
}

/// The components whose pods can be judged too.
fn running_judged_components<'a>(
    snapshot: &'a Snapshot,
    inventory: &Inventory,
) -> impl Iterator<Item = LiveComponent<'a>> + use<'a> {
    let has_pods = snapshot.has_read(&SYSTEM_PODS);
    judged_components(snapshot, inventory)
        .into_values()
        .filter(move |live| has_pods && live.desired() > 0)
}

/// `inventory` has its other parts already. A workload that is switched off has no health to lose.
pub fn take_inventory(
    snapshot: &Snapshot,
    inventory: &Inventory,
    topology: &Topology,
) -> SystemInventory {
    running_judged_components(snapshot, inventory)
        .map(|live| (live.id.clone(), live.inventory_entry(topology)))
        .collect()
}

/// A later round excuses only what the `last` one did, and still misses what that one lost.
pub fn inherit_from_round(system: &mut SystemInventory, snapshot: &Snapshot, last: &Inventory) {
    let Some(had) = &last.kube_system else { return };
    for (id, now) in system.iter_mut() {
        let Some(then) = had.get(id) else { continue };
        now.unwell_before = now.unwell_before.min(then.allowed_unready_pods());
        now.on_masters = now.on_masters.max(then.on_masters);
    }
    for AbsentComponent { id, had, successor, .. } in absent_components(snapshot, last) {
        if successor.is_none() && !had.dropped {
            system.insert(id.to_owned(), had.clone());
        }
    }
}

/// A component that is gone or switched off, for no reason that lies in its nodes or in the past.
struct AbsentComponent<'a> {
    id: &'a str,
    had: &'a SystemComponent,
    what: &'static str,
    /// A new workload of the same app.
    successor: Option<String>,
}

fn absent_components<'a>(
    snapshot: &Snapshot,
    inventory: &'a Inventory,
) -> Vec<AbsentComponent<'a>> {
    let Some(system) = &inventory.kube_system else { return Vec::new() };
    let live = judged_components(snapshot, inventory);
    let nodes = inventory.all_nodes.as_ref();
    let nodes_removed = nodes.map_or(0, NodeInventory::unreplaced_count);
    // The labels of a new node may select other DaemonSets than those of the old one did.
    let nodes_changed = nodes_removed + nodes.map_or(0, |nodes| nodes.replaced);
    let absence = |(id, had): (&'a String, &'a SystemComponent)| {
        let went_with_its_nodes = had.on_masters == 0 && had.pods as usize <= nodes_removed;
        let what = match live.get(id) {
            Some(now) if now.desired() > 0 => return None,
            Some(now) if now.is_being_deleted() => "is being deleted",
            Some(now) if now.is_per_node() && had.pods as usize <= nodes_changed => return None,
            Some(now) if now.is_per_node() => "runs on no node",
            Some(_) => "is scaled to zero",
            None if !component::is_source_read(snapshot, id) => return None,
            None if id.starts_with(STATIC_POD) && went_with_its_nodes => return None,
            None => "is gone",
        };
        let succeeds = |other: &&LiveComponent| {
            !had.app.is_empty()
                && other.app_label() == had.app
                && other.desired() > 0
                && !system.contains_key(&other.id)
        };
        let successor = live.values().find(succeeds).map(|other| other.id.clone());
        Some(AbsentComponent { id, had, what, successor })
    };
    system.iter().filter_map(absence).collect()
}

/// What the journal has yet to learn. `may_drop` says that an upgrade that could remove a component
/// is under way.
pub fn unrecorded_changes(
    snapshot: &Snapshot,
    inventory: &Inventory,
    may_drop: bool,
) -> Vec<InventoryUpdate> {
    let Some(system) = &inventory.kube_system else { return Vec::new() };
    let mut changes = Vec::new();
    if system.values().any(|had| had.unwell_before > 0) {
        let was_unwell = |id: &str| system.get(id).is_some_and(|had| had.unwell_before > 0);
        let recovered = running_judged_components(snapshot, inventory)
            .filter(|live| was_unwell(&live.id) && live.is_fully_ready());
        changes.extend(recovered.map(|live| InventoryUpdate::ComponentRecovered(live.id)));
    }
    if may_drop && !system.is_empty() {
        for AbsentComponent { id, had, .. } in absent_components(snapshot, inventory) {
            let name = id.rsplit(' ').next().unwrap_or_default();
            if !had.dropped && !ESSENTIAL.contains(&name) && !ESSENTIAL.contains(&&*had.app) {
                changes.push(InventoryUpdate::ComponentDropped(id.to_owned()));
            }
        }
    }
    changes
}

/// The problems that are new in this round. While `nodes_are_unwell`, the pods that belong to a
/// node are left out, since the node is reported already.
pub fn problems(
    snapshot: &Snapshot,
    inventory: &Inventory,
    nodes_are_unwell: bool,
) -> Vec<HealthProblem> {
    let Some(system) = &inventory.kube_system else { return Vec::new() };
    let mut problems = Vec::new();
    for AbsentComponent { id, had, what, successor } in absent_components(snapshot, inventory) {
        if successor.is_none() && !had.dropped {
            problems.push(HealthProblem::System { id: id.to_owned(), what: what.to_owned() });
        }
    }
    let topology = Topology::from_snapshot(snapshot);
    for live in running_judged_components(snapshot, inventory) {
        if !(nodes_are_unwell && live.is_per_node())
            && let Some(what) = live.health_problem(system.get(&live.id), inventory, &topology)
        {
            problems.push(HealthProblem::System { id: live.id, what });
        }
    }
    problems
}

/// The Leases that had a leader after `since`, and that nobody has taken since they ran out.
/// Where the controller manager and the scheduler are no pods, nothing else shows that.
pub fn leaderless_leases(snapshot: &Snapshot, since: Timestamp) -> Vec<HealthProblem> {
    let Some(now) = snapshot.server_time else { return Vec::new() };
    let leases =
        LEADER_LEASES.iter().filter_map(|source| snapshot.first_object::<LeaseRenewal>(source));
    let lapsed = leases.filter(|lease| {
        let limit = Duration::from_secs(lease.duration_seconds.into()) + SILENCE;
        lease.renewed.is_some_and(|renewed| renewed > since && between(renewed, now) > limit)
    });
    let problem = |lease: &LeaseRenewal| HealthProblem::System {
        id: format!("Lease {}", lease.metadata.name),
        what: "is no longer renewed, so there is no leader".to_owned(),
    };
    lapsed.map(problem).collect()
}

/// What must still turn out well before a healthy period that ran until `end` can be believed.
pub fn why_unsettled(snapshot: &Snapshot, inventory: &Inventory, end: Timestamp) -> Option<String> {
    let system = inventory.kube_system.as_ref()?;
    running_judged_components(snapshot, inventory).find_map(|live| {
        let what = live.why_unsettled(system.get(&live.id), end)?;
        Some(HealthProblem::System { id: live.id, what }.to_string())
    })
}

/// A DaemonSet's controller wants no pod on a node that a selector or a taint now excludes, and says
/// that all is well. An upgrade may mean that, and a rollback may not leave it so.
pub fn describe_shrunk_daemon_set(snapshot: &Snapshot, round: &Round) -> Option<String> {
    let inventory = round.plan.inventory.as_ref().filter(|_| round.is_going_back())?;
    let system = inventory.kube_system.as_ref()?;
    let excused = nodes::count_changed_or_unwell(snapshot, inventory.all_nodes.as_ref()?);
    let mut daemon_sets = running_judged_components(snapshot, inventory)
        .filter(|live| live.workload.is_some() && live.is_per_node());
    daemon_sets.find_map(|live| {
        let now = live.desired();
        let before = system.get(&live.id)?.pods;
        let what = format!("runs on {now} node(s), and ran on {before}");
        (before.saturating_sub(now) as usize > excused)
            .then(|| HealthProblem::System { id: live.id, what }.to_string())
    })
}

/// How kube-system has changed in ways that are no problem.
pub fn describe_changes(snapshot: &Snapshot, inventory: &Inventory) -> Vec<String> {
    let note = |AbsentComponent { id, successor, .. }| match successor {
        Some(successor) => format!("in {KUBE_SYSTEM}, {successor} has replaced {id}"),
        None => format!("in {KUBE_SYSTEM}, the upgrade dropped {id}"),
    };
    absent_components(snapshot, inventory).into_iter().map(note).collect()
}
