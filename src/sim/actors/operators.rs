//! The release's 33 operators. One that has begun an update finishes it before it takes another.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    machine_config,
    releases::FIRST_VERSION,
    world::{Alarm, Topic, World},
};
use crate::sim::{
    Setup,
    clock::{Dice, after},
    json::{Conditions, Json, key},
    kinds::Kind,
};

pub struct Stage {
    pub operators: &'static [&'static str],
    /// How long each of them takes.
    minutes: Range<f64>,
}

pub const STAGES: [Stage; 9] = [
    Stage { operators: &["config-operator"], minutes: 1.5..2.5 },
    Stage { operators: &["etcd", "kube-apiserver"], minutes: 10.0..14.0 },
    Stage { operators: &["kube-controller-manager", "kube-scheduler"], minutes: 5.0..7.0 },
    Stage { operators: &["cloud-controller-manager"], minutes: 1.0..2.0 },
    Stage { operators: &["control-plane-machine-set", "machine-api"], minutes: 1.0..3.0 },
    Stage { operators: &["baremetal"], minutes: 1.0..2.0 },
    Stage {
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
    Stage { operators: &["dns", "network"], minutes: 6.0..11.0 },
    // And then however long the masters take to reboot.
    Stage { operators: &["machine-config"], minutes: 2.0..4.0 },
];

/// Stands for the manifests that the version operator applies. What is absent is the first release.
#[derive(Default)]
pub struct Orders {
    wanted: BTreeMap<&'static str, String>,
    /// Operators that have yet to report that they are idle at the wanted version.
    outstanding: BTreeSet<&'static str>,
    /// Operators that say that they are progressing, whatever they do.
    pub stuck: BTreeSet<String>,
    /// The version that the machine-config operator wants on the nodes.
    pub pools: Option<String>,
}

impl Orders {
    fn wanted(&self, operator: &str) -> &str {
        self.wanted.get(operator).map_or(FIRST_VERSION, String::as_str)
    }
}

impl World {
    pub fn stick_operator(&self, operator: &str) {
        self.orders.lock().stuck.insert(operator.into());
        self.ring(Topic::Orders);
    }

    /// Asks an operator for a version, and says whether it is there.
    pub(super) fn order(&self, operator: &'static str, version: &str) -> bool {
        let mut orders = self.orders.lock();
        if orders.wanted(operator) != version {
            orders.wanted.insert(operator, version.into());
            orders.outstanding.insert(operator);
            self.ring(Topic::Orders);
        }
        !orders.outstanding.contains(operator)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Degraded,
    Unavailable,
    Stuck,
    MemberDown,
}

#[derive(Clone, PartialEq)]
struct Report {
    version: String,
    operands: String,
    towards: Option<String>,
    trouble: Option<Trouble>,
    stuck: bool,
}

struct Update {
    operands_done: Instant,
    done: Instant,
    spell: Option<(Trouble, Range<Instant>)>,
}

struct Operator {
    name: &'static str,
    minutes: Range<f64>,
    report: Report,
    shown: Option<Report>,
    update: Option<Update>,
    /// The versions that it has moved on from.
    left: BTreeSet<String>,
}

pub async fn run(world: Arc<World>) {
    let objects = [Kind::MachineConfigPool, Kind::Etcd].map(Topic::Objects);
    let bell = world.bell(&[Topic::Orders, objects[0], objects[1]]);
    let mut dice = Dice::new(&world.setup, "operators");
    let mut operators: Vec<_> = STAGES
        .iter()
        .flat_map(|stage| stage.operators.iter().map(|name| Operator::new(name, &stage.minutes)))
        .collect();
    let mut etcd_degrades = None;
    loop {
        let mut alarm = Alarm::default();
        let etcd = world.get(Kind::Etcd, &key("", "cluster"));
        etcd_degrades = (etcd.is_some_and(|etcd| etcd.is("EtcdMembersDegraded")))
            .then(|| etcd_degrades.unwrap_or_else(|| dice.deadline(300.0..600.0)));
        for operator in &mut operators {
            operator.advance(&world, &mut dice, &mut alarm);
            if operator.name == "etcd" && etcd_degrades.is_some_and(|at| alarm.passed(at)) {
                operator.report.trouble = Some(Trouble::MemberDown);
            }
            operator.publish(&world).await;
        }
        bell.wait(alarm.0).await;
    }
}

impl Operator {
    fn new(name: &'static str, minutes: &Range<f64>) -> Self {
        let (version, operands) = (FIRST_VERSION.into(), FIRST_VERSION.into());
        Self {
            name,
            // It replaces each server in turn, and waits for each to drain.
            minutes: if name == "kube-apiserver" { 15.0..26.0 } else { minutes.clone() },
            report: Report { version, operands, towards: None, trouble: None, stuck: false },
            shown: None,
            update: None,
            left: BTreeSet::new(),
        }
    }

    fn advance(&mut self, world: &World, dice: &mut Dice, alarm: &mut Alarm) {
        (self.report.trouble, self.report.stuck) =
            (None, world.orders.lock().stuck.contains(self.name));
        if self.update.is_none() {
            let orders = world.orders.lock();
            if orders.wanted(self.name) != self.report.version {
                self.report.towards = Some(orders.wanted(self.name).into());
                self.update = Some(self.plan(dice, &world.setup));
            }
        }
        let (Some(update), Some(target)) = (&self.update, self.report.towards.clone()) else {
            return;
        };
        if let Some((trouble, spell)) = &update.spell
            && alarm.passed(spell.start)
            && !alarm.passed(spell.end)
        {
            self.report.trouble = Some(*trouble);
        }
        if !alarm.passed(update.operands_done) {
            return;
        }
        if world.setup.stuck_rollback
            && self.name == "kube-apiserver"
            && self.left.contains(&target)
        {
            self.report.trouble = Some(Trouble::Stuck);
            return;
        }
        self.report.operands.clone_from(&target);
        if alarm.passed(update.done)
            && (self.name != "machine-config" || machine_config::roll_out(world, &target))
        {
            self.left.insert(std::mem::replace(&mut self.report.version, target));
            (self.update, self.report.towards) = (None, None);
            // Another order may have come meanwhile.
            world.ring(Topic::Orders);
        }
    }

    fn plan(&self, dice: &mut Dice, setup: &Setup) -> Update {
        // This one's time is also the warning that it gives before it takes a node.
        let minute = if self.name == "machine-config" { 60.0 } else { 60.0 * setup.work_pace };
        let length = dice.span(self.minutes.start * minute..self.minutes.end * minute);
        let spell = dice.chance(setup.spells).then(|| {
            let trouble = if dice.chance(0.5) { Trouble::Degraded } else { Trouble::Unavailable };
            let begins = after(length / 4);
            (trouble, begins..begins + dice.span(5.0..60.0).min(length / 2))
        });
        Update { operands_done: after(length * 4 / 5), done: after(length), spell }
    }

    async fn publish(&mut self, world: &World) {
        if self.shown.as_ref() != Some(&self.report) {
            if let Some(object) = world.get(Kind::ClusterOperator, &key("", self.name)) {
                let show = |object: &mut Value| self.show(object, world.clock.stamp());
                world.report(Kind::ClusterOperator, &object, show).await;
            }
            self.shown = Some(self.report.clone());
        }
        let mut orders = world.orders.lock();
        let arrived = self.update.is_none() && orders.wanted(self.name) == self.report.version;
        if arrived && orders.outstanding.remove(self.name) {
            world.ring(Topic::Orders);
        }
    }

    fn show(&self, object: &mut Value, now: String) {
        let Report { version, operands, towards, trouble, stuck } = &self.report;
        let operand = match self.name {
            "etcd" | "openshift-apiserver" => Some(operands.clone()),
            // Kubernetes has its own numbering: 4.20 carries 1.33.
            "kube-apiserver" | "kube-controller-manager" | "kube-scheduler" => {
                let release = semver::Version::parse(operands).ok();
                release.map(|r| format!("1.{}.{}", r.minor.saturating_add(13), r.patch))
            }
            _ => None,
        };
        let operand = operand.map(|version| json!({"name": self.name, "version": version}));
        let versions = operand.into_iter().chain([json!({"name": "operator", "version": version})]);
        *object.slot(&["status", "versions"]) = versions.collect();

        let degraded = trouble.and_then(|trouble| match trouble {
            Trouble::Unavailable => None,
            Trouble::Degraded => Some(("UnavailablePod", "1 of 3 instances is unavailable")),
            Trouble::MemberDown => Some(("EtcdMembers_UnhealthyMembers", "a member is unhealthy")),
            Trouble::Stuck => Some((
                "StaticPods_Error",
                "kube-apiserver is crash-looping: it cannot read what the newer release stored",
            )),
        });
        let unavailable = (*trouble == Some(Trouble::Unavailable))
            .then_some(("NoPodsAvailable", "no instance is available"));
        let moving = towards.as_ref().map(|target| format!("Working towards {target}"));
        let moving = moving.or(stuck.then(|| "1 node is at an earlier revision".to_owned()));
        let mut conditions = Conditions::of(object, now);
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
