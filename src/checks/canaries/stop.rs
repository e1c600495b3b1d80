//! Examines the canaries of one manifest once the cluster has settled.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::client::CanaryClient;
use super::judge::{Findings, Problem, inspect};
use super::ledger::{Canary, Copies, FirstCanary, Role};
use super::manifest::{Manifest, NAME_LABEL};
use super::progress::{Sign, signs_shown, usual_sign};
use crate::cluster::discovery::is_built_in_group;
use crate::cluster::objects::{CANARY_NAMESPACE, Collection, Pod};
use crate::cluster::{ApiError, read};
use crate::common::text::join_first;

/// Why a pod may wait on a cluster whose controllers are sound.
const OUTSIDE_REASONS: [&str; 3] = ["Unschedulable", "ErrImagePull", "ImagePullBackOff"];

#[derive(Clone, Copy)]
pub struct StopFacts {
    /// Whether the cluster is on the version that the round began with.
    pub is_on_first_version: bool,
    pub is_last: bool,
}

pub struct Examination<'a> {
    manifest: &'a Manifest,
    copies: &'a mut Copies,
    stop: StopFacts,
    /// The UIDs of the canaries that this stop has written.
    written: BTreeSet<String>,
    /// Whether a write of the last look has yet to show.
    has_open_write: bool,
    /// Of the last look. A problem of the manifest as a whole has no canary.
    problems: Vec<(Option<Canary>, Problem)>,
    unchecked: BTreeSet<String>,
    judged: usize,
}

