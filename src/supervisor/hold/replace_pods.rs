//! Evicts one pod of each workload in the drill's namespaces, and waits for its replacement.
//!
//! The pods are chosen and stored first, and each eviction names its pod's UID. So no workload loses
//! a second pod, however often the drill is resumed.

use crate::common::redact::Redacted;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::checks::{RoundHost, call_patiently, is_refused_by_budget, not_checked};
use crate::cluster::objects::{Collection, NamespaceSet, Pod, WorkloadId, WorkloadKind};
use crate::cluster::pace::RequestPacer;
use crate::cluster::{Api, ApiResult, read, retry_for};
use crate::common::text::{join_first, truncate_to};
use crate::common::time::format_duration;
use crate::drill::step::HoldAction;
use crate::journal::deadline::API_OUTAGE_GRACE;
use crate::journal::{Event, Verdict};

const MEMORY: &str = "evictions";
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a disruption budget has to make room, once no other pod is being replaced.
const WAIT_FOR_BUDGET: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
struct ChosenPods {
    /// By the server's clock. A replacement is no older.
    at: Timestamp,
    pods: Vec<ChosenPod>,
    /// The workloads that were short of a pod, and so keep the others. Each has what its status says.
    unready: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct ChosenPod {
    workload: WorkloadId,
    name: String,
    uid: String,
}

enum Replacement {
    Done,
    /// With what it is waiting for.
    UnderWay(String),
    HeldByBudget,
    /// The server will not evict the pod, and says why.
    Refused(String),
}

fn workload_of(pod: &Pod) -> Option<WorkloadId> {
    let owner = &pod.summary.owner;
    let kind = match owner.kind.as_str() {
        "ReplicaSet" if pod.workload_name() != owner.name => WorkloadKind::Deployment,
        "StatefulSet" => WorkloadKind::StatefulSet,
        "DaemonSet" => WorkloadKind::DaemonSet,
        _ => return None,
    };
    Some(WorkloadId {
        kind,
        namespace: pod.metadata.namespace.clone(),
        name: pod.workload_name().to_owned(),
    })
}

fn is_serving(pod: &Pod) -> bool {
    pod.summary.ready && !pod.summary.terminating
}

fn count_wanted_pods(workload: &Value) -> u64 {
    let counts = [&workload["spec"]["replicas"], &workload["status"]["desiredNumberScheduled"]];
    counts.into_iter().find_map(Value::as_u64).unwrap_or(0)
}

fn describe_missing_pods(workload: &Value) -> Option<String> {
    let status = &workload["status"];
    let wanted = count_wanted_pods(workload);
    let ready = status["readyReplicas"].as_u64().or(status["numberReady"].as_u64()).unwrap_or(0);
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let failure = conditions.find(|condition| condition["type"] == "ReplicaFailure");
    let words = failure.and_then(|failure| failure["message"].as_str());
    let words = words.map(|words| format!(" ({})", truncate_to(&Redacted::message(words), 200)));
    (ready < wanted)
        .then(|| format!("it has {ready} of {wanted} pods ready{}", words.unwrap_or_default()))
}

pub struct PodReplacer<'a> {
    host: &'a dyn RoundHost,
    api: Api,
    pacer: RequestPacer,
    /// For a replacement to be ready, with no fault in flight.
    timeout: Duration,
}

impl<'a> PodReplacer<'a> {
    pub fn new(host: &'a dyn RoundHost, timeout: Duration) -> Self {
        Self { host, api: host.new_client(), pacer: RequestPacer::default(), timeout }
    }

    async fn pods_by_workload(&self, namespace: &str) -> ApiResult<BTreeMap<WorkloadId, Vec<Pod>>> {
        let pods = Collection::PODS.within(namespace);
        let owned = |pod: Pod| Some((workload_of(&pod)?, pod));
        self.pacer.wait_for_turn().await;
        let listed = retry_for(API_OUTAGE_GRACE, || read::filter_map(&self.api, &pods, owned));
        let mut by_workload = BTreeMap::<_, Vec<_>>::new();
        for (workload, pod) in listed.await? {
            by_workload.entry(workload).or_default().push(pod);
        }
        Ok(by_workload)
    }

