//! What OpenShift's etcd operator reports.

use super::{DisruptionBudget, ETCD_BUDGET, ETCD_STATUS, Etcd, EtcdStatus};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::journal::{EtcdProblem, Inventory};

/// The names under which an inventory records that the Etcd object and the budget existed.
const STATUS: &str = "status";
const BUDGET: &str = "budget";

pub fn existing_report_names(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let reports = [(STATUS, &ETCD_STATUS), (BUDGET, &ETCD_BUDGET)].into_iter();
    reports.filter_map(|(name, source)| snapshot.metadata(source).next().map(|_| name.to_owned()))
}

pub fn problems(snapshot: &Snapshot, inventory: &Inventory) -> Vec<EtcdProblem> {
    let gone = |name, source: &Source| {
        inventory.etcd_reports.contains(name).then(|| EtcdProblem::ReportGone(source.to_string()))
    };
    let (members, restart) = match snapshot.first_object::<Etcd>(&ETCD_STATUS) {
        Some(etcd) => {
            (why_degraded(&etcd.status).map(EtcdProblem::Degraded), why_restarting(&etcd.status))
        }
        None => (gone(STATUS, &ETCD_STATUS), None),
    };
    let budget = match snapshot.first_object::<DisruptionBudget>(&ETCD_BUDGET) {
        Some(budget) => {
            (budget.status.disruptions_allowed < 1).then_some(EtcdProblem::NoDisruptionAllowed)
        }
        None => gone(BUDGET, &ETCD_BUDGET),
    };
    [members, restart.map(EtcdProblem::Updating), budget].into_iter().flatten().collect()
}

fn why_degraded(EtcdStatus { conditions, .. }: &EtcdStatus) -> Option<String> {
    match conditions.get("EtcdMembersDegraded") {
        None => Some("it does not report on its members".to_owned()),
        Some(members) if members.status != "False" => Some(members.describe()),
        Some(_) => conditions
            .is_true("EtcdMembersControllerDegraded")
            .then(|| "its report on its members is out of date".to_owned()),
    }
}

fn why_restarting(status: &EtcdStatus) -> Option<String> {
    match status.node_statuses.iter().find(|node| node.target_revision > node.current_revision) {
        Some(node) => {
            Some(format!("{} is getting revision {}", node.node_name, node.target_revision))
        }
        None => Some(status.conditions.with_status("NodeInstallerProgressing", true)?.describe()),
    }
}
