//! Installs a release from conda-forge, with micromamba.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Output, Stdio};

use semver::Version;
use serde_json::Value;
use tokio::process::Command;

use super::Project;
use crate::common::cause::error_lines;
use crate::common::redact::Redacted;
use crate::lab::api::{items, text};
use crate::lab::{LabResult, cannot};

async fn run(command: &mut Command) -> LabResult<Output> {
    command.args(["--override-channels", "--channel", "conda-forge"]);
    command.stdin(Stdio::null()).kill_on_drop(true).output().await.map_err(cannot("run micromamba"))
}

pub async fn install(
    micromamba: &Path,
    project: Project,
    version: &Version,
    folder: &Path,
) -> LabResult {
    tracing::info!("installing {project} {version} from conda-forge, in {}", folder.display());
    let mut create = Command::new(micromamba);
    create.args(["create", "--quiet", "--yes", "--prefix"]).arg(folder);
    let output = run(create.arg(format!("{}=={version}", project.package()))).await?;
    if output.status.success() {
        return Ok(());
    }
    let mut others = available_versions(micromamba, project).await;
    let problem = if others.remove(version) || others.is_empty() {
        let said = error_lines(&Redacted::new(String::from_utf8_lossy(&output.stderr)));
        format!("micromamba could not install {project} {version} ({said})")
    } else {
        format!("conda-forge has no {project} {version}")
    };
    let others = Vec::from_iter(others.iter().rev().map(Version::to_string)).join(", ");
    let choice =
        if others.is_empty() { "another version".to_owned() } else { format!("one of {others}") };
    Err(format!("{problem}: name {choice}, or a folder with your own build"))
}

/// Empty if that cannot be found out.
async fn available_versions(micromamba: &Path, project: Project) -> BTreeSet<Version> {
    let output = run(Command::new(micromamba).args(["search", "--json", project.package()])).await;
    let found = output.ok().and_then(|output| serde_json::from_slice::<Value>(&output.stdout).ok());
    let packages = found.iter().flat_map(|found| items(&found["result"]["pkgs"]));
    packages.filter_map(|package| text(&package["version"]).parse().ok()).collect()
}