    async fn unready_workloads(&self, namespace: &str) -> ApiResult<BTreeMap<WorkloadId, String>> {
        let mut unready = BTreeMap::new();
        for kind in WorkloadKind::ALL {
            let collection = kind.collection().within(namespace);
            let describe = |object: Value| {
                let [namespace, name] = ["namespace", "name"]
                    .map(|field| object["metadata"][field].as_str().unwrap_or_default().to_owned());
                Some((WorkloadId { kind, namespace, name }, describe_missing_pods(&object)?))
            };
            self.pacer.wait_for_turn().await;
            unready.extend(
                retry_for(API_OUTAGE_GRACE, || read::filter_map(&self.api, &collection, describe))
                    .await?,
            );
        }
        Ok(unready)
    }

    async fn choose_pods(&self) -> ApiResult<ChosenPods> {
        let scope = self.host.upgrade_scope().namespaces;
        let namespaces = match &scope {
            NamespaceSet::Named(names) => names.clone(),
            _ => BTreeSet::from([String::new()]),
        };
        let mut pods = Vec::new();
        let mut unready = BTreeMap::new();
        for namespace in &namespaces {
            unready.append(&mut self.unready_workloads(namespace).await?);
            for (workload, own) in self.pods_by_workload(namespace).await? {
                let may_evict =
                    scope.contains(&workload.namespace) && !unready.contains_key(&workload);
                if let Some(Pod { metadata, .. }) =
                    own.into_iter().rfind(is_serving).filter(|_| may_evict)
                {
                    pods.push(ChosenPod { workload, name: metadata.name, uid: metadata.uid });
                }
            }
        }
        unready.retain(|workload, _| scope.contains(&workload.namespace));
        let unready =
            unready.iter().map(|(workload, why)| format!("{workload}, as {why}")).collect();
        Ok(ChosenPods { at: self.api.server_time().unwrap_or(self.host.now()), pods, unready })
    }

    async fn evict(&self, ChosenPod { workload, name, uid }: &ChosenPod) -> ApiResult<Replacement> {
        let eviction = Collection::PODS.within(&workload.namespace).evict(name, uid);
        self.pacer.wait_for_turn().await;
        match call_patiently::<IgnoredAny>(self.host, &self.api, eviction).await {
            Err(error) if is_refused_by_budget(&error) => Ok(Replacement::HeldByBudget),
            Err(error) if error.to_string().contains("cannot create resource") => Err(error),
            Err(error) if !error.is_not_found() && !error.is_conflict() => {
                Ok(Replacement::Refused(error.to_string()))
            }
            _ => Ok(Replacement::UnderWay(format!("pod {name} is still there"))),
        }
    }

    async fn wanted_pods(&self, workload: &WorkloadId) -> ApiResult<u64> {
        let collection = workload.collection();
        self.pacer.wait_for_turn().await;
        let found = retry_for(API_OUTAGE_GRACE, || read::list_all::<Value>(&self.api, &collection));
        Ok(found.await?.first().map_or(0, count_wanted_pods))
    }

    /// `pods` are the workload's, as they are now.
    async fn advance(
        &self,
        chosen: &ChosenPod,
        since: Timestamp,
        pods: &[Pod],
    ) -> ApiResult<Replacement> {
        let victim = pods.iter().find(|pod| pod.metadata.uid == chosen.uid);
        let serving = || pods.iter().filter(|pod| is_serving(pod));
        if victim.is_some_and(|pod| !pod.summary.terminating) {
            return self.evict(chosen).await;
        }
        // The workload may have been scaled down meanwhile.
        if serving().any(|pod| pod.metadata.creation_timestamp >= Some(since))
            || serving().count() as u64 >= self.wanted_pods(&chosen.workload).await?
        {
            return Ok(Replacement::Done);
        }
        let stuck = pods.iter().find_map(|pod| {
            let reason = pod.summary.stuck_reason.as_ref()?;
            Some(format!("pod {} has {reason} {}", pod.metadata.name, pod.stuck_message))
        });
        Ok(Replacement::UnderWay(stuck.unwrap_or_else(|| "no new pod is ready".to_owned())))
    }

