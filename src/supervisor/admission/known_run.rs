//! The run that this process knows of before it is admitted, and whether that has a verdict already.

use tokio::time::{Instant, sleep};

use super::error::AdmissionError;
use super::may_need_clean_up;
use super::preflight::RETRY_LIMIT;
use super::same_drill::describe_drill_changes;
use crate::checks::built_in::not_aborted;
use crate::cluster::lease::{LeaseExpiryTracker, LeaseStatus};
use crate::cluster::read::ReadConsistency::Consistent;
use crate::cluster::{Api, ApiError, ApiResult, lease, read};
use crate::journal::checkpoint::Checkpoint;
use crate::journal::{Event, JournalEntry, Run, RunHeader, append_entries, checkpoint, deadline};
use crate::supervisor::{RunContext, StartRefusal};

pub struct KnownRun<'a> {
    pub context: &'a RunContext,
    pub api: &'a Api,
    /// The folder's entries, and the run that they replay to.
    pub journal: Vec<JournalEntry>,
    pub own: Option<Run>,
    /// The checkpoint that was last seen while waiting for its holder.
    pub followed: Option<Checkpoint>,
    /// Since when the run has had neither a checkpoint nor a record.
    missing_since: Option<Instant>,
}

impl<'a> KnownRun<'a> {
    pub fn new(context: &'a RunContext, api: &'a Api) -> Self {
        Self { context, api, journal: Vec::new(), own: None, followed: None, missing_since: None }
    }

    pub fn set_journal(&mut self, journal: Vec<JournalEntry>) {
        self.own = (!journal.is_empty()).then(|| Run::replay(&journal));
        self.journal = journal;
        self.missing_since = None;
    }

    pub fn has_ended(&self) -> bool {
        self.own.as_ref().is_some_and(|run| run.ended.is_some())
    }

    pub fn is_on_this_server(&self) -> bool {
        self.own.as_ref().is_some_and(|run| run.header.server == self.context.server)
    }

    /// The run of a checkpoint that is in the cluster, unless it is another drill's.
    pub fn track_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<Run, StartRefusal> {
        let context = self.context;
        let run = checkpoint.run();
        let RunHeader { name, uid, .. } = &run.header;
        let writer = &checkpoint.writer;
        let other_run = self.own.as_ref().filter(|own| own.header.uid != *uid);
        let other_run = other_run.map(|_| format!("{} holds another run", context.disk.describe()));
        if let Some(difference) = describe_drill_changes(context, &run.header).or(other_run) {
            return Err(StartRefusal::from_problem(format!(
                "drill {name} (run {uid}, last held by {writer}) has not finished on this cluster, and this one \
                 differs ({difference}): wait for it, resume it with its own settings, or give it up with \
                 `upheaval cleanup`"
            )));
        }
        self.followed = Some(checkpoint.clone());
        Ok(run)
    }

    /// The entries of this run, if it has ended and its checkpoint is gone. `found` is the cluster's checkpoint.
    pub async fn find_finished_journal(
        &mut self,
        found: Option<&Checkpoint>,
    ) -> Result<Option<Vec<JournalEntry>>, AdmissionError> {
        let Self { context, api, .. } = *self;
        if context.is_dry_run() {
            return Ok(None);
        }
        self.discard_superseded_end(found).await?;
        let running = found.map(|checkpoint| checkpoint.run().header.uid);
        let own = self.own.as_ref().map(|run| run.header.uid.clone());
        let known = own.or_else(|| Some(self.followed.as_ref()?.run().header.uid));
        if known.is_some() && known == running {
            self.missing_since = None;
            return Ok(None);
        } else if self.has_ended() {
            return Ok(Some(self.journal.clone()));
        }
        let mut record = match &context.run_id {
            Some(run_id) => checkpoint::read_final_record_by_id(api, run_id).await?,
            None => None,
        };
        if let (None, Some(uid)) = (&record, &known) {
            record = checkpoint::read_final_record_by_uid(api, uid).await?;
            if let Some(record) = &record {
                checkpoint::store_final_record(api, record, context.run_id.as_ref()).await?;
            }
        }
        let Some(record) = record else {
            return Ok(self.end_if_vanished(running.is_some()).await?);
        };
        let header = record.run().header;
        if let Some(difference) = describe_drill_changes(context, &header) {
            let found = format!("this --run-id has finished here as another drill ({difference})");
            return Err(StartRefusal::from_problem(format!("{found}: give a new one")).into());
        }
        Ok((running != Some(header.uid)).then_some(record.entries))
    }

