//! `upheaval status`: where an upgrade stands, from whatever is known of the cluster.

use std::collections::BTreeMap;

use serde_json::json;

use crate::cluster::objects::Node;
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::text::{join_first, truncate_to};
use crate::common::time::format_time;
use crate::health;
use crate::health::guard::{self, Footprint, GuardContext};
use crate::health::hold::Hold;
use crate::health::topology::Topology;
use crate::health::workloads::WORKLOAD;
use crate::journal::{
    ComponentStatus, HealthProblem, Inventory, ObjectProblem, PendingReason, Progress, Release, Run,
};
use crate::platforms;
use crate::platforms::openshift::pools::POOL;
use crate::platforms::openshift::{
    API_SERVER_BUDGET, ARBITER_ROLE, HistoryEntry, MachineConfigPool, OpenShift,
};
use crate::report::drill_status::{is_lease_renewed, status_lines};
use crate::report::json::Operator;
use crate::report::layout::TextLayout;
use crate::report::round_view::ComponentCondition;
use crate::report::{layout, wording};
use crate::targets::release::operators;

pub struct StatusReport<'a> {
    snapshot: &'a Snapshot,
    /// The unfinished run, if there is one, replayed from its checkpoint.
    drill: Option<Run>,
    /// Why the checkpoint cannot be read.
    drill_problem: Option<String>,
    components: Vec<ComponentStatus>,
    /// The inventory of the drill's current round, or else one taken just now.
    inventory: Inventory,
    problems: Vec<HealthProblem>,
}

impl<'a> StatusReport<'a> {
    pub const NOTHING_SAVED: &'static str = "the files hold no ClusterVersion, operator, pool or node: \
        save them with `oc get clusterversion,clusteroperators,machineconfigpools,nodes -o yaml`";

    pub fn new(snapshot: &'a Snapshot, drill: Result<Option<Run>, String>) -> Self {
        let mut components = operators::current_operator_statuses(snapshot);
        if snapshot.cluster_version().is_none() {
            // Without a ClusterVersion there is no target, so no operator is behind.
            for component in &mut components {
                component.pending = None;
                component.updating = false;
            }
        }
        let drill_problem = drill.as_ref().err().cloned();
        let drill = drill.ok().flatten().filter(|run| run.ended.is_none());
        let round = drill.as_ref().and_then(Run::current_round);
        let stored = round.and_then(|round| round.plan.inventory.clone());
        let mut inventory =
            stored.unwrap_or_else(|| health::inventory::take_full_inventory(snapshot, true));
        inventory.clear_preexisting_problems();
        // `status` does not read the drill's workloads, so they would all seem to be gone.
        inventory.objects.remove(WORKLOAD);
        let problems = health::problems(snapshot, &inventory, &BTreeMap::new());
        Self { snapshot, drill, drill_problem, components, inventory, problems }
    }

    fn history_at(&self, index: usize) -> Option<&HistoryEntry> {
        self.snapshot.cluster_version()?.status.history.get(index)
    }

    fn desired_release(&self) -> Option<&Release> {
        self.snapshot.cluster_version().map(|version| &version.status.desired)
    }

    fn is_upgrading(&self) -> bool {
        self.history_at(0).is_some_and(|entry| !entry.is_completed())
    }

    fn is_rolling_back(&self) -> bool {
        let version = |index| semver::Version::parse(&self.history_at(index)?.release.version).ok();
        self.is_upgrading() && version(0).zip(version(1)).is_some_and(|(to, from)| to < from)
    }

    fn progress(&self) -> Option<Progress> {
        let before = self.history_at(1).map(|entry| entry.release.clone()).unwrap_or_default();
        operators::progress(&self.components, &before, self.desired_release()?)
    }

    fn headline(&self) -> String {
        let Some(desired) = self.desired_release() else {
            return "No ClusterVersion was found, so there is no upgrade to show".to_owned();
        };
        let to = desired.label();
        let state =
            match (self.history_at(0), self.history_at(1).map(|entry| entry.release.label())) {
                (None, _) => return format!("The cluster has no history yet, and wants {to}"),
                (Some(now), _) if now.is_completed() => format!("At {to}"),
                (_, None) => format!("Installing {to}"),
                (_, Some(from)) if from == to => format!("Moving to another image of {to}"),
                (_, Some(from)) => format!("Moving from {from} to {to}"),
            };
        let since = self.history_at(0).and_then(|entry| {
            if entry.is_completed() { entry.completion_time } else { entry.started_time }
        });
        state + &since.map(|since| format!(" since {}", format_time(since))).unwrap_or_default()
    }

