//! The only code that starts a fault: a fresh read, the guard, the record, a last look, and then the effect.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::session::Session;
use crate::cluster::outside_world::FaultProgram;
use crate::cluster::{ApiError, Backoff, fault_pod, write};
use crate::effect::{Effect, Write};
use crate::faults::ConfiguredFault;
use crate::faults::node_pod::FaultOrder;
use crate::health;
use crate::hold::Hold;
use crate::program::ProgramResult;
use crate::snapshot::Source;
use crate::snapshot::SourcePurpose::{Availability, FaultCandidates, FaultPods, WorkloadPods};
use crate::state::{FaultEnd, FaultEvent, FaultIntent, FaultOutcome};
use crate::time::after;

/// A fault that has not gone out this long after its read began needs another read.
const MAX_READ_AGE: Duration = Duration::from_secs(8);

pub struct FaultStart<'a> {
    pub session: &'a Session,
    pub fault: &'a ConfiguredFault,
    pub token: &'a CancellationToken,
}

/// A fault that the guard has agreed to.
struct ApprovedFault {
    intent: FaultIntent,
    effect: Effect,
    read_at: Instant,
}

impl FaultStart<'_> {
    pub async fn attempt(&self, node: &str) -> Result<(), Hold> {
        let Self { session, token, .. } = self;
        let approved = token.run_until_cancelled(self.approve(node)).await;
        let Some(approved) = approved.unwrap_or(Ok(None))? else { return Ok(()) };
        self.record(FaultEvent::Requested(Box::new(approved.intent.clone())));
        let recorded = token.run_until_cancelled(session.persist()).await.unwrap_or(Ok(()));
        let sent = match (recorded, &approved.effect) {
            (Err(why), _) => Err(Hold::CannotRecord(why).to_string()),
            (Ok(()), Effect::RunProgram { arguments, limit }) => {
                self.run_program(&approved, arguments, *limit).await
            }
            (Ok(()), Effect::Write(write)) => self.write(&approved, write).await,
        };
        if let Err(reason) = sent {
            self.record(FaultEvent::CalledOff { reason });
            token.run_until_cancelled(sleep(MAX_READ_AGE / 2)).await;
        }
        Ok(())
    }

    fn record(&self, step: FaultEvent) {
        self.session.record([self.fault.event(step)]);
    }

    fn require_lease(&self) -> Result<(), Hold> {
        self.session.holds_lease().then_some(()).ok_or(Hold::LeaseStale)
    }

    /// Asks the guard about a snapshot that is read just now. `None` if the fault is no longer due by then.
    async fn approve(&self, name: &str) -> Result<Option<ApprovedFault>, Hold> {
        let Self { session, fault, .. } = *self;
        self.require_lease()?;
        session.persist().await.map_err(Hold::CannotRecord)?;
        let unreadable = |error: ApiError| Hold::Unreadable {
            what: format!("the pods of {name}, to find an image"),
            why: error.to_string(),
        };
        let image = &match fault.node_pod() {
            None => Ok(String::new()),
            Some(pod) => fault_pod::image(&session.api, pod, session.platform, name).await,
        }
        .map_err(unreadable)?;
        let mut sources = BTreeSet::from([Source::node(name), Source::node_lease(name)]);
        sources.extend(session.read(|state| {
            [session.sources(state), health::sources::node_leases(&state.snapshot)].concat()
        }));
        sources.retain(|it| {
            !matches!(it.purpose, WorkloadPods(_) | Availability | FaultCandidates | FaultPods)
        });
        let read_at = Instant::now();
        let fresh = session.read_afresh(Vec::from_iter(sources)).await;
        let intent = session.read(|state| {
            let schedule = session.schedule_of(fault, state);
            let due = schedule.filter(|it| it.due().is_some_and(|due| due <= it.now));
            // If a read failed, the hold should say so, not that the node is gone.
            let read_failed = fresh.read_errors().next().is_some();
            let node = fresh.node(name).or(state.snapshot.node(name).filter(|_| read_failed));
            due.map(|schedule| schedule.intent(&fresh, node.ok_or(Hold::NoCandidate)?)).transpose()
        })?;
        let start_timeout = fault.schedule.start_timeout;
        let now = fresh.server_time.unwrap_or(session.context.clock.wall());
        let expires = after(now, start_timeout);
        Ok(intent.map(|intent| {
            let order = FaultOrder { intent: &intent, image, expires, start_timeout };
            ApprovedFault { effect: fault.action.effect(order), intent, read_at }
        }))
    }

    /// Whether the watches have shown anything against the fault since the fresh read.
    fn recheck(&self, approved: &ApprovedFault) -> Result<(), String> {
        if approved.read_at.elapsed() > MAX_READ_AGE {
            return Err("the guard's view of the cluster is too old".to_owned());
        }
        self.require_lease().map_err(|hold| hold.to_string())?;
        self.session.read(|state| {
            let schedule = self.session.schedule_of(self.fault, state);
            let schedule =
                schedule.filter(|it| !it.round.faults_over && !self.token.is_cancelled());
            let schedule = schedule.ok_or("no more faults are to start")?;
            let safe = schedule.is_still_safe(&state.snapshot, &approved.intent);
            safe.map_err(|hold| hold.to_string())?;
            schedule.reason_to_withdraw(&state.snapshot).map_or(Ok(()), Err)
        })
    }

    /// Fails only if the write has surely not taken effect.
    async fn write(&self, approved: &ApprovedFault, write: &Write) -> Result<(), String> {
        let (session, (source, name)) = (self.session, write.object());
        let (mut may_exist, mut backoff) = (false, Backoff::default());
        loop {
            if let Err(reason) = self.recheck(approved) {
                return if may_exist { Ok(()) } else { Err(reason) };
            }
            let Err(error) = write::send(&session.api, write).await else { return Ok(()) };
            may_exist |= error.code().is_none_or(|code| code == 409 || code >= 500);
            if !error.is_transient() && !error.is_conflict() {
                if !may_exist {
                    let kind = source.collection.kind.to_lowercase();
                    let refused = format!("its {kind} was refused: {error}");
                    self.record(FaultEvent::Ended(FaultEnd::new(FaultOutcome::NotFired, refused)));
                }
                return Ok(());
            }
            self.token.run_until_cancelled(sleep(backoff.delay(&error))).await;
            if session.read(|state| state.snapshot.metadata(source).any(|it| it.name == name)) {
                return Ok(());
            }
        }
    }

    /// Fails only if the program was not run.
    async fn run_program(
        &self,
        approved: &ApprovedFault,
        arguments: &[String],
        limit: Duration,
    ) -> Result<(), String> {
        self.recheck(approved)?;
        let (session, cancelled) = (self.session, self.token.child_token());
        let withdraw_if_needed = async {
            loop {
                let changed = session.changed();
                match session.read(|state| {
                    session.schedule_of(self.fault, state)?.reason_to_withdraw(&state.snapshot)
                }) {
                    Some(reason) => break self.record(FaultEvent::Withdrawn { reason }),
                    None => changed.await,
                }
            }
            cancelled.cancel();
            std::future::pending().await
        };
        let intent = &approved.intent;
        let program = FaultProgram { arguments, intent, limit, cancelled: cancelled.clone() };
        let ended = tokio::select! {
            biased;
            ended = session.context.world.run(program) => ended,
            never = withdraw_if_needed => never,
        };
        self.record(match ended {
            // Not even a failure proves anything: ssh fails when its command takes the node down.
            Ok(ProgramResult { status, output }) => FaultEvent::CommandEnded { status, output },
            Err(why) => FaultEvent::Ended(FaultEnd::new(FaultOutcome::NotFired, why)),
        });
        Ok(())
    }
}
