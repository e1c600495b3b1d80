//! Removes what runs leave in a cluster. Every step is safe to repeat.

use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{Api, Collection, Error, checkpoint, control, identity, own_operator, patiently, read};
use crate::{
    config::{Drill, Subject, WorkloadKind},
    drill::{
        objects::{Controller, Named},
        release::OWN_OPERATOR,
        snapshot::Source,
        target::MARK_ANNOTATION,
    },
};

const FOR_THE_CONTROLLER: Duration = Duration::from_secs(5);

/// Where to look.
#[derive(Debug, Default)]
pub struct Scope {
    pods: Option<Collection>,
    /// Deployments come before the ReplicaSets that their annotations are copied to.
    annotated: Vec<Collection>,
    own_operator: bool,
    /// The records of finished runs as well.
    records: bool,
}

impl Scope {
    pub fn of_drill(drill: &Drill) -> Self {
        let by_pod = drill.reboots.as_ref().filter(|reboots| reboots.command.is_none());
        let annotated = match &drill.upgrade.subject {
            Subject::Releases(_) => vec![Collection::of(&Source::Version)],
            Subject::Workloads(entries) => {
                let ids = || entries.iter().map(|entry| &entry.id);
                let deployments = ids().filter(|id| id.kind == WorkloadKind::Deployment);
                let mut sets: Vec<_> =
                    deployments.map(|id| Collection::REPLICA_SETS.within(&id.namespace)).collect();
                sets.dedup();
                ids().map(|id| Collection::of(&Source::Workload(id.clone()))).chain(sets).collect()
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
        call: impl FnMut() -> F,
    ) -> Option<T> {
        let patience = self.until.saturating_duration_since(tokio::time::Instant::now());
        let result = patiently(patience, call).await;
        result.map_err(|error| self.outcome.failures.push(format!("{what}: {error}"))).ok()
    }

    async fn list(&mut self, collection: &Collection) -> Vec<Named> {
        let api = self.api;
        self.attempt(collection.resource, || read::all(api, collection)).await.unwrap_or_default()
    }

    async fn remove(&mut self, what: String, call: super::Call) {
        let api = self.api;
        let found = self.attempt(&what, || async {
            // Nothing here has a precondition, so a conflict is only a busy object.
            let busy = |error: Error| {
                if error.is_conflict() { Error::NoAnswer(error.to_string()) } else { error }
            };
            api.find::<IgnoredAny>(call.clone()).await.map_err(busy)
        });
        if let Some(Some(_)) = found.await {
            self.outcome.removed.push(what);
        }
    }

    async fn delete(&mut self, collection: Collection, name: &str) {
        self.remove(collection.describe(name), collection.delete(name)).await;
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
    let unmark = json!({"metadata": {"annotations": {MARK_ANNOTATION: null}}});
    for collection in &scope.annotated {
        for Named { metadata: object } in sweep.list(collection).await {
            if object.annotation(MARK_ANNOTATION).is_some() {
                let collection = collection.clone().within(&object.namespace);
                let what = format!(
                    "annotation {MARK_ANNOTATION} of {}",
                    collection.describe(&object.name)
                );
                sweep.remove(what, collection.merge(&object.name, &unmark)).await;
                if collection.resource == Collection::DEPLOYMENTS.resource {
                    let _ =
                        timeout(FOR_THE_CONTROLLER, observed(api, collection.named(&object.name)))
                            .await;
                }
            }
        }
    }
    let operator = Collection::OPERATORS.describe(OWN_OPERATOR);
    if scope.own_operator
        && sweep.attempt(&operator, || own_operator::remove(api)).await == Some(true)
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
