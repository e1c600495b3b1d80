//! The reboots that have their outcome, and that the guard must still allow for.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    config::{RebootMode, Reboots},
    drill::{
        state::{PastReboot, Reboot, Run},
        time::between,
    },
};

/// OpenShift's report on etcd's members can be this old.
const ETCD_LAG: Duration = Duration::from_secs(60);

/// How long after a reboot took effect its node can still show as Ready with its old boot ID.
fn longest_silence(mode: RebootMode) -> Duration {
    Duration::from_secs(if mode == RebootMode::Graceful { 600 } else { 60 })
}

/// Only time that was watched wears them off, since a clock can be wrong about any other.
pub fn past_reboots(settings: &Reboots, run: &Run, now: Timestamp) -> Vec<PastReboot> {
    let left = |span: Duration, since| {
        let left = span.saturating_sub(run.observed(since, now));
        Some(left.as_secs()).filter(|seconds| *seconds > 0)
    };
    let of_reboot = |reboot: &Reboot| {
        let (intent, end) = (&reboot.intent, reboot.end.as_ref()?);
        let (boot_id, seconds_left) = if end.value.boot_id_after.is_some() {
            (None, left(ETCD_LAG, end.at).filter(|_| !reboot.seen_by_etcd)?)
        } else if between(reboot.requested, end.at) >= settings.recovery_timeout {
            // A short `recoveryTimeout` can run out in the middle of a shutdown. That settles the
            // report, but must not free a second master.
            let longest = settings.start_timeout.saturating_add(longest_silence(intent.mode));
            (Some(intent.boot_id.clone()), left(longest, reboot.requested)?)
        } else {
            return None;
        };
        Some(PastReboot { node: intent.node.clone(), boot_id, seconds_left })
    };
    let past = run.rounds.iter().flat_map(|round| {
        let carried = round.plan.past_reboots.iter().filter_map(|it| {
            let seconds_left = left(Duration::from_secs(it.seconds_left), round.started)?;
            Some(PastReboot { seconds_left, ..it.clone() })
        });
        carried.chain(round.reboots.iter().filter(|it| it.intent.voter).filter_map(of_reboot))
    });
    // A plan repeats those of the earlier rounds that are still kept.
    let mut past: Vec<_> = past.collect();
    past.sort_by(|a, b| {
        (&a.node, &a.boot_id, b.seconds_left).cmp(&(&b.node, &b.boot_id, a.seconds_left))
    });
    past.dedup_by(|a, b| (&a.node, &a.boot_id) == (&b.node, &b.boot_id));
    past
}
