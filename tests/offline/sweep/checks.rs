//! The checks that every drill has: quiet in a world that keeps its promises, and not where a loss is planted.

use serde_json::{Value, json};
use sim_controls::{Mishap, Sim};

use super::case::{Case, Loss};
use super::dice::Dice;
use super::evidence::{Evidence, Findings, items, reported};
use crate::api_checks::call;

const RESTORED: &str = "state-is-restored";
const IDS: [&str; 7] = [
    "writes-survive",
    "reads-are-fresh",
    "watches-are-complete",
    RESTORED,
    "objects-are-writable",
    "no-needless-restarts",
    "capacity-is-kept",
];
const LOSSES: [Loss; 4] = [Loss::ConfigMap, Loss::SecretKey, Loss::OwnedSecret, Loss::OtherTeams];

impl Loss {
    /// As the failure has to name it.
    fn object(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap/default/planted",
            Self::SecretKey => "Secret/default/planted",
            Self::OwnedSecret => "Secret/default/owned",
            Self::OtherTeams => "ConfigMap/kube-system/planted",
        }
    }

    pub fn mishap(self) -> Mishap {
        match self {
            Self::SecretKey => Mishap::EmptyObject(self.object().to_owned()),
            _ => Mishap::DeleteObject(self.object().to_owned()),
        }
    }
}

pub async fn plant_objects(sim: &Sim) {
    for loss in LOSSES {
        let [kind, namespace, name] = Vec::from_iter(loss.object().split('/'))[..] else {
            panic!()
        };
        let owner = json!({"kind": "Operator", "name": "main", "uid": "1", "controller": true});
        let owners = Vec::from_iter((loss == Loss::OwnedSecret).then_some(owner));
        let object = json!({"metadata": {"name": name, "ownerReferences": owners}, "data": {"key": "dmFsdWU="}});
        let path = format!("/api/v1/namespaces/{namespace}/{}s", kind.to_lowercase());
        assert_eq!(call(&sim.admin(), "POST", &path, object).await.0, 201);
    }
}

impl Case {
    /// Half list two of them, and the others have all by default.
    pub fn add_checks(&mut self, dice: &mut Dice) {
        // A replica that passes for a fresh one is just what `consistency` is there to find.
        self.setup.faults.stale_reads = 0.0;
        if dice.chance(0.5) {
            self.setup.namespaces = vec!["default".to_owned()];
            self.drill["checks"] =
                json!([{"kind": "consistency"}, {"kind": "restored", "namespaces": ["default"]}]);
        }
        self.loss = dice.chance(0.3).then(|| dice.pick(&LOSSES));
    }

    /// For a world that may have stale replicas. `writable` is skipped to save time.
    pub fn skip_checks(&mut self) {
        self.drill["skipChecks"] = json!(["consistency", "writable"]);
    }
}

impl Evidence<'_> {
    /// Whether a check may have been unable to look for minutes, or to keep its record for a resume.
    pub fn may_have_blinded_a_check(&self) -> bool {
        let is_long = |it: &std::ops::Range<f64>| {
            (it.end - it.start).is_finite() && it.end - it.start > 100.0
        };
        self.unreadable.iter().any(is_long)
    }

    pub fn has_planted_loss(&self) -> bool {
        self.log.lost.is_some() && self.case.loss != Some(Loss::OtherTeams)
    }

    pub fn check_alarms(&self, report: &Value, found: &mut Findings) {
        let checks = items(&report["rounds"]).iter().flat_map(|round| items(&round["checks"]));
        let is_changed = |it: &(_, Mishap)| {
            matches!(
                it.1,
                Mishap::DeleteWorkload(_) | Mishap::RecreateWorkload(_) | Mishap::PauseWorkload(_)
            )
        };
        let was_meddled_with =
            self.log.meddled.is_some() || self.truth.mishaps.iter().any(is_changed);
        for check in checks.filter(|it| IDS.iter().any(|id| it["id"] == *id)) {
            let is_founded =
                check["id"] == RESTORED && (self.has_planted_loss() || was_meddled_with);
            found.require("alarm", check["result"] != "fail" || is_founded, || check.to_string());
            found.count(
                format!("default checks that were {}", check["result"].as_str().unwrap()),
                1,
            );
        }
    }

    /// A round in which it happened, and that settled, has to name the object.
    pub fn check_loss(&self, report: &Value, found: &mut Findings) {
        let (Some(loss), Some(at)) = (self.case.loss, self.log.lost) else { return };
        let has_it =
            |round: &&Value| (reported(&round["started"])..reported(&round["ended"])).contains(&at);
        let Some(round) = items(&report["rounds"]).iter().find(has_it) else { return };
        let check = items(&round["checks"]).iter().find(|check| check["id"] == RESTORED);
        let is_named =
            check.is_some_and(|check| check["message"].to_string().contains(loss.object()));
        let was_compared = check.is_some_and(|check| check["result"] != "inconclusive");
        let is_right = if self.has_planted_loss() {
            is_named || !was_compared && round["verdict"] != "pass"
        } else {
            !is_named
        };
        found.require("loss", is_right, || format!("{loss:?} at {at}: {check:?}"));
        found.count("planted losses that were named", is_named.into());
    }
}
