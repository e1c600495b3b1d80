//! Lists a cluster's objects into a record.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep};

use super::RecordScope;
use super::record::{ListRecord, StateRecord, StateRecorder};
use super::scope::api_service_name;
use crate::cluster::discovery::ServedKind;
use crate::cluster::objects::Collection;
use crate::cluster::{Api, ApiResult, discovery, read, retry_for};
use crate::common::text::{join_first, truncate_to};

const OUTAGE_LIMIT: Duration = Duration::from_secs(5 * 60);
/// A kind counts as unreadable after this many failures in a row, with the API answering in between.
const MAX_FAILURES: u32 = 10;

/// The inner error is the cluster's: it answers, and cannot serve this. The outer one is ours, or an outage.
async fn call_until_answered<T, F: Future<Output = ApiResult<T>>>(
    api: &Api,
    mut call: impl FnMut() -> F,
) -> ApiResult<Result<T, String>> {
    let began = Instant::now();
    let mut failures = 0;
    loop {
        let error = match call().await {
            Ok(answer) => return Ok(Ok(answer)),
            Err(error) if error.code() == Some(403) || began.elapsed() > OUTAGE_LIMIT => {
                return Err(error);
            }
            Err(error) => error,
        };
        let answers = !error.is_client_side()
            && api.call::<IgnoredAny>(Collection::NAMESPACES.get("default")).await.is_ok();
        failures = if answers { failures + 1 } else { 0 };
        if failures == MAX_FAILURES {
            return Ok(Err(truncate_to(&error.to_string(), 200)));
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Every kind in every version, with each group's preferred version first. A version that cannot say
/// what it serves, serves nothing, unless it is `needed`.
async fn served_kinds(api: &Api, needed: impl Fn(&str) -> bool) -> Result<Vec<ServedKind>, String> {
    let failed = |error: String| format!("the cluster's APIs cannot be listed ({error})");
    let versions = call_until_answered(api, || discovery::api_versions(api)).await;
    let versions = versions.map_err(|error| error.to_string()).flatten().map_err(failed)?;
    let kinds_of = |version: String| async move {
        (call_until_answered(api, || discovery::kinds(api, &version)).await, version)
    };
    let answers: Vec<_> = stream::iter(versions).map(kinds_of).buffered(8).collect().await;
    let mut all = Vec::new();
    for (kinds, version) in answers {
        match kinds.map_err(|error| failed(error.to_string()))? {
            Err(why) if needed(&version) => {
                let service = api_service_name(&version);
                let fix = format!("repair that, or `ignore` the APIService {service}");
                return Err(format!("the API {version} does not answer ({why}): {fix}"));
            }
            kinds => all.extend(kinds.unwrap_or_default()),
        }
    }
    Ok(all)
}

pub async fn record_cluster_state(
    api: &Api,
    scope: &RecordScope,
    key: &str,
    earlier: Option<&StateRecord>,
) -> Result<StateRecord, String> {
    let recorder = Mutex::new(StateRecorder::new(scope, key, earlier));
    let mut denied = Vec::new();
    let mut kinds =
        served_kinds(api, |version| earlier.is_none() && scope.needs_api(version)).await?;
    let resource = |kind: &ServedKind| format!("{}/{}", kind.api_version, kind.collection.resource);
    let resources = kinds.iter().map(resource).collect();
    let group_kind =
        |served: &ServedKind| format!("{}.{}", served.collection.kind, served.collection.group);
    // Objects are compared in the version in which they were recorded, where that is still served.
    kinds.sort_by_key(|kind| {
        let recorded = earlier.and_then(|old| old.lists.get(&group_kind(kind))?.values().next());
        recorded.is_none_or(|list| list.api_version != kind.api_version)
    });
    let mut lists = BTreeMap::<_, BTreeMap<_, _>>::new();
    for served in kinds.iter().filter(|served| served.is_listable) {
        let Collection { group, kind, .. } = &served.collection;
        if lists.contains_key(&group_kind(served)) {
            continue;
        }
        for namespace in scope.namespaces_to_list(group, kind, served.namespaced) {
            let collection = served.collection.clone().within(namespace);
            let api_version = served.api_version.clone();
            let mut list = ListRecord { kind: kind.to_string(), api_version, ..<_>::default() };
            let known = earlier.and_then(|record| record.list(&group_kind(served), namespace));
            let keep = |object| recorder.lock().record_object(kind, object, known);
            match call_until_answered(api, || read::list_mapped(api, &collection, keep)).await {
                Ok(Ok(objects)) => list.objects = objects.into_iter().flatten().collect(),
                Ok(Err(why)) => list.error = Some(why),
                Err(error) if error.is_denial() => denied.push(collection.scope()),
                Err(error) => {
                    return Err(format!("the {} cannot be listed ({error})", collection.scope()));
                }
            }
            lists.entry(group_kind(served)).or_default().insert(namespace.to_owned(), list);
        }
    }
    if !denied.is_empty() {
        let denied = join_first(&denied, 8, ", ");
        return Err(format!("we may not list {denied}: grant that, or `ignore` those kinds"));
    }
    Ok(StateRecord { served: resources, lists, ..recorder.into_inner().record })
}

/// A record from before the upgrade has to be whole.
pub async fn record_baseline(
    api: &Api,
    scope: &RecordScope,
    key: &str,
) -> Result<StateRecord, String> {
    for namespace in &scope.namespaces {
        // Without the right to ask, a missing namespace still shows below, by having no object.
        let exists = || api.call_if_exists(Collection::NAMESPACES.get(namespace));
        if retry_for(OUTAGE_LIMIT, exists).await == Ok(false) {
            return Err(format!("namespace {namespace} does not exist"));
        }
    }
    let record = record_cluster_state(api, scope, key, None).await?;
    let lists = || record.lists.values().flatten();
    if let Some((list, error)) = lists().find_map(|(_, list)| Some((list, list.error.as_ref()?))) {
        let kind = &list.kind;
        return Err(format!(
            "{kind} cannot be listed ({error}): repair that, or `ignore` the kind"
        ));
    }
    let is_empty = |name: &&String| {
        lists().all(|(namespace, list)| namespace != *name || list.objects.is_empty())
    };
    match scope.namespaces.iter().find(is_empty) {
        Some(namespace) => Err(format!("namespace {namespace} has no object to compare")),
        None => Ok(record),
    }
}
