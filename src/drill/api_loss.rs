//! When an API that does not answer counts as gone for good.

use std::time::Duration;

use jiff::Timestamp;

use super::Drill;
use crate::config::{API_PROBE_NEW, API_PROBE_REUSED};
use crate::faults::fault_for_record;
use crate::journal::{Direction, Round, Run};

const TIMEOUTS: u32 = 3;
/// An API server can take this long to start.
const MIN_PATIENCE: Duration = Duration::from_secs(60);

/// For how long the drill waits for the API: three times the limit of what it is doing.
pub fn api_patience(drill: &Drill, round: Option<&Round>) -> Duration {
    let upgrade = &drill.upgrade;
    let limit = if drill.target.is_none() {
        let recovery = drill.faults.iter().map(|fault| fault.schedule.recovery_timeout).max();
        upgrade.settle_timeout.min(recovery.unwrap_or(Duration::MAX))
    } else if round.is_some_and(|round| round.settle_period().is_some()) {
        upgrade.timeout.min(upgrade.settle_timeout)
    } else {
        upgrade.timeout
    };
    limit.saturating_mul(TIMEOUTS).max(MIN_PATIENCE)
}

/// When the outage that is under way will have lasted too long. A denial is no outage.
pub fn api_lost_at(drill: &Drill, run: &Run, round: &Round) -> Option<Timestamp> {
    let away =
        round.open_outage(API_PROBE_NEW)?.from.max(round.open_outage(API_PROBE_REUSED)?.from);
    // An undo may be what brings the API back, so it gets its own time.
    let undo = round.last_request().filter(|request| {
        request.direction == Direction::Rollback && drill.upgrade_programs().is_some()
    });
    let since = undo.map_or(away, |request| away.max(request.requested_at)).max(run.resumed);
    let limit = run.deadline_after(since, api_patience(drill, Some(round)));
    // A fault of ours may keep the API away for as long as its own limits allow.
    let fault_limit = round.fault_in_flight().and_then(|record| {
        let schedule = &fault_for_record(&drill.faults, record)?.schedule;
        let limits = [schedule.start_timeout, record.intent.duration(), schedule.recovery_timeout];
        let allowed = limits.into_iter().fold(Duration::ZERO, Duration::saturating_add);
        Some(run.deadline_after(record.requested.max(run.resumed), allowed))
    });
    (!run.denied).then(|| fault_limit.map_or(limit, |fault_limit| limit.max(fault_limit)))
}
