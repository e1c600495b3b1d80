//! The faults that have their outcome, and that the guard must still allow for.

use std::time::Duration;

use jiff::Timestamp;

use super::{ConfiguredFault, fault_for_record};
use crate::common::time::between;
use crate::journal::{FaultRecord, LingeringFault, Run};

/// A platform's report on etcd's members can be this old.
const ETCD_LAG: Duration = Duration::from_secs(60);

/// Only time that was observed counts towards their end, since the clock may have jumped in a gap.
pub fn lingering(faults: &[ConfiguredFault], run: &Run, now: Timestamp) -> Vec<LingeringFault> {
    let left = |span: Duration, since| {
        Some(span.saturating_sub(run.observed_time(since, now)).as_secs())
            .filter(|seconds| *seconds > 0)
    };
    let still_lingering = |record: &FaultRecord| {
        let intent = &record.intent;
        let end = record.end.as_ref()?;
        let ConfiguredFault { schedule, action, .. } = fault_for_record(faults, record)?;
        let has_acted =
            record.is_confirmed() || end.value.boot_id_after.is_some() || record.healed.is_some();
        let (boot_id, seconds_left) = if has_acted {
            (None, left(ETCD_LAG, end.at).filter(|_| !record.seen_by_etcd)?)
        } else if between(record.requested, end.at) >= schedule.recovery_timeout {
            // A short `recoveryTimeout` can run out before the fault shows. That decides its outcome, but
            // must not free a second master.
            let longest =
                schedule.start_timeout.saturating_add(action.footprint(&intent.mode).unnoticed_for);
            (Some(intent.boot_id.clone()), left(longest, record.requested)?)
        } else {
            return None;
        };
        Some(LingeringFault { node: intent.node.clone(), boot_id, seconds_left })
    };
    let all = run.rounds.iter().flat_map(|round| {
        let carried = round.plan.lingering_faults.iter().filter_map(|lingering| {
            let seconds_left = left(Duration::from_secs(lingering.seconds_left), round.started)?;
            Some(LingeringFault { seconds_left, ..lingering.clone() })
        });
        let on_masters = round.faults.iter().filter(|record| record.intent.hits_control_plane);
        carried.chain(on_masters.filter_map(still_lingering))
    });
    // A plan repeats those of the earlier rounds that are still kept.
    let mut all: Vec<_> = all.collect();
    all.sort_by(|a, b| {
        (&a.node, &a.boot_id, b.seconds_left).cmp(&(&b.node, &b.boot_id, a.seconds_left))
    });
    all.dedup_by(|a, b| (&a.node, &a.boot_id) == (&b.node, &b.boot_id));
    all
}
