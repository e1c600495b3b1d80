//! Judges calls on a few registers as they end, in constant memory.
//!
//! Every write is a compare-and-swap, so a register's versions form one chain. Each version holds its
//! number in the chain, and the ID of each client's latest write in it. IDs only rise, so a version
//! lacks an acknowledged write exactly if its ID for that client is lower.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub const CLIENTS: usize = 3;
pub const REGISTERS: usize = 2;
/// A client reads before it writes again, so it is the latest few that can land unnoticed.
const MAX_DOUBTS: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Guarantee {
    WritesSurvive,
    ReadsAreFresh,
    WatchesAreComplete,
}

/// The default stands for a register that does not exist.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub number: u64,
    pub writes: [u64; CLIENTS],
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anomaly {
    pub broken: Guarantee,
    /// The calls that prove it.
    pub proof: String,
    /// When the first of them began.
    pub since: Timestamp,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, derive_more::Display)]
#[display("client {client} wrote version {number} (sent at {}, acknowledged at {})", time_of_day(*began), time_of_day(*ended))]
struct AcknowledgedWrite {
    client: usize,
    id: u64,
    number: u64,
    began: Timestamp,
    ended: Timestamp,
}

/// The name of the ConfigMap that is this register.
pub fn register_name(register: usize) -> String {
    format!("upheaval-register-{register}")
}

fn time_of_day(at: Timestamp) -> impl fmt::Display {
    at.strftime("%H:%M:%S%.3f")
}

/// A call that has begun, with what had been acknowledged by then.
#[derive(Debug, Clone, Copy)]
pub struct RegisterCall {
    client: usize,
    register: usize,
    began: Timestamp,
    earlier: [Option<AcknowledgedWrite>; CLIENTS],
}

impl RegisterCall {
    fn write_missing_from(&self, version: Version) -> Option<AcknowledgedWrite> {
        let mut earlier = self.earlier.into_iter().zip(version.writes);
        earlier.find_map(|(write, id)| write.filter(|write| write.id > id))
    }
}

/// A write on top of a version that lacks an acknowledged one. If it lands, that one was lost. If
/// the server refuses it, the version was only read from a stale copy.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct SuspectWrite {
    register: usize,
    client: usize,
    id: u64,
    anomaly: Anomaly,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RegisterHistory {
    acknowledged: [[Option<AcknowledgedWrite>; CLIENTS]; REGISTERS],
    last_id: u64,
    doubts: Vec<SuspectWrite>,
    /// The last that the watch has shown of each register, with its resource version.
    #[serde(skip)]
    watched: [(Version, String); REGISTERS],
    /// The first of each kind that has not been taken yet.
    #[serde(skip)]
    anomalies: Vec<Anomaly>,
    pub writes: u64,
    pub unanswered_writes: u64,
    pub reads: u64,
    pub events: u64,
}

impl RegisterHistory {
    pub fn begin_call(&self, client: usize, register: usize, now: Timestamp) -> RegisterCall {
        let client = client % CLIENTS;
        let register = register % REGISTERS;
        RegisterCall { client, register, began: now, earlier: self.acknowledged[register] }
    }

    fn add_anomaly(&mut self, anomaly: Anomaly) {
        if self.anomalies.iter().all(|known| known.broken != anomaly.broken) {
            self.anomalies.push(anomaly);
        }
    }

    pub fn take_anomalies(&mut self) -> Vec<Anomaly> {
        std::mem::take(&mut self.anomalies)
    }

    /// The register has had this version, whoever says so.
    fn note_version_seen(&mut self, register: usize, version: Version) {
        let landed = |doubt: &mut SuspectWrite| {
            doubt.register == register && version.writes.get(doubt.client) == Some(&doubt.id)
        };
        for doubt in Vec::from_iter(self.doubts.extract_if(.., landed)) {
            self.add_anomaly(doubt.anomaly);
        }
    }

