//! A check that names namespaces has to be able to read them.

use std::time::Duration;

use serde_json::Value;

use super::RestoredSettings;
use super::lifecycle::changes_by_itself;
use super::settings::api_service_name;
use crate::cluster::discovery::ServedKind;
use crate::cluster::objects::{Collection, NamespaceSet};
use crate::cluster::pace::RequestPacer;
use crate::cluster::scan::{ClusterScan, ObjectVisitor, ScannedKind};
use crate::cluster::{Api, retry_for};
use crate::common::text::join_first;

const RETRY_LIMIT: Duration = Duration::from_secs(30);

impl ObjectVisitor for NamespaceSet {
    fn visit(&mut self, _: &ServedKind, _: &Value) {}

    fn namespaces(&self) -> Vec<String> {
        self.names().cloned().collect()
    }
}

pub async fn refuse_unreadable_namespaces(
    api: &Api,
    settings: &RestoredSettings,
) -> Result<(), String> {
    let Some(mut namespaces) = settings.listed_namespaces() else { return Ok(()) };
    for namespace in namespaces.names() {
        let exists = || api.call_if_exists(Collection::NAMESPACES.get(namespace));
        if retry_for(RETRY_LIMIT, exists).await == Ok(false) {
            return Err(format!("namespace {namespace} does not exist"));
        }
    }
    let scan = ClusterScan { api, pacer: &RequestPacer::default(), is_trial: true };
    let result = scan.run(vec![&mut namespaces]).await?;
    if let Some((version, why)) =
        result.failed_apis.iter().find(|(version, _)| !settings.ignores_api(version))
    {
        let fix = format!("repair that, or `ignore` the APIService {}", api_service_name(version));
        return Err(format!("the API {version} does not answer ({why}): {fix}"));
    }
    // An empty name stands for all namespaces.
    let mut places = namespaces.namespaces();
    places.extend(places.is_empty().then(String::new));
    let mut denied = Vec::new();
    for ScannedKind { served, only_in, error } in result.kinds.values() {
        let kind = &served.collection.kind;
        let is_needed = |place: &&String| {
            served.namespaced && !changes_by_itself(served) && !settings.ignores(kind, place, None)
        };
        for place in places.iter().filter(is_needed) {
            if only_in.as_ref().is_some_and(|allowed| !allowed.contains(place)) {
                denied.push(served.collection.clone().within(place).scope());
            } else if let Some(error) = error {
                return Err(format!(
                    "{kind} cannot be listed ({error}): repair that, or `ignore` the kind"
                ));
            }
        }
    }
    if denied.is_empty() {
        return Ok(());
    }
    Err(format!(
        "we may not list {}: grant that, or `ignore` those kinds",
        join_first(&denied, 8, ", ")
    ))
}
