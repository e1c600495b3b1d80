//! What a seed stands for: a drill, a cluster, and what befalls them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sim_controls::Mishap;
use upheaval::journal::Phase;
use upheaval::sim::setup::{Flavour, Payloads, Scenario, Setup, Topology, WorkloadSeed};

use super::dice::Dice;
use super::incidents::{Blow, Cue, request_failures};

pub const API_PROBES: [&str; 2] = ["kube-api-new-connections", "kube-api-reused-connections"];
pub const SITE_PROBE: &str = "site";

/// What keeps this cluster from passing.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Doom {
    Refused,
    StuckRollback,
    DeadNode,
    ShortTimeout,
}

#[derive(Debug, Clone, Deserialize, Serialize)]
pub struct Case {
    /// The drill file. Durations are whole seconds, as in `90s`.
    pub drill: Value,
    pub setup: Setup,
    pub doom: Option<Doom>,
    pub run_id: bool,
    pub standby: bool,
    /// Whether a webhook adds a digest to each image.
    pub pins_images: bool,
    pub incidents: Vec<(Cue, Blow)>,
    /// This long into that phase, if it lasts so long.
    pub mishap: Option<(Phase, Duration, Mishap)>,
    /// It happens once the upgrade is under way.
    #[serde(default)]
    pub loss: Option<Loss>,
}

/// Of the objects that `plant_objects` has made.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, Serialize)]
pub enum Loss {
    ConfigMap,
    SecretKey,
    OwnedSecret,
    /// In a namespace that is not the drill's, so it is no failure.
    OtherTeams,
}

fn span(seconds: f64) -> Value {
    format!("{}s", seconds.ceil()).into()
}

impl Case {
    pub fn of(seed: u64) -> Self {
        let dice = &mut Dice::new(seed);
        let mut setup = Setup::new(Scenario::Healthy, seed);
        // Machines, and the signals that trail them, keep their real times in some runs.
        setup.pace = dice.pick(&[0.1, 0.1, 0.1, 0.15, 0.15, 0.25, 0.25, 0.5, 1.0]);
        setup.work_pace = dice.within(0.015..0.04) / setup.pace;
        setup.faults = request_failures(dice);
        let dooms = [Doom::Refused, Doom::StuckRollback, Doom::DeadNode, Doom::ShortTimeout];
        let standby = dice.chance(0.25);
        let mut case = Self {
            drill: json!({"apiVersion": "upheaval/v1", "kind": "Drill", "name": "sweep"}),
            setup,
            doom: dice.chance(0.16).then(|| dice.pick(&dooms)),
            run_id: standby || dice.chance(0.5),
            standby,
            pins_images: false,
            incidents: Vec::new(),
            mishap: None,
            loss: None,
        };
        let parts = if dice.chance(0.6) { case.releases(dice) } else { case.workloads(dice) };
        case.limits(dice);
        case.rollback(dice, &parts);
        if dice.chance(0.85) {
            case.reboots(dice, &parts);
        }
        case.probes(dice);
        for _ in 0..dice.pick(&[0, 1, 2, 3, 4, 6, 9]) {
            let incident = (case.cue(dice), case.blow(dice));
            case.incidents.push(incident);
        }
        case.vary_the_world(dice, &parts);
        if case.of_workloads() && dice.chance(0.6) {
            case.track_instead(dice);
        }
        if dice.chance(0.6) {
            case.add_checks(dice);
        } else {
            case.skip_checks();
        }
        if dice.chance(0.5) {
            case.add_faults(dice);
        }
        if !case.drill["rollback"]["at"].is_null() {
            case.add_later_legs(dice);
        }
        case.place_faults(dice);
        case
    }

    pub fn of_workloads(&self) -> bool {
        !self.setup.workloads.is_empty()
    }

    /// Whether single requests fail, arrive late or meet a stale replica.
    pub fn noisy(&self) -> bool {
        !self.setup.faults.rates.is_empty()
    }

    pub fn seconds(&self, pointer: &str) -> Option<f64> {
        self.drill.pointer(pointer)?.as_str()?.strip_suffix('s')?.parse().ok()
    }

    pub fn budget(&self, probe: &str) -> Option<f64> {
        let probes = self.drill["probes"].as_array()?;
        let index = probes.iter().position(|it| it["name"] == probe)?;
        self.seconds(&format!("/probes/{index}/budget"))
    }

