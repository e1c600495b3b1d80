//! The `lab` section.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{
    AnyDuration, As, CommandValueType, ControlPlaneProcess, Field, InvalidValue, KeyError,
    NonEmptyText, count, invalid_text, not_empty, parse_image, seconds, text_schema, text_value,
    whole_number, whole_number_schema,
};

/// With these, a process would listen or dial outside loopback.
const NETWORK_FLAGS: [&str; 16] = [
    "bind-address",
    "advertise-address",
    "secure-port",
    "egress-selector-config-file",
    "etcd-servers",
    "etcd-servers-overrides",
    "master",
    "config-file",
    "discovery",
    "discovery-srv",
    "initial-cluster",
    "listen-client-urls",
    "listen-client-http-urls",
    "listen-peer-urls",
    "listen-metrics-urls",
    "initial-advertise-peer-urls",
];

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabSettings {
    /// A version of Kubernetes, or a folder with your own build.
    #[serde(default = "default_kubernetes", with = "As::<BuildText>")]
    pub kubernetes: BuildChoice,
    /// A version of etcd, or a folder with your own build.
    #[serde(default = "version::<3, 4, 16>", with = "As::<BuildText>")]
    pub etcd: BuildChoice,
    /// A version of Helm, or a folder. It is first on the PATH of every program. If left out: your own.
    #[serde(default, with = "As::<Option<BuildText>>")]
    pub helm: Option<BuildChoice>,
    /// 1, 3 or 5.
    #[serde(default = "count::<3>", with = "As::<MasterCount>")]
    pub masters: usize,
    /// With 0, pods run on the masters.
    #[serde(default = "count::<3>", with = "As::<WorkerCount>")]
    pub workers: usize,
    /// More flags for the masters' processes.
    #[serde(default)]
    pub flags: ProcessFlags,
    /// Manifests or dumps, as files or folders. They are applied before `setup`.
    #[serde(default, with = "As::<Vec<NonEmptyText>>")]
    pub load: Vec<String>,
    /// Leaves out the objects of `load` that the lab refuses, and names them. Otherwise it does not start.
    #[serde(default)]
    pub skip_refused: bool,
    /// Binds each pod that the scheduler cannot place to some node.
    #[serde(default)]
    pub bind_unschedulable: bool,
    /// Commands that prepare the lab, each a program and its arguments.
    #[serde(default, with = "As::<Vec<CommandValueType>>")]
    pub setup: Vec<Vec<String>>,
    /// For each image, the program that a container with it runs. Other pods only turn ready.
    #[serde(default, with = "As::<BTreeMap<String, CommandValueType>>")]
    pub programs: BTreeMap<String, Vec<String>>,
    /// How long a pod takes to turn ready, unless its program has a probe.
    #[serde(default = "seconds::<1>", with = "As::<AnyDuration>")]
    pub pod_start: Duration,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct ProcessFlags {
    /// Each like --name=value.
    #[serde(default, with = "As::<Option<Vec<FlagText>>>")]
    etcd: Option<Vec<String>>,
    /// Each like --name=value.
    #[serde(default, with = "As::<Option<Vec<FlagText>>>")]
    kube_apiserver: Option<Vec<String>>,
    /// Each like --name=value.
    #[serde(default, with = "As::<Option<Vec<FlagText>>>")]
    kube_controller_manager: Option<Vec<String>>,
    /// Each like --name=value.
    #[serde(default, with = "As::<Option<Vec<FlagText>>>")]
    kube_scheduler: Option<Vec<String>>,
}

impl ProcessFlags {
    /// Only the processes that the file names.
    pub fn by_process(&self) -> BTreeMap<ControlPlaneProcess, Vec<String>> {
        let lists =
            [&self.etcd, &self.kube_apiserver, &self.kube_controller_manager, &self.kube_scheduler];
        let pairs = ControlPlaneProcess::ALL.into_iter().zip(lists);
        pairs.filter_map(|(process, flags)| Some((process, flags.clone()?))).collect()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum BuildChoice {
    Version(Version),
    /// Relative to the drill file.
    Folder(PathBuf),
}

impl fmt::Display for BuildChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Version(version) => version.fmt(f),
            Self::Folder(folder) => folder.display().fmt(f),
        }
    }
}

fn version<const MAJOR: u64, const MINOR: u64, const PATCH: u64>() -> BuildChoice {
    BuildChoice::Version(Version::new(MAJOR, MINOR, PATCH))
}

pub fn default_kubernetes() -> BuildChoice {
    version::<1, 33, 4>()
}

text_value!(BuildText: BuildChoice, parse_build, ToString::to_string, text_schema());
text_value!(FlagText: String, parse_flag, Clone::clone, text_schema());
text_value!(MasterCount: usize, parse_masters, Clone::clone, whole_number_schema(1, 5));
text_value!(WorkerCount: usize, |text| whole_number(text, 0..=200), Clone::clone, whole_number_schema(0, 200));

pub fn parse_build(text: &str) -> Result<BuildChoice, InvalidValue> {
    let bare = text.trim_start_matches(['v', 'V']);
    if let Ok(version) = bare.parse() {
        return Ok(BuildChoice::Version(version));
    }
    if bare.starts_with(|c: char| c.is_ascii_digit()) && !bare.contains('/') {
        let fix = "write all three numbers, like 1.33.4, or a folder, like ./bin";
        return Err(invalid_text(text, "is not a full version", fix));
    }
    Ok(BuildChoice::Folder(not_empty(text)?.into()))
}

fn parse_flag(text: &str) -> Result<String, InvalidValue> {
    let name = text.split('=').next().unwrap_or_default();
    if !name.starts_with('-') || name.contains(char::is_whitespace) || text.contains('\0') {
        let fix = "write each like --name=value, and quote one that has a comma";
        return Err(invalid_text(text, "is not a flag", fix));
    }
    if NETWORK_FLAGS.contains(&name.trim_start_matches('-').replace('_', "-").as_str()) {
        return Err(invalid_text(name, "is set by the lab, which stays on loopback", "remove it"));
    }
    Ok(text.to_owned())
}

fn parse_masters(text: &str) -> Result<usize, InvalidValue> {
    let count = whole_number(text, 1..=5).ok().filter(|count| count % 2 == 1);
    count.ok_or_else(|| {
        invalid_text(text, "is not a number of masters that a lab can have", "write 1, 3 or 5")
    })
}

impl LabSettings {
    pub(super) fn validate(&self, section: &Field, folder: &Path) -> Result<(), KeyError> {
        for image in self.programs.keys() {
            parse_image(image)
                .map_err(|invalid| section.key("programs").key(image).locate(invalid))?;
        }
        match self.load.iter().position(|path| !folder.join(path).exists()) {
            Some(index) => {
                let fix = "check its path, which is relative to the drill file";
                Err(section.key("load").item(index).locate(invalid_text(
                    &self.load[index],
                    "does not exist",
                    fix,
                )))
            }
            None => Ok(()),
        }
    }
}
