//! A drill: what is upgraded, what goes wrong meanwhile, and what is checked.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::Schedule;
use crate::checks::ConfiguredCheck;
use crate::cluster::objects::{NamespaceSet, OWN_NAMESPACE};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{DrillSettings, InvalidValue, TimeWindow, program_name};
use crate::faults::ConfiguredFault;
use crate::journal::{CheckId, CheckResult, RoundPlan, Verdict};
use crate::targets::{CheckTestNames, Target, UpgradePrograms, UpgradeScope};

const FAULTS_ALONE_CHECKS: CheckTestNames = CheckTestNames {
    accepted: "[upheaval] The faults begin",
    completed: "[upheaval] The faults run for their duration",
    timely: "",
    pools: "",
    settled: "[upheaval] The cluster is whole after the faults",
};

/// It holds no invalid value. Its `settings` can be reached directly, as in `drill.upgrade`.
#[derive(Clone, derive_more::Deref)]
pub struct Drill {
    #[deref]
    pub settings: DrillSettings,
    /// `None` in a drill of faults alone.
    pub target: Option<Arc<dyn Target>>,
    pub faults: Vec<ConfiguredFault>,
    pub checks: Vec<ConfiguredCheck>,
    /// The kinds in `skipChecks`.
    pub skipped_checks: Vec<&'static str>,
    /// The drill file's folder. The target's programs run there.
    pub folder: PathBuf,
    /// Set in a replay.
    pub schedule: Option<Schedule>,
}

impl Drill {
    /// How many rounds one pass of the drill has.
    pub fn hops(&self) -> usize {
        self.target.as_ref().map_or(1, |target| target.hops())
    }

    pub fn upgrades_platform(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.kind().upgrades_platform)
    }

    /// With nothing upgraded, all of the platform has to be as it was, too.
    pub fn judges_whole_platform(&self) -> bool {
        self.target.as_ref().is_none_or(|target| target.kind().upgrades_platform)
    }

    pub fn upgrade_programs(&self) -> Option<&dyn UpgradePrograms> {
        self.target.as_ref()?.programs()
    }

    pub fn target_sources(&self, known: &Snapshot) -> Vec<Source> {
        self.target.iter().flat_map(|target| target.sources(known)).collect()
    }

    pub fn missing_for_rollback(&self) -> Option<InvalidValue> {
        self.target.as_ref()?.rollback_config_error()
    }

    /// The subject of its Kubernetes Events, unless that is our Lease.
    pub fn event_subject(&self) -> Option<[&'static str; 4]> {
        self.target.as_ref()?.kind().event_subject
    }

    /// The entries of `checks` in the drill file, and the checks that it has by default.
    pub fn observing_checks(&self) -> impl Iterator<Item = &ConfiguredCheck> {
        self.checks.iter().filter(|check| check.kind.is_listed)
    }

    /// Faults alone upgrade nothing, and so have no namespaces but those of their checks.
    pub fn upgrade_scope(&self, plan: &RoundPlan) -> UpgradeScope {
        let none = || UpgradeScope::within(NamespaceSet::Named(BTreeSet::new()));
        let mut scope = self.target.as_ref().map_or_else(none, |target| target.scope(plan));
        if let NamespaceSet::Named(names) = &mut scope.namespaces {
            names.extend(
                self.checks.iter().filter_map(|check| check.kind.namespace).map(str::to_owned),
            );
        }
        scope
    }

    pub fn check_names(&self) -> &'static CheckTestNames {
        self.target.as_ref().map_or(&FAULTS_ALONE_CHECKS, |target| &target.kind().check_names)
    }

    /// One for each hop of each pass. `None` if it repeats for ever.
    pub fn planned_rounds(&self) -> Option<u64> {
        let passes = self.repeat.as_ref().map_or(Some(1), |repeat| repeat.times)?;
        Some(passes.saturating_mul(self.hops() as u64))
    }

    /// The drill that makes this schedule, and nothing else.
    pub fn replaying(mut self, schedule: Schedule) -> Self {
        self.faults.retain(|fault| schedule.faults.iter().any(|entry| entry.name == fault.name));
        self.faults.iter_mut().for_each(|fault| fault.schedule.during.clear());
        if let Some(at) = &schedule.rollback_at {
            self.settings.rollback.get_or_insert_default().at = Some(at.clone());
        }
        // `repeat` stays for its windows, which say when the cluster may be disturbed.
        if let Some(repeat) = &mut self.settings.repeat {
            repeat.times = Some(1);
        }
        Self { schedule: Some(schedule), ..self }
    }

    /// The result of one of the checks that every drill has.
    pub fn check_result(
        &self,
        id: CheckId,
        result: Verdict,
        message: impl AsRef<str>,
    ) -> CheckResult {
        let of_target = self.check_names();
        let name = match id {
            CheckId::Accepted => of_target.accepted,
            CheckId::Completed => of_target.completed,
            CheckId::Timely => of_target.timely,
            CheckId::Pools => of_target.pools,
            CheckId::Settled => of_target.settled,
            CheckId::TargetKept => "[upheaval] Nobody else changes the target",
            CheckId::StateKept => "[upheaval] The cluster's state never goes backwards",
            CheckId::NotCutShort => "[upheaval] The upgrade's program is not cut short",
            CheckId::Access => "[upheaval] The API accepts the drill's credentials",
            _ => "[upheaval] The cluster is fit for the next round",
        };
        CheckResult::new(id, name, result, message)
    }

    /// What has to be said after a preflight in place of "nothing was touched", if anything. We cannot
    /// know what the user's own programs do.
    pub fn describe_tried_programs(&self) -> Option<String> {
        let checks =
            self.checks.iter().filter_map(|configured| configured.check.program_in_preflight());
        let asks_who_leads =
            self.faults.iter().any(|fault| fault.action.victim_selector().needs_etcd_leader());
        let names = checks.chain(self.etcd_leader().filter(|_| asks_who_leads)).map(program_name);
        let programs = Vec::from_iter(BTreeSet::from_iter(names)).join(", ");
        (!programs.is_empty()).then(|| {
            format!("upheaval changed nothing itself, but it ran your programs: {programs}")
        })
    }

    /// `repeat.windows`.
    pub fn repeat_windows(&self) -> &[TimeWindow] {
        self.repeat.as_ref().map_or(&[], |repeat| &repeat.windows)
    }

    pub fn pod_namespaces(&self) -> BTreeSet<&str> {
        self.faults.iter().filter_map(|fault| Some(fault.node_pod()?.namespace)).collect()
    }

    pub fn event_namespace(&self) -> &'static str {
        self.event_subject().map_or(OWN_NAMESPACE, |[_, _, namespace, _]| namespace)
    }
}
