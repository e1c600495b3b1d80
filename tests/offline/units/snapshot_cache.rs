//! Tests of src/cluster/snapshot/cache.rs.

use serde_json::json;
use upheaval::cluster::objects::Object;
use upheaval::cluster::snapshot::{Snapshot, Source, SourcePurpose};

fn source() -> Source {
    Source::new::<upheaval::cluster::objects::MetadataOnly>(
        SourcePurpose::Health,
        upheaval::cluster::objects::Collection::PODS,
        "the pods",
    )
}

fn operator(name: &str, resource_version: &str) -> Object {
    let object = json!({"metadata": {"name": name, "resourceVersion": resource_version}});
    source().parse(&object.to_string()).unwrap()
}

fn versions(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.metadata(&source()).map(|it| it.resource_version.as_str()).collect()
}

#[test]
fn a_stale_list_or_event_changes_nothing() {
    let (mut snapshot, source) = (Snapshot::default(), source());
    assert!(snapshot.replace(&source, vec![operator("etcd", "9")], "10"));
    snapshot.put(&source, operator("etcd", "12"));
    snapshot.put(&source, operator("etcd", "11"));
    snapshot.put(&source, operator("deleted-before-the-list", "8"));
    assert!(!snapshot.replace(&source, vec![operator("etcd", "9")], "11"));
    assert_eq!(versions(&snapshot), ["12"]);
}

#[test]
fn a_list_shows_what_its_watch_missed_and_what_went_backwards() {
    let (mut snapshot, source) = (Snapshot::default(), source());
    snapshot.replace(&source, vec![operator("etcd", "9")], "10");
    snapshot.replace(&source, vec![operator("etcd", "9")], "20");
    assert!(snapshot.missed.is_empty());
    snapshot.replace(&source, vec![operator("etcd", "25")], "30");
    assert!(snapshot.missed.contains(&source) && snapshot.regressed.is_none());
    snapshot.replace(&source, vec![operator("etcd", "9")], "40");
    assert!(snapshot.regressed.unwrap().ends_with("version 25 and is at 9"));
}
