//! The life of one pod: it starts and restarts the containers, reports on them, and ends the pod.

use std::net::Ipv4Addr;
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::container::{Container, ContainerState, Exit, Phase, TERMINATED, container_id};
use super::pod::{PodSummary, RestartPolicy, Role};
use super::pod_status::{PodStage, StatusWriter, is_ready};
use super::program;
use crate::lab::api::now;
use crate::lab::cluster::Cluster;
use crate::lab::node::{Node, NodeState, Power};
use crate::lab::process::KILLED;
use crate::lab::registry::Endpoint;
use crate::lab::unserved::Unserved;

/// As a kubelet's: no wait after the first crash, and then this, doubled each time.
const FIRST_BACKOFF: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct PodWorker {
    cluster: &'static Cluster,
    unserved: &'static Unserved,
    node: &'static Node,
    address: Ipv4Addr,
    pod: watch::Receiver<PodSummary>,
    states: watch::Sender<Vec<ContainerState>>,
    stage: watch::Sender<PodStage>,
    /// Cancelled when all containers are to end for good.
    stop: CancellationToken,
}

impl PodWorker {
    pub fn new(
        cluster: &'static Cluster,
        unserved: &'static Unserved,
        node: &'static Node,
        address: Ipv4Addr,
        pod: watch::Receiver<PodSummary>,
    ) -> Self {
        let images = Vec::from_iter(pod.borrow().containers.iter().map(|spec| spec.image.clone()));
        let states = images.into_iter().map(|image| ContainerState { image, ..<_>::default() });
        let states = watch::Sender::new(states.collect());
        let stage = watch::Sender::new(PodStage::Active);
        Self { cluster, unserved, node, address, pod, states, stage, stop: <_>::default() }
    }

    fn summary(&self) -> PodSummary {
        self.pod.borrow().clone()
    }

    async fn until_pod(&self, holds: impl FnMut(&PodSummary) -> bool) {
        // This fails only once the pod is gone, which ends every wait.
        let _ = self.pod.clone().wait_for(holds).await;
    }

    pub async fn run(self) {
        self.register();
        let life = async {
            let mut containers = std::pin::pin!(self.run_containers());
            let stage = tokio::select! {
                biased;
                stage = self.until_it_must_end() => {
                    self.stop.cancel();
                    containers.await;
                    stage
                }
                () = &mut containers => PodStage::Ended,
            };
            self.stage.send_replace(stage);
        };
        tokio::join!(life, self.keep_reporting());
        let pod = self.summary();
        self.cluster.registry.set_pod(&pod.uid, None);
        program::remove_files(self.cluster, self.node, &pod);
    }

    async fn until_it_must_end(&self) -> PodStage {
        let started = Instant::now();
        let past_deadline = async {
            loop {
                let limit = self.pod.borrow().active_deadline;
                let left = limit.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
                let changed = self.until_pod(|pod| pod.active_deadline != limit);
                if tokio::time::timeout(left, changed).await.is_err() {
                    break;
                }
            }
        };
        let stage = tokio::select! {
            biased;
            () = self.until_pod(|pod| pod.is_deleting || pod.is_gone) => PodStage::Ended,
            () = past_deadline => PodStage::PastDeadline,
        };
        self.node.until(NodeState::kubelet_runs).await;
        stage
    }

    async fn run_containers(&self) {
        let roles = Vec::from_iter(self.pod.borrow().containers.iter().map(|spec| spec.role));
        let with_role = |role| {
            let indices = roles.iter().zip(0..).filter(move |(own, _)| **own == role);
            indices.map(|(_, index)| self.keep_container(index))
        };
        let others = async {
            let mut is_initialized = true;
            for init in with_role(Role::Init) {
                is_initialized = is_initialized && init.await;
            }
            if is_initialized {
                join_all(with_role(Role::Main)).await;
            }
            self.stop.cancel();
        };
        tokio::join!(join_all(with_role(Role::Sidecar)), others);
    }

