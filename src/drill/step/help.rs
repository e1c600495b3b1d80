//! When to help a rollback that someone else carries out, and that a StatefulSet's broken pod blocks.
//!
//! Help fails the round. So a pod that is only starting, or whose node a fault has hit, gets time first.

use std::time::Duration;

use jiff::Timestamp;

use super::{Step, StepInputs};
use crate::cluster::effect::Write;
use crate::config::API_PROBE_NEW;
use crate::drill::stall;
use crate::journal::deadline::DeadlineStatus;
use crate::journal::{CheckResult, Event, RequestLeg, deadline};

/// How long nothing may move while a pod says why it is stuck. It is at most a quarter of `timeout`.
const WITH_A_CAUSE: Duration = Duration::from_secs(30);
/// The same for a pod that is only not ready, as long as a Deployment's default progress deadline.
const WITHOUT_A_CAUSE: Duration = Duration::from_secs(600);

impl StepInputs<'_> {
    /// `otherwise` is when the leg's own wait ends.
    pub(super) fn delete_pod_blocking_rollback(
        &self,
        leg: &RequestLeg,
        deletion: Write,
        otherwise: Option<Timestamp>,
    ) -> Step {
        let (source, pod) = deletion.object();
        let namespace = source.collection.namespace.as_deref().unwrap_or_default();
        let help = format!(
            "the rollback left pod {namespace}/{pod} unready on the new version, which blocks its \
             StatefulSet, so upheaval deletes that pod"
        );
        let Some(failure) = CheckResult::help_failure_if_unrecorded(&help, &self.round.checks)
        else {
            return Step::Begin(deletion);
        };
        let due = self.pod_deletion_time(leg, namespace, pod);
        match deadline::deadline_status(due, self.run, self.snapshot, self.now) {
            DeadlineStatus::Ahead(due) => {
                Step::Wait(Some(otherwise.map_or(due, |end| end.min(due))))
            }
            DeadlineStatus::Unverified => Step::Verify,
            DeadlineStatus::Passed => Step::Record(vec![Event::Checked(failure)]),
            DeadlineStatus::Unreadable { .. } => Step::Wait(otherwise),
        }
    }

    fn pod_deletion_time(&self, leg: &RequestLeg, namespace: &str, pod: &str) -> Timestamp {
        let Self { run, round, now, .. } = *self;
        let timeout = self.drill.upgrade.timeout;
        let requested = leg.request.requested_at;
        let set = pod.rsplit_once('-').unwrap_or_default().0;
        let set = format!("StatefulSet/{namespace}/{set}");
        let mut components = self.status.components.iter();
        let has_cause =
            components.any(|component| component.name == set && component.degraded == Some(true));
        let patience = if has_cause { WITH_A_CAUSE } else { WITHOUT_A_CAUSE }.min(timeout / 4);

        let fault_ended = round.faults.last().map(|fault| fault.ended_at().unwrap_or(now));
        let outage_ended = round.last_outage(API_PROBE_NEW).map(|outage| outage.to.unwrap_or(now));
        let moved = stall::last_movement_time(round, requested).max(run.resumed);
        let quiet_since = fault_ended.into_iter().chain(outage_ended).fold(moved, Timestamp::max);
        // Faults may follow one another to the end, and the cluster still has to come back in time.
        run.deadline_after(quiet_since, patience)
            .min(run.deadline_after(requested, timeout / 3 * 2))
    }
}
