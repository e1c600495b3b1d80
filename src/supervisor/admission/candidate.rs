//! Takes the lease once it is free, and then the checkpoint. Writing that shuts out the earlier holder.

use std::collections::BTreeMap;

use tokio::time::{Instant, sleep};

use super::error::AdmissionError;
use super::hidden_settings;
use super::known_run::KnownRun;
use crate::cluster::lease::{LeaseExpiryTracker, LeaseStatus};
use crate::cluster::objects::{Lease, LeaseSpec, OWN_NAMESPACE};
use crate::cluster::{ApiError, ApiResult, lease};
use crate::drill::file::redact_settings;
use crate::journal::checkpoint::Checkpoint;
use crate::journal::{
    Event, FORMAT, JournalEntry, Run, RunHeader, append_entries, checkpoint, checkpoint_entries,
    last_seq, merge_journal_into_checkpoint,
};
use crate::platforms::identity::ClusterIdentity;
use crate::supervisor::held_lease::HeldLease;
use crate::supervisor::session::AdmittedRun;
use crate::supervisor::{RunContext, StartRefusal, write};

/// A process that may run the drill as soon as it has the lease.
#[derive(Default)]
pub struct LeaseCandidate {
    folder_id: String,
    /// From the preflight of a new run.
    notes: Vec<String>,
    pub held: Option<HeldLease>,
    /// The lease with which we last tried to take over. It may still be ours.
    pub tried_with: Option<Lease>,
    /// The lease that ours replaced.
    predecessor: Option<Lease>,
    /// Renewals by a holder that has no checkpoint.
    renewals_seen: u32,
    setting_hashes: Option<BTreeMap<String, String>>,
    /// The entries of our last try at the checkpoint, and how many of them were new.
    last_try: Option<(Vec<JournalEntry>, usize)>,
}

impl LeaseCandidate {
    pub fn new(folder_id: String, notes: Vec<String>) -> Box<Self> {
        Box::new(Self { folder_id, notes, ..Self::default() })
    }

    pub async fn try_to_take_lease(
        &mut self,
        known: &KnownRun<'_>,
        watcher: &mut LeaseExpiryTracker,
    ) -> Result<(), AdmissionError> {
        let KnownRun { context, api, .. } = *known;
        let seen = lease::read(api).await?;
        let holder = format!("{}/{}/{}", context.host, self.folder_id, context.nonce);
        if let Some(lease @ Lease { spec: LeaseSpec { holder_identity: other, .. }, .. }) = &seen
            && other.rsplit('/').nth(1) != Some(&self.folder_id)
            && let status @ (LeaseStatus::Alive | LeaseStatus::Unsure) = watcher.observe(lease)
        {
            // A copy of this drill would have written its checkpoint long before its third renewal.
            self.renewals_seen +=
                u32::from(status == LeaseStatus::Alive && known.followed.is_none());
            if self.renewals_seen >= 3 {
                let name = format!("{OWN_NAMESPACE}/{}", lease::NAME);
                let refusal = format!("{other} holds the lease {name}: wait until it has finished");
                return Err(StartRefusal::from_problem(refusal).into());
            }
            context.view.announce_standby(other);
            sleep(lease::LOOK_EVERY).await;
            return Ok(());
        }
        if seen.as_ref().is_none_or(|lease| lease.spec.holder_identity != holder) {
            self.predecessor.clone_from(&seen);
        }
        let sent = Instant::now();
        match lease::write(api, seen.as_ref(), &holder, context.clock.now(), 0).await {
            Err(error) if error.is_not_found() => {
                // A cluster that `reset` has made has none of them.
                for namespace in [OWN_NAMESPACE].into_iter().chain(context.drill.pod_namespaces()) {
                    write::ensure_namespace(api, namespace).await?;
                }
            }
            written => self.held = Some(HeldLease::new(written?, sent)),
        }
        Ok(())
    }

    /// `found` is the checkpoint that was just read, with its resource version.
    pub async fn take_over_checkpoint(
        &mut self,
        known: &KnownRun<'_>,
        identity: &ClusterIdentity,
        found: Option<(Checkpoint, String)>,
    ) -> ApiResult<AdmittedRun> {
        let KnownRun { context, api, .. } = *known;
        // After any failure the lease is looked at again, as it may have run out meanwhile.
        let not_held = || ApiError::NoAnswer("the lease is not held".to_owned());
        let lease = self.held.take().ok_or_else(not_held)?;
        self.tried_with = Some(lease.object.clone());
        let (checkpoint, seen) = found.unzip();
        if self.setting_hashes.is_none() {
            self.setting_hashes = hidden_settings::hash_settings(context, api).await;
        }
        let (entries, added) = match (self.last_try.take(), checkpoint) {
            // It is our own first write, whose reply was lost. Nobody has been watching since.
            (Some((mut entries, added)), Some(found)) if found.entries.last() == entries.last() => {
                let last = entries.last_mut();
                if let Some(JournalEntry { at, event: Event::Resumed { .. }, .. }) = last {
                    *at = context.clock.now();
                }
                (entries, added)
            }
            (_, checkpoint) => {
                let (mut entries, events) = self.starting_journal(known, identity, checkpoint);
                let added = events.len();
                append_entries(&mut entries, context.clock.now(), events);
                (entries, added)
            }
        };
        self.last_try = Some((entries.clone(), added));
        let holder = &lease.object.spec.holder_identity;
        let repeats = context.drill.repeat.is_some();
        let essential = checkpoint_entries(&Run::replay(&entries), &entries, repeats);
        let checkpoint = Checkpoint::new(holder, last_seq(&entries), essential);
        let checkpoint_version = checkpoint::write(api, &checkpoint, seen.as_deref()).await?;
        let platform = identity.platform;
        Ok(AdmittedRun { entries, added, lease, checkpoint_version, platform })
    }

