//! Runs each fault's script on a node without letting it act, to find a fault that could never fire.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{sleep, timeout};

use crate::cluster::effect::{Effect, Write};
use crate::cluster::objects::{Collection, LOOK_LABEL, Metadata, Pod};
use crate::cluster::snapshot::Snapshot;
use crate::cluster::{Api, ApiResult, PreflightFindings, read, retry_for};
use crate::common::time::{after, between, format_duration};
use crate::faults::node_pod::{self, FaultStartOrder, NodePodSettings};
use crate::faults::{ConfiguredFault, VictimSelector};
use crate::journal::{FaultIntent, VictimPod};
use crate::platforms::PlatformApi;
use crate::supervisor::{RunContext, fault_pod, write};

/// Nodes can differ, so this many have to refuse a fault before the drill is refused.
const MOST_NODES: usize = 3;
const RETRY_LIMIT: Duration = Duration::from_secs(12);
const POLL_EVERY: Duration = Duration::from_millis(250);
/// A signal ends the process within seconds.
const REMOVAL_LIMIT: Duration = Duration::from_secs(2);

enum Answer {
    CouldFire,
    Refused(String),
    /// Why there is no answer.
    Silent(String),
}

#[derive(Clone, Copy)]
pub struct NodeLooks<'a> {
    pub context: &'a RunContext,
    pub api: &'a Api,
    pub platform: Option<&'static dyn PlatformApi>,
    pub snapshot: &'a Snapshot,
}

fn pod_name_prefix(context: &RunContext) -> String {
    format!("upheaval-look-{}-", context.nonce)
}

/// The first few nodes that the fault may hit. For a fault on a pod, each has such a pod.
pub fn places_to_look(fault: &ConfiguredFault, snapshot: &Snapshot) -> Vec<FaultIntent> {
    let on = |node: &str| FaultIntent {
        kind: fault.kind.name.to_owned(),
        node: node.to_owned(),
        seconds: fault.action.duration().map(|range| range.max.as_secs()),
        ..FaultIntent::default()
    };
    let beside = |pod: &Pod| {
        let victim = VictimPod { container: pod.container_id.to_string(), ..VictimPod::default() };
        (!victim.container.is_empty())
            .then(|| FaultIntent { victim: Some(victim), ..on(&pod.node) })
    };
    match fault.action.victim_selector() {
        pods @ VictimSelector::Pods(_) => {
            pods.pods(snapshot).into_iter().filter_map(beside).take(MOST_NODES).collect()
        }
        nodes => {
            let mut nodes = nodes.nodes(snapshot);
            nodes.sort_by_key(|node| !node.is_ready());
            nodes.iter().map(|node| on(node.name())).take(MOST_NODES).collect()
        }
    }
}

