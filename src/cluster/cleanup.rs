//! Removes what runs leave in a cluster. Every step is safe to repeat.

use std::time::Duration;

use futures::{StreamExt, TryFutureExt, stream};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::api::Api;
use super::error::{ApiError, ApiResult, retry_for};
use super::field_ownership::ManagedObject;
use super::{checkpoint, discovery, identity, read};
use crate::checks::Observation;
use crate::drill::Drill;
use crate::objects::{
    CHECKPOINT_MAP, CONTROL_MAP, Collection, KEY_SECRET, Metadata, MetadataOnly, OWN_NAMESPACE,
    REGISTER_LABEL, WorkloadObject,
};
use crate::platforms::PlatformApi;
use crate::state::REQUEST_ANNOTATION;
use crate::targets::TARGETS;

const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(5);
const CONCURRENT_OBJECTS: usize = 16;

/// Where clean-up looks for things to remove.
#[derive(Debug, Default)]
pub struct CleanupScope {
    pods: Vec<Collection>,
    /// Workloads come before the objects that their annotations are copied to.
    annotated: Vec<Collection>,
    /// The object that `publishOperator` keeps.
    own_status: Option<&'static Collection>,
    /// Whether to remove the records of finished runs too.
    records: bool,
    /// Whether there may be registers, and whether there may be a key for hashes.
    registers: bool,
    key: bool,
}

impl CleanupScope {
    pub fn of_drill(drill: &Drill, platform: Option<&dyn PlatformApi>) -> Self {
        let pods =
            drill.pod_namespaces().into_iter().map(|it| Collection::PODS.within(it)).collect();
        let own_status =
            platform.filter(|_| drill.publish_operator).map(|it| &it.details().own_status);
        let observations = || drill.listed_checks.iter().map(|it| it.check.observation());
        let registers = observations().any(|it| matches!(it, Observation::Registers));
        let key = observations().any(|it| matches!(it, Observation::Objects(_)));
        Self {
            pods,
            annotated: drill.target.annotated(),
            own_status,
            records: false,
            registers,
            key,
        }
    }

    pub async fn of_cluster(api: &Api) -> ApiResult<Self> {
        let own_status = identity::served_platform(api).await?.map(|it| &it.details().own_status);
        let possible =
            TARGETS.iter().filter(|kind| own_status.is_some() || !kind.upgrades_platform);
        // A patch can be on any kind, so only the run's checkpoint says where to look.
        let run = checkpoint::read(api).await.ok().flatten().map(|(found, _)| found.run());
        let patched =
            run.and_then(|run| Some(run.rounds.last()?.plan.patched.as_ref()?.collection()));
        let anywhere = possible.flat_map(|kind| kind.annotated_anywhere).cloned();
        let annotated = patched.into_iter().chain(anywhere).collect();
        // Whoever may not read the key cannot have run a drill that made one.
        let key = api.found(Collection::SECRETS.within(OWN_NAMESPACE).get(KEY_SECRET)).await;
        let key =
            key.or_else(|error| if error.code() == Some(403) { Ok(false) } else { Err(error) })?;
        Ok(Self {
            pods: vec![Collection::PODS],
            annotated,
            own_status,
            records: true,
            registers: true,
            key,
        })
    }
}

#[derive(Debug, Default)]
pub struct CleanupResult {
    pub removed: Vec<String>,
    pub failures: Vec<String>,
    /// What was left behind because we lack an optional permission.
    pub warnings: Vec<String>,
}

struct CleanupRun<'a> {
    api: &'a Api,
    until: Instant,
    outcome: CleanupResult,
}

