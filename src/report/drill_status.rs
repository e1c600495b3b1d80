//! What `upheaval status` says of a drill that has not ended.

use std::time::Duration;

use super::{live_status_lines, wording};
use crate::cluster::objects::Lease;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::common::time::{between, format_time};
use crate::journal::Run;

/// The lease's 20 s, and the 10 s by which a run's clock may be off unnoticed.
const DEAD_AFTER: Duration = Duration::from_secs(30);

/// Whether a process renews the drill's lease. `None` if that could not be read.
pub fn is_lease_renewed(snapshot: &Snapshot, run: &Run) -> Option<bool> {
    let source = Source::own_lease();
    let now = snapshot.server_time.filter(|_| snapshot.has_read(&source))?;
    let lease = snapshot.first_object::<Lease>(&source);
    let held = lease.filter(|lease| !lease.spec.holder_identity.is_empty());
    let renewed = held.and_then(|lease| lease.spec.renew_time);
    let by_server = |at| run.rounds.last().map_or(at, |round| round.to_server_time(at));
    Some(renewed.is_some_and(|at| between(by_server(at), now) <= DEAD_AFTER))
}

pub fn status_lines(snapshot: &Snapshot, run: &Run) -> Vec<String> {
    // A checkpoint keeps only the peak progress.
    let mut run = run.clone();
    run.rounds.iter_mut().for_each(|round| round.progress.clear());
    let is_dead = is_lease_renewed(snapshot, &run) == Some(false);
    let dead = "ITS PROCESS IS DEAD or cut off, so nobody will roll back: run the same command again, or `upheaval cleanup`";
    let mut lines = Vec::from_iter(is_dead.then(|| dead.to_owned()));
    lines.extend(live_status_lines(&run, run.last_entry));
    let ended = run.totals().rounds;
    lines.extend((!ended.is_empty()).then(|| format!("rounds so far: {}", wording::tally(ended))));
    lines.push(format!("as of its last checkpoint, at {}", format_time(run.last_entry)));
    lines
}
