//! `upheaval status`: where an upgrade stands, from whatever is known of the cluster.

use std::collections::BTreeMap;

use serde_json::json;

use super::{json::Operator, layout, layout::Text, live::live, words};
use crate::drill::{
    health::{self, Problem},
    objects::{ARBITER_ROLE, HistoryEntry, Node, Pool, Release},
    quorum::{self, Hold, Own},
    release,
    snapshot::{Snapshot, Source},
    state::{Component, Inventory, Lag, Progress, Run},
    text::{clip_to, some_of},
    time::stamp,
    topology::Topology,
};

pub struct Status<'a> {
    snapshot: &'a Snapshot,
    /// The run that has not ended, from its checkpoint.
    drill: Option<Run>,
    /// Why the checkpoint cannot be read.
    drill_problem: Option<String>,
    components: Vec<Component>,
    /// The drill's, or else one taken just now.
    inventory: Inventory,
    problems: Vec<Problem>,
}

impl<'a> Status<'a> {
    pub fn new(snapshot: &'a Snapshot, drill: Result<Option<Run>, String>) -> Self {
        let mut components = release::current_components(snapshot);
        if snapshot.version().is_none() {
            // With no target to judge them against, none is behind.
            components.iter_mut().for_each(|it| (it.lag, it.updating) = (None, false));
        }
        let drill_problem = drill.as_ref().err().cloned();
        let drill = drill.ok().flatten().filter(|run| run.ended.is_none());
        let stored = drill.as_ref().and_then(Run::current).and_then(|it| it.plan.inventory.clone());
        let inventory = stored.unwrap_or_else(|| health::inventory::take(snapshot, true));
        // Its workloads are not read here.
        let inventory = Inventory { workloads: BTreeMap::new(), ..inventory };
        let problems = health::problems(snapshot, &inventory, &BTreeMap::new());
        Self { snapshot, drill, drill_problem, components, inventory, problems }
    }

    fn history(&self, index: usize) -> Option<&HistoryEntry> {
        self.snapshot.version()?.status.history.get(index)
    }

    fn desired(&self) -> Option<&Release> {
        self.snapshot.version().map(|version| &version.status.desired)
    }

    fn upgrading(&self) -> bool {
        self.history(0).is_some_and(|entry| !entry.completed())
    }

    fn progress(&self) -> Option<Progress> {
        let before = self.history(1).map(|entry| entry.release.clone()).unwrap_or_default();
        release::progress(&self.components, &before, self.desired()?)
    }

    fn headline(&self) -> String {
        let Some(desired) = self.desired() else {
            return "No ClusterVersion was found, so there is no upgrade to show".to_owned();
        };
        let to = desired.label();
        let state = match (self.history(0), self.history(1).map(|entry| entry.release.label())) {
            (None, _) => return format!("The cluster has no history yet, and wants {to}"),
            (Some(now), _) if now.completed() => format!("At {to}"),
            (_, None) => format!("Installing {to}"),
            (_, Some(from)) if from == to => format!("Moving to another image of {to}"),
            (_, Some(from)) => format!("Moving from {from} to {to}"),
        };
        let since = self
            .history(0)
            .and_then(|now| if now.completed() { now.completion_time } else { now.started_time });
        state + &since.map(|since| format!(" since {}", stamp(since))).unwrap_or_default()
    }

    /// What the ClusterVersion itself finds wrong.
    fn complaints(&self) -> Vec<String> {
        let Some(version) = self.snapshot.version() else { return Vec::new() };
        let bad = [
            ("ReleaseAccepted", false),
            ("Invalid", true),
            ("Failing", true),
            ("Available", false),
        ];
        let found = bad.iter().filter_map(|(kind, bad)| version.status.conditions.when(kind, *bad));
        found.map(|it| format!("{}={}: {}", it.kind, it.status, it.words())).collect()
    }

    /// What the rule of health finds wrong, and the tables do not show. What was not read is not missing.
    fn health(&self) -> Vec<String> {
        let all_read = self.snapshot.troubles().next().is_none();
        let shown = |it: &&Problem| match it {
            Problem::Operator { .. } | Problem::Pool(..) => false,
            it => all_read || !it.is_a_loss(),
        };
        self.problems.iter().filter(shown).map(Problem::to_string).collect()
    }

