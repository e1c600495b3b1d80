//! Whether a workload would roll out at all.

use super::{images_of, rollout};
use crate::{
    config::Workload,
    drill::{health::workloads::LiveWorkload, snapshot::Snapshot},
};

pub fn problems(snapshot: &Snapshot, entry: &Workload) -> Vec<String> {
    let id = &entry.id;
    let Some(live @ LiveWorkload { controller, .. }) = LiveWorkload::find(snapshot, id) else {
        return vec![format!("{id} does not exist: check its kind, namespace and name")];
    };
    let (spec, current) = (&controller.spec, images_of(controller, entry));
    let mut problems = Vec::new();
    for (container, image) in &entry.images {
        match current.get(container) {
            None => {
                let known = spec.template.spec.images().into_keys().collect::<Vec<_>>().join(", ");
                problems.push(format!("{id} has no container {container}: it has {known}"));
            }
            Some(running) if running == image => {
                problems.push(format!(
                    "container {container} of {id} already runs {image}: name another image"
                ));
            }
            Some(_) => {}
        }
    }
    if spec.paused {
        problems.push(format!(
            "{id} is paused and would not roll out: run `kubectl rollout resume` on it"
        ));
    }
    if spec.strategy.kind == "OnDelete" {
        problems.push(format!(
            "{id} has the strategy OnDelete and would not roll out: set it to RollingUpdate"
        ));
    }
    if let partition @ 1.. = spec.strategy.rolling_update.partition {
        problems.push(format!(
            "{id} has the partition {partition}, which would stop the rollout: set it to 0"
        ));
    }
    if live.desired() == 0 {
        problems
            .push(format!("{id} has zero replicas, so there is nothing to roll out: scale it up"));
    } else if let Some(why) = rollout::unfinished(live) {
        problems.push(format!("a rollout of {id} is under way ({why}): wait until it completes"));
    } else if let Some(why) = live.problem(None).filter(|_| !spec.paused) {
        problems.push(format!("{id} is not well, whatever its status says ({why}): mend it first"));
    }
    problems
}