    pub fn note_read(&mut self, call: RegisterCall, found: Version, now: Timestamp) {
        self.reads = self.reads.saturating_add(1);
        self.note_version_seen(call.register, found);
        if let Some(write) = call.write_missing_from(found) {
            let RegisterCall { client, register, began, .. } = call;
            let [began, ended] = [began, now].map(time_of_day);
            let number = found.number;
            let read = format!("client {client} read version {number} ({began} to {ended})");
            let name = register_name(register);
            let proof =
                format!("ConfigMap {name}: {write}, but then {read}, which lacks that write");
            self.add_anomaly(Anomaly {
                broken: Guarantee::ReadsAreFresh,
                proof,
                since: write.began,
            });
        }
    }

    /// Returns the version to write on top of `base`. Call it before the write is sent.
    pub fn next_version_to_write(&mut self, call: RegisterCall, base: Version) -> Version {
        let RegisterCall { client, register, began, .. } = call;
        let mut next = base;
        // By the clock too, so that a process without this history repeats no ID.
        let by_clock = u64::try_from(began.as_millisecond()).unwrap_or_default();
        self.last_id = self.last_id.max(base.writes[client]).saturating_add(1).max(by_clock);
        next.number = base.number.saturating_add(1);
        next.writes[client] = self.last_id;
        if let Some(lost) = call.write_missing_from(base) {
            let at = time_of_day(began);
            let name = register_name(register);
            let number = base.number;
            let proof = format!(
                "ConfigMap {name}: {lost}, but at {at} client {client} wrote over version {number}, which lacks that write"
            );
            let anomaly = Anomaly { broken: Guarantee::WritesSurvive, proof, since: lost.began };
            self.doubts.push(SuspectWrite { register, client, id: self.last_id, anomaly });
            self.doubts.drain(..self.doubts.len().saturating_sub(MAX_DOUBTS));
        }
        next
    }

    pub fn note_acknowledged(&mut self, call: RegisterCall, written: Version, now: Timestamp) {
        let RegisterCall { client, register, began, .. } = call;
        self.writes = self.writes.saturating_add(1);
        self.note_version_seen(register, written);
        let id = written.writes[client];
        let slot = &mut self.acknowledged[register][client];
        if slot.is_none_or(|earlier| earlier.id < id) {
            *slot =
                Some(AcknowledgedWrite { client, id, number: written.number, began, ended: now });
        }
    }

    /// The server said that the write did not happen. Any other failure may still land.
    pub fn note_refused(&mut self, call: RegisterCall, proposed: Version) {
        self.doubts.retain(|doubt| doubt.id != proposed.writes[call.client]);
    }

    /// The watch begins here, or has said that it cannot go on from where it was.
    pub fn note_watch_restart(&mut self, register: usize, found: Version, resource_version: &str) {
        self.note_version_seen(register % REGISTERS, found);
        self.watched[register % REGISTERS] = (found, resource_version.to_owned());
    }

    pub fn note_watch_event(
        &mut self,
        register: usize,
        found: Version,
        resource_version: &str,
        now: Timestamp,
    ) {
        let (last, last_resource_version) = self.watched[register % REGISTERS].clone();
        self.events = self.events.saturating_add(1);
        self.note_watch_restart(register, found, resource_version);
        // Someone may label or annotate the object, which leaves its version as it is.
        let is_same = found == last && resource_version != last_resource_version;
        if found.number != last.number.saturating_add(1) && !is_same {
            let first =
                format!("version {} (resource version {last_resource_version})", last.number);
            let next = format!("version {} (resource version {resource_version})", found.number);
            let at = time_of_day(now);
            let name = register_name(register);
            let proof =
                format!("ConfigMap {name}: the watch sent {first}, and at {at} it sent {next}");
            self.add_anomaly(Anomaly { broken: Guarantee::WatchesAreComplete, proof, since: now });
        }
    }

    pub fn last_watched_version(&self, register: usize) -> Version {
        self.watched[register % REGISTERS].0
    }
}