    fn waiting_for(&self) -> Vec<String> {
        let busy = |it: &&Component| it.lag.is_some() || it.counted && it.progressing == Some(true);
        let lagging = self.components.iter().filter(|_| self.upgrading()).filter(busy);
        let (active, queued): (Vec<_>, Vec<_>) = lagging.partition(|it| !it.message.is_empty());
        // The table has their messages.
        let active = active.into_iter().map(|it| Component {
            message: String::new(),
            lag: it.lag.clone().or(Some(Lag::Progressing)),
            ..it.clone()
        });
        let queued: Vec<_> = queued.into_iter().map(|it| it.name.clone()).collect();
        let queued =
            (!queued.is_empty()).then(|| format!("not begun: {}", some_of(&queued, 3, ", ")));
        let pools = self
            .problems
            .iter()
            .filter(|it| matches!(it, Problem::Pool(..)))
            .map(Problem::to_string);
        active.map(|it| it.to_string()).chain(queued).chain(pools).collect()
    }

    fn masters(&self) -> Vec<(&Node, Result<(), Hold>)> {
        let round = self.drill.as_ref().and_then(Run::current);
        let reboot = round.and_then(|round| round.reboot_in_flight());
        let own = Own { unfinished: reboot.map(|it| it.intent.node.as_str()), ..Own::default() };
        let nodes = Topology::of(self.snapshot).nodes.into_iter();
        let masters = nodes.filter(|node| node.is_master() || !node.has_role(ARBITER_ROLE));
        masters
            .map(|node| (node, quorum::may_reboot(self.snapshot, &self.inventory, own, node)))
            .collect()
    }

    /// What a drill would weigh here, and that could not be read or was not among the files.
    fn unknown(&self) -> Vec<String> {
        let openshift = self.snapshot.version().is_some() || !self.components.is_empty();
        let mut wanted = health::sources::watched(openshift, None, self.snapshot);
        // Without the API servers' pods the masters stand for them, and OpenShift keeps etcd's elsewhere.
        let optional = |it: &Source| {
            matches!(it, Source::ApiServerPods | Source::Node(_))
                || openshift && *it == Source::EtcdPods
        };
        wanted.retain(|source| !self.snapshot.has_read(source) && !optional(source));
        wanted.sort_by_key(|source| matches!(source, Source::Role(_)));
        wanted.dedup_by_key(|source| source.to_string());
        wanted.retain(|source| self.snapshot.troubles().all(|(troubled, _)| troubled != source));
        let mut troubles = BTreeMap::<_, Vec<_>>::new();
        for (source, trouble) in self.snapshot.troubles() {
            troubles.entry(&trouble.message).or_default().push(source.to_string());
        }
        let troubles = troubles.into_iter().map(|(why, mut sources)| {
            sources.dedup();
            format!("{} ({why})", some_of(&sources, 3, ", "))
        });
        let mut unknown: Vec<_> = wanted.iter().map(Source::to_string).chain(troubles).collect();
        unknown.extend(self.drill_problem.clone());
        unknown
    }

    pub fn text(&self) -> String {
        let mut text = Text::default();
        text.paragraph(&self.headline());
        if !self.components.is_empty() {
            let tally = |bad: fn(&&Component) -> bool| self.components.iter().filter(bad).count();
            let unavailable = tally(|it| it.available == Some(false));
            let degraded = tally(|it| it.degraded == Some(true));
            let updated = self.progress().map_or_else(|| "no percentage".into(), words::progress);
            text.fact(
                "Operators",
                &format!("{updated}, {unavailable} unavailable, {degraded} degraded"),
            );
        }
        let brief = |lines: Vec<String>| lines.into_iter().map(|line| clip_to(&line, 340));
        text.facts("Problems", brief(self.complaints()));
        text.facts("Health", brief(self.health()));
        text.facts("Waiting for", brief(self.waiting_for()));
        text.facts("Drill", self.drill.as_ref().map(drill_lines).unwrap_or_default());
        let unknown = self.unknown();
        text.facts("Not known", (!unknown.is_empty()).then(|| unknown.join(", ")));
        self.master_table(&mut text, unknown.is_empty());
        self.pool_table(&mut text);
        if !self.components.is_empty() {
            text.blank();
            let aged = self.upgrading() && self.progress().is_some();
            text.components("operator", aged, self.components.iter());
        }
        text.finish()
    }

