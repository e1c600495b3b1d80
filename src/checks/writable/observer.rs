//! Chooses objects from the shared listing, asks about them, and says what the answers mean.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::dry_run::{Answer, DryRunner};
use super::judge::Refused;
use super::record::WritableRecord;
use super::refusal::{Refusal, is_policy_about_caller};
use super::sample::{Candidate, MAX_SHAPES, Priority, Sampler};
use super::shape::shape_of;
use crate::checks::{
    IgnoredObjects, ObjectCheck, ObjectReader, Observer, RoundHost, describe_unread, listed_result,
    not_checked, object_label,
};
use crate::cluster::discovery::{LocalApis, ServedKind};
use crate::cluster::objects::{Collection, NamespaceSet, OWNER_LABEL, stable_hash};
use crate::cluster::scan::{ClusterScan, ObjectVisitor, ScanResult};
use crate::cluster::{Api, read, retry_for};
use crate::common::text::join_first;
use crate::journal::{Event, Verdict};

pub const ID: &str = "objects-are-writable";
pub const DETAILS_FILE: &str = "writable.txt";
const MEMORY: &str = "writable";
/// For an error that may pass by itself, such as that of a webhook whose pod is starting.
const PATIENCE_AT_A_STOP: Duration = Duration::from_secs(60);
const PATIENCE_BEFORE: Duration = Duration::from_secs(3);
const RETRY_LIMIT: Duration = Duration::from_secs(5 * 60);
const POLICIES: Collection = Collection::new([
    "admissionregistration.k8s.io",
    "v1",
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
]);

pub struct WritableObserver {
    ignore: Arc<[IgnoredObjects]>,
    /// With the number of its round.
    record: Mutex<Option<(u64, Arc<WritableRecord>)>>,
}

impl WritableObserver {
    pub fn new(ignore: Arc<[IgnoredObjects]>) -> Self {
        Self { ignore, record: Mutex::default() }
    }

    async fn new_reader(
        &self,
        host: &dyn RoundHost,
        before: Option<Arc<WritableRecord>>,
    ) -> Result<Box<dyn ObjectReader + '_>, String> {
        let local = retry_for(RETRY_LIMIT, || LocalApis::read(host.api())).await;
        Ok(Box::new(CandidateReader {
            observer: self,
            local: local.map_err(|error| format!("the APIServices cannot be listed ({error})"))?,
            namespaces: host.upgrade_scope().namespaces,
            began: host.api().server_time(),
            before,
            kinds: BTreeMap::new(),
            aggregated: BTreeSet::new(),
            sampler: Sampler::default(),
        }))
    }
}

impl Observer for WritableObserver {
    fn as_object_check(&self) -> Option<&dyn ObjectCheck> {
        Some(self)
    }
}

#[async_trait]
impl ObjectCheck for WritableObserver {
    async fn begin_baseline(
        &self,
        host: &dyn RoundHost,
    ) -> Result<Box<dyn ObjectReader + '_>, String> {
        self.new_reader(host, None).await
    }

    async fn begin_comparison(
        &self,
        host: &dyn RoundHost,
    ) -> Result<Box<dyn ObjectReader + '_>, String> {
        let memory = host.memory(MEMORY);
        let known = self.record.lock().clone().filter(|(round, _)| *round == memory.round.round);
        let before = match known {
            Some((_, record)) => record,
            None => {
                memory.load_durable().await.ok_or("the drill was resumed without its record")?
            }
        };
        self.new_reader(host, Some(before)).await
    }
}

struct CandidateReader<'a> {
    observer: &'a WritableObserver,
    local: LocalApis,
    namespaces: NamespaceSet,
    began: Option<Timestamp>,
    /// `None` before the upgrade.
    before: Option<Arc<WritableRecord>>,
    kinds: BTreeMap<String, (Arc<str>, Arc<Collection>)>,
    /// The groups that have objects, and that kube-apiserver is not known to serve itself.
    aggregated: BTreeSet<String>,
    sampler: Sampler,
}

/// For the pod of a Deployment, that and not its ReplicaSet.
fn owner_label(metadata: &Value, namespace: &str) -> Option<String> {
    let owner =
        metadata["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)?;
    let (kind, name) = (owner["kind"].as_str()?, owner["name"].as_str()?);
    let hash = metadata["labels"]["pod-template-hash"].as_str().filter(|_| kind == "ReplicaSet");
    Some(match hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
        Some(deployment) => object_label("Deployment", namespace, deployment),
        None => object_label(kind, namespace, name),
    })
}

impl ObjectVisitor for CandidateReader<'_> {
    fn visit(&mut self, kind: &ServedKind, object: &Value) {
        let metadata = &object["metadata"];
        let [namespace, name, uid, created] = ["namespace", "name", "uid", "creationTimestamp"]
            .map(|field| metadata[field].as_str().unwrap_or_default());
        let is_ignored = self
            .observer
            .ignore
            .iter()
            .any(|rule| rule.matches(&kind.collection.kind, namespace, Some(name)));
        if !kind.is_patchable || is_ignored || metadata["labels"][OWNER_LABEL.0] == OWNER_LABEL.1 {
            return;
        }
        if !self.local.contains(&kind.api_version) {
            self.aggregated.insert(kind.collection.group.to_string());
            return;
        }
        let shared = self.kinds.entry(kind.group_kind());
        let (group_kind, collection) = shared
            .or_insert_with_key(|key| (key.as_str().into(), Arc::new(kind.collection.clone())))
            .clone();
        let began = self.before.as_ref().and_then(|before| before.began);
        let priority = if began.is_some_and(|began| {
            created.parse::<Timestamp>().is_ok_and(|at| at.as_second() >= began.as_second())
        }) {
            Priority::MadeInDrill
        } else if self.namespaces.contains(namespace) {
            Priority::InDrillsNamespace
        } else {
            Priority::Elsewhere
        };
        let candidate = Candidate {
            owner: owner_label(metadata, namespace),
            shape: shape_of(&group_kind, object),
            rank: (priority, stable_hash(uid)),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: uid.to_owned(),
            collection,
            group_kind,
        };
        if self.before.as_ref().is_none_or(|before| before.expects_writable(&candidate)) {
            self.sampler.offer(candidate);
        }
    }

    fn namespaces(&self) -> Vec<String> {
        self.namespaces.names().cloned().collect()
    }
}