    /// Returns how far each pod has got.
    async fn follow(&self, chosen: &ChosenPods) -> ApiResult<Vec<Replacement>> {
        let mut states = Vec::from_iter(chosen.pods.iter().map(|_| Replacement::HeldByBudget));
        let mut moved = (Instant::now(), [0, states.len()]);
        loop {
            let is_open = |state: &Replacement| {
                matches!(state, Replacement::UnderWay(_) | Replacement::HeldByBudget)
            };
            let mut listed = (None, BTreeMap::new());
            for (pod, state) in
                chosen.pods.iter().zip(&mut states).filter(|(_, state)| is_open(state))
            {
                let namespace = &pod.workload.namespace;
                if listed.0 != Some(namespace) {
                    listed = (Some(namespace), self.pods_by_workload(namespace).await?);
                }
                let own = listed.1.get(&pod.workload).map_or(&[][..], Vec::as_slice);
                *state = self.advance(pod, chosen.at, own).await?;
            }
            let held =
                states.iter().filter(|state| matches!(state, Replacement::HeldByBudget)).count();
            let under_way = states.iter().filter(|state| is_open(state)).count() - held;
            let has_fault = self.host.read(|live| live.round.fault_in_flight().is_some());
            if [under_way, held] != moved.1 || has_fault == Some(true) {
                moved = (Instant::now(), [under_way, held]);
            }
            let patience = if under_way > 0 { self.timeout } else { WAIT_FOR_BUDGET };
            if under_way + held == 0 || moved.0.elapsed() >= patience {
                return Ok(states);
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    pub async fn replace_all(&self) -> Result<Vec<Event>, String> {
        let failed = |error| format!("`replacePods` could not go on ({error})");
        let memory = self.host.memory(MEMORY);
        let chosen = match memory.load_durable().await {
            Some(chosen) => chosen,
            None => {
                let mut chosen = self.choose_pods().await.map_err(failed)?;
                chosen.pods.sort_by(|a, b| a.workload.namespace.cmp(&b.workload.namespace));
                self.host.record(Vec::from_iter(memory.save_durable(&chosen).await));
                chosen
            }
        };
        let states = self.follow(&chosen).await.map_err(failed)?;

        let mut missing = Vec::new();
        let mut spared = chosen.unready.clone();
        for (ChosenPod { workload, .. }, state) in chosen.pods.iter().zip(states) {
            match state {
                Replacement::Done => {}
                Replacement::UnderWay(why) => {
                    missing.push(format!("{workload} ({})", why.trim_end()))
                }
                Replacement::HeldByBudget => {
                    spared.push(format!("{workload}, as its disruption budget allows no eviction"))
                }
                Replacement::Refused(why) => {
                    spared.push(format!("{workload}, as the eviction was refused ({why})"))
                }
            }
        }
        let total = chosen.pods.len() + chosen.unready.len();
        let result = if missing.is_empty() {
            let message =
                format!("a pod was replaced in {} of {total} workloads", total - spared.len());
            HoldAction::ReplacePods.result(Verdict::Pass, message)
        } else {
            let timeout = format_duration(self.timeout);
            let workloads = join_first(&missing, 5, "; ");
            let message = format!("an evicted pod was not replaced within {timeout}: {workloads}");
            HoldAction::ReplacePods.result(Verdict::Fail, message)
        };
        let spared =
            (!spared.is_empty()).then(|| not_checked("replacePods", join_first(&spared, 4, "; ")));
        Ok(spared.into_iter().chain([result]).collect())
    }
}
