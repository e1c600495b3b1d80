//! What 5,000 nodes may cost.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use upheaval::cluster::objects::{CHECKPOINT_MAP, OWN_NAMESPACE};
use upheaval::cluster::snapshot::Snapshot;
use upheaval::cluster::watch::SourceUpdate;
use upheaval::health::nodes::ALL_NODES;
use upheaval::health::{self, inventory};
use upheaval::journal::checkpoint::{self, Checkpoint};
use upheaval::journal::{Event, InventoryUpdate, JournalEntry, RoundPlan, checkpoint_entries};
use upheaval::supervisor::write;

use super::*;
use crate::quorum::set;

const NODES: usize = 5000;

/// As on EC2, where little of a name can be compressed.
fn name(number: usize) -> String {
    format!("i-{:.17x}.eu-central-1.compute.internal", Sha256::digest(number.to_string()))
}

fn node(number: usize, ready: bool) -> Value {
    let metadata =
        json!({"name": name(number), "uid": format!("{:.36x}", Sha256::digest(name(number)))});
    json!({"metadata": metadata, "status": {"conditions": [condition("Ready", ready)]}})
}

fn nodes_from(first: usize) -> Snapshot {
    let mut snapshot = Snapshot::default();
    set(&mut snapshot, ALL_NODES.clone(), (first..first + NODES).map(|number| node(number, true)));
    snapshot.changed_nodes = <_>::default();
    snapshot
}

#[test]
fn a_heartbeat_wakes_nothing_and_a_change_is_judged_without_the_other_nodes() {
    let mut snapshot = nodes_from(0);
    let had = inventory::take_full_inventory(&snapshot, false);
    let mut report = |number, ready| {
        let update = SourceUpdate::Put(ALL_NODES.parse(&node(number, ready).to_string()).unwrap());
        let is_news = update.apply(&mut snapshot, &ALL_NODES.clone().into(), <_>::default());
        let changed = std::mem::take(&mut snapshot.changed_nodes);
        assert!(!changed.listed);
        (is_news.unwrap(), changed.names.len())
    };
    assert_eq!(report(7, true), (false, 0));
    assert!((0..NODES).all(|number| report(number, false) == (true, 1)));
    let problems = health::problems(&snapshot, &had, &BTreeMap::new());
    assert_eq!(problems.len(), 4);
    assert_eq!(problems[3].to_string(), "more nodes are unwell");
}

#[tokio::test(start_paused = true)]
async fn the_checkpoint_holds_eight_rounds_that_each_replace_every_node() {
    let mut events = vec![(0, Event::RunStarted(Box::default()))];
    for number in 1..=8 {
        let first = number as usize * NODES;
        let inventory = Some(inventory::take_full_inventory(&nodes_from(first), false));
        events.push((
            number,
            Event::RoundStarted(Box::new(RoundPlan { number, inventory, ..<_>::default() })),
        ));
        for old in first..first + NODES {
            let changes = vec![
                InventoryUpdate::NodeJoined(name(old + NODES)),
                InventoryUpdate::NodeDeleted(name(old)),
            ];
            events.push((number, Event::InventoryChanged { changes }));
        }
        events.extend((number < 8).then_some((number, Event::RoundEnded)));
    }
    let entry = |(seq, (round, event))| JournalEntry { seq, at: <_>::default(), round, event };
    let journal = Vec::from_iter((1..).zip(events).map(entry));
    let run = Run::replay(&journal);
    let stored = Checkpoint::new("p1", 1, checkpoint_entries(&run, &journal, false));

    let api = admin(&Bench::new(UPGRADE).await.sim);
    write::ensure_namespace(&api, OWN_NAMESPACE).await.unwrap();
    checkpoint::write(&api, &stored, None).await.unwrap();
    let map: Value = api.call(checkpoint::collection().get(CHECKPOINT_MAP)).await.unwrap();
    let size = map.to_string().len();
    assert!(size < 300_000, "{size} bytes");
    let (read, _) = checkpoint::read(&api).await.unwrap().unwrap();
    assert!(!read.is_ahead_of(&journal));
    assert!(read.run().rounds[7].plan.inventory == run.rounds[7].plan.inventory);
}
