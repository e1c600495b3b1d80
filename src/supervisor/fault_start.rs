//! The only code that starts a fault: a fresh read, the guard, the record, a last look, and then the effect.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::fault_programs::FaultProgramRun;
use super::helper_program::{OnDrop, PreparedProgram};
use super::session::Session;
use super::{fault_pod, fault_programs, leader, write};
use crate::cluster::effect::{Effect, FaultProgramRole, Write};
use crate::cluster::snapshot::Source;
use crate::cluster::snapshot::SourcePurpose::{
    Availability, FaultCandidates, FaultPods, WorkloadPods,
};
use crate::cluster::{ApiError, Backoff};
use crate::common::time::after;
use crate::faults::node_pod::FaultStartOrder;
use crate::faults::{ConfiguredFault, FaultVictim};
use crate::health;
use crate::health::hold::Hold;
use crate::journal::{
    FaultEnd, FaultEvent, FaultIntent, FaultOutcome, ProgramEnd, ProgramOutcome, Round,
};

/// A fault that has not gone out this long after its read began needs another read.
const MAX_READ_AGE: Duration = Duration::from_secs(8);

pub struct FaultStarter<'a> {
    pub session: &'a Session,
    pub fault: &'a ConfiguredFault,
    pub token: &'a CancellationToken,
}

struct ApprovedFault {
    intent: FaultIntent,
    effect: Effect,
    read_at: Instant,
}

fn next_schedule_index(round: &Round) -> Option<usize> {
    round.next_scheduled_fault().map(|(index, _)| index)
}