    /// A process can die, or be cut off, between its verdict and the checkpoint. If a standby has taken
    /// the run on since, the verdict is the standby's.
    async fn discard_superseded_end(&mut self, found: Option<&Checkpoint>) -> ApiResult<()> {
        let unsure = |run: &&Run| run.ended.is_some() && may_need_clean_up(&*self.context.disk);
        let Some(own) = self.own.as_ref().filter(unsure) else { return Ok(()) };
        let successor = match found.filter(|found| found.run().header.uid == own.header.uid) {
            Some(found) => found.is_ahead_of(&self.journal).then(|| found.writer.clone()),
            None => read_final_record(self.api, &own.header)
                .await?
                .filter(|record| record.run().ended != own.ended)
                .map(|record| record.writer),
        };
        if let Some((by, at)) = successor.zip(self.journal.last().map(|last| last.at)) {
            append_entries(&mut self.journal, at, [Event::Superseded { by }]);
            self.own = Some(Run::replay(&self.journal));
        }
        Ok(())
    }

    /// The entries of a known run that has neither a checkpoint nor a record, with an inconclusive end.
    /// Another copy may have finished it long ago, so going on could make its requests a second time.
    async fn end_if_vanished(
        &mut self,
        another_runs: bool,
    ) -> ApiResult<Option<Vec<JournalEntry>>> {
        let mut entries = match (&self.own, &self.followed) {
            (Some(own), _)
                if another_runs
                    || own.may_reset_have_replaced_cluster()
                    || self.target_has_request_of(own).await? =>
            {
                return Ok(None);
            }
            (Some(_), _) => self.journal.clone(),
            (None, Some(followed)) => followed.entries.clone(),
            (None, None) => return Ok(None),
        };
        // One answer may come from a replica that has not seen the checkpoint yet.
        if self.missing_since.get_or_insert_with(Instant::now).elapsed() <= 2 * lease::DURATION {
            return Err(ApiError::NoAnswer("the run's checkpoint is missing".to_owned()));
        }
        let run = Run::replay(&entries);
        let check = not_aborted::aborted_result(
            "the run is gone from the cluster, and left no verdict there: `upheaval cleanup` gave it up, another \
             copy finished it, or etcd was restored. To start a new run, give another --out",
        );
        let of_round =
            run.current_round().map(|_| [Event::Checked(check.clone()), Event::RoundEnded]);
        let events = of_round.into_iter().flatten().chain([Event::RunEnded { check: Some(check) }]);
        append_entries(&mut entries, run.last_entry, events.filter(|_| run.ended.is_none()));
        Ok(Some(entries))
    }

    /// If true, only the checkpoint was lost, and the upgrade may still need its rollback.
    async fn target_has_request_of(&self, run: &Run) -> ApiResult<bool> {
        let Some(target) = &self.context.drill.target else { return Ok(false) };
        let now = self.context.clock.now();
        let wanted = |known: &_| target.sources(known);
        let snapshot = read::snapshot(self.api, wanted, Consistent, RETRY_LIMIT, now).await;
        match deadline::worst_read_error(&snapshot) {
            _ if target.has_request_from_run(&snapshot, &run.header.uid) => Ok(true),
            Some(error) => Err(ApiError::NoAnswer(deadline::describe_read_error(error))),
            None => Ok(false),
        }
    }

    /// A holder can die between deleting its checkpoint and deleting its lease.
    pub async fn remove_orphaned_lease(&self, watcher: &mut LeaseExpiryTracker) -> ApiResult<()> {
        let Self { context: RunContext { clock, .. }, api, .. } = *self;
        let mut renewals = 0;
        while let Some(lease) = lease::read(api).await? {
            match watcher.observe(&lease) {
                // The first renewal may be a dead process's last, landing late.
                LeaseStatus::Alive if renewals > 0 => break,
                LeaseStatus::Alive => renewals += 1,
                LeaseStatus::Unsure => sleep(lease::LOOK_EVERY).await,
                LeaseStatus::Free => return lease::give_up(api, &lease, true, clock.now()).await,
            }
        }
        Ok(())
    }
}

/// The record of a `--run-id` outlasts the Event, but `cleanup` frees the ID for another run.
async fn read_final_record(api: &Api, header: &RunHeader) -> ApiResult<Option<Checkpoint>> {
    if let Some(run_id) = &header.run_id
        && let Some(record) = checkpoint::read_final_record_by_id(api, run_id).await?
        && record.run().header.uid == header.uid
    {
        return Ok(Some(record));
    }
    checkpoint::read_final_record_by_uid(api, &header.uid).await
}
