//! Keeps each release under its version, so that it is installed once.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use semver::Version;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::{Project, conda, download};
use crate::config::BuildChoice;
use crate::lab::{Build, LabResult, cannot};

/// Written last, so that an installation that was cut short is made again.
const MARKER: &str = "complete";

pub async fn find_or_install(project: Project, choice: &BuildChoice) -> LabResult<Build> {
    match choice {
        BuildChoice::Version(version) => {
            let folder = install(project, version).await?.join("bin");
            Ok(Build { version: version.clone(), folder })
        }
        BuildChoice::Folder(folder) => inspect_own_build(project, folder).await,
    }
}

fn cache_folder() -> LabResult<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = named.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(folder
        .ok_or("there is no folder for the lab's binaries: set XDG_CACHE_HOME")?
        .join("upheaval"))
}

fn missing_program(project: Project, folder: &Path) -> Option<&'static str> {
    project.programs().iter().copied().find(|name| which::which(folder.join(name)).is_err())
}

async fn install(project: Project, version: &Version) -> LabResult<PathBuf> {
    let cache = cache_folder()?;
    let name = format!("{}-{version}", project.package());
    let [from_conda, downloaded] =
        ["conda", "releases"].map(|source| cache.join(source).join(&name));
    let installed = || {
        let mut folders = [&from_conda, &downloaded].into_iter();
        folders.find(|folder| {
            folder.join(MARKER).exists() && missing_program(project, &folder.join("bin")).is_none()
        })
    };
    if let Some(folder) = installed() {
        return Ok(folder.clone());
    }
    let unwritable = |error| {
        format!(
            "cannot write to {}: {error}; set XDG_CACHE_HOME to another folder",
            cache.display()
        )
    };
    let lock = fs::create_dir_all(&cache).and_then(|()| File::create(cache.join("install.lock")));
    let lock = lock.map_err(unwritable)?;
    while matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        sleep(Duration::from_millis(200)).await;
    }
    // Whoever held the lock may have installed it.
    if let Some(folder) = installed() {
        return Ok(folder.clone());
    }

    let micromamba = which::which("micromamba").ok();
    let folder = if micromamba.is_some() { &from_conda } else { &downloaded };
    // Usually it is not there.
    let _ = fs::remove_dir_all(folder);
    let outcome = match micromamba {
        Some(micromamba) => conda::install(&micromamba, project, version, folder).await,
        None => download::install(project, version, folder).await,
    };
    let outcome = outcome.and_then(|()| match missing_program(project, &folder.join("bin")) {
        Some(name) => Err(format!("the release of {project} {version} has no {name}")),
        None => fs::write(folder.join(MARKER), "").map_err(unwritable),
    });
    if outcome.is_err() {
        // Without its marker it is never used, so this only frees the disk.
        let _ = fs::remove_dir_all(folder);
    }
    outcome.map(|()| folder.clone())
}

async fn inspect_own_build(project: Project, folder: &Path) -> LabResult<Build> {
    let shown = folder.display();
    let folder =
        folder.canonicalize().map_err(cannot(format!("open {shown}, the folder for {project}")))?;
    if let Some(name) = missing_program(project, &folder) {
        let all = project.programs().join(", ");
        return Err(format!("{shown} has no executable {name}: name the folder that holds {all}"));
    }
    let program = folder.join(project.programs()[0]);
    let mut command = Command::new(&program);
    let output = command.args(project.version_arguments()).kill_on_drop(true).output();
    let unusable = format!("read the version of {}", program.display());
    let output = timeout(Duration::from_secs(30), output).await.map_err(cannot(&unusable))?;
    let printed = output.map_err(cannot(&unusable))?.stdout;
    let printed = String::from_utf8_lossy(&printed);
    let mut words = printed.split_whitespace();
    let version = words.find_map(|word| Version::parse(word.trim_start_matches('v')).ok());
    let version = version.ok_or("it printed none").map_err(cannot(&unusable))?;
    Ok(Build { version, folder })
}
