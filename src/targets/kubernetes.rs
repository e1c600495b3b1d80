//! `upgrade.kubernetes`: a lab's masters go to another release, and back.

use crate::cluster::objects::NamespaceSet;
use crate::targets::UpgradeScope;
use std::sync::OnceLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::track::Tracker;
use super::{
    PreflightInputs, Target, TargetKind, TargetStatus, UpgradePrograms, add_program_status,
};
use crate::cluster::PreflightFindings;
use crate::cluster::objects::Permission;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{
    As, BuildChoice, BuildText, ControlPlaneProcess, DrillSettings, Field, KeyError, ProcessFlags,
};
use crate::journal::{Direction, Release, Round, RoundPlan};
use crate::lab::{MOVE_FLAG, RELEASE_LABEL};

pub static KIND: TargetKind = TargetKind::new::<KubernetesTarget>("kubernetes");

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct KubernetesTarget {
    /// Takes a lab to another release of Kubernetes, in place of `to`.
    pub kubernetes: KubernetesSettings,
    #[serde(skip)]
    static_pods: Tracker,
    /// Before and after. A folder's version is known only once the lab is prepared.
    #[serde(skip)]
    pub release_names: OnceLock<[String; 2]>,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct KubernetesSettings {
    /// A version, or a folder with your own build.
    #[serde(with = "As::<BuildText>")]
    pub to: BuildChoice,
    /// A version of etcd, or a folder. If left out: etcd stays.
    #[serde(default, with = "As::<Option<BuildText>>")]
    pub etcd: Option<BuildChoice>,
    /// The new binaries keep the old version's behaviour, by --emulated-version.
    #[serde(default)]
    pub emulate: bool,
    /// The flags of the new processes. If one is left out: the lab's.
    #[serde(default)]
    pub flags: ProcessFlags,
}

impl KubernetesSettings {
    /// Those that are restarted.
    pub fn processes(&self) -> Vec<ControlPlaneProcess> {
        let etcd = ControlPlaneProcess::Etcd;
        let moves_etcd = self.etcd.is_some() || self.flags.by_process().contains_key(&etcd);
        ControlPlaneProcess::ALL
            .into_iter()
            .filter(|process| *process != etcd || moves_etcd)
            .collect()
    }
}

impl UpgradePrograms for KubernetesSettings {
    fn executables(&self) -> Vec<(&'static str, &str)> {
        Vec::new()
    }

    fn leg_command_line(
        &self,
        direction: Direction,
        _: &DrillSettings,
        _: &RoundPlan,
    ) -> Option<Vec<String>> {
        let release = if direction == Direction::Upgrade { "upgraded" } else { "original" };
        Some(["/proc/self/exe", MOVE_FLAG, release].map(str::to_owned).into())
    }

    fn display_name(&self, direction: Direction) -> String {
        format!(
            "the lab's {}",
            if direction == Direction::Upgrade { "upgrade" } else { "rollback" }
        )
    }

    fn stop_grace(&self) -> Duration {
        Duration::from_secs(5)
    }
}

impl Target for KubernetesTarget {
    fn kind(&self) -> &'static TargetKind {
        &KIND
    }

    fn validate(&mut self, upgrade: &Field) -> Result<(), KeyError> {
        let components = self.kubernetes.processes().into_iter().map(ControlPlaneProcess::name);
        let updated = format!("self.metadata.labels['{RELEASE_LABEL}'] == 'upgraded'");
        self.static_pods =
            Tracker::for_static_pods(components, &updated).map_err(|why| upgrade.locate(why))?;
        Ok(())
    }

    fn needs_lab(&self) -> bool {
        true
    }

    fn describe(&self, _: &DrillSettings, first: &RoundPlan) -> String {
        let (from, to) = (first.from.label(), first.to.label());
        format!(
            "Kubernetes {from} to {to}, a master at a time; progress is {} static pods",
            first.size
        )
    }

    fn sources(&self, known: &Snapshot) -> Vec<Source> {
        self.static_pods.sources(known)
    }

    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }

    fn preflight(&self, inputs: PreflightInputs) -> PreflightFindings {
        // The tracker warns of an upgrade that takes no notice of faults. This one waits for them.
        PreflightFindings { notes: Vec::new(), ..self.static_pods.preflight(inputs) }
    }

    fn plan_round(&self, snapshot: &Snapshot, _: usize) -> RoundPlan {
        let [from, to] = self.release_names.get().cloned().unwrap_or_default().map(Release::named);
        self.static_pods.plan(snapshot, from, to)
    }

    fn scope(&self, _: &RoundPlan) -> UpgradeScope {
        UpgradeScope::within(NamespaceSet::AllButThePlatforms)
    }

    fn status(&self, _: &DrillSettings, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        add_program_status(&self.kubernetes, round, self.static_pods.status(snapshot, round))
    }

    fn programs(&self) -> Option<&dyn UpgradePrograms> {
        Some(&self.kubernetes)
    }

    fn tracker(&self) -> Option<&Tracker> {
        Some(&self.static_pods)
    }
}
