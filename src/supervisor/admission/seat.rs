//! The entries that a new holder starts from. Writing them to the checkpoint shuts out the old holder.

use tokio::time::Instant;

use super::Applicant;
use crate::{
    cluster::{
        Error,
        checkpoint::{self, Checkpoint},
        identity::Identity,
        lease,
    },
    drill::{
        objects::Lease,
        state::{Entry, Event, FORMAT, Header, Run, checkpoint_entries, with_observations},
    },
};

pub struct Seat {
    pub entries: Vec<Entry>,
    /// How many of the last entries this process added.
    pub added: usize,
    pub lease: Lease,
    pub lease_sent: Instant,
    pub checkpoint_version: String,
    pub openshift: bool,
}

impl Applicant<'_> {
    pub(super) async fn take_seat(
        &mut self,
        identity: &Identity,
        found: Option<(Checkpoint, String)>,
    ) -> Result<Seat, Error> {
        let (checkpoint, seen) = found.unzip();
        let (entries, added) = match (self.offered.take(), checkpoint) {
            // Our own first write, whose reply was lost.
            (Some((mut entries, added)), Some(found)) if found.entries.last() == entries.last() => {
                // Nobody has been watching since, either.
                if let Some(Entry { at, event: Event::Resumed { .. }, .. }) = entries.last_mut() {
                    *at = self.launch.clock.now();
                }
                (entries, added)
            }
            (_, checkpoint) => self.first_entries(identity, checkpoint),
        };
        self.offered = Some((entries.clone(), added));
        let seq = entries.iter().map(|entry| entry.seq).max().unwrap_or(0);
        let essential = checkpoint_entries(
            &Run::replay(&entries),
            &entries,
            self.launch.drill.repeat.is_some(),
        );
        let written = checkpoint::write(
            self.api,
            &Checkpoint::new(self.holder(), seq, essential),
            seen.as_deref(),
        )
        .await;
        // On any failure the lease is looked at again, as it may have run out meanwhile.
        let held = self.held.take();
        let (lease, lease_sent) =
            held.ok_or_else(|| Error::NoAnswer("the lease is not held".to_owned()))?;
        Ok(Seat {
            entries,
            added,
            lease,
            lease_sent,
            checkpoint_version: written?,
            openshift: identity.openshift(),
        })
    }

    /// With how many of them are new.
    fn first_entries(
        &self,
        identity: &Identity,
        checkpoint: Option<Checkpoint>,
    ) -> (Vec<Entry>, usize) {
        let (mut entries, events) = self.history(identity, checkpoint);
        let added = events.len();
        for event in events {
            let (seq, round) = entries
                .iter()
                .fold((0, 0), |(seq, round), it| (it.seq.max(seq), it.round.max(round)));
            entries.push(Entry {
                seq: seq.saturating_add(1),
                at: self.launch.clock.now(),
                round,
                event,
            });
        }
        (entries, added)
    }

    /// What is known of the run, and what this process adds to it.
    fn history(
        &self,
        identity: &Identity,
        checkpoint: Option<Checkpoint>,
    ) -> (Vec<Entry>, Vec<Event>) {
        let (journal, clock) = (self.journal.clone(), &self.launch.clock);
        clock.set(clock.wall());
        let (writer, saved) = checkpoint.as_ref().map(|it| (it.writer.clone(), it.seq)).unzip();
        let (mut entries, from_checkpoint) = match checkpoint {
            None if journal.is_empty() => {
                let notes = self.notes.iter().map(|note| Event::Notice { message: note.clone() });
                return (
                    journal,
                    [Event::RunStarted(Box::new(self.header(identity)))]
                        .into_iter()
                        .chain(notes)
                        .collect(),
                );
            }
            _ if self.finished() => return (journal, Vec::new()),
            None => (journal, false),
            Some(it) if it.is_ahead_of(&journal) => (with_observations(it.entries, journal), true),
            Some(_) => (journal, false),
        };
        let run = Run::replay(&entries);
        if run.ended.is_some() {
            return (entries, Vec::new());
        }
        clock.set(run.resume_time(clock.wall(), self.api.server_time()));
        // From here on the journal gains entries that an earlier release would not understand.
        if let Some(Entry { event: Event::RunStarted(header), .. }) = entries.first_mut() {
            header.format = FORMAT;
        }
        // The journal is silent while nothing changes, but the lease shows how long its writer lived.
        // That counts as observed only if all that the writer had seen by then has reached us.
        let known = if from_checkpoint { saved } else { entries.iter().map(|it| it.seq).max() };
        let own_lease = |lease: &&Lease| {
            writer.as_ref() == Some(&lease.spec.holder_identity)
                && Some(lease::journal_seq(lease)) <= known
        };
        let last_alive =
            self.predecessor.as_ref().filter(own_lease).and_then(|lease| lease.spec.renew_time);
        let unobserved_since =
            run.last_entry.max(last_alive.unwrap_or(run.last_entry)).min(self.launch.clock.now());
        (entries, vec![Event::Resumed { unobserved_since, from_checkpoint }])
    }

    fn header(&self, identity: &Identity) -> Header {
        let (launch, drill) = (self.launch, &self.launch.drill);
        let seed = drill.seed.unwrap_or(launch.drawn_seed);
        Header {
            format: FORMAT,
            tool_version: env!("CARGO_PKG_VERSION").to_owned(),
            uid: launch.nonce.clone(),
            run_id: launch.run_id.clone(),
            name: drill.name.clone(),
            seed,
            simulated: launch.simulated.clone(),
            cluster_id: identity.id().to_owned(),
            server: launch.server.clone(),
            settings: drill.settings(),
            command: format!("{} --seed {seed}", launch.command),
            probes: drill.probes.iter().map(|probe| probe.name.clone()).collect(),
            only_round: launch.only_round,
        }
    }
}
