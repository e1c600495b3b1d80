//! Cases in which Helm, a command or an operator changes the workloads, and the drill only tracks them.

use serde_json::json;
use sim_controls::{Direction, PROGRAM, Request};
use upheaval::sim::setup::{Upgrader, UpgraderKind, WorkloadSeed};

use super::case::Case;
use super::dice::Dice;
use super::evidence::{Evidence, Findings};
use super::incidents::Blow;

impl Case {
    pub fn track_instead(&mut self, dice: &mut Dice) {
        let helm = UpgraderKind::Helm { namespace: "default".into(), release: "shop".into() };
        let kind = dice.pick(&[UpgraderKind::Command, UpgraderKind::Operator, helm]);
        let upgrade = self.drill["upgrade"].as_object_mut().unwrap();
        upgrade.remove("workloads");
        let entry = |it: &WorkloadSeed| json!({"kind": it.kind, "namespace": it.namespace, "name": it.name});
        let track = Vec::from_iter(self.setup.workloads.iter().map(entry));
        let keys = match kind {
            UpgraderKind::Command => {
                json!({"command": {"run": ["up"], "undo": ["down"]}, "track": track})
            }
            UpgraderKind::Helm { .. } => {
                json!({"helm": {"release": "shop", "namespace": "default", "chart": "shop"}})
            }
            UpgraderKind::Operator => {
                let object = json!({"apiVersion": "simulated.example/v1", "kind": "StandIn", "name": "main"});
                let merge = json!({"spec": {"image": WorkloadSeed::NEW_IMAGE}});
                json!({"patch": {"object": object, "merge": merge}, "track": track})
            }
        };
        upgrade.extend(keys.as_object().unwrap().clone());
        self.setup.upgrader =
            Some(Upgrader { kind, pause: dice.within(0.0..8.0), separate_hosts: dice.chance(0.5) });
        // Both are about a workload's image, which these drills do not write.
        self.pins_images = false;
        self.incidents.retain(|(_, blow)| !matches!(blow, Blow::Meddle));
    }

    fn runs_programs(&self) -> bool {
        self.setup.upgrader.as_ref().is_some_and(|it| it.kind != UpgraderKind::Operator)
    }
}

impl Evidence<'_> {
    pub fn may_have_cut_a_program_short(&self) -> bool {
        self.case.runs_programs() && self.reigns.len() > 1
    }

    /// An undo may be repeated, and an upgrade may not. An undo may also follow an upgrade that was
    /// recorded and never started, as its process died or its rollback fell due first.
    pub fn requests_without_repeated_undos(&self, found: &mut Findings) -> Vec<Request> {
        let is_undo = |it: &Request| it.subject == PROGRAM && it.direction == Direction::Rollback;
        let mut requests = self.truth.requests.clone();
        requests.dedup_by(|next, last| is_undo(next) && is_undo(last));
        found
            .count("undos that were repeated", (self.truth.requests.len() - requests.len()) as u64);
        let is_start =
            |line: &str| line.contains("\"programStarted\"") && line.contains("\"leg\":1,");
        let fell_due_first = self.log.journals.iter().any(|it| {
            it.contains("was not started: ")
                || it.contains("\"rollbackDue\"") && !it.lines().any(is_start)
        });
        if (fell_due_first || self.may_have_cut_a_program_short())
            && requests.first().is_some_and(is_undo)
        {
            found.count("undos of an upgrade that was recorded and never started", 1);
            requests.remove(0);
        }
        requests
    }
}