    /// What is known of the run, and what this process adds to it.
    fn starting_journal(
        &self,
        known: &KnownRun<'_>,
        identity: &ClusterIdentity,
        checkpoint: Option<Checkpoint>,
    ) -> (Vec<JournalEntry>, Vec<Event>) {
        let KnownRun { context, api, .. } = *known;
        let journal = known.journal.clone();
        let clock = &context.clock;
        clock.set(clock.wall_time());
        // What a `reset` has left of the checkpoint, or restored, is older than the journal.
        let before_reset = known.own.as_ref().filter(|own| own.may_reset_have_replaced_cluster());
        let checkpoint = checkpoint
            .filter(|found| before_reset.is_none_or(|own| found.run().last_entry > own.last_entry));
        let (writer, saved) =
            checkpoint.as_ref().map(|found| (found.writer.clone(), found.seq)).unzip();
        let (mut entries, from_checkpoint) = match checkpoint {
            None if journal.is_empty() => {
                let notes = self.notes.iter().map(|note| Event::Notice { message: note.clone() });
                let started = Event::RunStarted(Box::new(self.new_run_header(context, identity)));
                return (journal, [started].into_iter().chain(notes).collect());
            }
            Some(found) if !known.has_ended() && found.is_ahead_of(&journal) => {
                (merge_journal_into_checkpoint(found.entries, journal), true)
            }
            _ => (journal, false),
        };
        let run = Run::replay(&entries);
        if run.ended.is_some() {
            return (entries, Vec::new());
        }
        clock.set(run.resume_time(clock.wall_time(), api.server_time()));
        // From here on the journal gains entries that an earlier release would not understand.
        if let Some(JournalEntry { event: Event::RunStarted(header), .. }) = entries.first_mut() {
            header.format = FORMAT;
            header.settings = redact_settings(context.drill.stored_settings());
            if let Some(hashes) = &self.setting_hashes {
                header.setting_hashes.clone_from(hashes);
            }
            if run.may_reset_have_replaced_cluster() {
                header.cluster_id = identity.id.clone();
                header.server = context.server.clone();
            }
        }
        // The journal is silent while nothing changes, but the lease shows how long its writer lived.
        // That counts as observed only if all that the writer had seen by then has reached us.
        let reached_us = if from_checkpoint { saved } else { Some(last_seq(&entries)) };
        let of_writer = |lease: &&Lease| {
            writer.as_ref() == Some(&lease.spec.holder_identity)
                && Some(lease::journal_seq(lease)) <= reached_us
        };
        let last_alive =
            self.predecessor.as_ref().filter(of_writer).and_then(|lease| lease.spec.renew_time);
        let observed_until = run.last_entry.max(last_alive.unwrap_or(run.last_entry));
        let unobserved_since = observed_until.min(clock.now());
        let was = &run.header.cluster_id;
        let is = &identity.id;
        let replaced = (run.may_reset_have_replaced_cluster() && was != is).then(|| {
            Event::Notice { message: format!("`reset` has replaced cluster {was} with {is}") }
        });
        let resumed = Event::Resumed { unobserved_since, from_checkpoint };
        (entries, replaced.into_iter().chain([resumed]).collect())
    }

    fn new_run_header(&self, context: &RunContext, identity: &ClusterIdentity) -> RunHeader {
        let drill = &context.drill;
        let seed = context.seed();
        RunHeader {
            format: FORMAT,
            tool_version: env!("CARGO_PKG_VERSION").to_owned(),
            uid: context.nonce.clone(),
            run_id: context.run_id.clone(),
            name: drill.name.clone(),
            seed,
            simulated: context.simulated.clone(),
            lab: identity.lab.clone(),
            cluster_id: identity.id.clone(),
            server: context.server.clone(),
            settings: redact_settings(drill.stored_settings()),
            setting_hashes: self.setting_hashes.clone().unwrap_or_default(),
            command: format!("{} --seed {seed}", context.command),
            probes: drill.probes.iter().map(|probe| probe.name.clone()).collect(),
            only_round: context.only_round,
            has_default_checks: true,
        }
    }
}
