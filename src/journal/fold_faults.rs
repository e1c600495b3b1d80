//! What each step of a fault changes in its round.

use std::time::Duration;

use jiff::Timestamp;

use super::{FaultEvent, FaultOutcome, FaultRecord, Leg, Outage, Round, Timestamped};
use crate::common::time::between;

/// If a probe could not measure for longer than this, a fault's recovery time is not reported.
const MAX_UNMEASURED: Duration = Duration::from_secs(5);

pub(super) fn apply_fault_step(round: &mut Round, at: Timestamp, name: &str, step: &FaultEvent) {
    let leg = round.legs.last().map(Leg::role);
    match (step, round.faults.last_mut()) {
        (FaultEvent::Window { open: true }, _) => {
            round.open_windows.insert(name.to_owned(), at);
        }
        (FaultEvent::Window { open: false }, _) => {
            round.open_windows.remove(name);
        }
        (FaultEvent::Requested(intent), _) => {
            round.end_hold(at);
            round.faults.push(FaultRecord {
                name: name.to_owned(),
                requested: at,
                intent: (**intent).clone(),
                ..FaultRecord::default()
            });
        }
        (_, None) => {}
        (FaultEvent::Contested, Some(fault)) => fault.contested = true,
        (FaultEvent::SeenByEtcd, Some(fault)) => fault.seen_by_etcd = true,
        (FaultEvent::TookHold, Some(fault)) => fault.took_hold = true,
        (FaultEvent::SeenInUpgrade, Some(fault)) => fault.seen_in.extend(leg),
        (FaultEvent::Withdrawn { reason }, Some(fault)) => fault.withdrawn = Some(reason.clone()),
        (FaultEvent::CommandEnded { status, .. }, Some(fault)) => {
            fault.command_status = Some(status.clone())
        }
        (&FaultEvent::Acted { time }, Some(fault)) => {
            fault.acted = Some(time);
            fault.took_hold = true;
        }
        (&FaultEvent::LeaseStoodStill { seconds }, Some(fault)) => {
            fault.lease_stood_still = Some(seconds)
        }
        (FaultEvent::Healed(healing), Some(fault)) => {
            fault.healed = Some(Timestamped { at, value: healing.clone() })
        }
        (FaultEvent::Heartbeat, Some(fault)) => fault.heartbeat = Some(at),
        (FaultEvent::Ended(end), Some(fault)) => {
            fault.end = Some(Timestamped { at, value: end.clone() });
            let hides_recovery = |outage: &Outage| {
                let overlap = between(outage.from.max(fault.requested), outage.to.unwrap_or(at));
                !outage.is_counted() && overlap > MAX_UNMEASURED
            };
            fault.partly_unobserved = round.gaps.iter().any(|gap| gap.to > fault.requested)
                || round.outages.iter().any(hides_recovery);
            round.faults_over |= end.outcome == FaultOutcome::NotRecovered;
            let acted = !fault.never_acted();
            finalize_outage_causes(round, acted);
        }
        (FaultEvent::CalledOff { .. }, Some(fault)) => {
            if fault.end.is_none() {
                round.faults.pop();
                finalize_outage_causes(round, false);
            }
        }
    }
}

/// If the fault never acted, each outage that was blamed on it gets its alternative cause.
fn finalize_outage_causes(round: &mut Round, fault_acted: bool) {
    for outage in &mut round.outages {
        if let Some(cause) = outage.otherwise.take().filter(|_| !fault_acted) {
            outage.cause = cause;
        }
    }
}
