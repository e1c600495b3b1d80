//! What a lab is made of.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::common::text::join_first;
use crate::config::ControlPlaneProcess;

/// On each static pod: `original` or `upgraded`.
pub const RELEASE_LABEL: &str = "upheaval.dev/release";

/// What every lab has in place of a cluster's other parts.
pub const STAND_INS: &str = "Stand-ins take the place of the kubelets, the containers, storage and load balancers. \
    Webhooks and APIServices with no program behind them are not called.";

/// An error is a sentence for the user.
pub type LabResult<T = ()> = Result<T, String>;

/// For `map_err`.
pub(super) fn cannot<E: Display>(what: impl Display) -> impl Fn(E) -> String {
    move |error| format!("cannot {what}: {error}")
}

/// The programs of one release of Kubernetes, etcd or Helm.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub version: semver::Version,
    pub folder: PathBuf,
}

/// What the masters run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MasterRelease {
    pub kubernetes: Build,
    pub etcd: Build,
    /// These follow the lab's own flags, and so override them.
    pub flags: BTreeMap<ControlPlaneProcess, Vec<String>>,
}

impl MasterRelease {
    pub fn build_of(&self, process: ControlPlaneProcess) -> &Build {
        if process == ControlPlaneProcess::Etcd { &self.etcd } else { &self.kubernetes }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LabUpgrade {
    pub release: MasterRelease,
    /// The others are not restarted.
    pub processes: Vec<ControlPlaneProcess>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LabSpec {
    pub release: MasterRelease,
    pub upgrade: Option<LabUpgrade>,
    pub helm: Option<Build>,
    pub masters: usize,
    pub workers: usize,
    /// What each master runs.
    pub processes: Vec<ControlPlaneProcess>,
    /// Without them there are only the masters' processes: no Node, and no pod ever starts.
    pub has_stand_ins: bool,
    pub binds_unschedulable_pods: bool,
    pub setup: Vec<Vec<String>>,
    /// Where `setup` runs, and what the paths in `programs` are relative to.
    pub working_folder: PathBuf,
    /// By image.
    pub programs: BTreeMap<String, Vec<String>>,
    pub pod_start: Duration,
}

impl LabSpec {
    /// One master, and nothing else.
    pub fn servers_only(release: MasterRelease, processes: &[ControlPlaneProcess]) -> Self {
        Self {
            release,
            upgrade: None,
            helm: None,
            masters: 1,
            workers: 0,
            processes: processes.to_vec(),
            has_stand_ins: false,
            binds_unschedulable_pods: false,
            setup: Vec::new(),
            working_folder: PathBuf::new(),
            programs: BTreeMap::new(),
            pod_start: Duration::ZERO,
        }
    }

    pub fn describe_real_parts(&self) -> String {
        let MasterRelease { kubernetes, etcd, .. } = &self.release;
        let masters = if self.masters == 1 { "master" } else { "masters" };
        format!(
            "{} real {masters} with Kubernetes {} and etcd {}",
            self.masters, kubernetes.version, etcd.version
        )
    }

    /// For the plan and the reports.
    pub(super) fn describe(&self) -> String {
        let images = Vec::from_iter(self.programs.keys());
        let programs = (!images.is_empty())
            .then(|| format!(" Real programs run for {}.", join_first(&images, 5, ", ")));
        format!("{}. {STAND_INS}{}", self.describe_real_parts(), programs.unwrap_or_default())
    }

    pub(super) fn oldest_kubernetes(&self) -> &semver::Version {
        (&self.release.kubernetes.version).min(&self.master_release(true).kubernetes.version)
    }

    pub(super) fn master_release(&self, is_upgraded: bool) -> &MasterRelease {
        let upgrade = self.upgrade.as_ref().filter(|_| is_upgraded);
        upgrade.map_or(&self.release, |upgrade| &upgrade.release)
    }
}