    fn version_problems(&self) -> Vec<String> {
        let Some(version) = self.snapshot.cluster_version() else { return Vec::new() };
        let bad = [
            ("ReleaseAccepted", false),
            ("Invalid", true),
            ("Failing", true),
            ("Available", false),
        ];
        let found =
            bad.iter().filter_map(|(kind, bad)| version.status.conditions.with_status(kind, *bad));
        found.map(|bad| format!("{}={}: {}", bad.kind, bad.status, bad.describe())).collect()
    }

    /// The health problems that the tables do not show. After a failed read, nothing is called missing.
    fn health_problems(&self) -> Vec<String> {
        let all_read = self.snapshot.read_errors().next().is_none();
        let shown = |problem: &&HealthProblem| match problem {
            HealthProblem::Object(ObjectProblem { is_loss: false, .. }) => false,
            other => all_read || !other.is_something_gone(),
        };
        self.problems.iter().filter(shown).map(HealthProblem::to_string).collect()
    }

    fn describe_pending(&self) -> Vec<String> {
        let busy = |component: &&ComponentStatus| {
            component.pending.is_some() || component.counted && component.progressing == Some(true)
        };
        let lagging = self.components.iter().filter(|_| self.is_upgrading()).filter(busy);
        let (active, queued): (Vec<_>, Vec<_>) =
            lagging.partition(|component| !component.message.is_empty());
        // The table of operators already shows their messages.
        let active = active.into_iter().map(|component| ComponentStatus {
            message: String::new(),
            pending: component.pending.clone().or(Some(PendingReason::Progressing)),
            ..component.clone()
        });
        let queued = queued.into_iter().map(|component| component.name.clone());
        let queued = wording::labelled_list("not begun", queued, 3);
        let of_pool = |problem: &&HealthProblem| {
            problem.name_if_kind(POOL).is_some() && !problem.is_something_gone()
        };
        let pools = self.problems.iter().filter(of_pool).map(HealthProblem::to_string);
        active.map(|component| component.to_string()).chain(queued).chain(pools).collect()
    }

    fn masters_with_holds(&self) -> Vec<(&Node, Result<(), Hold>)> {
        let round = self.drill.as_ref().and_then(Run::current_round);
        let unfinished =
            round.and_then(|round| round.fault_in_flight()).map(|fault| &*fault.intent.node);
        let own = GuardContext { unfinished, ..GuardContext::default() };
        let Self { snapshot, inventory, .. } = self;
        let ask =
            |node| guard::check_may_go_down(snapshot, inventory, own, node, Footprint::WHOLE_NODE);
        let nodes = Topology::from_snapshot(snapshot).nodes.into_iter();
        let masters =
            nodes.filter(|node| platforms::is_master(node) || !node.has_role(ARBITER_ROLE));
        masters.map(|node| (node, ask(node))).collect()
    }

    /// The sources that a drill would need, but that could not be read or were not in the dump.
    fn unread_sources(&self) -> Vec<String> {
        let openshift = self.snapshot.cluster_version().is_some() || !self.components.is_empty();
        let mut wanted = health::sources::control_plane_sources(
            openshift.then_some(&OpenShift as _),
            None,
            self.snapshot,
        );
        // The masters stand in for the API servers' pods, and OpenShift keeps etcd's pods elsewhere.
        let optional = |source: &Source| {
            matches!(source.purpose, SourcePurpose::ApiServerPods | SourcePurpose::SingleNode)
                || *source == *API_SERVER_BUDGET
                || openshift && source.purpose == SourcePurpose::EtcdPods
        };
        wanted.retain(|source| !self.snapshot.has_read(source) && !optional(source));
        wanted.sort_by_key(|source| source.purpose == SourcePurpose::ControlPlaneNodes);
        wanted.dedup_by_key(|source| source.to_string());
        wanted.retain(|source| self.snapshot.read_errors().all(|(failing, _)| failing != source));
        let mut read_errors = BTreeMap::<_, Vec<_>>::new();
        for (source, error) in self.snapshot.read_errors() {
            read_errors.entry(&error.message).or_default().push(source.to_string());
        }
        let read_errors = read_errors.into_iter().map(|(why, mut sources)| {
            sources.dedup();
            format!("{} ({why})", join_first(&sources, 3, ", "))
        });
        let mut unknown: Vec<_> = wanted.iter().map(Source::to_string).chain(read_errors).collect();
        unknown.extend(self.drill_problem.clone());
        unknown
    }