    /// Returns whether its last run succeeded.
    async fn keep_container(&self, index: usize) -> bool {
        let mut backoff = Duration::ZERO;
        loop {
            let container = Container {
                cluster: self.cluster,
                node: self.node,
                address: self.address,
                index,
                states: &self.states,
                stop: self.stop.child_token(),
                killed: CancellationToken::new(),
            };
            if self
                .stop
                .run_until_cancelled(self.node.until(NodeState::kubelet_runs))
                .await
                .is_none()
            {
                return false;
            }
            let (role, image) = {
                let spec = &self.pod.borrow().containers[index];
                (spec.role, spec.image.clone())
            };
            let policy = match (role, self.pod.borrow().restart_policy) {
                (Role::Sidecar, _) => RestartPolicy::Always,
                (Role::Init, RestartPolicy::Always) => RestartPolicy::OnFailure,
                (_, policy) => policy,
            };
            let new_image = || self.until_pod(|pod| pod.containers[index].image != image);
            let id = rand::random();
            container.update(|state| (state.id, state.image) = (id, image.clone()));
            self.node.containers.lock().insert(container_id(id), container.killed.clone());
            let began = (Instant::now(), now());
            let mut run = std::pin::pin!(self.run_once(&container, policy));
            let interrupted = async {
                tokio::select! {
                    () = self.node.until(|state| state.power != Power::On) => {}
                    () = new_image(), if policy == RestartPolicy::Always => {}
                }
                container.stop.cancel();
            };
            let exit = tokio::select! {
                exit = &mut run => exit,
                () = interrupted => run.await,
            };
            self.node.containers.lock().remove(&container_id(id));

            let exit = Exit { started_at: began.1, finished_at: now(), ..exit };
            let has_succeeded = exit.code == 0;
            container.update(|state| {
                (state.phase, state.is_ready) = (Phase::Terminated(exit.clone()), false)
            });
            let is_done = policy == RestartPolicy::Never
                || policy == RestartPolicy::OnFailure && has_succeeded;
            if is_done || self.stop.is_cancelled() {
                return has_succeeded;
            }
            if container.stop.is_cancelled() || began.0.elapsed() > 2 * LONGEST_BACKOFF {
                backoff = Duration::ZERO;
            }
            container.update(|state| {
                let reason =
                    if backoff.is_zero() { "ContainerCreating" } else { "CrashLoopBackOff" };
                let message = format!("back-off {}s restarting the container", backoff.as_secs());
                state.phase = Phase::Waiting { reason, message };
                state.last_exit = Some(exit);
            });
            self.stop.run_until_cancelled(tokio::time::timeout(backoff, new_image())).await;
            if !container.stop.is_cancelled() {
                backoff = (backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
            }
            container.update(|state| state.restarts = state.restarts.saturating_add(1));
        }
    }

    async fn run_once(&self, container: &Container<'_>, policy: RestartPolicy) -> Exit {
        let (fault, role, words) = {
            let pod = self.pod.borrow();
            let spec = &pod.containers[container.index];
            (pod.fault.clone(), spec.role, self.cluster.spec.programs.get(&spec.image))
        };
        if let Some(fault) = fault {
            return Box::pin(fault.run(container)).await;
        }
        if let Some(words) = words {
            self.register();
            // These are boxed, so that the many pods without a program stay small.
            Box::pin(self.unserved.reconcile_changed(self.cluster)).await;
            return Box::pin(program::run(container, &self.pod, words)).await;
        }
        if role == Role::Main && !container.sleep(self.cluster.spec.pod_start).await {
            return Exit::new(TERMINATED, "");
        }
        if policy == RestartPolicy::Always {
            container.mark_running(true);
            if container.killed.run_until_cancelled(container.stop.cancelled()).await.is_none() {
                return Exit::new(KILLED, "");
            }
        }
        Exit::new(0, "")
    }

    fn register(&self) {
        let pod = self.pod.borrow();
        let programs = &self.cluster.spec.programs;
        let endpoint = Endpoint {
            namespace: pod.namespace.clone(),
            labels: pod.labels.clone(),
            ports: pod.ports.clone(),
            address: self.address,
            runs_program: pod.containers.iter().any(|spec| programs.contains_key(&spec.image)),
            is_ready: !pod.is_deleting && is_ready(&pod, &self.states.borrow()),
        };
        let is_active = *self.stage.borrow() == PodStage::Active;
        self.cluster.registry.set_pod(&pod.uid, is_active.then_some(endpoint));
    }

    /// Returns once the pod is gone from the API.
    async fn keep_reporting(&self) {
        let mut writer = StatusWriter::new(self.node.address, self.address);
        let (mut pod, mut states, mut stage) =
            (self.pod.clone(), self.states.subscribe(), self.stage.subscribe());
        // Nothing is written until something has happened.
        let mut reported =
            (states.borrow().clone(), PodStage::Active, pod.borrow().generation, false);
        let mut was_stored_as_ready = false;
        loop {
            self.register();
            let summary = pod.borrow_and_update().clone();
            if summary.is_gone {
                return;
            }
            let current = states.borrow_and_update().clone();
            let is_ready = is_ready(&summary, &current);
            let current = (current, *stage.borrow_and_update(), summary.generation, is_ready);
            let was_overruled = is_ready && was_stored_as_ready && !summary.is_stored_as_ready;
            if was_overruled {
                writer.forget_readiness();
            }
            let is_over = summary.is_deleting && current.1 != PodStage::Active;
            if current != reported || was_overruled || is_over {
                if !self.node.state().kubelet_runs() {
                    self.node.until(NodeState::kubelet_runs).await;
                    continue;
                }
                let status = || writer.status(&summary, &current.0, current.1);
                if !Box::pin(self.report(&summary, status, is_over)).await {
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
                reported = current;
            }
            was_stored_as_ready = summary.is_stored_as_ready;
            drop(summary);
            tokio::select! {
                _ = pod.changed() => {}
                _ = states.changed() => {}
                _ = stage.changed() => {}
            }
        }
    }

    /// Returns false if it has to be tried again.
    async fn report(
        &self,
        pod: &PodSummary,
        status: impl FnOnce() -> Value,
        is_over: bool,
    ) -> bool {
        let _slot = self.cluster.write_slots.acquire().await;
        let (api, path) = (&self.cluster.api, pod.path());
        let mut outcome = api.patch_status(&path, &pod.uid, &status()).await;
        if is_over {
            outcome = api.delete_now(&path, &pod.uid).await;
        }
        let Err(error) = outcome else { return true };
        if !error.is_transient() && !error.is_not_found() {
            tracing::warn!("cannot report on pod {}/{}: {error}", pod.namespace, pod.name);
        }
        // A pod of this name with another UID gives 409 or 422, and the watch then ends this worker.
        error.is_not_found()
    }
}