impl CleanupRun<'_> {
    /// Retries the call until the deadline, and records its error if it still fails.
    async fn attempt<T, F: Future<Output = ApiResult<T>>>(
        &mut self,
        what: &str,
        collection: &Collection,
        mut call: impl FnMut() -> F,
    ) -> Option<T> {
        let time_left = self.until.saturating_duration_since(Instant::now());
        let error = match retry_for(time_left, || call().map_err(ApiError::retry_conflict)).await {
            Ok(result) => return Some(result),
            Err(error) => error,
        };
        // A drill is admitted without the permission to clean up ControllerRevisions.
        match error.code() == Some(403) && collection.resource == Collection::REVISIONS.resource {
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
        let listed = self.attempt(&collection.resource, collection, || read::all(api, collection));
        listed.await.unwrap_or_default()
    }

    async fn delete(&mut self, collection: Collection, name: &str) {
        let (api, what) = (self.api, collection.describe(name));
        let delete = || api.found(collection.delete(name));
        if self.attempt(&what, &collection, delete).await == Some(true) {
            self.outcome.removed.push(what);
        }
    }

    /// The objects that still have something of ours, each as a collection with its name.
    async fn objects_to_restore(&mut self, collection: &Collection) -> Vec<Collection> {
        let (api, named) = (self.api, |found: ManagedObject| {
            let Metadata { name, namespace, .. } = &found.metadata.meta;
            let object = collection.clone().within(namespace).named(name);
            found.restore_ownership().map(|_| object)
        });
        let listed = self
            .attempt(&collection.resource, collection, || read::filter_map(api, collection, named));
        listed.await.unwrap_or_default()
    }

    /// The object is read again for each attempt, since the patch includes others' `managedFields`.
    async fn restore_ownership(&mut self, object: Collection) {
        let (api, object, name) = (self.api, &object, object.name.as_deref().unwrap_or_default());
        let what = format!("annotation {REQUEST_ANNOTATION} of {}", object.describe(name));
        let patch = || async {
            let current = read::all(api, object).await?.pop();
            let Some(patch) = current.and_then(ManagedObject::restore_ownership) else {
                return Ok(false);
            };
            api.found(discovery::resolve(api, object).await?.merge(name, &patch)).await
        };
        if self.attempt(&what, object, patch).await == Some(true) {
            self.outcome.removed.push(what);
        }
        if object.resource == Collection::DEPLOYMENTS.resource {
            let _ = timeout(CONTROLLER_TIMEOUT, wait_for_controller(api, object.clone())).await;
        }
    }
}

/// Waits until the Deployment's controller has seen our annotation removed. Before that, the
/// controller would copy the annotation to the ReplicaSet again.
async fn wait_for_controller(api: &Api, deployment: Collection) {
    while let Ok(found) = read::all::<WorkloadObject>(api, &deployment).await
        && found.iter().any(|it| it.status.observed_generation < it.metadata.generation)
    {
        sleep(Duration::from_millis(100)).await;
    }
}

/// Removes fault pods first and the checkpoint last, so an interrupted clean-up can be resumed. The
/// caller holds the lease meanwhile, and deletes it afterwards.
pub async fn remove_all(api: &Api, scope: &CleanupScope, retry_limit: Duration) -> CleanupResult {
    let until = Instant::now() + retry_limit;
    let mut cleaner = CleanupRun { api, until, outcome: CleanupResult::default() };
    for pods in &scope.pods {
        for MetadataOnly { metadata: pod } in cleaner.list(&pods.clone().ours()).await {
            cleaner.delete(Collection::PODS.within(&pod.namespace), &pod.name).await;
        }
    }
    // A workload is done before any of its copies is begun.
    for of_kind in scope.annotated.chunk_by(|a, b| a.resource == b.resource) {
        let mut objects = Vec::new();
        for collection in of_kind {
            objects.extend(cleaner.objects_to_restore(collection).await);
        }
        let restore = |object| async move {
            let mut own = CleanupRun { api, until, outcome: CleanupResult::default() };
            own.restore_ownership(object).await;
            own.outcome
        };
        for done in stream::iter(objects)
            .map(restore)
            .buffered(CONCURRENT_OBJECTS)
            .collect::<Vec<_>>()
            .await
        {
            cleaner.outcome.removed.extend(done.removed);
            cleaner.outcome.failures.extend(done.failures);
            cleaner.outcome.warnings.extend(done.warnings);
        }
    }
    if let Some(own @ Collection { name: Some(name), .. }) = scope.own_status {
        cleaner.delete(own.clone(), name).await;
    }
    if scope.registers {
        for MetadataOnly { metadata: map } in
            cleaner.list(&checkpoint::collection().labelled(REGISTER_LABEL)).await
        {
            cleaner.delete(checkpoint::collection(), &map.name).await;
        }
    }
    if scope.key {
        cleaner.delete(Collection::SECRETS.within(OWN_NAMESPACE), KEY_SECRET).await;
    }
    cleaner.delete(checkpoint::collection(), CONTROL_MAP).await;
    if scope.records {
        for MetadataOnly { metadata: map } in cleaner.list(&checkpoint::collection().ours()).await {
            cleaner.delete(checkpoint::collection(), &map.name).await;
        }
    } else if cleaner.outcome.failures.is_empty() {
        cleaner.delete(checkpoint::collection(), CHECKPOINT_MAP).await;
    }
    cleaner.outcome
}
