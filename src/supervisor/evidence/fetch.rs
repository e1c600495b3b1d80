//! Fetches the evidence that no watch holds: pods in full, their logs, Events and related objects.

use std::collections::BTreeSet;

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;

use super::file::{EvidenceFile, file_name};
use super::{Capture, MAX_PODS};
use crate::cluster::objects::Collection;
use crate::cluster::{Api, ApiRequest, ApiResult, discovery, read};
use crate::common::redact::{Redacted, RedactedObject};

const MAX_NAMESPACES: usize = 8;
const MAX_CONTAINERS: usize = 4;
const MAX_EVENTS: usize = 100;
const MAX_RELATED: usize = 20;
const MAX_LOG_BYTES: usize = 32 << 10;

/// Keeps what it has fetched so far, so that a time limit loses none of that.
pub struct Fetcher<'a> {
    api: &'a Api,
    files: Mutex<Vec<EvidenceFile>>,
    failures: Mutex<Vec<String>>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_failing(pod: &Value) -> bool {
    let is_ready = items(&pod["status"]["conditions"])
        .iter()
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    !is_ready && pod["status"]["phase"] != "Succeeded"
}

impl<'a> Fetcher<'a> {
    pub fn new(api: &'a Api) -> Self {
        Self { api, files: Mutex::default(), failures: Mutex::default() }
    }

    fn keep(&self, file: EvidenceFile) {
        self.files.lock().push(file);
    }

    fn or_note<T>(&self, what: &str, result: ApiResult<T>) -> Option<T> {
        let mut failures = self.failures.lock();
        result.inspect_err(|error| failures.push(format!("{what}: {error}\n"))).ok()
    }

    pub fn into_files(self) -> Vec<EvidenceFile> {
        let mut files = self.files.into_inner();
        let failures = self.failures.into_inner().concat();
        files.extend(
            (!failures.is_empty())
                .then(|| EvidenceFile::new("not-fetched.txt".to_owned(), &failures)),
        );
        files
    }

    pub async fn fetch(&self, capture: &Capture) {
        let related = capture
            .objects
            .iter()
            .flat_map(|object| items(&object.as_json()["status"]["relatedObjects"]));
        let (related_namespaces, related): (Vec<_>, Vec<_>) =
            related.partition(|reference| reference["resource"] == "namespaces");
        let mut namespaces = Vec::from_iter(capture.namespaces.iter().map(String::as_str));
        let mut seen = BTreeSet::from_iter(namespaces.clone());
        namespaces.extend(
            related_namespaces
                .iter()
                .map(|reference| text(&reference["name"]))
                .filter(|name| seen.insert(name)),
        );
        namespaces.retain(|name| crate::config::is_subdomain(name));
        namespaces.truncate(MAX_NAMESPACES);
        // Pods and their logs go first, since a rollback is about to remove them.
        let mut pods = join_all(namespaces.iter().map(|namespace| self.failing_pods(namespace)))
            .await
            .concat();
        pods.sort_by_key(|pod| {
            capture
                .pods
                .iter()
                .position(|known| pod["metadata"]["uid"] == known.metadata.uid)
                .unwrap_or(MAX_PODS)
        });
        join_all(pods.iter().take(MAX_PODS).map(|pod| self.pod(pod))).await;
        join_all(namespaces.iter().map(|namespace| self.events(namespace))).await;
        for reference in related
            .into_iter()
            .filter(|reference| reference["resource"] != "secrets")
            .take(MAX_RELATED)
        {
            self.or_note(&reference.to_string(), self.related(reference).await);
        }
    }

    async fn failing_pods(&self, namespace: &str) -> Vec<Value> {
        let pods = Collection::PODS.within(namespace);
        let mut kept = 0;
        let keep = |pod: Value| {
            kept += usize::from(is_failing(&pod));
            (is_failing(&pod) && kept <= 10 * MAX_PODS).then_some(pod)
        };
        let listed = self.or_note(&pods.scope(), read::each(self.api, &pods, keep).await);
        listed.into_iter().flatten().flatten().collect()
    }