    /// These two return the names that `during` and `rollback.at` may use.
    fn releases(&mut self, dice: &mut Dice) -> Vec<String> {
        let (masters, arbiter) = dice.pick(&[
            (3, false),
            (3, false),
            (3, false),
            (3, false),
            (5, false),
            (2, true),
            (1, false),
        ]);
        let workers = if masters == 1 { 0 } else { dice.pick(&[0, 2, 2, 3]) };
        self.setup.topology = Topology { masters, arbiter, workers };
        let first = dice.pick(&[
            "4.20.2".to_owned(),
            format!("registry.example/release@sha256:{}", "ab".repeat(32)),
        ]);
        self.setup.releases = vec![first];
        self.setup.releases.extend(dice.chance(0.1).then(|| "4.20.3".to_owned()));
        self.drill["upgrade"] = json!({"to": self.setup.releases, "force": dice.chance(0.3)});
        self.drill["publishOperator"] = dice.chance(0.15).into();
        ["etcd", "kube-apiserver", "kube-scheduler", "ingress", "network"].map(String::from).into()
    }

    fn workloads(&mut self, dice: &mut Dice) -> Vec<String> {
        self.setup.flavour = dice.pick(&[Flavour::Kubeadm, Flavour::Kubeadm, Flavour::Managed]);
        let masters = dice.pick(&[3, 3, 3, 5]);
        self.setup.topology = Topology { masters, arbiter: false, workers: dice.pick(&[2, 3]) };
        let names = &["api", "db", "web"][..dice.pick(&[1, 1, 2, 3])];
        let mut entries = Vec::new();
        for name in names {
            let (kind, strategy) = dice.pick(&[
                ("Deployment", "RollingUpdate"),
                ("Deployment", "RollingUpdate"),
                ("Deployment", "Recreate"),
                ("StatefulSet", "RollingUpdate"),
                ("DaemonSet", "RollingUpdate"),
            ]);
            self.setup.workloads.push(WorkloadSeed {
                kind: kind.into(),
                strategy: strategy.into(),
                name: (*name).into(),
                replicas: dice.pick(&[2, 3, 4, 6]),
                progress_deadline_seconds: if self.doom.is_some() { 600 } else { 100_000 },
                ..WorkloadSeed::default()
            });
            entries.push(json!({
                "kind": kind, "namespace": "default", "name": name, "stage": dice.pick(&[1, 2, 3]),
                "images": {"app": "registry.example/app:new"},
            }));
        }
        self.drill["upgrade"] = json!({"workloads": entries});
        names.iter().map(|name| (*name).to_owned()).collect()
    }

    fn limits(&mut self, dice: &mut Dice) {
        let (pace, upgrade) = (self.setup.pace, &mut self.drill["upgrade"]);
        upgrade["settle"] = span(dice.within(5.0..30.0));
        upgrade["onFailure"] = dice.pick(&["leave", "rollback"]).into();
        upgrade["timeout"] = span(9000.0);
        if dice.chance(0.15) {
            upgrade["expectWithin"] = span(dice.within(30.0..300.0 + 1500.0 * pace));
        }
        // A run that will hang should not take long over it.
        if self.doom.is_some() {
            upgrade["timeout"] = span(200.0 + 1500.0 * pace);
        }
        match self.doom {
            Some(Doom::Refused) => self.setup.payloads = Payloads::Unreachable,
            Some(Doom::StuckRollback) => self.setup.stuck_rollback = true,
            Some(Doom::ShortTimeout) => upgrade["timeout"] = span(dice.within(20.0..200.0)),
            Some(Doom::DeadNode) => {
                self.setup.fatal_reboot = Some(dice.pick(&[1, 1, 2, 3]));
                (upgrade["poolTimeout"], upgrade["settleTimeout"]) = (span(300.0), span(200.0));
            }
            None => {}
        }
    }

    fn rollback(&mut self, dice: &mut Dice, parts: &[String]) {
        let percent = json!(format!("{}%", dice.within(1.0..100.0) as u8));
        let operator = json!({"operator": dice.pick(parts)});
        let points =
            [percent.clone(), percent.clone(), percent, operator, json!("100%"), json!("random")];
        if dice.chance(0.85) {
            self.drill["rollback"] = json!({"at": dice.pick(&points)});
            if self.setup.releases.len() == 1 && dice.chance(0.1) {
                self.drill["repeat"] = json!({"times": 2, "pause": span(dice.within(0.0..20.0))});
            }
        }
    }

    fn add_later_legs(&mut self, dice: &mut Dice) {
        if dice.chance(0.2) {
            let duration = span(dice.pick(&[0.0, 10.0, 60.0]));
            self.drill["rollback"]["at"] = "100%".into();
            self.drill["rollback"]["hold"] = json!({"duration": duration, "rewrite": dice.chance(0.5), "replacePods": dice.chance(0.5)});
        }
        if self.drill["repeat"].is_null() && dice.chance(0.2) {
            self.drill["rollback"]["then"] = "upgrade".into();
        }
    }

    pub fn retries(&self) -> bool {
        !self.drill["rollback"]["then"].is_null()
    }

