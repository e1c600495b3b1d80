//! Tests of the rule for whether a rollout is finished, in src/health/workloads.rs.

use serde_json::{Value, json};
use upheaval::cluster::objects::{WorkloadId, WorkloadKind};
use upheaval::cluster::snapshot::{Snapshot, Source};
use upheaval::health::workloads::{RolloutLag, WorkloadWithPods};

/// The lag of a StatefulSet of two pods, whose status is that of a finished rollout but for `change`.
fn lag(change: Value, ready_pods: usize) -> Option<RolloutLag> {
    let id =
        WorkloadId { kind: WorkloadKind::StatefulSet, namespace: "shop".into(), name: "db".into() };
    let mut set = json!({
        "metadata": {"name": "db", "namespace": "shop", "resourceVersion": "1"},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"app": "db"}}},
        "status": {"replicas": 2, "readyReplicas": 2, "availableReplicas": 2, "updatedReplicas": 2},
    });
    json_patch::merge(&mut set, &change);
    let mut snapshot = Snapshot::default();
    let source = Source::workload(&id);
    snapshot.replace(&source, vec![source.parse(&set.to_string()).unwrap()], "1");
    let source = WorkloadWithPods::find(&snapshot, &id).unwrap().pod_source();
    let pods = (0..ready_pods).map(|index| {
        let owners = json!([{"kind": "StatefulSet", "name": "db"}]);
        let pod = json!({
            "metadata": {"name": format!("db-{index}"), "resourceVersion": "1", "ownerReferences": owners},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        source.parse(&pod.to_string()).unwrap()
    });
    snapshot.replace(&source, pods.collect(), "1");
    WorkloadWithPods::find(&snapshot, &id).unwrap().rollout_lag(true)
}

const ONE_AVAILABLE: Option<RolloutLag> =
    Some(RolloutLag::TooFewAvailable { available: 1, desired: 2 });

#[test]
fn a_stateful_set_waits_out_its_min_ready_seconds() {
    let waiting =
        |seconds| json!({"spec": {"minReadySeconds": seconds}, "status": {"availableReplicas": 1}});
    assert_eq!(lag(waiting(30), 2), ONE_AVAILABLE);
    assert_eq!(lag(waiting(0), 2), None);
}

#[test]
fn pods_outrank_a_status_that_says_all_is_done() {
    assert_eq!(lag(json!({}), 1), ONE_AVAILABLE);
    assert_eq!(lag(json!({}), 2), None);
}

#[test]
fn the_current_revision_counts_only_where_the_controller_moves_it() {
    let behind = |strategy| {
        let status = json!({"currentRevision": "db-1", "updateRevision": "db-2"});
        json!({"spec": {"updateStrategy": {"type": strategy}}, "status": status})
    };
    assert_eq!(
        lag(behind("RollingUpdate"), 2),
        Some(RolloutLag::RevisionNotCurrent("db-2".into()))
    );
    assert_eq!(lag(behind("OnDelete"), 2), None);
}
