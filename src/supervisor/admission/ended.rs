//! A run that has already ended: its verdict stands, and nothing starts.

use tokio::time::{Instant, sleep};

use super::{Applicant, Setback, folder::may_owe_a_clean_up};
use crate::{
    cluster::{
        Error,
        checkpoint::{self, Checkpoint},
        lease::{self, Sign},
    },
    drill::state::{
        Check, CheckKind, Entry, Event, Header, Run, Verdict, record_entries, takeover,
    },
    supervisor::{Consent, Refusal, sameness::difference},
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
            Some(it) => takeover(&it.entries, &self.journal).map(|_| it.writer.clone()),
            None => checkpoint::record_of_uid(self.api, &own.header.uid)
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
            let Some(last) = self.followed.as_ref().filter(|_| self.own.is_none()) else {
                return Ok(None);
            };
            // One answer may come from a replica that has not seen the checkpoint yet.
            return match self.missing_since.get_or_insert_with(Instant::now).elapsed() {
                missing if missing > 2 * lease::DURATION => Ok(Some(self.vanished(last))),
                _ => Err(Error::NoAnswer("the run's checkpoint is missing".to_owned()).into()),
            };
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

    /// For a standby whose run is gone without a word. It must not begin another.
    fn vanished(&self, last: &Checkpoint) -> Vec<Entry> {
        let (mut run, mut entries) = (last.run(), last.entries.clone());
        if run.ended.is_none() {
            let why = "the run that this standby waited for is gone from the cluster, and left no verdict";
            let check = Some(Check::new(
                &self.launch.drill,
                CheckKind::NotAborted,
                Verdict::Inconclusive,
                why,
            ));
            entries.push(Entry {
                seq: last.seq.saturating_add(1),
                at: self.launch.clock.now(),
                round: 0,
                event: Event::RunEnded { check },
            });
            run = Run::replay(&entries);
        }
        record_entries(&run, &entries)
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
