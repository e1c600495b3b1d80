//! The objects, and a bounded history of their changes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use strum::VariantArray;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::sim::clock::{SeededRandom, SimClock};
use crate::sim::json::{Key, ObjectJsonExt};
use crate::sim::kinds::Kind;
use crate::sim::setup::Setup;

/// Changes remembered for each kind. A watch from further back gets 410.
const HISTORY: usize = 128;
/// The history before this resource version counts as compacted.
const FIRST_VERSION: u64 = 1000;
const EVENT_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// One version of an object, serialised once, with what selectors look at.
pub struct ObjectVersion {
    pub key: Key,
    pub labels: Value,
    pub node: String,
    pub reason: String,
    pub json: Bytes,
    /// The offset in `json` of the first field after `apiVersion` and `kind`.
    fields_at: usize,
}

impl ObjectVersion {
    pub fn new(kind: Kind, object: &Value) -> Self {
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

    /// In a list, only custom resources include `apiVersion` and `kind`.
    pub fn write_as_list_item(&self, kind: Kind, list: &mut Vec<u8>) {
        list.push(b'{');
        let start = if kind.is_custom() { 1 } else { self.fields_at };
        list.extend_from_slice(&self.json.slice(start..));
    }
}

pub struct Entry {
    /// Without `apiVersion` and `kind`.
    pub object: Value,
    pub stored: Arc<ObjectVersion>,
    pub creator: Caller,
    written: Timestamp,
}

pub struct ObjectChange {
    pub version: u64,
    pub before: Option<Arc<ObjectVersion>>,
    /// For a removal, the last state under the removal's version.
    pub after: Arc<ObjectVersion>,
    pub removed: bool,
}

#[derive(Default)]
pub struct KindTable {
    pub entries: BTreeMap<Key, Entry>,
    pub changes: VecDeque<ObjectChange>,
    pub changed: Arc<Notify>,
    forgotten: u64,
}

impl KindTable {
    /// Whether every change after `version` is still known.
    pub fn has_history_since(&self, version: u64) -> bool {
        version >= self.forgotten.max(FIRST_VERSION)
    }

    /// The objects as they were at `version`, or as near to it as is remembered.
    pub fn objects_at(&self, version: u64) -> BTreeMap<&Key, &Arc<ObjectVersion>> {
        let mut view: BTreeMap<_, _> =
            self.entries.iter().map(|(key, entry)| (key, &entry.stored)).collect();
        for change in self.changes.iter().rev().take_while(|change| change.version > version) {
            match &change.before {
                Some(before) => view.insert(&before.key, before),
                None => view.remove(&change.after.key),
            };
        }
        view
    }

    fn record(&mut self, change: ObjectChange) {
        if self.changes.len() == HISTORY {
            self.forgotten = self.changes.pop_front().map_or(0, |oldest| oldest.version);
        }
        self.changes.push_back(change);
        self.changed.notify_waiters();
    }
}

pub struct Store {
    pub version: u64,
    pub clock: SimClock,
    pub random: SeededRandom,
    pub setup: Arc<Setup>,
    tables: [KindTable; Kind::VARIANTS.len()],
}

impl Store {
    pub fn new(setup: Arc<Setup>, clock: SimClock) -> Self {
        let random = setup.random_stream("names");
        Self { version: FIRST_VERSION, clock, random, setup, tables: Default::default() }
    }

    pub fn table(&self, kind: Kind) -> &KindTable {
        &self.tables[kind as usize]
    }

    pub fn entry(&self, kind: Kind, key: &Key) -> Option<&Entry> {
        self.table(kind).entries.get(key)
    }

    /// Stores the object under the next version, and returns it as served.
    pub fn save(&mut self, kind: Kind, mut object: Value, creator: Caller) -> Bytes {
        let stored = self.assign_next_version(kind, &mut object);
        let entry = Entry { object, stored: stored.clone(), creator, written: self.clock.now() };
        let table = &mut self.tables[kind as usize];
        let before = table.entries.insert(stored.key.clone(), entry).map(|old| old.stored);
        let json = stored.json.clone();
        table.record(ObjectChange { version: self.version, before, after: stored, removed: false });
        json
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) -> Option<Bytes> {
        let mut entry = self.tables[kind as usize].entries.remove(key)?;
        let after = self.assign_next_version(kind, &mut entry.object);
        let json = after.json.clone();
        let version = self.version;
        let before = Some(entry.stored);
        self.tables[kind as usize].record(ObjectChange { version, before, after, removed: true });
        Some(json)
    }

    pub fn remove_where(&mut self, kind: Kind, matches: impl Fn(&Entry) -> bool) {
        let entries = self.table(kind).entries.iter();
        let keys: Vec<Key> =
            entries.filter(|(_, entry)| matches(entry)).map(|(key, _)| key.clone()).collect();
        for key in &keys {
            self.remove(kind, key);
        }
    }

    pub fn expire_event_objects(&mut self) {
        let now = self.clock.now();
        self.remove_where(Kind::Event, |entry| now.duration_since(entry.written) > EVENT_LIFETIME);
    }

    fn assign_next_version(&mut self, kind: Kind, object: &mut Value) -> Arc<ObjectVersion> {
        self.version += 1;
        *object.path_mut(&["metadata", "resourceVersion"]) = self.version.to_string().into();
        Arc::new(ObjectVersion::new(kind, object))
    }
}

/// A replica that stopped at `version`, and catches up at `until`.
#[derive(Clone, Copy)]
pub struct StaleReplica {
    pub version: u64,
    pub until: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// Whoever uses `Simulator::client`.
    Product,
    Admin,
}
