//! A run that has already ended: its verdict stands, and nothing starts.

use tokio::time::{Instant, sleep};

use super::{Applicant, Setback, folder::may_owe_a_clean_up};
use crate::{
    cluster::{
        Error,
        checkpoint::{self, Checkpoint},
        lease::{self, Sign},
        read::{self, Freshness},
    },
    drill::{
        deadline::{describe, worst_trouble},
        state::{Check, CheckKind, Entry, Event, Header, Mark, Run, Verdict},
        target::target_of,
    },
    supervisor::{Consent, Refusal, preflight::PATIENCE, sameness::difference},
};

impl Applicant<'_> {
    /// A process can die, or be cut off, between its verdict and the checkpoint. If a standby has taken
    /// the run on since, the verdict is the standby's.
    pub(super) async fn void_an_overtaken_end(
        &mut self,
        found: Option<&Checkpoint>,
    ) -> Result<(), Error> {
        let unsure = |run: &&Run| run.ended.is_some() && may_owe_a_clean_up(&*self.launch.disk);
        let Some(own) = self.own.as_ref().filter(unsure) else { return Ok(()) };
        let rival = match found.filter(|it| it.run().header.uid == own.header.uid) {
            Some(it) => it.is_ahead_of(&self.journal).then(|| it.writer.clone()),
            None => self
                .record_of(&own.header)
                .await?
                .filter(|record| record.run().ended != own.ended)
                .map(|record| record.writer),
        };
        if let Some((by, last)) = rival.zip(self.journal.last()) {
            let seq = last.seq.saturating_add(1);
            self.journal.push(Entry { seq, event: Event::Superseded { by }, ..*last });
            self.own = Some(Run::replay(&self.journal));
        }
        Ok(())
    }

    /// The record of a `--run-id` outlasts the Event, but `cleanup` frees the ID for another run.
    async fn record_of(&self, header: &Header) -> Result<Option<Checkpoint>, Error> {
        if let Some(run_id) = &header.run_id
            && let Some(record) = checkpoint::record_of_id(self.api, run_id).await?
            && record.run().header.uid == header.uid
        {
            return Ok(Some(record));
        }
        checkpoint::record_of_uid(self.api, &header.uid).await
    }

    /// The entries of this run, if it has ended and left nothing to clean up.
    pub(super) async fn earlier_verdict(
        &mut self,
        running: Option<&Header>,
    ) -> Result<Option<Vec<Entry>>, Setback> {
        let is_running = |uid: &str| running.is_some_and(|header| header.uid == uid);
        if matches!(self.launch.consent, Consent::DryRun) {
            return Ok(None);
        }
        if let Some(run) = self.own.as_ref().filter(|run| run.ended.is_some()) {
            return Ok((!is_running(&run.header.uid)).then(|| self.journal.clone()));
        }
        let followed = self.followed.as_ref().map(Checkpoint::run);
        let known = self.own.as_ref().or(followed.as_ref()).map(|run| run.header.uid.clone());
        if known.as_deref().is_some_and(is_running) {
            self.missing_since = None;
            return Ok(None);
        }
        let mut record = match &self.launch.run_id {
            Some(run_id) => checkpoint::record_of_id(self.api, run_id).await?,
            None => None,
        };
        if let (None, Some(uid)) = (&record, &known) {
            record = checkpoint::record_of_uid(self.api, uid).await?;
            if let Some(record) = &record {
                checkpoint::leave_record(self.api, record, self.launch.run_id.as_ref()).await?;
            }
        }
        let Some(record) = record else {
            return Ok(self.vanished(running.is_some()).await?);
        };
        let run = record.run();
        if let Some(difference) = difference(self.launch, &run.header) {
            return Err(Refusal::because(format!(
                "this --run-id has finished here as another drill ({difference}): give a new one"
            ))
            .into());
        }
        Ok((!is_running(&run.header.uid)).then_some(record.entries))
    }

    /// The entries of a known run that has neither a checkpoint nor a record, with an end to them. Another
    /// copy may have finished it long ago, so going on could make its requests a second time.
    async fn vanished(&mut self, another_runs: bool) -> Result<Option<Vec<Entry>>, Error> {
        let entries = match (&self.own, &self.followed) {
            (Some(own), _) if another_runs || self.bears_a_request_of(own).await? => {
                return Ok(None);
            }
            (Some(_), _) => &self.journal,
            (None, Some(followed)) => &followed.entries,
            (None, None) => return Ok(None),
        };
        // One answer may come from a replica that has not seen the checkpoint yet.
        if self.missing_since.get_or_insert_with(Instant::now).elapsed() <= 2 * lease::DURATION {
            return Err(Error::NoAnswer("the run's checkpoint is missing".to_owned()));
        }
        Ok(Some(self.without_a_verdict(entries.clone())))
    }

    /// If so, only the checkpoint was lost, and the upgrade may still need its rollback.
    async fn bears_a_request_of(&self, run: &Run) -> Result<bool, Error> {
        let (target, now) = (target_of(&self.launch.drill), self.launch.clock.now());
        let wanted = |known: &_| target.sources(known);
        let snapshot = read::snapshot(self.api, wanted, Freshness::Consistent, PATIENCE, now).await;
        let mut marks = target.marked(&snapshot).into_iter().filter_map(Mark::on);
        match worst_trouble(&snapshot) {
            _ if marks.any(|mark| mark.run == run.header.uid) => Ok(true),
            Some(trouble) => Err(Error::NoAnswer(describe(trouble))),
            None => Ok(false),
        }
    }

    fn without_a_verdict(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        let run = Run::replay(&entries);
        if run.ended.is_some() {
            return entries;
        }
        let why = "the run is gone from the cluster, and left no verdict there: `upheaval cleanup` gave \
                   it up, another copy finished it, or etcd was restored. To begin anew, give another --out";
        let check =
            Check::new(&self.launch.drill, CheckKind::NotAborted, Verdict::Inconclusive, why);
        let closing = run.current().map(|_| [Event::Checked(check.clone()), Event::RoundEnded]);
        let round = run.rounds.last().map_or(0, |round| round.plan.number);
        let mut seq = entries.iter().map(|entry| entry.seq).max().unwrap_or(0);
        for event in closing.into_iter().flatten().chain([Event::RunEnded { check: Some(check) }]) {
            seq = seq.saturating_add(1);
            entries.push(Entry { seq, at: run.last_entry, round, event });
        }
        entries
    }

    /// A holder can die between deleting its checkpoint and its lease.
    pub(super) async fn remove_orphaned_lease(&mut self) -> Result<(), Error> {
        let mut renewals = 0;
        while let Some(lease) = lease::read(self.api).await? {
            match self.vigil.look(&lease) {
                // The first may be a dead process's last, landing late.
                Sign::Alive if renewals > 0 => break,
                Sign::Alive => renewals += 1,
                Sign::Unsure => sleep(lease::LOOK_EVERY).await,
                Sign::Free => {
                    return lease::give_up(self.api, &lease, true, self.launch.clock.now()).await;
                }
            }
        }
        Ok(())
    }
}
