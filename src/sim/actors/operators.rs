//! The release's 33 operators. Each finishes its current update before it begins another.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use self::OperatorProblem::{Degraded, MemberDown, Stuck, Unavailable};
use super::machine_config;
use super::releases::FIRST_VERSION;
use super::wakeup::Wakeup;
use super::world::{ChangeTopic, World};
use crate::sim::clock::{SeededRandom, after};
use crate::sim::json::{ConditionEditor, ObjectJsonExt};
use crate::sim::kinds::Kind;
use crate::sim::setup::Setup;

pub struct OperatorStage {
    pub operators: &'static [&'static str],
    /// How long each of them takes.
    minutes: Range<f64>,
}

pub const STAGES: [OperatorStage; 9] = [
    OperatorStage { operators: &["config-operator"], minutes: 1.5..2.5 },
    OperatorStage { operators: &["etcd", "kube-apiserver"], minutes: 10.0..14.0 },
    OperatorStage { operators: &["kube-controller-manager", "kube-scheduler"], minutes: 5.0..7.0 },
    OperatorStage { operators: &["cloud-controller-manager"], minutes: 1.0..2.0 },
    OperatorStage { operators: &["control-plane-machine-set", "machine-api"], minutes: 1.0..3.0 },
    OperatorStage { operators: &["baremetal"], minutes: 1.0..2.0 },
    OperatorStage {
        operators: &[
            "authentication",
            "cloud-credential",
            "cluster-autoscaler",
            "console",
            "csi-snapshot-controller",
            "image-registry",
            "ingress",
            "insights",
            "kube-storage-version-migrator",
            "machine-approver",
            "marketplace",
            "monitoring",
            "node-tuning",
            "openshift-apiserver",
            "openshift-controller-manager",
            "openshift-samples",
            "operator-lifecycle-manager",
            "operator-lifecycle-manager-catalog",
            "operator-lifecycle-manager-packageserver",
            "service-ca",
            "storage",
        ],
        minutes: 2.0..11.0,
    },
    OperatorStage { operators: &["dns", "network"], minutes: 6.0..11.0 },
    // This stage also waits for the masters to reboot.
    OperatorStage { operators: &["machine-config"], minutes: 2.0..4.0 },
];

pub fn operator_names() -> impl Iterator<Item = &'static str> {
    STAGES.iter().flat_map(|stage| stage.operators).copied()
}

