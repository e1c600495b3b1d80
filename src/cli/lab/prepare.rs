//! From a drill to a lab that is ready for it. All that can be refused is, before a process starts.

use std::any::Any;
use std::path::{Path, PathBuf};

use tokio::time::Instant;

use crate::cli::command::{CommandError, CommandResult};
use crate::cli::dump;
use crate::common::time::format_duration;
use crate::config::{BuildChoice, ControlPlaneProcess, LabSettings, program_name};
use crate::drill::Drill;
use crate::lab::binaries::{Project, find_or_install};
use crate::lab::{
    Build, Lab, LabFolder, LabSpec, LabUpgrade, MasterRelease, Request, load, send_request,
};
use crate::targets::kubernetes::{KubernetesSettings, KubernetesTarget};

const MAX_REFUSALS_SHOWN: usize = 100;

pub struct PreparedLab {
    spec: LabSpec,
    /// Those of `lab.load`.
    objects: Vec<(String, Box<str>)>,
    skips_refused: bool,
}

async fn find_build(project: Project, choice: &BuildChoice, folder: &Path) -> CommandResult<Build> {
    let choice = match choice {
        BuildChoice::Folder(path) => BuildChoice::Folder(folder.join(path)),
        version => version.clone(),
    };
    find_or_install(project, &choice).await.map_err(CommandError::cluster)
}

/// The rules of upstream's version skew policy.
fn check_versions(
    from: &semver::Version,
    to: &semver::Version,
    emulates: bool,
) -> CommandResult<()> {
    let refusal = if from.major != to.major || from.minor.abs_diff(to.minor) > 1 {
        format!(
            "`upgrade.kubernetes.to`: Kubernetes cannot go from {from} to {to} in one step: name a release of \
             the next minor version, or change `lab.kubernetes`"
        )
    } else if emulates && (to.minor < 32 || to.minor < from.minor) {
        format!(
            "`upgrade.kubernetes.emulate`: {to} cannot emulate {from}; that needs a newer release, and 1.32 or \
             later: remove `emulate`"
        )
    } else {
        return Ok(());
    };
    Err(CommandError::usage(refusal))
}

async fn prepare_upgrade(
    settings: &KubernetesSettings,
    original: &MasterRelease,
    folder: &Path,
) -> CommandResult<LabUpgrade> {
    let mut release = original.clone();
    release.kubernetes = find_build(Project::Kubernetes, &settings.to, folder).await?;
    if let Some(etcd) = &settings.etcd {
        release.etcd = find_build(Project::Etcd, etcd, folder).await?;
    }
    let from = &original.kubernetes.version;
    check_versions(from, &release.kubernetes.version, settings.emulate)?;
    release.flags.extend(settings.flags.by_process());
    let emulating = &ControlPlaneProcess::ALL[1..];
    for process in emulating.iter().filter(|_| settings.emulate) {
        let flags = release.flags.entry(*process).or_default();
        flags.push(format!("--emulated-version={}.{}", from.major, from.minor));
    }
    Ok(LabUpgrade { release, processes: settings.processes() })
}

fn release_names(
    original: &MasterRelease,
    upgraded: &MasterRelease,
    emulates: bool,
) -> [String; 2] {
    let [from, mut to] = [original, upgraded].map(|release| {
        let version = &release.kubernetes.version;
        if original.etcd == upgraded.etcd {
            version.to_string()
        } else {
            format!("{version} with etcd {}", release.etcd.version)
        }
    });
    if emulates {
        let old = &original.kubernetes.version;
        to += &format!(" emulating {}.{}", old.major, old.minor);
    }
    [from, to]
}

fn check_programs(settings: &LabSettings, folder: &Path) -> CommandResult<()> {
    // A command of `setup` may build what follows it.
    let first = settings.setup.first().map(|words| ("lab.setup", words));
    let of_pods = settings.programs.values().map(|words| ("lab.programs", words));
    for (key, words) in first.into_iter().chain(of_pods.filter(|_| first.is_none())) {
        let program = words.first().map_or("", String::as_str);
        let is_provided = program == "helm" && settings.helm.is_some();
        if !is_provided && which::which_in(program, std::env::var_os("PATH"), folder).is_err() {
            let fix = match program {
                "helm" => "install it, or set `lab.helm` to a version",
                path if path.contains('/') => {
                    "check its path, which is relative to the drill file, and its mode"
                }
                _ => "install it, or put it on PATH",
            };
            let name = program_name(words);
            return Err(CommandError::cluster(format!(
                "`{key}` names {name}, which is not an executable file: {fix}"
            )));
        }
    }
    Ok(())
}