    async fn pod(&self, pod: &Value) {
        self.keep(EvidenceFile::of_object(&RedactedObject::new("v1", "Pod", pod.clone())));
        let namespace = text(&pod["metadata"]["namespace"]);
        let name = text(&pod["metadata"]["name"]);
        let mut containers = [
            items(&pod["status"]["initContainerStatuses"]),
            items(&pod["status"]["containerStatuses"]),
        ]
        .concat();
        containers.sort_by_key(|status| status["ready"] == true);
        for status in containers.iter().take(MAX_CONTAINERS) {
            let container = text(&status["name"]);
            let has_restarted = status["restartCount"].as_u64() > Some(0);
            for previous in [true, false].into_iter().filter(|previous| has_restarted || !previous)
            {
                let query = format!(
                    "container={container}&previous={previous}&tailLines=100&limitBytes={MAX_LOG_BYTES}"
                );
                let call = ApiRequest::get(format!(
                    "/api/v1/namespaces/{namespace}/pods/{name}/log?{query}"
                ));
                let file = file_name(&[
                    "Pod",
                    namespace,
                    name,
                    container,
                    if previous { "previous" } else { "" },
                ]) + ".log";
                let log = async { self.api.open(call).await?.bytes(MAX_LOG_BYTES).await }.await;
                if let Some(mut log) = self.or_note(&file, log) {
                    if log.len() >= MAX_LOG_BYTES {
                        // Half a line may end in half a secret.
                        log.truncate(log.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
                    }
                    self.keep(EvidenceFile::new(
                        file,
                        &Redacted::new(String::from_utf8_lossy(&log)),
                    ));
                }
            }
        }
    }

    async fn events(&self, namespace: &str) {
        let line = |event: Value| {
            let times = [
                &event["lastTimestamp"],
                &event["eventTime"],
                &event["metadata"]["creationTimestamp"],
            ];
            let time = times.into_iter().find_map(Value::as_str).unwrap_or_default();
            let about = &event["involvedObject"];
            let [kind, reason, message] =
                ["type", "reason", "message"].map(|key| text(&event[key]));
            let line = format!(
                "{time} {kind} {}/{} {reason}: {message}",
                text(&about["kind"]),
                text(&about["name"])
            );
            crate::common::text::sanitize(&Redacted::shortened(line, 500)) + "\n"
        };
        let events = Collection::EVENTS.within(namespace);
        let Some(mut lines) =
            self.or_note(&events.scope(), read::each(self.api, &events, line).await)
        else {
            return;
        };
        lines.sort();
        let recent = lines.split_off(lines.len().saturating_sub(MAX_EVENTS)).concat();
        self.keep(EvidenceFile::new(file_name(&["events", namespace]) + ".txt", &recent));
    }

    /// An operator names these by group and resource, without a version.
    async fn related(&self, reference: &Value) -> ApiResult<()> {
        let [group, resource, namespace, name] =
            ["group", "resource", "namespace", "name"].map(|key| text(&reference[key]));
        let versions = discovery::api_versions(self.api).await?;
        let version = versions
            .iter()
            .find(|version| version.split_once('/').map_or("", |(group, _)| group) == group);
        let is_safe = [namespace, name].iter().all(|part| !part.contains(['/', '?', '%']))
            && !name.is_empty();
        let Some(version) = version.filter(|_| is_safe) else { return Ok(()) };
        for kind in discovery::kinds(self.api, version)
            .await?
            .into_iter()
            .filter(|served| served.collection.resource == resource)
        {
            let object = self.api.call(kind.collection.clone().within(namespace).get(name)).await?;
            let object = RedactedObject::new(version, &kind.collection.kind, object);
            self.keep(EvidenceFile::of_object(&object));
        }
        Ok(())
    }
}
