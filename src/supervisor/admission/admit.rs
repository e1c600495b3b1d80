//! The states of admission, the step between them, and how long a failing step is retried.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::AdmissionState::{Candidate, Confirmed, Unconfirmed};
use super::candidate::LeaseCandidate;
use super::error::AdmissionError;
use super::hidden_settings::first_changed_setting;
use super::known_run::KnownRun;
use super::{folder, preflight};
use crate::cluster::lease::LeaseExpiryTracker;
use crate::cluster::objects::Lease;
use crate::cluster::{Api, ApiError, Backoff, hash_key, lease, retry_for};
use crate::common::text::sanitize;
use crate::drill::rounds;
use crate::journal::deadline::{API_OUTAGE_GRACE, LASTING_DENIAL};
use crate::journal::{JournalEntry, Run, checkpoint, storage};
use crate::platforms::identity::{self, ClusterIdentity};
use crate::report;
use crate::supervisor::session::AdmittedRun;
use crate::supervisor::{Consent, RunContext, StartRefusal, describe_owed_heals, fault_programs};

pub enum Admission {
    Holder(Box<AdmittedRun>),
    /// The entries of a run that has ended.
    Finished(Vec<JournalEntry>),
    /// The entries of a run whose `reset` may have moved its cluster, or may still be running.
    AfterReset(Vec<JournalEntry>),
    /// The plan of a dry run.
    Planned(String),
}

/// In the order in which a process passes through them.
enum AdmissionState {
    /// The user has not agreed yet.
    Unconfirmed,
    /// The user has agreed to a new run, and its namespaces are not ready yet.
    Confirmed { folder_id: String },
    /// It takes the lease once that is free, and then the checkpoint.
    Candidate(Box<LeaseCandidate>),
}

/// `Ok(None)` means that admission needs another step.
type StepResult = Result<Option<Admission>, AdmissionError>;

struct AdmissionLoop<'a> {
    /// `None` until the cluster has answered.
    identity: Option<ClusterIdentity>,
    state: AdmissionState,
    known: KnownRun<'a>,
    lease_watcher: LeaseExpiryTracker,
    /// The run of the checkpoint that was last read.
    in_cluster: Option<Run>,
}

/// `carried` is this process's own journal after a `reset`, which the disk may not have in full.
pub async fn admit(
    context: &RunContext,
    api: &Api,
    carried: Option<Vec<JournalEntry>>,
) -> Result<Admission, StartRefusal> {
    let mut admitter = AdmissionLoop {
        identity: None,
        state: Unconfirmed,
        known: KnownRun::new(context, api),
        lease_watcher: LeaseExpiryTracker::default(),
        in_cluster: None,
    };
    let admission = admitter.try_to_admit(carried).await;
    admission.map_err(|refusal| with_owed_heals(context, refusal, admitter.in_cluster))
}

/// A refused process heals nothing, so its user has to be told.
fn with_owed_heals(
    context: &RunContext,
    mut refusal: StartRefusal,
    in_cluster: Option<Run>,
) -> StartRefusal {
    let in_folder = Run::replay(&storage::read(&*context.disk).unwrap_or_default());
    let mut runs = Vec::from_iter(in_cluster.into_iter().chain([in_folder]));
    // Of two records of one run, the later knows whether the fault was healed.
    runs.sort_by_key(|run| Reverse(run.last_entry));
    runs.dedup_by_key(|run| run.header.uid.clone());
    let owed = runs.iter().flat_map(|run| describe_owed_heals(Some(&context.drill), run));
    match &mut refusal {
        StartRefusal::Usage(message) => message.extend(owed.map(|heal| format!("; {heal}"))),
        StartRefusal::Preflight(problems) => problems.extend(owed),
    }
    refusal
}

