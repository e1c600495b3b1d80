//! Removes what runs leave in a cluster. Every step is safe to repeat.

use std::time::Duration;

use futures::{StreamExt, TryFutureExt, stream};
use kube::api::ListParams;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::field_ownership::{EarlierOwners, ManagedObject};
use crate::checks::{CHECKS, CheckKind};
use crate::cluster::objects::{
    CHECKPOINT_MAP, CONTROL_MAP, Collection, KEY_SECRET, Metadata, MetadataOnly, OLD_VALUES_SECRET,
    OWN_NAMESPACE, WorkloadObject,
};
use crate::cluster::snapshot::{Snapshot, SourcePurpose};
use crate::cluster::{Api, ApiError, ApiResult, discovery, read, retry_for};
use crate::drill::Drill;
use crate::journal::{REQUEST_ANNOTATION, Round, Run, check_records, checkpoint};
use crate::platforms::openshift::CLUSTER_VERSIONS;
use crate::platforms::{PlatformApi, identity};
use crate::targets::TARGETS;
use crate::targets::patch::{
    OldValues, OldValuesSecret, PatchedObject, format_2_owners, patched_object,
};
use crate::targets::release::leftover::{UpdateLeftover, plan_request_cleanup};

const CONTROLLER_TIMEOUT: Duration = Duration::from_secs(5);
const NAMESPACE_TIMEOUT: Duration = Duration::from_secs(60);
const CONCURRENT_OBJECTS: usize = 16;

/// Where clean-up looks for things to remove.
#[derive(Debug)]
pub struct CleanupScope {
    pods: Vec<Collection>,
    /// Workloads come before the objects that their annotations are copied to.
    annotated: Vec<Collection>,
    /// The object that `publishOperator` keeps.
    own_status: Option<&'static Collection>,
    /// Whether to remove the records of finished runs too.
    records: bool,
    /// What the checks may have created.
    of_checks: Vec<Collection>,
    /// Whether the cluster is a lab of the run's own, so that nothing is worth waiting for.
    ends_with_run: bool,
    /// Whether there may be a key for hashes.
    key: bool,
    /// Whether there may be a request of ours in the ClusterVersion.
    release: bool,
    /// Whether there may be a Secret with a patch's old values.
    old_values: bool,
    /// Whether the run's patch was meant to stand, so that nobody needs its old values.
    patch_stands: bool,
    /// What the run itself knows of them.
    owners: EarlierOwners,
}

/// Format 2 kept a patch's earlier owners in its request.
fn earlier_field_owners(run: &Run) -> EarlierOwners {
    let (object_uid, names) = format_2_owners(run).unwrap_or_default();
    EarlierOwners { object_uid, names, entries: Vec::new() }
}

fn objects_of_checks<'a>(kinds: impl Iterator<Item = &'a CheckKind>) -> Vec<Collection> {
    kinds.flat_map(|kind| (kind.owned_objects)()).chain([check_records::all_pieces()]).collect()
}

fn keeps_its_upgrade(round: &Round) -> bool {
    let Some(leg) = round.last_request_leg() else { return round.plan.rollback_at.is_none() };
    round.is_last_leg(leg) && leg.request.rollback.is_none() && leg.rollback_due.is_none()
}

impl CleanupScope {
    pub fn for_drill(drill: &Drill, run: &Run, platform: Option<&dyn PlatformApi>) -> Self {
        let namespaces = drill.pod_namespaces().into_iter();
        let pods = namespaces.map(|namespace| Collection::PODS.within(namespace)).collect();
        let own_status =
            platform.filter(|_| drill.publish_operator).map(|api| &api.details().own_status);
        let sources = drill.target_sources(&Snapshot::default());
        let key = drill.checks.iter().any(|configured| configured.check.uses_hash_key())
            || !drill.secret_settings().is_empty()
            || sources.iter().any(|source| matches!(source.purpose, SourcePurpose::Tracked(_)));
        Self {
            pods,
            annotated: drill.target.iter().flat_map(|target| target.annotated_kinds()).collect(),
            own_status,
            records: false,
            of_checks: objects_of_checks(drill.checks.iter().map(|check| check.kind)),
            ends_with_run: drill.lab.is_some(),
            key,
            release: drill.upgrades_platform(),
            old_values: run.rounds.iter().any(|round| patched_object(&round.plan).is_some()),
            patch_stands: run.rounds.last().is_some_and(keeps_its_upgrade),
            owners: earlier_field_owners(run),
        }
    }

