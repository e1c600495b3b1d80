//! What a round expects its upgrade to do to each tracked workload.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::template::changes_stored_template;
use super::{TemplateBaseline, WorkloadBaseline};
use crate::cluster::objects::{
    RenderedUpgrade, SpecChange, UpdateStrategy, WorkloadChange, WorkloadId,
};
use crate::cluster::snapshot::Snapshot;
use crate::health::workloads::WorkloadWithPods;

pub fn rendered(snapshot: &Snapshot) -> Option<&RenderedUpgrade> {
    snapshot.rendered.as_ref()?.as_ref().ok()
}

/// Whether the controller replaces every pod, both under the present strategy and under the chart's next.
fn rolls_out_unaided(live: WorkloadWithPods, specs: Option<&SpecChange>) -> bool {
    let next =
        specs.and_then(|specs| UpdateStrategy::deserialize(&specs.new["updateStrategy"]).ok());
    live.controller.spec.strategy.rolls_out_unaided()
        && next.is_none_or(|strategy| strategy.rolls_out_unaided())
}

/// Helm's dry run says which workloads change. Without one, all that `track` has `listed` are expected to,
/// unless it `only_watches`. With both, only the changing workloads that are listed count towards progress, unless `counts_all`.
pub fn baseline_workloads(
    snapshot: &Snapshot,
    listed: &BTreeSet<WorkloadId>,
    counts_all: bool,
    only_watches: bool,
) -> Vec<WorkloadBaseline> {
    let rendered = rendered(snapshot);
    let otherwise = if rendered.is_some() || only_watches {
        WorkloadChange::Unchanged
    } else {
        WorkloadChange::Changed
    };
    let mut all: BTreeMap<_, _> = listed.iter().map(|id| (id.clone(), (otherwise, 0))).collect();
    all.extend(rendered.iter().flat_map(|upgrade| upgrade.workloads.clone()));
    let baseline = |(id, (mut change, planned_replicas)): (WorkloadId, _)| {
        let live = WorkloadWithPods::find(snapshot, &id);
        let spec = live.map(|live| &live.controller.spec);
        let specs = rendered.and_then(|upgrade| upgrade.specs.get(&id));
        let replicas = live.map_or(planned_replicas, WorkloadWithPods::desired);
        let changes_template =
            specs.zip(live).and_then(|(specs, live)| changes_stored_template(specs, live));
        match changes_template {
            Some(true) => change = WorkloadChange::Changed,
            Some(false) => change = WorkloadChange::Unchanged,
            None => {}
        }
        // A change shows only in new pods. Whoever lists one that makes none expects an operator to.
        let makes_pods =
            listed.contains(&id) || live.is_none_or(|live| rolls_out_unaided(live, specs));
        if change == WorkloadChange::Changed && (replicas == 0 || !makes_pods) {
            change = WorkloadChange::Unchanged;
        }
        let scales_to_zero = replicas > 0 && specs.is_some_and(|specs| specs.new["replicas"] == 0);
        let gets_pods = replicas > 0
            && !scales_to_zero
            && !matches!(change, WorkloadChange::Unchanged | WorkloadChange::Dropped);
        let changed = live.filter(|_| change == WorkloadChange::Changed);
        let new_replicas = specs.and_then(SpecChange::new_replicas);
        let scales = new_replicas.is_some_and(|new| new != u64::from(replicas));
        let rewritten = live.filter(|_| scales || changes_template == Some(true));
        WorkloadBaseline {
            gets_first_pods: new_replicas > Some(0) && (live.is_none() || replicas == 0),
            generation_before_change: rewritten.map(|live| live.controller.metadata.generation),
            counted: gets_pods && (counts_all || listed.contains(&id)),
            revision: live.and_then(WorkloadWithPods::commonest_revision).unwrap_or_default(),
            template: spec.map(|spec| spec.template.hash.clone()).unwrap_or_default(),
            template_parts: changed.map(|live| TemplateBaseline::new(live, specs)),
            recreates: spec.map(|spec| spec.strategy.recreates()),
            terminating_pods: live.map(WorkloadWithPods::terminating_pod_uids).unwrap_or_default(),
            scales_to_zero,
            id,
            change,
            replicas,
        }
    };
    all.into_iter().map(baseline).collect()
}
