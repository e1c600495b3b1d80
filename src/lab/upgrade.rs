//! Takes the masters to the other release, one at a time.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::cluster::Cluster;
use super::leaders::{until_controllers_run, until_one_leads};
use super::node::Node;
use super::static_pods::is_serving;
use super::{LabResult, LabUpgrade};
use crate::config::ControlPlaneProcess::{
    self, Etcd, KubeApiserver, KubeControllerManager, KubeScheduler,
};

/// Upstream's skew policy: nothing that calls an API server may be newer than it. The way down is the reverse.
const ORDER: [&[ControlPlaneProcess]; 3] =
    [&[Etcd], &[KubeApiserver], &[KubeControllerManager, KubeScheduler]];
/// As a careful playbook would, it lets each master run for a moment before it turns to the next.
const PAUSE: Duration = Duration::from_secs(2);
/// A rollback may be the cure for the other masters, so it waits only this long for them.
const ROLLBACK_PATIENCE: Duration = Duration::from_secs(20);

/// Dropping this leaves the lab as it is, once the master in hand has restarted.
pub async fn move_masters(cluster: &Cluster, to_upgraded: bool, say: impl Fn(String)) -> LabResult {
    let LabUpgrade { release, processes } =
        cluster.spec.upgrade.as_ref().ok_or("this lab was started without an upgrade")?;
    let phases = ORDER.into_iter().filter(|phase| processes.contains(&phase[0]));
    let mut steps = Vec::from_iter(
        phases.flat_map(|phase| cluster.masters().iter().map(move |node| (node, phase))),
    );
    let is_downgrade = release.kubernetes.version < cluster.spec.release.kubernetes.version;
    if to_upgraded == is_downgrade {
        steps.reverse();
    }
    steps.retain(|(node, phase)| node.state().process(phase[0]).wants_upgraded != to_upgraded);

    for (index, (node, phase)) in steps.into_iter().enumerate() {
        if index > 0 {
            sleep(PAUSE).await;
        }
        until_it_may_restart(cluster, node, to_upgraded).await?;
        let names = Vec::from_iter(phase.iter().map(|process| process.name())).join(" and ");
        let version = &cluster.spec.master_release(to_upgraded).build_of(phase[0]).version;
        say(format!("moving {names} on {} to {version}", node.name));
        for process in phase {
            node.update_process(*process, |state| {
                state.wants_upgraded = to_upgraded;
                state.crashes = 0;
            });
        }
        let has_moved = || {
            let state = node.state();
            let mut moved = phase.iter().map(|process| state.process(*process));
            let has_moved =
                moved.all(|process| process.answers && process.is_upgraded == to_upgraded);
            // In a rollback, another process of this master may be broken until its own turn.
            if has_moved { Ok(true) } else { is_serving(cluster, node) }
        };
        cluster.until(has_moved).await?;
    }
    let all_serve = || {
        cluster.masters().iter().try_fold(true, |all, node| Ok(all & is_serving(cluster, node)?))
    };
    cluster.until(all_serve).await?;
    for process in [KubeControllerManager, KubeScheduler] {
        until_one_leads(cluster, process, to_upgraded).await?;
    }
    if until_controllers_run(cluster, to_upgraded).await? {
        sleep(PAUSE).await;
    } else {
        say("the node controller has given no sign of life in 30s; going on without one".into());
    }
    say(format!(
        "all masters are at {}",
        cluster.spec.master_release(to_upgraded).kubernetes.version
    ));
    Ok(())
}

async fn until_it_may_restart(cluster: &Cluster, node: &Node, is_upgrade: bool) -> LabResult {
    let mut last_fault = Instant::now();
    let may_restart = || {
        if cluster.is_a_master_faulted() {
            last_fault = Instant::now();
            return Ok(false);
        }
        let mut masters = cluster.masters().iter();
        if is_upgrade {
            return masters.try_fold(true, |all, master| Ok(all & is_serving(cluster, master)?));
        }
        let is_awaited =
            |other: &Node| other.name != node.name && is_serving(cluster, other) == Ok(false);
        Ok(last_fault.elapsed() > ROLLBACK_PATIENCE || !masters.any(is_awaited))
    };
    cluster.until(may_restart).await
}