fn read_objects(settings: &LabSettings, folder: &Path) -> CommandResult<Vec<(String, Box<str>)>> {
    let paths = Vec::from_iter(settings.load.iter().map(|path| folder.join(path)));
    dump::read_whole(&paths).map_err(|why| CommandError::usage(format!("`lab.load`: {why}")))
}

impl PreparedLab {
    /// Installs what is missing. `with_upgrade` is false if nothing will upgrade the lab.
    pub async fn new(
        drill: &Drill,
        settings: &LabSettings,
        with_upgrade: bool,
    ) -> CommandResult<Self> {
        let folder: PathBuf =
            std::path::absolute(Path::new(".").join(&drill.folder)).map_err(CommandError::usage)?;
        let target = drill.target.as_deref().filter(|_| with_upgrade);
        let target =
            target.and_then(|target| (target as &dyn Any).downcast_ref::<KubernetesTarget>());
        if let Some(KubernetesSettings { to: BuildChoice::Version(to), emulate: true, .. }) =
            target.map(|target| &target.kubernetes)
            && let BuildChoice::Version(from) = &settings.kubernetes
        {
            // Before anything is installed. Otherwise a version that does not exist is the likelier mistake.
            check_versions(from, to, true)?;
        }
        let objects = read_objects(settings, &folder)?;
        check_programs(settings, &folder)?;

        let release = MasterRelease {
            kubernetes: find_build(Project::Kubernetes, &settings.kubernetes, &folder).await?,
            etcd: find_build(Project::Etcd, &settings.etcd, &folder).await?,
            flags: settings.flags.by_process(),
        };
        let mut spec = LabSpec {
            masters: settings.masters,
            workers: settings.workers,
            has_stand_ins: true,
            binds_unschedulable_pods: settings.bind_unschedulable,
            setup: settings.setup.clone(),
            programs: settings.programs.clone(),
            pod_start: settings.pod_start,
            ..LabSpec::servers_only(release, &ControlPlaneProcess::ALL)
        };
        if let Some(target) = target {
            let upgrade = prepare_upgrade(&target.kubernetes, &spec.release, &folder).await?;
            target.release_names.get_or_init(|| {
                release_names(&spec.release, &upgrade.release, target.kubernetes.emulate)
            });
            spec.upgrade = Some(upgrade);
        }
        if let Some(helm) = &settings.helm {
            spec.helm = Some(find_build(Project::Helm, helm, &folder).await?);
        }
        spec.working_folder = folder;
        Ok(Self { spec, objects, skips_refused: settings.skip_refused })
    }

    pub fn spawn(folder: LabFolder) -> CommandResult<Lab> {
        let program = std::env::current_exe().map_err(CommandError::cluster)?;
        Lab::spawn(&program, folder).map_err(CommandError::cluster)
    }

    pub async fn start(self, lab: &Lab) -> CommandResult<()> {
        let began = Instant::now();
        let start = async {
            tracing::info!("starting a lab: {}", self.spec.describe_real_parts());
            let needs_setup = !self.objects.is_empty() || !self.spec.setup.is_empty();
            lab.start(self.spec).await?;
            let refusals = load(&lab.folder, &self.objects, self.skips_refused).await?;
            refusals
                .iter()
                .take(MAX_REFUSALS_SHOWN)
                .for_each(|why| tracing::warn!("left out: {why}"));
            if needs_setup {
                send_request(&lab.folder, &Request::SetUp, |note| tracing::info!("{note}")).await?;
            }
            Ok(())
        };
        start.await.map_err(|why: String| {
            CommandError::cluster(format!("the lab did not start: {why}"))
        })?;
        let kubeconfig = lab.folder.kubeconfig();
        tracing::info!(
            "the lab is ready after {}: {}",
            format_duration(began.elapsed()),
            kubeconfig.display()
        );
        Ok(())
    }
}
