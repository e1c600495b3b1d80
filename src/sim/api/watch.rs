//! A watch: a position in one kind's history, which moves on as it is read.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::call::Call;
use super::selector::ObjectFilter;
use super::status_error::StatusError;
use super::store::{StaleReplica, Store};
use crate::sim::clock::{FOREVER, after};
use crate::sim::kinds::Kind;

pub struct Watch {
    store: Arc<Mutex<Store>>,
    kind: Kind,
    selection: ObjectFilter,
    /// None until the objects that already exist have been sent.
    position: Option<u64>,
    bookmarks: bool,
    lag: Option<StaleReplica>,
    ends: Instant,
    ended: bool,
}

impl Watch {
    pub fn open(
        store: Arc<Mutex<Store>>,
        kind: Kind,
        call: &Call,
        lag: Option<StaleReplica>,
    ) -> Result<Self, StatusError> {
        let version = call.query.resource_version.as_str();
        let position = (!matches!(version, "" | "0")).then(|| version.parse()).transpose();
        let position = position.map_err(|_| StatusError::new(400, "invalid resource version"))?;
        Ok(Self {
            store,
            kind,
            selection: ObjectFilter::new(kind, call)?,
            position,
            bookmarks: call.query.allow_watch_bookmarks,
            lag,
            ends: after(call.query.timeout_seconds.map_or(FOREVER, Duration::from_secs)),
            ended: false,
        })
    }

    /// Moves the watch to a compacted version, so that it fails with 410.
    pub fn expire(&mut self) {
        self.position = Some(1);
    }

    /// The next lines of the stream, or None at its end. Safe to cancel.
    pub async fn next(&mut self) -> Option<Bytes> {
        let changed = self.store.lock().table(self.kind).changed.clone();
        while !self.ended {
            let woken = changed.notified();
            let lines = self.encode_pending_events();
            if !lines.is_empty() {
                return Some(lines.into());
            }
            if !self.ended {
                let until = self.lag.map_or(self.ends, |lag| lag.until.min(self.ends));
                let _ = timeout_at(until, woken).await;
            }
        }
        None
    }

    fn encode_pending_events(&mut self) -> Vec<u8> {
        let mut lines = Vec::new();
        let mut send = |event: &str, object: &[u8]| {
            for part in [br#"{"type":""#, event.as_bytes(), br#"","object":"#, object, b"}\n"] {
                lines.extend_from_slice(part);
            }
        };
        let now = Instant::now();
        self.lag = self.lag.filter(|lag| now < lag.until);
        let store = self.store.lock();
        let table = store.table(self.kind);
        let visible = self.lag.map_or(store.version, |lag| lag.version);
        match self.position {
            None => {
                let objects = table.objects_at(visible);
                for object in objects.values().filter(|object| self.selection.matches(object)) {
                    send("ADDED", &object.json);
                }
            }
            Some(position) if !table.has_history_since(position) => {
                let gone = StatusError::new(410, format!("too old resource version: {position}"));
                send("ERROR", gone.status().to_string().as_bytes());
                self.ended = true;
                return lines;
            }
            Some(position) => {
                let seen = table.changes.partition_point(|change| change.version <= position);
                for change in
                    table.changes.range(seen..).take_while(|change| change.version <= visible)
                {
                    let was = change.before.as_ref().is_some_and(|old| self.selection.matches(old));
                    match (was, !change.removed && self.selection.matches(&change.after)) {
                        (false, true) => send("ADDED", &change.after.json),
                        (true, true) => send("MODIFIED", &change.after.json),
                        (true, false) => send("DELETED", &change.after.json),
                        (false, false) => {}
                    }
                }
            }
        }
        let position = visible.max(self.position.unwrap_or_default());
        self.position = Some(position);
        self.ended = now >= self.ends;
        if self.ended && self.bookmarks {
            let bookmark = json!({
                "apiVersion": self.kind.api_version(), "kind": self.kind.name(),
                "metadata": {"resourceVersion": position.to_string()},
            });
            send("BOOKMARK", bookmark.to_string().as_bytes());
        }
        lines
    }
}