impl World {
    /// Requests a version from an operator, and returns whether the operator has reached it.
    pub fn request_version(&self, operator: &'static str, version: &str) -> bool {
        let mut operator_targets = self.operator_targets.lock();
        if operator_targets.wanted(operator) != version {
            operator_targets.wanted.insert(operator, version.into());
            operator_targets.outstanding.insert(operator);
            self.wake_subscribers(ChangeTopic::OperatorTargets);
        }
        !operator_targets.outstanding.contains(operator)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum OperatorProblem {
    Degraded,
    Unavailable,
    Stuck,
    MemberDown,
}

#[derive(Clone, Default, PartialEq)]
struct OperatorStatus {
    version: String,
    operands: String,
    towards: Option<String>,
    problem: Option<OperatorProblem>,
    stuck: bool,
}

struct OperatorUpdate {
    operands_done: Instant,
    done: Instant,
    episode: Option<(OperatorProblem, Range<Instant>)>,
}

#[derive(Default)]
struct SimClusterOperator {
    name: &'static str,
    minutes: Range<f64>,
    report: OperatorStatus,
    reported: Option<OperatorStatus>,
    update: Option<OperatorUpdate>,

    earlier_versions: BTreeSet<String>,
}

pub async fn run(world: Arc<World>) {
    let kinds = [Kind::MachineConfigPool, Kind::Etcd];
    let mut wakeup = world.wakeup(&[ChangeTopic::OperatorTargets], &kinds);
    let mut random = world.setup.random_stream("operators");
    let mut operators = Vec::new();
    for OperatorStage { operators: names, minutes } in &STAGES {
        operators.extend(names.iter().map(|name| SimClusterOperator::new(name, minutes)));
    }
    let mut etcd_degrades = None;
    loop {
        let etcd = world.get_unscoped(Kind::Etcd, "cluster");
        etcd_degrades = (etcd.is_some_and(|etcd| etcd.is("EtcdMembersDegraded")))
            .then(|| etcd_degrades.unwrap_or_else(|| random.deadline(300.0..600.0)));
        for operator in &mut operators {
            operator.advance_update(&world, &mut random, &mut wakeup);
            if operator.name == "etcd" && etcd_degrades.is_some_and(|at| wakeup.is_due(at)) {
                operator.report.problem = Some(MemberDown);
            }
            operator.publish_status(&world).await;
        }
        wakeup.wait().await;
    }
}

impl SimClusterOperator {
    fn new(name: &'static str, minutes: &Range<f64>) -> Self {
        let (version, operands) = (FIRST_VERSION.into(), FIRST_VERSION.into());
        let report = OperatorStatus { version, operands, ..OperatorStatus::default() };
        // The kube-apiserver operator replaces each server in turn, and waits for each to drain.
        let minutes = if name == "kube-apiserver" { 15.0..26.0 } else { minutes.clone() };
        Self { name, minutes, report, ..Self::default() }
    }

    fn advance_update(&mut self, world: &World, random: &mut SeededRandom, wakeup: &mut Wakeup) {
        self.report.problem = None;
        self.report.stuck = world.operator_targets.lock().stuck.contains(self.name);
        self.report.stuck |= self.name == "console" && world.has_two_faults_damage();
        let wanted = world.operator_targets.lock().wanted(self.name).to_owned();
        if self.update.is_none() && wanted != self.report.version {
            self.report.towards = Some(wanted);
            self.update = Some(self.plan_update(random, &world.setup));
        }
        let Some(update) = &self.update else { return };
        let Some(target) = self.report.towards.clone() else { return };
        if let Some((problem, episode)) = &update.episode
            && wakeup.is_due(episode.start)
            && !wakeup.is_due(episode.end)
        {
            self.report.problem = Some(*problem);
        }
        if !wakeup.is_due(update.operands_done) {
            return;
        }
        let cannot_roll_back = world.setup.stuck_rollback && self.name == "kube-apiserver";
        if cannot_roll_back && self.earlier_versions.contains(&target) {
            self.report.problem = Some(Stuck);
            return;
        }
        self.report.operands.clone_from(&target);
        if wakeup.is_due(update.done)
            && (self.name != "machine-config" || machine_config::update_nodes_to(world, &target))
        {
            self.earlier_versions.insert(std::mem::replace(&mut self.report.version, target));
            self.update = None;
            self.report.towards = None;
            // Another version may have been requested meanwhile.
            world.wake_subscribers(ChangeTopic::OperatorTargets);
        }
    }

    fn plan_update(&self, random: &mut SeededRandom, setup: &Setup) -> OperatorUpdate {
        // machine-config is not sped up: its delay is the only warning before it updates a node.
        let minute = if self.name == "machine-config" { 60.0 } else { 60.0 * setup.work_pace };
        let length = random.duration_in(self.minutes.start * minute..self.minutes.end * minute);
        let episode = random.with_probability(setup.spells).then(|| {
            let problem = if random.with_probability(0.5) { Degraded } else { Unavailable };
            let begins = after(length / 4);
            (problem, begins..begins + random.duration_in(5.0..60.0).min(length / 2))
        });
        OperatorUpdate { operands_done: after(length * 4 / 5), done: after(length), episode }
    }

    async fn publish_status(&mut self, world: &World) {
        if self.reported.as_ref() != Some(&self.report) {
            if let Some(object) = world.get_unscoped(Kind::ClusterOperator, self.name) {
                let show = |object: &mut Value| self.write_status(object, world.clock.timestamp());
                world.update_status(Kind::ClusterOperator, &object, show).await;
            }
            self.reported = Some(self.report.clone());
        }
        let mut targets = world.operator_targets.lock();
        let arrived = self.update.is_none() && targets.wanted(self.name) == self.report.version;
        if arrived && targets.outstanding.remove(self.name) {
            world.wake_subscribers(ChangeTopic::OperatorTargets);
        }
    }

    fn write_status(&self, object: &mut Value, now: String) {
        let OperatorStatus { version, operands, towards, problem, stuck } = &self.report;
        let operand = match self.name {
            "etcd" | "openshift-apiserver" => Some(operands.clone()),
            // Kubernetes has its own numbering: 4.20 carries 1.33.
            "kube-apiserver" | "kube-controller-manager" | "kube-scheduler" => {
                let release = semver::Version::parse(operands).ok();
                let numbers =
                    release.map(|release| (release.minor.saturating_add(13), release.patch));
                numbers.map(|(minor, patch)| format!("1.{minor}.{patch}"))
            }
            _ => None,
        };
        let operand = operand.map(|version| json!({"name": self.name, "version": version}));
        let versions = operand.into_iter().chain([json!({"name": "operator", "version": version})]);
        *object.path_mut(&["status", "versions"]) = versions.collect();

        let crash = "kube-apiserver is crash-looping: it cannot read what the newer release stored";
        let degraded = match problem {
            None | Some(Unavailable) => None,
            Some(Degraded) => Some(("UnavailablePod", "1 of 3 instances is unavailable")),
            Some(MemberDown) => Some(("EtcdMembers_UnhealthyMembers", "a member is unhealthy")),
            Some(Stuck) => Some(("StaticPods_Error", crash)),
        };
        let no_pods = ("NoPodsAvailable", "no instance is available");
        let unavailable = (*problem == Some(Unavailable)).then_some(no_pods);
        let moving = towards.as_ref().map(|target| format!("Working towards {target}"));
        let moving = moving.or(stuck.then(|| "1 node is at an earlier revision".to_owned()));
        let mut conditions = ConditionEditor::new(object, now);
        for (kind, usually, exception) in [
            ("Available", true, unavailable),
            ("Degraded", false, degraded),
            ("Progressing", false, moving.as_deref().map(|message| ("Updating", message))),
            ("Upgradeable", true, None),
        ] {
            let (reason, message) = exception.unwrap_or(("AsExpected", ""));
            conditions.set(kind, usually == exception.is_none(), reason, message);
        }
    }
}
