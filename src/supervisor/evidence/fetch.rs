//! Fetches the evidence that no watch holds: pods in full, their logs, Events and related objects.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;

use super::file::safe_file_name;
use super::{EvidenceFile, FailureCapture, MAX_PODS};
use crate::cluster::objects::Collection;
use crate::cluster::{Api, ApiRequest, ApiResult, discovery, read};
use crate::common::redact::{Redacted, RedactedObject};

const FETCH_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_NAMESPACES: usize = 8;
const MAX_CONTAINERS: usize = 4;
const MAX_EVENTS: usize = 100;
const MAX_RELATED: usize = 20;
const MAX_LOG_BYTES: usize = 32 << 10;

/// Keeps what it has fetched so far, so that a time limit loses none of that.
struct EvidenceFetcher<'a> {
    api: &'a Api,
    files: Mutex<Vec<EvidenceFile>>,
    failures: Mutex<Vec<String>>,
}

pub async fn fetch_evidence(api: &Api, capture: &FailureCapture) -> Vec<EvidenceFile> {
    let fetcher = EvidenceFetcher { api, files: Mutex::default(), failures: Mutex::default() };
    let _ = timeout(FETCH_TIMEOUT, fetcher.fetch_all(capture)).await;
    let failures = fetcher.failures.lock().concat();
    if !failures.is_empty() {
        fetcher.keep_file(EvidenceFile::new("not-fetched.txt".to_owned(), &failures));
    }
    fetcher.files.into_inner()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_pod_failing(pod: &Value) -> bool {
    let is_ready = items(&pod["status"]["conditions"])
        .iter()
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    !is_ready && pod["status"]["phase"] != "Succeeded"
}

impl EvidenceFetcher<'_> {
    fn keep_file(&self, file: EvidenceFile) {
        self.files.lock().push(file);
    }

    fn ok_or_note_failure<T>(&self, what: &str, result: ApiResult<T>) -> Option<T> {
        let mut failures = self.failures.lock();
        result.inspect_err(|error| failures.push(format!("{what}: {error}\n"))).ok()
    }

    async fn fetch_all(&self, capture: &FailureCapture) {
        let objects = capture.objects.iter().map(RedactedObject::as_json);
        let related = objects.flat_map(|object| items(&object["status"]["relatedObjects"]));
        let (related_namespaces, related): (Vec<_>, Vec<_>) =
            related.partition(|reference| reference["resource"] == "namespaces");
        let mut namespaces = Vec::from_iter(capture.namespaces.iter().map(String::as_str));
        let mut seen = BTreeSet::from_iter(namespaces.clone());
        let named = related_namespaces.iter().map(|reference| text(&reference["name"]));
        namespaces.extend(named.filter(|name| seen.insert(name)));
        namespaces.retain(|name| crate::config::is_subdomain(name));
        namespaces.truncate(MAX_NAMESPACES);
        // Pods and their logs go first, since a rollback is about to remove them.
        let failing = namespaces.iter().map(|namespace| self.failing_pods(namespace));
        let mut pods = join_all(failing).await.concat();
        pods.sort_by_key(|pod| {
            let uid = &pod["metadata"]["uid"];
            capture.pods.iter().position(|known| *uid == known.metadata.uid).unwrap_or(MAX_PODS)
        });
        join_all(pods.iter().take(MAX_PODS).map(|pod| self.fetch_pod_and_logs(pod))).await;
        join_all(namespaces.iter().map(|namespace| self.fetch_events(namespace))).await;
        let related = related.into_iter().filter(|reference| reference["resource"] != "secrets");
        for reference in related.take(MAX_RELATED) {
            self.ok_or_note_failure(&reference.to_string(), self.fetch_related(reference).await);
        }
    }

    async fn failing_pods(&self, namespace: &str) -> Vec<Value> {
        let pods = Collection::PODS.within(namespace);
        let mut kept = 0;
        let keep = |pod: Value| {
            kept += usize::from(is_pod_failing(&pod));
            (is_pod_failing(&pod) && kept <= 10 * MAX_PODS).then_some(pod)
        };
        let listed = read::list_mapped(self.api, &pods, keep).await;
        self.ok_or_note_failure(&pods.scope(), listed).into_iter().flatten().flatten().collect()
    }

    async fn fetch_pod_and_logs(&self, pod: &Value) {
        self.keep_file(EvidenceFile::from_object(&RedactedObject::new("v1", "Pod", pod.clone())));
        let lists = ["initContainerStatuses", "containerStatuses"];
        let mut containers = lists.map(|list| items(&pod["status"][list])).concat();
        containers.sort_by_key(|status| status["ready"] == true);
        for status in containers.iter().take(MAX_CONTAINERS) {
            if status["restartCount"].as_u64() > Some(0) {
                self.fetch_log(pod, text(&status["name"]), true).await;
            }
            self.fetch_log(pod, text(&status["name"]), false).await;
        }
    }

    async fn fetch_log(&self, pod: &Value, container: &str, previous: bool) {
        let [namespace, name] = ["namespace", "name"].map(|key| text(&pod["metadata"][key]));
        let call = ApiRequest::get(format!(
            "/api/v1/namespaces/{namespace}/pods/{name}/log?container={container}\
             &previous={previous}&tailLines=100&limitBytes={MAX_LOG_BYTES}"
        ));
        let suffix = if previous { "previous" } else { "" };
        let file = safe_file_name(&["Pod", namespace, name, container, suffix]) + ".log";
        let log = async { self.api.open_checked(call).await?.bytes(MAX_LOG_BYTES).await }.await;
        let Some(mut log) = self.ok_or_note_failure(&file, log) else { return };
        if log.len() >= MAX_LOG_BYTES {
            // Half a line may end in half a secret.
            log.truncate(log.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
        }
        self.keep_file(EvidenceFile::new(file, &Redacted::new(String::from_utf8_lossy(&log))));
    }

    async fn fetch_events(&self, namespace: &str) {
        let line = |event: Value| {
            let created = &event["metadata"]["creationTimestamp"];
            let times = [&event["lastTimestamp"], &event["eventTime"], created];
            let time = times.into_iter().find_map(Value::as_str).unwrap_or_default();
            let [kind, name] = ["kind", "name"].map(|key| text(&event["involvedObject"][key]));
            let [level, reason, message] =
                ["type", "reason", "message"].map(|key| text(&event[key]));
            let line = format!("{time} {level} {kind}/{name} {reason}: {message}");
            crate::common::text::sanitize(&Redacted::shortened(line, 500)) + "\n"
        };
        let events = Collection::EVENTS.within(namespace);
        let listed = read::list_mapped(self.api, &events, line).await;
        let Some(mut lines) = self.ok_or_note_failure(&events.scope(), listed) else { return };
        lines.sort();
        let recent = lines.split_off(lines.len().saturating_sub(MAX_EVENTS)).concat();
        self.keep_file(EvidenceFile::new(safe_file_name(&["events", namespace]) + ".txt", &recent));
    }

    /// An operator names these by group and resource, without a version.
    async fn fetch_related(&self, reference: &Value) -> ApiResult<()> {
        let [group, resource, namespace, name] =
            ["group", "resource", "namespace", "name"].map(|key| text(&reference[key]));
        let versions = discovery::api_versions(self.api).await?;
        let version = versions
            .iter()
            .find(|version| version.split_once('/').map_or("", |(group, _)| group) == group);
        let is_safe = [namespace, name].iter().all(|part| !part.contains(['/', '?', '%']))
            && !name.is_empty();
        let Some(version) = version.filter(|_| is_safe) else { return Ok(()) };
        let served = discovery::kinds(self.api, version).await?;
        for kind in served.into_iter().filter(|kind| kind.collection.resource == resource) {
            let object = self.api.call(kind.collection.clone().within(namespace).get(name)).await?;
            let object = RedactedObject::new(version, &kind.collection.kind, object);
            self.keep_file(EvidenceFile::from_object(&object));
        }
        Ok(())
    }
}
