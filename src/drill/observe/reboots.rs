//! What the cluster shows of the latest reboot.

use crate::{
    config::Reboots,
    drill::{
        health::{self, NodeProblem, Problem},
        quorum,
        reboot::proof,
        snapshot::Snapshot,
        state::{Event, Round},
        target::{Reading, Standing},
    },
};

pub fn changes(
    settings: &Reboots,
    round: &Round,
    snapshot: &Snapshot,
    reading: &Reading,
    events: &mut Vec<Event>,
) {
    let open =
        reading.components.iter().any(|it| it.updating && settings.during.contains(&it.name));
    if open != round.window_opened.is_some() {
        events.push(Event::Window { open });
    }
    let Some(reboot) = round.reboots.last() else { return };
    let (name, node) = (&reboot.intent.node, snapshot.node(&reboot.intent.node));
    // A node that is down cannot be rebooted by anyone, so only a Ready one can be contested.
    let contested = node.is_some_and(|node| {
        node.ready() && (node.taken() || node.current_config() != reboot.intent.machine_config)
    });
    if contested && !reboot.contested && reboot.end.is_none() {
        events.push(Event::RebootContested);
    }
    let (to_etcd, to_upgrade) =
        (reboot.intent.voter && !reboot.seen_by_etcd, awaits_its_effect(round, reading));
    let Some(inventory) = round.plan.inventory.as_ref().filter(|_| to_etcd || to_upgrade) else {
        return;
    };
    let problems = health::of_control_plane(snapshot, inventory);
    let has = |problem| problems.contains(&Problem::Node(name.clone(), problem));
    if to_etcd && (quorum::etcd_hold(&problems).is_some() || has(NodeProblem::EtcdPodNotReady)) {
        events.push(Event::RebootSeenByEtcd);
    }
    let down = node.is_some_and(|node| !node.ready() || proof::has_booted(reboot, node))
        || has(NodeProblem::EtcdPodNotReady)
        || has(NodeProblem::ApiServerPodNotReady);
    if to_upgrade && down {
        events.push(Event::RebootSeenInUpgrade);
    }
}

/// Whether a reboot is in flight that would count as one in mid-upgrade, were it seen to act now.
pub fn awaits_its_effect(round: &Round, reading: &Reading) -> bool {
    let converged = round.leg().is_some_and(|leg| {
        round.is_last_leg(leg)
            && (leg.reached.is_some() || matches!(reading.standing, Standing::Reached(_)))
    });
    !converged && round.reboot_in_flight().is_some_and(|reboot| !reboot.in_upgrade)
}
