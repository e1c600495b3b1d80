//! Removes what runs leave in a cluster. Every step is safe to repeat.

use std::{collections::BTreeSet, time::Duration};

use futures::TryFutureExt;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::{sleep, timeout};

use super::{
    Api, Collection, Error, checkpoint, control, hand_back::Managed, identity, own_operator,
    patiently, read,
};
use crate::{
    config::{Drill, Subject, WorkloadKind},
    drill::{
        health::operators::OWN_OPERATOR,
        objects::{Controller, Meta, Named},
        snapshot::Source,
        target::MARK_ANNOTATION,
    },
};

const FOR_THE_CONTROLLER: Duration = Duration::from_secs(5);

/// Where to look.
#[derive(Debug, Default)]
pub struct Scope {
    pods: Option<Collection>,
    /// Workloads come before the objects that their annotations are copied to.
    annotated: Vec<Collection>,
    own_operator: bool,
    /// The records of finished runs as well.
    records: bool,
}

/// Where the controllers copy the annotations of this drill's workloads.
pub(super) fn copies(drill: &Drill) -> BTreeSet<Collection> {
    let Subject::Workloads(entries) = &drill.upgrade.subject else { return BTreeSet::new() };
    let copies = entries.iter().map(|entry| match entry.id.kind {
        WorkloadKind::Deployment => Collection::REPLICA_SETS.within(&entry.id.namespace),
        _ => Collection::REVISIONS.within(&entry.id.namespace),
    });
    copies.collect()
}

/// Whether a drill is admitted without the right to clean this up.
pub(super) fn is_optional(collection: &Collection) -> bool {
    collection.resource == Collection::REVISIONS.resource
}

impl Scope {
    pub fn of_drill(drill: &Drill) -> Self {
        let by_pod = drill.reboots.as_ref().filter(|reboots| reboots.command.is_none());
        let annotated = match &drill.upgrade.subject {
            Subject::Releases(_) => vec![Collection::of(&Source::Version)],
            Subject::Workloads(entries) => {
                let workloads =
                    entries.iter().map(|it| Collection::of(&Source::Workload(it.id.clone())));
                workloads.chain(copies(drill)).collect()
            }
        };
        let pods = by_pod.map(|reboots| Collection::PODS.within(&reboots.namespace));
        Self { pods, annotated, own_operator: drill.publish_operator, records: false }
    }

    pub async fn of_cluster(api: &Api) -> Result<Self, Error> {
        let openshift = identity::has_openshift_apis(api).await?;
        let workloads = [
            Collection::DEPLOYMENTS,
            Collection::STATEFUL_SETS,
            Collection::DAEMON_SETS,
            Collection::REPLICA_SETS,
            Collection::REVISIONS,
        ];
        let annotated =
            openshift.then_some(Collection::VERSIONS).into_iter().chain(workloads).collect();
        Ok(Self { pods: Some(Collection::PODS), annotated, own_operator: openshift, records: true })
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub removed: Vec<String>,
    pub failures: Vec<String>,
    /// What stays for want of a right that a drill can do without.
    pub warnings: Vec<String>,
}

struct Sweep<'a> {
    api: &'a Api,
    until: tokio::time::Instant,
    outcome: Outcome,
}

impl Sweep<'_> {
    async fn attempt<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        what: &str,
        collection: &Collection,
        mut call: impl FnMut() -> F,
    ) -> Option<T> {
        let patience = self.until.saturating_duration_since(tokio::time::Instant::now());
        // A conflict is only a busy object.
        let busy = |error: Error| {
            if error.is_conflict() { Error::NoAnswer(error.to_string()) } else { error }
        };
        let error = match patiently(patience, || call().map_err(busy)).await {
            Ok(result) => return Some(result),
            Err(error) => error,
        };
        match error.code() == Some(403) && is_optional(collection) {
            true => self.outcome.warnings.push(format!(
                "our annotation may stay on ControllerRevisions, where it does no harm ({error}): the \
                 roles in deploy/ allow its removal"
            )),
            false => self.outcome.failures.push(format!("{what}: {error}")),
        }
        None
    }

    async fn list<T: DeserializeOwned>(&mut self, collection: &Collection) -> Vec<T> {
        let api = self.api;
        let listed = self.attempt(collection.resource, collection, || read::all(api, collection));
        listed.await.unwrap_or_default()
    }

    async fn delete(&mut self, collection: Collection, name: &str) {
        let (api, what) = (self.api, collection.describe(name));
        let found =
            self.attempt(&what, &collection, || api.find::<IgnoredAny>(collection.delete(name)));
        if let Some(Some(_)) = found.await {
            self.outcome.removed.push(what);
        }
    }

    /// `object` names one. It is read for each try, since the patch holds what others own.
    async fn hand_back(&mut self, object: &Collection, name: &str) {
        let (api, what) =
            (self.api, format!("annotation {MARK_ANNOTATION} of {}", object.describe(name)));
        let patched = self.attempt(&what, object, || async {
            match read::all::<Managed>(api, object).await?.pop().and_then(Managed::hand_back) {
                Some(patch) => api.find::<IgnoredAny>(object.merge(name, &patch)).await,
                None => Ok(None),
            }
        });
        if let Some(Some(_)) = patched.await {
            self.outcome.removed.push(what);
        }
    }
}

/// Until a Deployment's controller has seen the annotation go, it copies it to the ReplicaSet again.
async fn observed(api: &Api, deployment: Collection) {
    while let Ok(found) = read::all::<Controller>(api, &deployment).await
        && found.iter().any(|it| it.status.observed_generation < it.metadata.generation)
    {
        sleep(Duration::from_millis(100)).await;
    }
}

/// Faults first and the checkpoint last, so that a clean-up that is cut short can be taken up again.
/// The lease is the caller's to hold meanwhile, and to delete.
pub async fn sweep(api: &Api, scope: &Scope, patience: Duration) -> Outcome {
    let mut sweep =
        Sweep { api, until: tokio::time::Instant::now() + patience, outcome: Outcome::default() };
    if let Some(pods) = &scope.pods {
        for Named { metadata: pod } in sweep.list(&pods.clone().ours()).await {
            sweep.delete(Collection::PODS.within(&pod.namespace), &pod.name).await;
        }
    }
    for collection in &scope.annotated {
        for found in sweep.list::<Managed>(collection).await {
            let Meta { name, namespace, .. } = found.metadata.meta.clone();
            if found.hand_back().is_some() {
                let object = collection.clone().within(&namespace).named(&name);
                sweep.hand_back(&object, &name).await;
                if object.resource == Collection::DEPLOYMENTS.resource {
                    let _ = timeout(FOR_THE_CONTROLLER, observed(api, object)).await;
                }
            }
        }
    }
    let operator = Collection::OPERATORS.describe(OWN_OPERATOR);
    if scope.own_operator
        && sweep.attempt(&operator, &Collection::OPERATORS, || own_operator::remove(api)).await
            == Some(true)
    {
        sweep.outcome.removed.push(operator);
    }
    sweep.delete(checkpoint::collection(), control::NAME).await;
    if scope.records {
        for Named { metadata: map } in sweep.list(&checkpoint::collection().ours()).await {
            sweep.delete(checkpoint::collection(), &map.name).await;
        }
    } else if sweep.outcome.failures.is_empty() {
        sweep.delete(checkpoint::collection(), checkpoint::NAME).await;
    }
    sweep.outcome
}
