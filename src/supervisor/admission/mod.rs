//! From a fresh process to one of: the holder of a new or resumed run, the bearer of an earlier verdict,
//! or a refusal. A standby is a process that stays here.

mod clearance;
mod ended;
mod folder;
mod seat;
mod vacancy;

use std::time::Duration;

use tokio::time::{Instant, sleep};

pub use self::{folder::note_clean_up, seat::Seat};
use super::{Consent, Launch, Refusal, Shown, preflight, sameness::difference};
use crate::{
    cluster::{
        Api, Backoff, Error,
        checkpoint::{self, Checkpoint},
        identity::{self, Identity},
        lease::{self, Vigil},
        patiently,
    },
    drill::{
        deadline::{BLIND_GRACE, LASTING_DENIAL},
        objects::Lease,
        state::{Entry, Run},
        text::plain,
    },
    report,
};

pub enum Admission {
    Holder(Box<Seat>),
    Finished(Vec<Entry>),
    Planned(String),
}

enum Setback {
    Api(Error),
    Refused(Refusal),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Api(error)
    }
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

struct Applicant<'a> {
    launch: &'a Launch,
    api: &'a Api,
    journal: Vec<Entry>,
    /// The journal, replayed.
    own: Option<Run>,
    identity: Option<Identity>,
    /// The checkpoint that was last seen, while waiting for its holder.
    followed: Option<Checkpoint>,
    missing_since: Option<Instant>,
    consented: bool,
    /// The preflight has passed, and the namespaces are there.
    cleared: bool,
    notes: Vec<String>,
    folder_id: String,
    vigil: Vigil,
    renewals_seen: u32,
    /// The lease as we wrote it and when, and the one that it replaced.
    held: Option<(Lease, Instant)>,
    predecessor: Option<Lease>,
    /// The entries behind our last try at the checkpoint, and how many of them were new.
    offered: Option<(Vec<Entry>, usize)>,
    announced_standby: bool,
}

pub async fn admit(launch: &Launch, api: &Api) -> Result<Admission, Refusal> {
    let mut applicant = Applicant {
        launch,
        api,
        journal: Vec::new(),
        own: None,
        identity: None,
        followed: None,
        missing_since: None,
        consented: false,
        cleared: false,
        notes: Vec::new(),
        folder_id: String::new(),
        vigil: Vigil::default(),
        renewals_seen: 0,
        held: None,
        predecessor: None,
        offered: None,
        announced_standby: false,
    };
    let admission = applicant.apply().await;
    if let Some((held, _)) = &applicant.held
        && !matches!(admission, Ok(Admission::Holder(_)))
    {
        // Left behind, it only expires.
        let _ =
            patiently(preflight::PATIENCE, || lease::give_up(api, held, true, launch.clock.now()))
                .await;
    }
    admission
}