impl AdmissionLoop<'_> {
    async fn try_to_admit(
        &mut self,
        carried: Option<Vec<JournalEntry>>,
    ) -> Result<Admission, StartRefusal> {
        let known = &mut self.known;
        let KnownRun { context, api, .. } = *known;
        let is_carried = carried.is_some();
        if let Some(entries) = carried {
            known.set_journal(entries);
        } else if !context.is_dry_run() {
            known.set_journal(folder::lock_and_load(context).await?);
        }
        if matches!(context.consent, Consent::Unobtainable) && !known.has_ended() {
            return Err(StartRefusal::no_terminal());
        }
        if !is_carried && known.own.as_ref().is_some_and(Run::may_reset_have_replaced_cluster) {
            return Ok(Admission::AfterReset(std::mem::take(&mut known.journal)));
        }
        let admission = self.retry_until_admitted().await;
        // A lagging API server can show a run that has just been cleaned up. A try at that leaves a lease and a key.
        let in_vain = match (&admission, &self.state) {
            (Ok(Admission::Finished(_)), Candidate(candidate)) => candidate.tried_with.as_ref(),
            _ => None,
        };
        let key_is_in_use = self.in_cluster.as_ref().is_some_and(|run| run.ended.is_none());
        if in_vain.is_some() && !key_is_in_use {
            // If this fails, the next clean-up takes it.
            let _ = retry_for(preflight::RETRY_LIMIT, || hash_key::delete(api)).await;
        }
        if let Some(unused) = self.held_lease().or(in_vain) {
            let give_up = || lease::give_up(api, unused, true, context.clock.now());
            // If this fails, the lease expires.
            let _ = retry_for(preflight::RETRY_LIMIT, give_up).await;
        }
        admission
    }

    async fn retry_until_admitted(&mut self) -> Result<Admission, StartRefusal> {
        // By limit, so that a long outage does not use up the time of a server that is just starting.
        let mut failing_since = BTreeMap::new();
        let context = self.known.context;
        let mut backoff = Backoff::default();
        let mut may_owe_a_heal = true;
        loop {
            let began = Instant::now();
            let error = match self.step().await {
                Ok(Some(admission)) => return Ok(admission),
                Ok(None) => {
                    failing_since.clear();
                    backoff = Backoff::default();
                    continue;
                }
                Err(AdmissionError::Refused(refusal)) => return Err(refusal),
                Err(AdmissionError::Api(error)) => error,
            };
            if may_owe_a_heal && error.is_transient() {
                let run = Run::replay(&self.known.journal);
                may_owe_a_heal = fault_programs::heal_before_admission(context, &run).await;
            }
            let first = failing_since.is_empty();
            let (limit, keeps_waiting) = self.retry_limit(&error);
            let verdict_stands = self.known.has_ended() && self.known.is_on_this_server();
            let cleaned_up = verdict_stands && !folder::may_need_clean_up(&*context.disk);
            if cleaned_up || failing_since.entry(limit).or_insert(began).elapsed() >= limit {
                let advice = error.describe_with_fix(&context.server);
                if !verdict_stands {
                    return Err(StartRefusal::from_problem(advice));
                } else if !cleaned_up {
                    tracing::warn!("{}; then run `upheaval cleanup`", sanitize(&advice));
                }
                return Ok(Admission::Finished(std::mem::take(&mut self.known.journal)));
            }

            if first && keeps_waiting && !error.is_conflict() {
                tracing::warn!("waiting for {}: {}", context.server, sanitize(&error.to_string()));
            }
            sleep(backoff.delay(&error)).await;
        }
    }

    /// One look at the cluster, and at most one change of state. `None` means look again.
    async fn step(&mut self) -> StepResult {
        let KnownRun { context, api, .. } = self.known;
        let identity = self.identify_cluster().await?;
        // The checkpoint is read before the record, since a holder leaves its record before it deletes that.
        let read = checkpoint::read(api).await;
        if let Ok(found) = &read {
            self.in_cluster = found.as_ref().map(|(checkpoint, _)| checkpoint.run());
        }
        let found = match read {
            // The preflight says more exactly what is wrong.
            Err(error) if error.code() == Some(403) && self.known.own.is_none() => {
                self.prepare_new_run(identity).await?;
                return Err(error.into());
            }
            _ if let Some(wrong) = preflight::describe_wrong_cluster(context, &identity) => {
                if self.known.own.as_ref().is_some_and(Run::may_reset_have_replaced_cluster) {
                    return Err(StartRefusal::from_problem(wrong).into());
                }
                return self.prepare_new_run(identity).await;
            }
            found => found?,
        };
        let checkpoint = found.as_ref().map(|(checkpoint, _)| checkpoint);
        if let Some(entries) = self.known.find_finished_journal(checkpoint).await? {
            if checkpoint.is_none() && self.held_lease().is_none() {
                self.known.remove_orphaned_lease(&mut self.lease_watcher).await?;
                folder::mark_cleaned_up(&*context.disk);
            }
            return Ok(Some(Admission::Finished(entries)));
        }
        let unfinished = checkpoint.map(|found| self.known.track_checkpoint(found)).transpose()?;
        let to_resume = unfinished.as_ref().or(self.known.own.as_ref());
        if let Some(run) = to_resume.filter(|run| run.ended.is_none())
            && let Some(key) = first_changed_setting(&context.drill, api, &run.header).await
        {
            let problem = format!(
                "drill {} has not finished on this cluster, and this one differs ({key} has changed): \
                 resume it with its own settings, or give it up with `upheaval cleanup`",
                run.header.name
            );
            return Err(StartRefusal::from_problem(problem).into());
        }
        let plan = to_resume.map(|run| report::describe_resumption(&context.server, run));
        // A new run takes these arms from the last to the first.
        match (&mut self.state, plan) {
            (_, Some(plan)) if context.is_dry_run() => {
                return Ok(Some(Admission::Planned(plan)));
            }
            (Candidate(candidate), _) if candidate.held.is_some() => {
                let admitted =
                    candidate.take_over_checkpoint(&self.known, &identity, found).await?;
                return Ok(Some(Admission::Holder(Box::new(admitted))));
            }
            (Candidate(candidate), _) => {
                candidate.try_to_take_lease(&self.known, &mut self.lease_watcher).await?
            }
            (_, Some(plan)) => {
                let folder_id = self.ask_consent(plan, true).await?;
                self.state = Candidate(LeaseCandidate::new(folder_id, Vec::new()));
            }
            (_, None) => {
                return match self.prepare_new_run(identity).await {
                    // A copy of this drill may have begun since the look above, and be the reason.
                    Err(AdmissionError::Refused(StartRefusal::Preflight(_)))
                        if matches!(checkpoint::read(api).await, Ok(Some(_))) =>
                    {
                        Ok(None)
                    }
                    result => result,
                };
            }
        }
        Ok(None)
    }

    async fn identify_cluster(&mut self) -> Result<ClusterIdentity, AdmissionError> {
        if let Some(identity) = &self.identity {
            return Ok(identity.clone());
        }
        let identity = identity::identify_cluster(self.known.api).await?;
        if let Some(run) = &self.known.own
            && !identity.has_id(&run.header.cluster_id)
            && !run.may_reset_have_replaced_cluster()
        {
            let folder = self.known.context.disk.describe();
            let theirs = &run.header.cluster_id;
            let found = format!("{folder} holds a run on cluster {theirs}");
            let fix = "check the context, or give another --out";
            let refusal = format!("{found}, and this is cluster {}: {fix}", identity.id);
            return Err(StartRefusal::from_problem(refusal).into());
        }
        Ok(self.identity.insert(identity).clone())
    }

    async fn prepare_new_run(&mut self, identity: ClusterIdentity) -> StepResult {
        let KnownRun { context, api, .. } = self.known;
        let new_run = preflight::check_new_run(context, api, &identity).await?;
        if context.is_dry_run() {
            return Ok(Some(Admission::Planned(new_run.plan)));
        }
        if !matches!(self.state, Candidate(_)) {
            let folder_id = self.ask_consent(new_run.plan.clone(), false).await?;
            new_run.create_namespaces(context, api, &identity).await?;
            let notes = new_run.look_at_nodes(context, api, &identity).await?;
            self.state = Candidate(LeaseCandidate::new(folder_id, notes));
        }
        Ok(None)
    }

    /// Asks the user, unless that has been done. Returns the folder's ID.
    async fn ask_consent(&mut self, plan: String, under_way: bool) -> Result<String, StartRefusal> {
        if let Confirmed { folder_id } = &self.state {
            return Ok(folder_id.clone());
        }
        let context = self.known.context;
        let has_ended = self.known.has_ended();
        let folder_id = folder::confirm_and_create(context, plan, has_ended, under_way).await?;
        self.state = Confirmed { folder_id: folder_id.clone() };
        // A folder that has only now been created is not locked yet.
        if !self.known.own.as_ref().is_some_and(Run::may_reset_have_replaced_cluster) {
            self.known.set_journal(folder::lock_and_load(context).await?);
        }
        Ok(folder_id)
    }

    /// How long steps may keep failing with this error, and whether that can be long enough to mention.
    fn retry_limit(&self, error: &ApiError) -> (Duration, bool) {
        let known = &self.known;
        let has_run_id = known.context.run_id.is_some();
        let may_resume_own = known.is_on_this_server() || !known.has_ended();
        let resumes = known.own.is_some() && may_resume_own || known.followed.is_some();
        // A run that is under way may itself be why the API is away.
        let under_way = resumes || matches!(self.state, Candidate(_));
        let unattended = has_run_id
            && matches!(error, ApiError::NoAnswer(_) | ApiError::Status { code: 429 | 500.., .. });
        let limit = if !error.is_transient() && !error.is_conflict() {
            Duration::ZERO
        } else if known.own.as_ref().is_some_and(|run| rounds::reset_failure(run).is_some()) {
            // Only the clean-up is left, and no cluster may be coming.
            3 * preflight::RETRY_LIMIT
        } else if under_way && !error.is_denial() || unattended {
            2 * API_OUTAGE_GRACE
        } else {
            self.identity.as_ref().map_or(Duration::from_secs(6), |_| 3 * preflight::RETRY_LIMIT)
        };
        // A server that has just started denies, or lacks, what it will serve in a moment.
        let starting_up = (resumes || has_run_id) && matches!(error.code(), Some(401 | 403 | 404));
        (if starting_up { limit.max(LASTING_DENIAL) } else { limit }, under_way || unattended)
    }

    fn held_lease(&self) -> Option<&Lease> {
        let Candidate(candidate) = &self.state else { return None };
        candidate.held.as_ref().map(|held| &held.object)
    }
}