    pub async fn for_cluster(api: &Api) -> ApiResult<Self> {
        let own_status =
            identity::detect_platform(api).await?.map(|platform| &platform.details().own_status);
        let possible =
            TARGETS.iter().filter(|kind| own_status.is_some() || !kind.upgrades_platform);
        // A patch can be on any kind, so only its Secret or the run's checkpoint says where to look.
        let run = checkpoint::read(api).await.ok().flatten().map(|(found, _)| found.run());
        let owners = run.as_ref().map(earlier_field_owners).unwrap_or_default();
        let patched =
            run.and_then(|run| Some(patched_object(&run.rounds.last()?.plan)?.collection()));
        let anywhere = possible.flat_map(|kind| kind.annotated_anywhere).cloned();
        let annotated = patched.into_iter().chain(anywhere).collect();
        let old_values =
            match read::list_all::<MetadataOnly>(api, &OldValues::source().collection).await {
                Err(error) if error.code() == Some(403) => false,
                listed => !listed?.is_empty(),
            };
        Ok(Self {
            pods: vec![Collection::PODS],
            annotated,
            own_status,
            records: true,
            of_checks: objects_of_checks(CHECKS.iter().copied()),
            ends_with_run: false,
            key: true,
            release: own_status.is_some(),
            old_values,
            patch_stands: false,
            owners,
        })
    }
}

#[derive(Debug, Default)]
pub struct CleanupResult {
    pub removed: Vec<String>,
    pub failures: Vec<String>,
    /// What was left behind on purpose, or because we lack an optional permission.
    pub warnings: Vec<String>,
}

struct Cleaner<'a> {
    api: &'a Api,
    until: Instant,
    outcome: CleanupResult,
}