impl<'a> Examination<'a> {
    pub fn new(manifest: &'a Manifest, copies: &'a mut Copies, stop: StopFacts) -> Self {
        let (written, problems, unchecked) = <_>::default();
        Self {
            manifest,
            copies,
            stop,
            written,
            has_open_write: true,
            problems,
            unchecked,
            judged: 0,
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.has_open_write || self.problems.iter().any(|(_, problem)| problem.may_pass_by_itself())
    }

    pub fn has_problem(&self) -> bool {
        !self.problems.is_empty()
    }

    /// Each version gets its turn at the manifest, however short its leg was.
    async fn make_missing(&mut self, client: &mut CanaryClient<'_>) -> Result<(), ApiError> {
        while let Some(role) = self.copies.missing_role(client.current_leg()) {
            let unserved = || {
                let (kind, version) = (self.manifest.kind(), self.manifest.api_version());
                ApiError::Malformed(format!(
                    "the cluster has no {kind} of {version} in a namespace"
                ))
            };
            let collection = client.collection(self.manifest).await?.ok_or_else(unserved)?;
            client.create(&collection, self.manifest, self.copies, role).await?;
        }
        Ok(())
    }

    pub async fn look(&mut self, client: &mut CanaryClient<'_>) {
        self.has_open_write = false;
        self.problems.clear();
        if let Err(error) = self.make_missing(client).await {
            self.problems.push((None, Problem::Unmakeable(error)));
        }
        if !self.copies.canaries.is_empty()
            && let Err(problem) = self.look_at_canaries(client).await
        {
            self.problems.insert(0, (None, problem));
        }
    }

    async fn look_at_canaries(&mut self, client: &mut CanaryClient<'_>) -> Result<(), Problem> {
        let manifest = self.manifest;
        let collection =
            client.collection_in_any_version(manifest).await.map_err(Problem::Unreadable)?;
        let Some(collection) = collection else {
            // An older Kubernetes keeps what it does not know, and a CRD takes its objects with it.
            if self.copies.first.is_some() || !is_built_in_group(manifest.group()) {
                return Err(Problem::KindNotServed);
            }
            self.unchecked.insert(format!("{}, while its kind is not served", manifest.label()));
            return Ok(());
        };
        let listed =
            read::list_all::<Value>(&client.api, &collection).await.map_err(Problem::Unreadable)?;
        let by_name = BTreeMap::from_iter(
            listed.iter().map(|live| (live["metadata"]["name"].as_str(), live)),
        );
        let live = |canary: &Canary| by_name.get(&Some(&*canary.name)).copied();
        self.copies.canaries.retain(|canary| {
            live(canary).is_some() || canary.role != Role::Deleting && !manifest.is_pod_on_a_node()
        });
        self.judged = self.judged.max(self.copies.canaries.len());
        for index in 0..self.copies.canaries.len() {
            let found = live(&self.copies.canaries[index]);
            if let Err(problem) = self.examine(client, &collection, index, found).await {
                self.problems.push((Some(self.copies.canaries[index].clone()), problem));
            }
        }
        Ok(())
    }

    /// Whether fields may look lost only because this version cannot show them.
    fn may_hide(&self, collection: &Collection, paths: &[String]) -> bool {
        let is_new = |first: &FirstCanary| paths.iter().all(|path| first.dropped.contains(path));
        collection.api_version() != self.manifest.api_version()
            || self.stop.is_on_first_version && self.copies.first.as_ref().is_none_or(is_new)
    }

    async fn examine(
        &mut self,
        client: &CanaryClient<'_>,
        collection: &Collection,
        index: usize,
        live: Option<&Value>,
    ) -> Result<(), Problem> {
        let manifest = self.manifest;
        let problem =
            inspect(manifest, self.copies.first.as_ref(), &self.copies.canaries[index], live);
        let is_hidden = matches!(&problem, Some(Problem::LostFields(paths)) if self.may_hide(collection, paths));
        let canary = &mut self.copies.canaries[index];
        if let Some(live) = live.filter(|_| canary.role == Role::Deleting) {
            if live["metadata"]["deletionTimestamp"].is_null() {
                client.delete(collection, canary).await.map_err(Problem::Undeletable)?;
            }
            let finalizers = live["metadata"]["finalizers"].as_array().into_iter().flatten();
            return Err(Problem::StillThere(join_first(finalizers, 3, ", ")));
        }
        match problem {
            Some(Problem::LostFields(paths)) if is_hidden && self.stop.is_last => {
                let (paths, label) = (join_first(&paths, 3, ", "), manifest.label());
                self.unchecked.insert(format!(
                    "{paths} of {label}, which this version does not show. `then: upgrade` shows if it is kept"
                ));
            }
            Some(problem) if !is_hidden => return Err(problem),
            _ => {}
        }
        if !self.written.contains(&canary.uid) {
            client.change(collection, manifest, canary).await.map_err(Problem::Unwritable)?;
            self.written.insert(canary.uid.clone());
            self.has_open_write = true;
            return Ok(());
        }
        if canary.role == Role::Passing {
            self.has_open_write = true;
            return client.delete(collection, canary).await.map_err(Problem::Undeletable);
        }
        let usual = BTreeSet::from_iter(usual_sign(manifest));
        // A first canary that lost a field on the way in was another object, and is no example.
        let example = self.copies.first.as_ref().filter(|first| first.dropped.is_empty());
        let wanted = example.map_or(&usual, |first| &first.signs);
        let shown = signs_shown(manifest, live.unwrap_or(&Value::Null));
        wanted.difference(&shown).next().map_or(Ok(()), |sign| Err(Problem::Unfinished(*sign)))
    }

    /// Why a pod of this canary cannot start, if that is no controller's fault.
    async fn outside_reason(client: &CanaryClient<'_>, canary: &Canary) -> Option<String> {
        let pods = Collection::PODS
            .within(CANARY_NAMESPACE)
            .labelled(&format!("{NAME_LABEL}={}", canary.name));
        let pods = read::list_all::<Pod>(&client.api, &pods).await.ok()?;
        let mut reasons = pods.into_iter().filter_map(|pod| pod.summary.stuck_reason);
        reasons.find(|reason| OUTSIDE_REASONS.contains(&reason.as_str()))
    }

    /// A version may refuse a manifest. The one that took it before the round must take it again.
    fn judge_refusal(&self, error: &ApiError, sentence: String, found: &mut Findings) {
        let was_taken = self.copies.first.is_some();
        let is_full = error.to_string().contains("exceeded quota");
        if was_taken && !is_full && (self.stop.is_on_first_version || error.is_transient()) {
            found.failures.push(sentence);
        } else if was_taken {
            found.notes.push(format!("a canary of {sentence}"));
        } else if self.copies.acknowledged == 0 && self.stop.is_last {
            found.doubts.push(format!("no version accepted the manifest: {sentence}"));
        }
    }

    /// Adds one sentence for the manifest's first failure. A canary that has failed is not judged again.
    pub async fn conclude(mut self, client: &CanaryClient<'_>, found: &mut Findings) {
        let label = self.manifest.label();
        let mut failed = Vec::new();
        for (canary, problem) in std::mem::take(&mut self.problems) {
            let subject = canary.as_ref().map_or(label.clone(), |canary| {
                let when = canary
                    .made_in
                    .map_or("before the upgrade".to_owned(), |leg| format!("in the {leg}"));
                format!("{} (a copy of {}, made {when})", canary.name, label)
            });
            let sentence = format!("{subject} {}", problem.describe());
            match (&problem, &canary) {
                _ if problem.is_on_our_side() => found.doubts.push(sentence),
                (Problem::Unmakeable(error), _) => self.judge_refusal(error, sentence, found),
                (Problem::Unfinished(Sign::RolledOut | Sign::Complete), Some(canary))
                    if let Some(reason) = Self::outside_reason(client, canary).await =>
                {
                    self.unchecked
                        .insert(format!("whether {label} finishes, as its pod has {reason}"));
                }
                _ => {
                    let is_failed =
                        |other: &Canary| canary.as_ref().is_none_or(|own| own.uid == other.uid);
                    self.copies.canaries.retain(|other| !is_failed(other));
                    failed.push(sentence);
                }
            }
        }
        let others = match failed.len() {
            0 | 1 => String::new(),
            count => format!(" (and {} more of its copies fail)", count - 1),
        };
        found.failures.extend(failed.first().map(|first| format!("{first}{others}")));
        found.unchecked.append(&mut self.unchecked);
        found.judged += self.judged;
        found.acknowledged += self.copies.acknowledged;
    }
}