    pub fn text(&self) -> String {
        let mut text = TextLayout::default();
        text.paragraph(&self.headline());
        if !self.components.is_empty() {
            let [unavailable, degraded] = ComponentCondition::UNHEALTHY.map(|condition| {
                self.components.iter().filter(|component| condition.holds(component)).count()
            });
            let mut updated =
                self.progress().map_or("no percentage".into(), wording::describe_progress);
            if self.is_rolling_back() {
                updated = updated.replace("updated", "rolled back");
            }
            let tally = format!("{updated}, {unavailable} unavailable, {degraded} degraded");
            text.fact("Operators", &tally);
        }
        let brief = |lines: Vec<String>| lines.into_iter().map(|line| truncate_to(&line, 340));
        text.facts("Problems", brief(self.version_problems()));
        text.facts("Health", brief(self.health_problems()));
        text.facts("Pending", brief(self.describe_pending()));
        text.facts("Drill", self.drill.iter().flat_map(|run| status_lines(self.snapshot, run)));
        let unknown = self.unread_sources();
        text.facts("Not known", (!unknown.is_empty()).then(|| unknown.join(", ")));
        self.write_master_table(&mut text, unknown.is_empty());
        self.write_pool_table(&mut text);
        if !self.components.is_empty() {
            let aged = self.is_upgrading() && self.progress().is_some();
            let ages = if self.is_rolling_back() { ["old", "new"] } else { ["new", "old"] };
            let operators = self.components.iter().collect();
            text.component_table("operator", aged.then_some(ages), operators);
        }
        text.finish()
    }

    fn write_master_table(&self, text: &mut TextLayout, all_known: bool) {
        let row = |(node, verdict): (&Node, Result<(), Hold>)| {
            let (answer, why) = match verdict {
                Ok(()) if all_known => ("yes", String::new()),
                Ok(()) => ("yes, as far as is known", String::new()),
                Err(hold) => ("no", hold.to_string()),
            };
            let ready = if node.is_ready() { "True" } else { "False" };
            ([node.name(), ready, answer].map(str::to_owned).into(), why)
        };
        let mut rows: Vec<_> = self.masters_with_holds().into_iter().map(row).collect();
        // A reason that all masters share is shown once, under the last row.
        if let [others @ .., (_, last)] = rows.as_mut_slice()
            && !others.is_empty()
            && !last.is_empty()
            && others.iter().all(|(_, why)| why == last)
        {
            others.iter_mut().for_each(|(_, why)| why.clear());
            last.insert_str(0, "for each: ");
        }
        if !rows.is_empty() {
            text.table_with_notes(&["MASTER", "READY", "COULD GO DOWN NOW"], rows);
        }
    }

    fn write_pool_table(&self, text: &mut TextLayout) {
        let row = |pool: &MachineConfigPool| {
            let nodes =
                format!("{} of {}", pool.status.updated_machine_count, pool.status.machine_count);
            vec![pool.metadata.name.clone(), nodes, pool_state(pool).to_owned()]
        };
        let rows: Vec<_> = self.snapshot.machine_config_pools().map(row).collect();
        if !rows.is_empty() {
            text.table(&["POOL", "UPDATED", "STATE"], rows);
        }
    }

    pub fn json(&self) -> String {
        let pool = |pool: &MachineConfigPool| {
            json!({
                "name": pool.metadata.name,
                "state": pool_state(pool),
                "updated": pool.status.updated_machine_count,
                "total": pool.status.machine_count,
            })
        };
        let master = |(node, verdict): (&Node, Result<(), Hold>)| {
            let hold = |hold: Hold| json!({"reason": hold.reason(), "message": hold.to_string()});
            json!({"name": node.name(), "ready": node.is_ready(), "hold": verdict.err().map(hold)})
        };
        let operator = |state| Operator::serialize(state, serde_json::value::Serializer).ok();
        let drill = |run: &Run| {
            json!({
                "name": run.header.name,
                "round": run.rounds.last().map(|round| round.plan.number),
                "phase": run.phase().to_string(),
                "paused": run.paused,
                "rounds": run.totals().rounds,
                "holderAlive": is_lease_renewed(self.snapshot, run),
            })
        };
        layout::json(&json!({
            "version": self.desired_release().map(Release::label),
            "upgrading": self.is_upgrading(),
            "progress": self.progress(),
            "problems": self.version_problems(),
            "health": self.health_problems(),
            "waitingFor": self.describe_pending(),
            "operators": self.components.iter().map(operator).collect::<Vec<_>>(),
            "pools": self.snapshot.machine_config_pools().map(pool).collect::<Vec<_>>(),
            "masters": self.masters_with_holds().into_iter().map(master).collect::<Vec<_>>(),
            "drill": self.drill.as_ref().map(drill),
            "unknown": self.unread_sources(),
        }))
    }
}

fn pool_state(pool: &MachineConfigPool) -> &'static str {
    match pool.describe_update_progress() {
        _ if pool.spec.paused => "paused",
        _ if pool.status.conditions.is_true("Degraded") => "degraded",
        Some(_) => "updating",
        None => "updated",
    }
}