impl FaultStarter<'_> {
    /// `victim` is `None` where it depends on who leads.
    pub async fn try_to_start(&self, victim: Option<FaultVictim>) -> Result<(), Hold> {
        let Self { session, token, .. } = self;
        let entry = session.read(|state| next_schedule_index(state.run().current_round()?));
        let approved = token.run_until_cancelled(self.get_guard_approval(victim, entry)).await;
        let Some(mut approved) = approved.unwrap_or(Ok(None))? else { return Ok(()) };
        let program = self.prepare_program(&approved)?;
        approved.intent.process = program.as_ref().map(|program| program.process().clone());
        self.record(FaultEvent::Requested(Box::new(approved.intent.clone())));
        let recorded = token.run_until_cancelled(session.persist()).await.unwrap_or(Ok(()));
        let sent = match (recorded, &approved.effect) {
            (Err(why), _) => Err(Hold::CannotRecord(why).to_string()),
            (Ok(()), Effect::RunProgram { .. }) => self.run_program(&approved, program).await,
            (Ok(()), Effect::Write(write)) => self.send_write(&approved, write).await,
        };
        if let Err(reason) = sent {
            self.record(FaultEvent::CalledOff { reason });
            token.run_until_cancelled(sleep(MAX_READ_AGE / 2)).await;
        }
        Ok(())
    }

    fn prepare_program(&self, approved: &ApprovedFault) -> Result<Option<PreparedProgram>, Hold> {
        let Effect::RunProgram { role, arguments } = &approved.effect else { return Ok(None) };
        let program = FaultProgramRun::new(self.session, self.fault, &approved.intent);
        let not_started = |end: ProgramEnd| {
            Hold::CannotProve(format!("the program of {} {}", self.fault.labels().noun, end.detail))
        };
        program.prepare(*role, arguments).map(Some).map_err(not_started)
    }

    fn record(&self, step: FaultEvent) {
        self.session.record([self.fault.to_event(step)]);
    }

    fn record_not_fired(&self, why: String) {
        self.record(FaultEvent::Ended(FaultEnd::new(FaultOutcome::NotFired, why)));
    }

    fn require_lease(&self) -> Result<(), Hold> {
        self.session.holds_lease().then_some(()).ok_or(Hold::LeaseStale)
    }

    /// The victim, and who leads if that decides it. `None` if the round has ended meanwhile.
    async fn choose_victim(
        &self,
        victim: Option<FaultVictim>,
    ) -> Result<Option<(FaultVictim, Option<String>)>, Hold> {
        let Self { session, fault, .. } = *self;
        let leader =
            leader::find_leader_in_session(session, fault).await.map_err(Hold::LeaderUnknown)?;
        let Some(leader) = leader else { return Ok(victim.map(|victim| (victim, None))) };
        let aimed = session.read(|state| {
            Some(
                session.fault_schedule(fault, state)?.victim_given_leader(&state.snapshot, &leader),
            )
        });
        Ok(aimed.transpose()?.map(|victim| (victim, Some(leader))))
    }

    /// A `proof` that is true already could prove nothing, and may mean that the node is down.
    async fn require_proof_false(&self, node: &str) -> Result<(), Hold> {
        let Self { session, fault, .. } = *self;
        if fault.programs().is_none() {
            return Ok(());
        }
        let intent = FaultIntent { node: node.to_owned(), ..<_>::default() };
        let program = FaultProgramRun::new(session, fault, &intent);
        let end = program.run_proof_or_heal(FaultProgramRole::Proof, OnDrop::Terminate).await;
        let problem = match end.outcome {
            ProgramOutcome::Failed => return Ok(()),
            ProgramOutcome::Succeeded => "is true before `inject` has run".to_owned(),
            ProgramOutcome::Stopped | ProgramOutcome::Lost => end.detail,
        };
        Err(Hold::CannotProve(format!("`{}` for {node} {problem}", fault.key_path("proof"))))
    }

    /// Asks the guard about a snapshot that is read just now. `None` if the fault is no longer due by then.
    async fn get_guard_approval(
        &self,
        victim: Option<FaultVictim>,
        entry: Option<usize>,
    ) -> Result<Option<ApprovedFault>, Hold> {
        let Self { session, fault, .. } = *self;
        self.require_lease()?;
        session.persist().await.map_err(Hold::CannotRecord)?;
        let Some((victim, leader)) = self.choose_victim(victim).await? else { return Ok(None) };
        let name = victim.node.as_str();
        self.require_proof_false(name).await?;
        let unreadable = |error: ApiError| Hold::Unreadable {
            what: format!("the pods of {name}, to find an image"),
            why: error.to_string(),
        };
        let image = &match fault.node_pod() {
            None => Ok(String::new()),
            Some(pod) => fault_pod::find_image(&session.api, pod, session.platform, name).await,
        }
        .map_err(unreadable)?;
        let mut sources = BTreeSet::from([Source::node(name), Source::node_lease(name)]);
        sources.extend(session.read(|state| {
            [session.wanted_sources(state), health::sources::node_leases(&state.snapshot)].concat()
        }));
        sources.retain(|source| {
            !matches!(source.purpose, WorkloadPods(_) | Availability | FaultCandidates | FaultPods)
        });
        sources
            .extend(fault.action.victim_selector().watch_source().filter(|_| victim.pod.is_some()));
        let read_at = Instant::now();
        let fresh = session.read_fresh_snapshot(Vec::from_iter(sources)).await;
        let intent = session.read(|state| {
            let schedule = session.fault_schedule(fault, state);
            let due = schedule
                .filter(|schedule| schedule.next_due_time().is_some_and(|due| due <= schedule.now));
            // The victim was chosen for that entry, and the rollback may have begun since.
            let due = due.filter(|schedule| next_schedule_index(schedule.round) == entry);
            due.map(|schedule| schedule.safe_intent(&fresh, &victim)).transpose()
        })?;
        let Some(intent) = intent else { return Ok(None) };
        let now = fresh.server_time.unwrap_or(session.context.clock.wall_time());
        let expires = after(now, fault.schedule.start_timeout);
        let ends_by =
            fault.node_pod().and(intent.seconds).map(|_| after(expires, intent.duration()));
        let leader_role = fault.action.victim_selector().leader_role();
        let intent = FaultIntent { leader, leader_role, ends_by, ..intent };
        let schedule = &fault.schedule;
        let order = FaultStartOrder { intent: &intent, image, expires, schedule, snapshot: &fresh };
        Ok(Some(ApprovedFault { effect: fault.action.start_effect(order), intent, read_at }))
    }

    /// Whether the watches have shown anything against the fault since the fresh read.
    fn check_still_allowed(&self, approved: &ApprovedFault) -> Result<(), String> {
        if approved.read_at.elapsed() > MAX_READ_AGE {
            return Err("the guard's view of the cluster is too old".to_owned());
        }
        self.require_lease().map_err(|hold| hold.to_string())?;
        self.session.read(|state| {
            let schedule = self.session.fault_schedule(self.fault, state);
            let schedule = schedule.filter(|schedule| {
                schedule.round.faults_allowed_since().is_some() && !self.token.is_cancelled()
            });
            let schedule = schedule.ok_or("no more faults are to start")?;
            let safe = schedule.check_still_safe(&state.snapshot, &approved.intent);
            safe.map_err(|hold| hold.to_string())?;
            schedule.reason_to_withdraw(&state.snapshot).map_or(Ok(()), Err)
        })
    }

    /// Fails only if the write has surely not taken effect.
    async fn send_write(&self, approved: &ApprovedFault, write: &Write) -> Result<(), String> {
        let session = self.session;
        let (source, name) = write.object();
        if let Write::Delete { uid, .. } = write {
            self.check_still_allowed(approved)?;
            return self.send_deletion(source, name, uid).await;
        }
        let mut may_exist = false;
        let mut backoff = Backoff::default();
        loop {
            if let Err(reason) = self.check_still_allowed(approved) {
                return if may_exist { Ok(()) } else { Err(reason) };
            }
            let Err(error) = write::send(&session.api, write).await else { return Ok(()) };
            may_exist |= error.code().is_none_or(|code| code == 409 || code >= 500);
            // The first pod could arrive after the second is gone, and act again. Only a reboot changes
            // the boot ID, which would stop that.
            if may_exist && self.fault.node_pod().is_some_and(|settings| settings.reports) {
                return Ok(());
            }
            if !error.is_transient() && !error.is_conflict() {
                if !may_exist {
                    let kind = source.collection.kind.to_lowercase();
                    self.record_not_fired(format!("its {kind} was refused: {error}"));
                }
                return Ok(());
            }
            self.token.run_until_cancelled(sleep(backoff.delay(&error))).await;
            if session.read(|state| state.snapshot.metadata(source).any(|pod| pod.name == name)) {
                return Ok(());
            }
        }
    }

    /// Fails only if the deletion has surely not taken effect. It is sent once, as others delete pods too.
    async fn send_deletion(&self, source: &Source, name: &str, uid: &str) -> Result<(), String> {
        match write::delete(&self.session.api, &source.collection, name, uid).await {
            Ok(true) => self.record(FaultEvent::Acted { time: self.session.now() }),
            Ok(false) => return Err(format!("{name} was gone already")),
            Err(error) if error.code().is_none_or(|code| code >= 500) => {}
            Err(error) if error.is_transient() || error.is_conflict() => {
                return Err(error.to_string());
            }
            Err(error) => self.record_not_fired(format!("the deletion was refused: {error}")),
        }
        Ok(())
    }

    /// Fails only if the program was not run.
    async fn run_program(
        &self,
        approved: &ApprovedFault,
        program: Option<PreparedProgram>,
    ) -> Result<(), String> {
        self.check_still_allowed(approved)?;
        let program = program.ok_or("it has no program")?;
        let stopped = ProgramOutcome::Stopped.with_detail("was stopped");
        let end = tokio::select! {
            biased;
            end = program.run_to_end(OnDrop::Terminate) => end,
            () = self.token.cancelled() => stopped,
            () = fault_programs::await_and_record_withdrawal(self.session, self.fault) => stopped,
        };
        // Not even a failure proves anything: ssh fails when its command takes the node down.
        // A `heal` is owed all the same, since the record says so.
        if end.never_started && approved.intent.heal.is_none() {
            self.record_not_fired(format!("its program {}", end.detail));
        } else {
            self.record(FaultEvent::CommandEnded { status: end.detail, output: String::new() });
        }
        Ok(())
    }
}