    fn master_table(&self, text: &mut Text, all_known: bool) {
        let row = |(node, verdict): (&Node, Result<(), Hold>)| {
            let (answer, why) = match verdict {
                Ok(()) if all_known => ("yes", String::new()),
                Ok(()) => ("yes, by what is known", String::new()),
                Err(hold) => ("no", hold.to_string()),
            };
            let ready = if node.ready() { "True" } else { "False" };
            ([node.name(), ready, answer].map(str::to_owned).into(), why)
        };
        let mut rows: Vec<_> = self.masters().into_iter().map(row).collect();
        if rows.is_empty() {
            return;
        }
        // One reason for all is said once, under the last.
        if let [others @ .., (_, last)] = rows.as_mut_slice()
            && !others.is_empty()
            && !last.is_empty()
            && others.iter().all(|(_, why)| why == last)
        {
            others.iter_mut().for_each(|(_, why)| why.clear());
            last.insert_str(0, "for each: ");
        }
        text.blank();
        text.table(&["MASTER", "READY", "COULD BE REBOOTED NOW"], rows);
    }

    fn pool_table(&self, text: &mut Text) {
        let row = |pool: &Pool| {
            let nodes =
                format!("{} of {}", pool.status.updated_machine_count, pool.status.machine_count);
            (vec![pool.metadata.name.clone(), nodes, pool_state(pool).to_owned()], String::new())
        };
        let rows: Vec<_> = self.snapshot.pools().map(row).collect();
        if !rows.is_empty() {
            text.blank();
            text.table(&["POOL", "UPDATED", "STATE"], rows);
        }
    }

    pub fn json(&self) -> String {
        let pool = |pool: &Pool| {
            json!({
                "name": pool.metadata.name,
                "state": pool_state(pool),
                "updated": pool.status.updated_machine_count,
                "total": pool.status.machine_count,
            })
        };
        let master = |(node, verdict): (&Node, Result<(), Hold>)| {
            let hold =
                verdict.err().map(|it| json!({"reason": it.reason(), "message": it.to_string()}));
            json!({"name": node.name(), "ready": node.ready(), "hold": hold})
        };
        let drill = |run: &Run| {
            json!({
                "name": run.header.name,
                "round": run.rounds.last().map(|round| round.plan.number),
                "phase": run.phase().to_string(),
                "paused": run.paused,
            })
        };
        layout::json(&json!({
            "version": self.desired().map(Release::label),
            "upgrading": self.upgrading(),
            "progress": self.progress(),
            "problems": self.complaints(),
            "health": self.health(),
            "waitingFor": self.waiting_for(),
            "operators": self.components.iter().map(Operator::from).collect::<Vec<_>>(),
            "pools": self.snapshot.pools().map(pool).collect::<Vec<_>>(),
            "masters": self.masters().into_iter().map(master).collect::<Vec<_>>(),
            "drill": self.drill.as_ref().map(drill),
            "unknown": self.unknown(),
        }))
    }
}

fn pool_state(pool: &Pool) -> &'static str {
    match pool.updating() {
        _ if pool.spec.paused => "paused",
        _ if pool.status.conditions.is_true("Degraded") => "degraded",
        Some(_) => "updating",
        None => "updated",
    }
}

/// A checkpoint keeps the peak of the progress and not its present value, so that is left out.
fn drill_lines(run: &Run) -> Vec<String> {
    let mut run = run.clone();
    run.rounds.iter_mut().for_each(|round| round.progress.clear());
    let mut lines = live(&run);
    lines.push(format!("as of its last checkpoint, at {}", stamp(run.last_entry)));
    lines
}
