//! A pod's `status`, from the states of its containers.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::container::{ContainerState, Exit, Phase, container_id};
use super::pod::{ContainerSpec, PodSummary, Role};
use crate::lab::api::now;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PodStage {
    Active,
    /// No container will run again.
    Ended,
    PastDeadline,
}

pub fn is_ready(pod: &PodSummary, states: &[ContainerState]) -> bool {
    !pod.is_gated && are_containers_ready(pod, states)
}

fn are_containers_ready(pod: &PodSummary, states: &[ContainerState]) -> bool {
    pod.containers.iter().zip(states).all(|(spec, state)| spec.role == Role::Init || state.is_ready)
}

fn has_succeeded(state: &ContainerState) -> bool {
    matches!(state.phase, Phase::Terminated(Exit { code: 0, .. }))
}

fn terminated(exit: &Exit) -> Value {
    json!({"terminated": {
        "exitCode": exit.code,
        "reason": if exit.code == 0 { "Completed" } else { "Error" },
        "message": exit.message,
        "startedAt": exit.started_at,
        "finishedAt": exit.finished_at,
    }})
}

fn container_status(spec: &ContainerSpec, state: &ContainerState) -> Value {
    let phase = match &state.phase {
        Phase::Creating => json!({"waiting": {"reason": "ContainerCreating"}}),
        Phase::Waiting { reason, message } => {
            json!({"waiting": {"reason": reason, "message": message}})
        }
        Phase::Running { since } => json!({"running": {"startedAt": since}}),
        Phase::Terminated(exit) => terminated(exit),
    };
    json!({
        "name": spec.name,
        "image": state.image,
        "imageID": "",
        "containerID": format!("lab://{}", container_id(state.id)),
        "ready": state.is_ready || spec.role == Role::Init && has_succeeded(state),
        "started": matches!(state.phase, Phase::Running { .. }),
        "restartCount": state.restarts,
        "state": phase,
        "lastState": state.last_exit.as_ref().map_or_else(|| json!({}), terminated),
    })
}

/// Remembers when each condition last changed.
pub struct StatusWriter {
    addresses: [Ipv4Addr; 2],
    started_at: String,
    conditions: BTreeMap<&'static str, (bool, String)>,
}

impl StatusWriter {
    pub fn new(host: Ipv4Addr, pod: Ipv4Addr) -> Self {
        Self { addresses: [host, pod], started_at: now(), conditions: BTreeMap::new() }
    }

    /// Someone else has changed them, so the next status is a transition.
    pub fn forget_readiness(&mut self) {
        self.conditions.remove("Ready");
    }

    fn condition(&mut self, kind: &'static str, holds: bool) -> Value {
        let known = self.conditions.entry(kind).or_insert_with(|| (holds, now()));
        if known.0 != holds {
            *known = (holds, now());
        }
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "lastTransitionTime": known.1})
    }

    pub fn status(
        &mut self,
        pod: &PodSummary,
        states: &[ContainerState],
        stage: PodStage,
    ) -> Value {
        let of = |is_wanted: fn(Role) -> bool| {
            pod.containers.iter().zip(states).filter(move |(spec, _)| is_wanted(spec.role))
        };
        let main = || of(|role| role == Role::Main);
        let has_run = |state: &ContainerState| {
            state.last_exit.is_some()
                || matches!(state.phase, Phase::Running { .. } | Phase::Terminated(_))
        };
        let phase = match stage {
            PodStage::Ended if main().all(|(_, state)| has_succeeded(state)) => "Succeeded",
            PodStage::Ended | PodStage::PastDeadline => "Failed",
            PodStage::Active if main().all(|(_, state)| has_run(state)) => "Running",
            PodStage::Active => "Pending",
        };
        let conditions = [
            ("Initialized", of(|role| role == Role::Init).all(|(_, state)| has_succeeded(state))),
            ("ContainersReady", are_containers_ready(pod, states)),
            ("Ready", is_ready(pod, states)),
        ];
        let statuses = |is_wanted| {
            Vec::from_iter(of(is_wanted).map(|(spec, state)| container_status(spec, state)))
        };
        let [host, address] = self.addresses;
        let mut status = json!({
            "phase": phase,
            "startTime": self.started_at,
            "hostIP": host,
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": conditions.map(|(kind, holds)| self.condition(kind, holds)),
            "initContainerStatuses": statuses(|role| role != Role::Main),
            "containerStatuses": statuses(|role| role == Role::Main),
        });
        if let Some(generation) = pod.generation {
            status["observedGeneration"] = generation.into();
        }
        if stage == PodStage::PastDeadline {
            status["reason"] = "DeadlineExceeded".into();
        }
        status
    }
}