    fn reboots(&mut self, dice: &mut Dice, parts: &[String]) {
        let Setup { pace, topology, flavour, .. } = self.setup;
        let mut reboots = json!({
            "mode": dice.pick(&["graceful", "force", "mixed"]),
            "delay": format!("0s..{}s", dice.pick(&[0, 5, 20])),
            "cooldown": dice.pick(&["0s", "0s..30s", "20s..90s"]),
            "startTimeout": span(15.0 + 45.0 * pace),
            "recoveryTimeout": span(60.0 + 400.0 * pace),
        });
        if topology.masters == 1 || dice.chance(0.04) {
            reboots["allowQuorumLoss"] = true.into();
        }
        if flavour == Flavour::Managed || dice.chance(0.15) {
            reboots["selector"] = "kubernetes.io/os=linux".into();
        }
        if dice.chance(0.15) {
            reboots["during"] = json!([dice.pick(parts)]);
        }
        if dice.chance(0.3) {
            reboots["max"] = dice.pick(&[1, 2, 3]).into();
        }
        if dice.chance(0.2) {
            reboots["command"] = json!(["bmc", "{node}", "{mode}"]);
        } else if dice.chance(0.03) {
            reboots["image"] = "registry.example/missing:1".into();
        }
        self.drill["reboots"] = reboots;
    }

    fn probes(&mut self, dice: &mut Dice) {
        let mut probes = Vec::new();
        if dice.chance(0.15) {
            probes
                .push(json!({"name": API_PROBES[0], "budget": span(dice.pick(&[1.0, 5.0, 60.0]))}));
            if dice.chance(0.5) {
                self.drill["rollback"]["onBudgetBreach"] = true.into();
            }
        }
        if dice.chance(0.25) {
            probes.push(json!({"name": SITE_PROBE, "url": "http://site.example/"}));
        }
        if !probes.is_empty() {
            self.drill["probes"] = probes.into();
        }
    }

    fn vary_the_world(&mut self, dice: &mut Dice, parts: &[String]) {
        if self.setup.flavour == Flavour::Kubeadm && dice.chance(0.3) {
            self.setup.flavour = Flavour::K3s;
            if dice.chance(0.6) {
                self.setup.topology = Topology { masters: 2, arbiter: true, ..self.setup.topology };
            }
        }
        self.pins_images = self.of_workloads() && dice.chance(0.15);
        // A successor gets its time from the API's `Date`, too roughly for the rule on outages.
        let restarts = |(_, blow): &(Cue, Blow)| matches!(blow, Blow::Kill(..) | Blow::Signal(..));
        if !self.standby && !self.incidents.iter().any(restarts) && dice.chance(0.4) {
            let jump = (self.cue(dice), Blow::MoveClock(dice.pick(&[1, 1, 30, -1])));
            self.incidents.insert(self.incidents.len() / 2, jump);
        }
        if self.doom.is_none() && dice.chance(0.25) {
            self.mishap = Some(self.mishap(dice, parts));
            let (pace, upgrade) = (self.setup.pace, &mut self.drill["upgrade"]);
            // A run that will hang should not take long over it.
            upgrade["timeout"] = span(600.0 + 3000.0 * pace);
            (upgrade["poolTimeout"], upgrade["settleTimeout"]) = (span(900.0), span(900.0));
            if let Some(repeat) = self.drill.get_mut("repeat") {
                repeat["waitTimeout"] = span(900.0);
            }
        }
    }

    fn mishap(&self, dice: &mut Dice, parts: &[String]) -> (Phase, Duration, Mishap) {
        let (name, master) = (dice.pick(parts), dice.pick(&["master-0", "master-1"]).to_owned());
        let Setup { flavour, topology, .. } = self.setup;
        let mut choices = Vec::new();
        if flavour != Flavour::Managed && topology.masters > 1 {
            choices.push(Mishap::DeleteNode(master.clone()));
            choices.extend((flavour != Flavour::K3s).then_some(Mishap::HangMember(master)));
        }
        match self.setup.workloads.iter().find(|seed| seed.name == name) {
            None => {
                choices.extend([Mishap::StickOperator(name), Mishap::PausePool("master".into())])
            }
            Some(seed) => {
                choices.extend(
                    [Mishap::DeleteWorkload, Mishap::RecreateWorkload].map(|it| it(name.clone())),
                );
                choices.extend(
                    (seed.kind == "Deployment").then(|| Mishap::PauseWorkload(name.clone())),
                );
                if seed.kind != "DaemonSet" && self.drill["repeat"].is_null() {
                    choices
                        .extend([0, 1, 8, 8].map(|replicas| Mishap::Scale(name.clone(), replicas)));
                }
            }
        }
        let (mishap, phases) =
            (dice.pick(&choices), [Phase::Upgrading, Phase::RollingBack, Phase::Settling]);
        // The rule on the rollback's point counts on the pods that there were.
        let phase =
            if matches!(mishap, Mishap::Scale(..)) { Phase::Settling } else { dice.pick(&phases) };
        (phase, dice.seconds(0.0..if phase == Phase::Settling { 4.0 } else { 15.0 }), mishap)
    }
}
