//! Checks that a workload would roll out at all.

use super::settings::WorkloadUpgrade;
use crate::cluster::snapshot::Snapshot;
use crate::health::workloads::WorkloadWithPods;

pub fn blockers(snapshot: &Snapshot, entry: &WorkloadUpgrade) -> Vec<String> {
    let id = &entry.id;
    let Some(live) = WorkloadWithPods::find(snapshot, id) else {
        return vec![format!("{id} does not exist: check its kind, namespace and name")];
    };
    let spec = &live.controller.spec;
    let current = entry.current_images(live.controller);
    let mut problems = Vec::new();

    for (container, image) in &entry.images {
        if !current.contains_key(container) {
            let known = Vec::from_iter(spec.template.spec.images().into_keys()).join(", ");
            problems.push(format!("{id} has no container {container}: it has {known}"));
        } else if current.get(container) == Some(image) {
            let fix = "name another image";
            problems.push(format!("container {container} of {id} already runs {image}: {fix}"));
        }
    }
    if spec.paused {
        problems.push(format!(
            "{id} is paused and would not roll out: run `kubectl rollout resume` on it"
        ));
    }
    if spec.strategy.kind == "OnDelete" {
        let fix = "set it to RollingUpdate";
        problems.push(format!("{id} has the strategy OnDelete and would not roll out: {fix}"));
    }
    if let partition @ 1.. = spec.strategy.rolling_update.partition {
        let fix = "set it to 0";
        problems.push(format!(
            "{id} has the partition {partition}, which would stop the rollout: {fix}"
        ));
    }
    if live.desired() == 0 {
        problems
            .push(format!("{id} has zero replicas, so there is nothing to roll out: scale it up"));
    } else if let Some(why) = live.lag_by_status(true) {
        problems.push(format!("a rollout of {id} is under way ({why}): wait until it completes"));
    } else if let Some(why) = live.health_problem(None).filter(|_| !spec.paused) {
        problems.push(format!(
            "{id} is not healthy, although its status says so ({why}): fix it first"
        ));
    }
    problems
}