/// The names of the policies among the answers that judge the caller. One that we cannot read may.
async fn policies_about_caller(api: &Api, answers: &[Answer]) -> BTreeSet<String> {
    let names = answers.iter().filter_map(|answer| match answer {
        Answer::Refused(Refusal::ByPolicy(name), _) => Some(name.clone()),
        _ => None,
    });
    let mut found = BTreeSet::new();
    for name in BTreeSet::from_iter(names) {
        let policy = POLICIES.named(&name);
        let listed = retry_for(PATIENCE_AT_A_STOP, || read::list_all::<Value>(api, &policy)).await;
        found.extend(listed.unwrap_or_default().iter().all(is_policy_about_caller).then_some(name));
    }
    found
}

impl CandidateReader<'_> {
    fn describe_left_out(&self, asked: usize) -> Vec<String> {
        let Sampler { offered, has_too_many_shapes, .. } = self.sampler;
        let shapes = if has_too_many_shapes {
            format!("the first {MAX_SHAPES} shapes")
        } else {
            "every shape".to_owned()
        };
        let why = match self.local {
            LocalApis::Listed(_) | LocalApis::All => "an aggregated API may ignore dryRun",
            LocalApis::BuiltInOnly => {
                "we may not list APIServices, and an aggregated API may ignore dryRun"
            }
        };
        let groups = join_first(&self.aggregated, 6, ", ");
        let parts = [
            (!self.aggregated.is_empty()).then(|| format!("the objects of {groups}, as {why}")),
            (asked < offered).then(|| {
                format!(
                    "{} of {offered} objects. The sample of {asked} has every kind and {shapes}",
                    offered - asked
                )
            }),
        ];
        parts.into_iter().flatten().collect()
    }

    async fn record_baseline(
        &mut self,
        host: &dyn RoundHost,
        scan: &ClusterScan<'_>,
        listed: &ScanResult,
    ) -> Vec<Event> {
        let candidates = self.sampler.take_sample();
        let answers = DryRunner(scan).ask_all(&candidates, PATIENCE_BEFORE).await;
        let mut record = WritableRecord::default();
        record.began = self.began;
        let readable = listed.kinds.iter().filter(|(_, kind)| kind.error.is_none());
        record.kinds.extend(readable.map(|(group_kind, _)| (group_kind.clone(), <_>::default())));
        candidates
            .iter()
            .zip(&answers)
            .for_each(|(candidate, answer)| record.add_answer(candidate, answer));
        let record = Arc::new(record);
        let memory = host.memory(MEMORY);
        *self.observer.record.lock() = Some((memory.round.round, record.clone()));
        let refused = Refused::sort(&candidates, &answers, |refusal| *refusal == Refusal::OfUs);
        let mut unchecked = refused.describe_unwritable("could not be written before the upgrade");
        unchecked.truncate(3);
        unchecked.extend(refused.describe_unasked());
        unchecked.extend(
            (!describe_unread(listed).is_empty())
                .then(|| "the objects that we could not list".to_owned()),
        );
        let unchecked = unchecked.into_iter().map(|what| not_checked(ID, what));
        memory.save_durable(&record).await.into_iter().chain(unchecked).collect()
    }

    async fn judge_stop(
        &mut self,
        host: &dyn RoundHost,
        scan: &ClusterScan<'_>,
        before: &WritableRecord,
    ) -> Vec<Event> {
        let candidates = self.sampler.take_sample();
        let answers = DryRunner(scan).ask_all(&candidates, PATIENCE_AT_A_STOP).await;
        let about_caller = policies_about_caller(scan.api, &answers).await;
        let refused = Refused::sort(&candidates, &answers, |refusal| {
            let is_known =
                |name| before.earlier_judges.contains(name) || about_caller.contains(name);
            *refusal == Refusal::OfUs || refusal.judge_name().is_some_and(is_known)
        });
        let failures = refused.describe_unwritable("can no longer be written");
        let written = answers.iter().filter(|answer| matches!(answer, Answer::Writable)).count();
        let result = if !failures.is_empty() {
            host.write_file(DETAILS_FILE, refused.as_text_lines());
            Some((Verdict::Fail, join_first(&failures, 4, "; ")))
        } else {
            (written > 0)
                .then(|| (Verdict::Pass, format!("{written} objects can still be written")))
        };
        let unchecked =
            [self.describe_left_out(candidates.len()), refused.describe_unasked()].concat();
        let unchecked = unchecked.into_iter().map(|what| not_checked(ID, what));
        unchecked
            .chain(
                result.map(|(result, message)| Event::Checked(listed_result(ID, result, message))),
            )
            .collect()
    }
}

#[async_trait]
impl ObjectReader for CandidateReader<'_> {
    async fn finish(
        mut self: Box<Self>,
        host: &dyn RoundHost,
        scan: &ClusterScan<'_>,
        listed: &ScanResult,
    ) -> Result<Vec<Event>, String> {
        Ok(match self.before.clone() {
            None => self.record_baseline(host, scan, listed).await,
            Some(before) => self.judge_stop(host, scan, &before).await,
        })
    }
}