impl Cleaner<'_> {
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
        if error.code() == Some(403) && collection.resource == Collection::REVISIONS.resource {
            let warning = "our annotation may stay on ControllerRevisions, where it does no harm: RBAC does not \
                 let us remove it, and the roles in deploy/ would";
            self.outcome.warnings.push(warning.to_owned())
        } else {
            self.outcome.failures.push(format!("{what}: {error}"))
        }
        None
    }

    async fn list<T: DeserializeOwned>(&mut self, collection: &Collection) -> Vec<T> {
        let api = self.api;
        let listed =
            self.attempt(&collection.resource, collection, || read::list_all(api, collection));
        listed.await.unwrap_or_default()
    }

    async fn delete(&mut self, collection: Collection, name: &str) {
        let api = self.api;
        let what = collection.describe(name);
        let delete = || api.call_if_exists(collection.delete(name));
        if self.attempt(&what, &collection, delete).await == Some(true) {
            self.outcome.removed.push(what);
        }
    }

    async fn delete_all_in(&mut self, collection: &Collection) {
        for MetadataOnly { metadata } in self.list(collection).await {
            self.delete(collection.unfiltered().within(&metadata.namespace), &metadata.name).await;
        }
    }

    async fn await_namespace_deletion(&mut self, namespace: &Collection) {
        let until = Instant::now() + NAMESPACE_TIMEOUT;
        while let Some(MetadataOnly { metadata }) = self.list(namespace).await.pop() {
            if Instant::now() >= until {
                let name = metadata.name;
                return self.outcome.warnings.push(format!(
                    "the namespace {name} is still being deleted: if it stays, `kubectl describe namespace {name}` says what holds it"
                ));
            }
            sleep(Duration::from_millis(250)).await;
        }
    }

    /// Whoever may not read the key cannot have run a drill that made one.
    async fn delete_hash_key(&mut self) {
        let secrets = Collection::SECRETS.within(OWN_NAMESPACE);
        let found = self.api.call_if_exists(secrets.get(KEY_SECRET)).await;
        if found.unwrap_or_else(|error| error.code() != Some(403)) {
            self.delete(secrets, KEY_SECRET).await;
        }
    }

    /// Runs while the annotation still shows that the request is ours.
    async fn clear_desired_update(&mut self) {
        let api = self.api;
        let what = "our request in spec.desiredUpdate of the ClusterVersion";
        match self.attempt(what, &CLUSTER_VERSIONS, || clear_desired_update(api)).await.flatten() {
            Some(UpdateLeftover::Clear(_)) => self.outcome.removed.push(what.to_owned()),
            Some(UpdateLeftover::Unfinished(advice)) => self.outcome.warnings.push(advice),
            None => {}
        }
    }

    /// The old values in our Secret, with their object, if both are there.
    async fn read_patched_object(&mut self) -> Option<(OldValues, PatchedObject)> {
        let secrets = self.list::<OldValuesSecret>(&OldValues::source().collection).await;
        let values = secrets.into_iter().next()?.values?;
        let api = self.api;
        let collection = values.object.collection();
        let read = || async {
            match discovery::resolve_plural(api, &collection).await {
                // Its kind is no longer served.
                Err(ApiError::Malformed(_)) => Ok(None),
                resolved => Ok(read::list_all(api, &resolved?).await?.pop()),
            }
        };
        let object = self.attempt(&values.object.to_string(), &collection, read).await??;
        Some((values, object))
    }

    /// The objects that still have something of ours, each as a collection with its name.
    async fn objects_to_restore(&mut self, collection: &Collection) -> Vec<Collection> {
        let api = self.api;
        let named = |found: ManagedObject| {
            let Metadata { name, namespace, .. } = &found.metadata.meta;
            let object = collection.clone().within(namespace).named(name);
            found.ownership_restoring_patch(&EarlierOwners::default()).map(|_| object)
        };
        let listed = self
            .attempt(&collection.resource, collection, || read::filter_map(api, collection, named));
        listed.await.unwrap_or_default()
    }

    /// The object is read again for each attempt, since the patch includes others' `managedFields`.
    async fn restore_ownership(&mut self, object: Collection, earlier: &EarlierOwners) {
        let (api, object, name) = (self.api, &object, object.name.as_deref().unwrap_or_default());
        let what = object.describe(name);
        let patch = || async {
            let Some(found) = read::list_all::<ManagedObject>(api, object).await?.pop() else {
                return Ok(None);
            };
            let record = match found.metadata.meta.annotation(REQUEST_ANNOTATION) {
                Some(_) => format!("annotation {REQUEST_ANNOTATION} of {what}"),
                None => format!("our field manager of {what}"),
            };
            let Some(patch) = found.ownership_restoring_patch(earlier) else { return Ok(None) };
            let merge = discovery::resolve_plural(api, object).await?.merge(name, &patch);
            Ok(api.call_if_exists(merge).await?.then_some(record))
        };
        let removed = self.attempt(&format!("our record on {what}"), object, patch).await;
        self.outcome.removed.extend(removed.flatten());
        if object.resource == Collection::DEPLOYMENTS.resource {
            let _ = timeout(CONTROLLER_TIMEOUT, await_generation(api, object.clone())).await;
        }
    }
}

/// Removes what should not stay through the wait for the next round.
pub async fn clean_up_after_round(api: &Api, drill: &Drill) -> ApiResult<()> {
    for name in drill.checks.iter().filter_map(|check| check.kind.namespace) {
        let ours = Collection::NAMESPACES.named(name).managed_by_us();
        if !read::list_all::<MetadataOnly>(api, &ours).await?.is_empty() {
            api.call_if_exists(Collection::NAMESPACES.delete(name)).await?;
        }
    }
    if drill.upgrades_platform() {
        clear_desired_update(api).await?;
    }
    Ok(())
}

/// Takes our request out of the ClusterVersion, if its release has completed. Returns what was found.
async fn clear_desired_update(api: &Api) -> ApiResult<Option<UpdateLeftover>> {
    let version = read::list_all::<Value>(api, &CLUSTER_VERSIONS.named("version")).await?.pop();
    let leftover = version.as_ref().and_then(plan_request_cleanup);
    if let Some(UpdateLeftover::Clear(patch)) = &leftover {
        api.call_if_exists(CLUSTER_VERSIONS.merge("version", patch)).await?;
    }
    Ok(leftover)
}