impl NodeLooks<'_> {
    pub async fn look_for_every_fault(self) -> PreflightFindings {
        // If this fails, the run or `cleanup` removes them.
        let _ = timeout(RETRY_LIMIT, self.remove_abandoned_pods()).await;
        let faults = self.context.drill.faults.iter();
        let modes = faults.flat_map(|fault| {
            fault.action.possible_modes().into_iter().map(move |mode| (fault, mode))
        });
        let looks =
            modes.enumerate().map(|(index, (fault, mode))| self.look_for(fault, mode, index));
        let mut all = PreflightFindings::default();
        join_all(looks).await.into_iter().for_each(|findings| all.extend(findings));
        all.notes.dedup();
        all.problems.dedup();
        all
    }

    /// A process that was killed has left its pods. Younger ones may be those of a standby.
    async fn remove_abandoned_pods(self) -> ApiResult<()> {
        let Self { context, api, snapshot, .. } = self;
        let limits = context.drill.faults.iter().map(|fault| fault.schedule.start_timeout);
        let is_abandoned = |pod: &Metadata| {
            let times = pod.creation_timestamp.zip(snapshot.server_time);
            times.map(|(created, now)| between(created, now)) > limits.clone().max()
        };
        remove_pods(context, api, is_abandoned).await
    }

    async fn look_for(
        self,
        fault: &ConfiguredFault,
        mode: &str,
        index: usize,
    ) -> PreflightFindings {
        let mut found = PreflightFindings::default();
        let Some(settings) = fault.node_pod() else { return found };
        let noun = fault.labels().noun;
        let mut refusals = Vec::new();
        for place in places_to_look(fault, self.snapshot) {
            let pod = format!("{}{index}-{}", pod_name_prefix(self.context), refusals.len());
            let intent = FaultIntent { mode: mode.to_owned(), pod: Some(pod), ..place };
            let node = &intent.node;
            match self.look(fault, settings, &intent).await {
                Answer::Refused(why) => {
                    refusals.push(format!("{noun} cannot fire on {node}: {why}"));
                    continue;
                }
                Answer::Silent(why) => found
                    .notes
                    .push(format!("whether {noun} can fire on {node} is not known: {why}")),
                Answer::CouldFire => {}
            }
            found.notes.extend(refusals);
            return found;
        }
        found.problems.extend(refusals.into_iter().next());
        found
    }

    async fn look(
        self,
        fault: &ConfiguredFault,
        settings: NodePodSettings<'_>,
        intent: &FaultIntent,
    ) -> Answer {
        let name = intent.pod.as_deref().unwrap_or_default();
        let limit = fault.schedule.start_timeout;
        let answer = match timeout(limit, self.run_pod(fault, settings, intent)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => Answer::Silent(error.to_string()),
            Err(_) => {
                Answer::Silent(format!("its pod reported nothing for {}", format_duration(limit)))
            }
        };
        // If this fails, the run or `cleanup` removes the pod.
        let _ =
            retry_for(RETRY_LIMIT, || fault_pod::delete(self.api, settings.namespace, name)).await;
        answer
    }

    async fn run_pod(
        self,
        fault: &ConfiguredFault,
        settings: NodePodSettings<'_>,
        intent: &FaultIntent,
    ) -> ApiResult<Answer> {
        let Self { context, api, platform, snapshot } = self;
        let find_image = || fault_pod::find_image(api, settings, platform, &intent.node);
        let image = &retry_for(RETRY_LIMIT, find_image).await?;
        let schedule = &fault.schedule;
        let expires = after(context.clock.wall_time(), schedule.start_timeout);
        let order = FaultStartOrder { intent, image, expires, schedule, snapshot };
        let Effect::Write(create) = fault.action.start_effect(order) else {
            return Ok(Answer::CouldFire);
        };
        match retry_for(RETRY_LIMIT, || write::send(api, &create)).await {
            Err(error) if !error.is_conflict() => return Err(error),
            _ => {}
        }
        let pods = Collection::PODS.within(settings.namespace).named(Write::object(&create).1);
        loop {
            sleep(POLL_EVERY).await;
            let found = retry_for(RETRY_LIMIT, || read::list_all::<Pod>(api, &pods)).await?;
            if let Some(answer) = read_answer(fault, found.first()) {
                return Ok(answer);
            }
        }
    }
}

fn read_answer(fault: &ConfiguredFault, pod: Option<&Pod>) -> Option<Answer> {
    let Some(pod) = pod else { return Some(Answer::Silent("its pod was deleted".to_owned())) };
    let has_reports = fault.node_pod().is_some_and(|settings| settings.reports);
    let instead = if has_reports {
        "a `command` fault".to_owned()
    } else {
        format!("`{}`", fault.key_path("command"))
    };
    if let Some(why) = node_pod::describe_refusal(pod, &instead) {
        Some(Answer::Refused(why))
    } else if pod.termination_message.trim() == "looked" {
        Some(Answer::CouldFire)
    } else {
        let ended = (!pod.summary.runs).then(|| "its pod ended without a report".to_owned());
        node_pod::describe_pull_failure(pod, &fault.key_path("image")).or(ended).map(Answer::Silent)
    }
}

async fn remove_pods(
    context: &RunContext,
    api: &Api,
    is_unwanted: impl Fn(&Metadata) -> bool,
) -> ApiResult<()> {
    for namespace in context.drill.pod_namespaces() {
        let pods = Collection::PODS.within(namespace).labelled(LOOK_LABEL);
        for Pod { metadata, .. } in read::list_all(api, &pods).await? {
            if is_unwanted(&metadata) {
                fault_pod::delete(api, namespace, &metadata.name).await?;
            }
        }
    }
    Ok(())
}

/// For a process that was stopped during its admission. Such a pod is harmless, if this fails.
pub async fn remove_look_pods(context: &RunContext) {
    let api = Api::new(context.world.api());
    let is_ours = |pod: &Metadata| pod.name.starts_with(&pod_name_prefix(context));
    let _ = timeout(REMOVAL_LIMIT, remove_pods(context, &api, is_ours)).await;
}