impl Applicant<'_> {
    fn holder(&self) -> &str {
        self.held.as_ref().map_or("", |(lease, _)| &lease.spec.holder_identity)
    }

    fn finished(&self) -> bool {
        self.own.as_ref().is_some_and(|run| run.ended.is_some())
    }

    async fn apply(&mut self) -> Result<Admission, Refusal> {
        if !matches!(self.launch.consent, Consent::DryRun) {
            self.take_folder().await?;
        }
        if matches!(self.launch.consent, Consent::Unobtainable) && !self.finished() {
            let fix =
                "there is no terminal to ask on: give --yes, or pin `cluster.id` in the drill file";
            return Err(Refusal::Usage(fix.to_owned()));
        }
        let (mut failing_since, mut backoff) = (None, Backoff::default());
        loop {
            let began = Instant::now();
            let error = match self.try_once().await {
                Ok(Some(admission)) => return Ok(admission),
                Ok(None) => {
                    (failing_since, backoff) = (None, Backoff::default());
                    continue;
                }
                Err(Setback::Refused(refusal)) => return Err(refusal),
                Err(Setback::Api(error)) => error,
            };
            let first = failing_since.is_none();
            let failing_for = failing_since.get_or_insert(began).elapsed();
            let same_server =
                self.own.as_ref().is_some_and(|run| run.header.server == self.launch.server);
            let verdict_stands = self.finished() && same_server;
            if verdict_stands && !folder::may_owe_a_clean_up(&*self.launch.disk) {
                return Ok(Admission::Finished(std::mem::take(&mut self.journal)));
            }
            // A run that is under way may itself be why the API is away.
            let under_way = self.own.is_some() && (same_server || !self.finished())
                || self.followed.is_some()
                || self.cleared;
            let unattended = self.launch.run_id.is_some()
                && matches!(error, Error::NoAnswer(_) | Error::Status { code: 429 | 500.., .. });
            let patience = if under_way && !error.is_denial() || unattended {
                2 * BLIND_GRACE
            } else if self.identity.is_some() {
                3 * preflight::PATIENCE
            } else {
                Duration::from_secs(6)
            };
            // A server that has just started denies, and lacks, what it will serve in a moment.
            let starting_up = (self.own.is_some() && under_way
                || self.followed.is_some()
                || self.launch.run_id.is_some())
                && matches!(error.code(), Some(401 | 403 | 404))
                && failing_for < LASTING_DENIAL;
            if !starting_up
                && (!(error.may_pass() || error.is_conflict()) || failing_for >= patience)
            {
                let advice = error.advice(&self.launch.server);
                if !verdict_stands {
                    return Err(Refusal::because(advice));
                }
                tracing::warn!("{}; then run `upheaval cleanup`", plain(&advice));
                return Ok(Admission::Finished(std::mem::take(&mut self.journal)));
            }
            if first && (under_way || unattended) && !error.is_conflict() {
                tracing::warn!("waiting for {}: {}", self.launch.server, plain(&error.to_string()));
            }
            sleep(backoff.delay(&error)).await;
        }
    }

    fn stand_by(&mut self, holder: &str) {
        if !std::mem::replace(&mut self.announced_standby, true) {
            tracing::info!(
                "{} holds the drill; standing by until it finishes or dies",
                plain(holder)
            );
            self.launch.view.show(Shown::Standby);
        }
    }

    async fn identify(&mut self) -> Result<Identity, Setback> {
        if let Some(identity) = &self.identity {
            return Ok(identity.clone());
        }
        let identity = identity::identify(self.api).await?;
        if let Some(run) =
            self.own.as_ref().filter(|run| !identity.answers_to(&run.header.cluster_id))
        {
            let (folder, theirs, ours) =
                (self.launch.disk.describe(), &run.header.cluster_id, identity.id());
            return Err(Refusal::because(format!("{folder} holds a run on cluster {theirs}, and this is cluster {ours}: check the context, or give another --out")).into());
        }
        Ok(self.identity.insert(identity).clone())
    }

    /// One look at the cluster, and at most one move. Nothing means look again.
    async fn try_once(&mut self) -> Result<Option<Admission>, Setback> {
        let identity = self.identify().await?;
        // In this order: a holder leaves its record before it deletes its checkpoint.
        let found = match checkpoint::read(self.api).await {
            Err(error) if error.code() == Some(403) && self.own.is_none() => {
                self.preflight(&identity).await?;
                return Err(error.into());
            }
            _ if preflight::wrong_cluster(self.launch, &identity).is_some() => {
                return self.preflight(&identity).await;
            }
            found => found?,
        };
        self.void_an_overtaken_end(found.as_ref().map(|(checkpoint, _)| checkpoint)).await?;
        let running = found.as_ref().map(|(checkpoint, _)| checkpoint.run());
        if let Some(entries) = self.earlier_verdict(running.as_ref().map(|run| &run.header)).await?
        {
            if running.is_none()
                && self.held.is_none()
                && !matches!(self.launch.consent, Consent::DryRun)
            {
                self.remove_orphaned_lease().await?;
                note_clean_up(&*self.launch.disk);
            }
            return Ok(Some(Admission::Finished(entries)));
        }
        if let (Some(run), Some((checkpoint, _))) = (&running, &found) {
            self.refuse_a_stranger(run, &checkpoint.writer)?;
            self.followed = Some(checkpoint.clone());
        }
        if let Some(run) = running.as_ref().or(self.own.as_ref()) {
            let plan = report::resumption(&self.launch.server, run);
            if matches!(self.launch.consent, Consent::DryRun) {
                return Ok(Some(Admission::Planned(plan)));
            }
            if !self.consented {
                self.consent(plan, true).await?;
                return Ok(None);
            }
        } else if !self.cleared {
            return match self.preflight(&identity).await {
                // A copy of this drill may have begun since the look above, and be the reason.
                Err(Setback::Refused(Refusal::Preflight(_)))
                    if matches!(checkpoint::read(self.api).await, Ok(Some(_))) =>
                {
                    Ok(None)
                }
                result => result,
            };
        }
        if self.held.is_none() {
            self.try_lease().await?;
            return Ok(None);
        }
        Ok(Some(Admission::Holder(Box::new(self.take_seat(&identity, found).await?))))
    }

    fn refuse_a_stranger(&self, run: &Run, writer: &str) -> Result<(), Refusal> {
        let header = &run.header;
        let other_run = self.own.as_ref().filter(|own| own.header.uid != header.uid);
        let difference = difference(self.launch, header)
            .or(other_run.map(|_| format!("{} holds another run", self.launch.disk.describe())));
        difference.map_or(Ok(()), |difference| {
            Err(Refusal::because(format!(
                "drill {} (run {}, last held by {writer}) has not finished on this cluster, and this one differs \
                 ({difference}): wait for it, resume it with its own settings, or give it up with `upheaval cleanup`",
                header.name, header.uid
            )))
        })
    }
}
