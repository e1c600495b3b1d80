//! The objects, and a bounded history of their changes.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::sync::Notify;

use super::Caller;
use crate::sim::{
    Setup,
    clock::{Clock, Dice},
    json::{Json, Key},
    kinds::Kind,
};

/// Changes remembered for each kind. A watch from further back gets 410.
const HISTORY: usize = 128;
/// Versions up to here count as compacted before the cluster was first seen.
const FIRST_VERSION: u64 = 1000;
const EVENT_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// One version of an object, serialised once, with what selectors look at.
pub struct Snapshot {
    pub key: Key,
    pub labels: Value,
    pub node: String,
    pub reason: String,
    pub json: Bytes,
    /// Where `json` goes on after `apiVersion` and `kind`.
    fields_at: usize,
}

impl Snapshot {
    pub fn of(kind: Kind, object: &Value) -> Self {
        let head = format!(r#"{{"apiVersion":"{}","kind":"{kind:?}","#, kind.api_version());
        let fields = serde_json::to_vec(object).unwrap_or_default();
        Self {
            key: object.key(),
            labels: object["metadata"]["labels"].clone(),
            node: object["spec"]["nodeName"].text().into(),
            reason: object["reason"].text().into(),
            json: [head.as_bytes(), fields.get(1..).unwrap_or_default()].concat().into(),
            fields_at: head.len(),
        }
    }

    /// In a list, only custom resources say what kind they are.
    pub fn write_as_item(&self, kind: Kind, list: &mut Vec<u8>) {
        list.push(b'{');
        list.extend_from_slice(&self.json.slice(if kind.custom() { 1 } else { self.fields_at }..));
    }
}

pub struct Entry {
    /// Without `apiVersion` and `kind`.
    pub object: Value,
    pub snapshot: Arc<Snapshot>,
    pub creator: Caller,
    written: Timestamp,
}

pub struct Change {
    pub version: u64,
    pub before: Option<Arc<Snapshot>>,
    /// For a removal, the last state under the removal's version.
    pub after: Arc<Snapshot>,
    pub removed: bool,
}

#[derive(Default)]
pub struct Table {
    pub entries: BTreeMap<Key, Entry>,
    pub changes: VecDeque<Change>,
    pub changed: Arc<Notify>,
    forgotten: u64,
}

impl Table {
    /// Whether every change after `version` is still known.
    pub fn remembers(&self, version: u64) -> bool {
        version >= self.forgotten.max(FIRST_VERSION)
    }

    /// The objects as they were at `version`, or as near to it as is remembered.
    pub fn at(&self, version: u64) -> BTreeMap<&Key, &Arc<Snapshot>> {
        let mut view: BTreeMap<_, _> =
            self.entries.iter().map(|(key, entry)| (key, &entry.snapshot)).collect();
        for change in self.changes.iter().rev().take_while(|change| change.version > version) {
            match &change.before {
                Some(before) => view.insert(&before.key, before),
                None => view.remove(&change.after.key),
            };
        }
        view
    }

    fn record(&mut self, change: Change) {
        if self.changes.len() == HISTORY {
            self.forgotten = self.changes.pop_front().map_or(0, |oldest| oldest.version);
        }
        self.changes.push_back(change);
        self.changed.notify_waiters();
    }
}

pub struct Store {
    pub version: u64,
    pub clock: Clock,
    pub dice: Dice,
    pub cluster_id: String,
    pub pins_images: bool,
    tables: [Table; Kind::ALL.len()],
}

impl Store {
    pub fn new(setup: &Setup, clock: Clock) -> Self {
        Self {
            version: FIRST_VERSION,
            clock,
            dice: Dice::new(setup, "names"),
            cluster_id: setup.cluster_id.clone(),
            pins_images: setup.pins_images,
            tables: Default::default(),
        }
    }

    pub fn table(&self, kind: Kind) -> &Table {
        &self.tables[kind as usize]
    }

    pub fn entry(&self, kind: Kind, key: &Key) -> Option<&Entry> {
        self.table(kind).entries.get(key)
    }

    /// Stores the object under the next version, and returns it as served.
    pub fn save(&mut self, kind: Kind, mut object: Value, creator: Caller) -> Bytes {
        let snapshot = self.stamp(kind, &mut object);
        let entry =
            Entry { object, snapshot: snapshot.clone(), creator, written: self.clock.now() };
        let table = &mut self.tables[kind as usize];
        let before = table.entries.insert(snapshot.key.clone(), entry).map(|old| old.snapshot);
        let json = snapshot.json.clone();
        table.record(Change { version: self.version, before, after: snapshot, removed: false });
        json
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) -> Option<Bytes> {
        let mut entry = self.tables[kind as usize].entries.remove(key)?;
        let after = self.stamp(kind, &mut entry.object);
        let json = after.json.clone();
        let change =
            Change { version: self.version, before: Some(entry.snapshot), after, removed: true };
        self.tables[kind as usize].record(change);
        Some(json)
    }

    pub fn remove_where(&mut self, kind: Kind, doomed: impl Fn(&Entry) -> bool) {
        let entries = self.table(kind).entries.iter();
        let keys: Vec<Key> = entries.filter(|(_, e)| doomed(e)).map(|(k, _)| k.clone()).collect();
        for key in &keys {
            self.remove(kind, key);
        }
    }

    pub fn expire_events(&mut self) {
        let now = self.clock.now();
        self.remove_where(Kind::Event, |entry| now.duration_since(entry.written) > EVENT_LIFETIME);
    }

    fn stamp(&mut self, kind: Kind, object: &mut Value) -> Arc<Snapshot> {
        self.version += 1;
        *object.slot(&["metadata", "resourceVersion"]) = self.version.to_string().into();
        Arc::new(Snapshot::of(kind, object))
    }
}