/// Waits until the Deployment's controller has seen our annotation removed. Before that, the
/// controller would copy the annotation to the ReplicaSet again.
async fn await_generation(api: &Api, deployment: Collection) {
    let is_behind =
        |found: &WorkloadObject| found.status.observed_generation < found.metadata.generation;
    while read::list_all(api, &deployment)
        .await
        .is_ok_and(|found: Vec<_>| found.iter().any(is_behind))
    {
        sleep(Duration::from_millis(100)).await;
    }
}

/// Removes fault pods first and the checkpoint last, so an interrupted clean-up can be resumed. The
/// caller holds the lease meanwhile, and deletes it afterwards.
pub async fn clean_up(api: &Api, scope: &CleanupScope, retry_limit: Duration) -> CleanupResult {
    let until = Instant::now() + retry_limit;
    let mut cleaner = Cleaner { api, until, outcome: CleanupResult::default() };
    for pods in &scope.pods {
        cleaner.delete_all_in(&pods.clone().managed_by_us()).await;
    }
    let mut annotated = scope.annotated.clone();
    let mut owners = scope.owners.clone();
    let mut way_back = None;
    let earlier_failures = cleaner.outcome.failures.len();
    if scope.release {
        cleaner.clear_desired_update().await;
    }
    if scope.old_values
        && let Some((values, object)) = cleaner.read_patched_object().await
    {
        let patched = values.object.collection();
        annotated.retain(|collection| *collection != patched);
        annotated.insert(0, patched);
        way_back = (!scope.patch_stands && values.is_only_copy(&object))
            .then(|| values.describe_manual_rollback());
        owners = EarlierOwners { object_uid: values.object_uid, entries: values.owners, ..owners };
    }
    // The next try at those two needs our records.
    if cleaner.outcome.failures.len() > earlier_failures {
        annotated.clear();
    }
    let owners = &owners;
    // A workload is done before any of its copies is begun.
    for of_kind in annotated.chunk_by(|a, b| a.resource == b.resource) {
        let mut objects = Vec::new();
        for collection in of_kind {
            objects.extend(cleaner.objects_to_restore(collection).await);
        }
        let restore = |object| async move {
            let mut own = Cleaner { api, until, outcome: CleanupResult::default() };
            own.restore_ownership(object, owners).await;
            own.outcome
        };
        let restoring = stream::iter(objects).map(restore).buffered(CONCURRENT_OBJECTS);
        for done in restoring.collect::<Vec<_>>().await {
            cleaner.outcome.removed.extend(done.removed);
            cleaner.outcome.failures.extend(done.failures);
            cleaner.outcome.warnings.extend(done.warnings);
        }
    }
    if let Some(way_back) = way_back {
        cleaner.outcome.warnings.push(way_back);
    } else if scope.old_values && cleaner.outcome.failures.len() == earlier_failures {
        cleaner.delete(Collection::SECRETS.within(OWN_NAMESPACE), OLD_VALUES_SECRET).await;
    }
    if let Some(own @ Collection { name: Some(name), .. }) = scope.own_status {
        cleaner.delete(own.clone(), name).await;
    }
    let mut namespaces = Vec::new();
    for owned in &scope.of_checks {
        // A check makes nothing where it may not list.
        let trial = api.call::<IgnoredAny>(owned.list(ListParams::default().limit(1))).await;
        if !trial.is_err_and(|error| error.code() == Some(403)) {
            cleaner.delete_all_in(owned).await;
            namespaces.extend((owned.resource == Collection::NAMESPACES.resource).then_some(owned));
        }
    }
    if scope.key {
        cleaner.delete_hash_key().await;
    }
    cleaner.delete(checkpoint::collection(), CONTROL_MAP).await;
    if scope.records {
        cleaner.delete_all_in(&checkpoint::collection().managed_by_us()).await;
    } else if cleaner.outcome.failures.is_empty() {
        cleaner.delete(checkpoint::collection(), CHECKPOINT_MAP).await;
    }
    for namespace in namespaces.into_iter().filter(|_| !scope.ends_with_run) {
        cleaner.await_namespace_deletion(namespace).await;
    }
    cleaner.outcome.warnings.dedup();
    cleaner.outcome
}
