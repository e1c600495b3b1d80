//! What befalls a drill's process and its requests, and when.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use upheaval::sim::request_failures::{RequestFailure, RequestFailures};

use super::case::Case;
use super::dice::Dice;

#[derive(Debug, Clone, Deserialize, Serialize)]
pub enum Cue {
    After(Duration),
    /// This long after the server takes the next write with that in its path.
    Write(String, Duration),
}

#[derive(Debug, Clone, Copy, Deserialize, Serialize)]
pub enum Folder {
    Kept,
    /// With this share of what was not synced.
    Torn(f64),
    Lost,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
pub enum Blow {
    Kill(Folder, Duration),
    Signal(Folder, Duration),
    Outage {
        length: Duration,
        silent: bool,
    },
    Isolate(Duration),
    Accident(String, Duration),
    /// The disk is full, or else read-only.
    FailDisk {
        full: bool,
        length: Duration,
    },
    ExpireCredentials,
    Pause(Duration),
    Abort,
    Meddle,
    /// By whole days, so that the report's times can still be compared with the true ones.
    MoveClock(i64),
}

impl Case {
    pub fn cue(&self, dice: &mut Dice) -> Cue {
        let target = if self.of_workloads() { "/apis/apps/" } else { "/clusterversions/" };
        match dice.pick(&[target, "/pods", "/configmaps", "/events", "", "", "", ""]) {
            "" => Cue::After(dice.seconds(0.0..40.0 + 100.0 * self.setup.pace)),
            path => {
                let longest = dice.pick(&[0.001, 0.02, 3.0]);
                Cue::Write(path.to_owned(), dice.seconds(0.0..longest))
            }
        }
    }

    pub fn blow(&self, dice: &mut Dice) -> Blow {
        let longest = dice.pick(&[0.5, 5.0, 5.0, 30.0, 30.0, 30.0, 90.0, 90.0, 90.0, 600.0]);
        let length = dice.seconds(0.01..longest);
        let folders = [Folder::Kept, Folder::Torn(dice.within(0.0..1.0)), Folder::Lost];
        let folder = dice.pick(&folders);
        match dice.within(0.0..100.0) as u8 {
            0..36 => Blow::Kill(folder, length),
            36..48 => Blow::Signal(folder, length),
            48..66 => Blow::Outage { length, silent: dice.chance(0.5) },
            66..73 => Blow::Isolate(length),
            73..86 => {
                let node = dice.pick(&["master-0", "master-1", "master-2", "worker-0"]);
                Blow::Accident(node.to_owned(), dice.seconds(25.0..200.0).mul_f64(self.setup.pace))
            }
            86..92 => Blow::FailDisk { full: dice.pick(&[true, false]), length },
            92..94 => Blow::ExpireCredentials,
            94..97 => Blow::Pause(length),
            97..99 => Blow::Abort,
            _ => Blow::Meddle,
        }
    }
}

pub fn request_failures(dice: &mut Dice) -> RequestFailures {
    if dice.chance(0.45) {
        return RequestFailures::default();
    }
    let highest = [
        (RequestFailure::Reset, 0.06),
        (RequestFailure::Silence, 0.015),
        (RequestFailure::LostReply, 0.2),
        (RequestFailure::LateWrite, 0.08),
        (RequestFailure::Conflict, 0.15),
        (RequestFailure::Gone, 0.05),
        (RequestFailure::Throttle, 0.05),
        (RequestFailure::ServerError, 0.05),
    ];
    RequestFailures {
        rates: highest.map(|(fault, most)| (fault, most * dice.pick(&[0.0, 0.2, 1.0]))).into(),
        stale_every: dice.chance(0.4).then_some(Duration::from_mins(4)),
        stale_reads: dice.pick(&[0.0, 0.05, 0.3]),
        credential_lifetime: dice.chance(0.3).then_some(Duration::from_mins(15)),
        outage_every: dice.chance(0.3).then_some(Duration::from_mins(30)),
        longest_outage: Duration::from_secs(90),
    }
}
