//! `upheaval lab start` and `upheaval lab stop`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Subcommand;

use super::prepare::PreparedLab;
use crate::cli::command::{CommandError, CommandResult, print};
use crate::cli::drill_args::load_lab_file;
use crate::lab::{LabFolder, Request, STAND_INS, send_request};

const STOP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Subcommand)]
pub enum LabCommand {
    /// Start a lab, and leave it running. Its kubeconfig is DIR/kubeconfig
    Start {
        /// A file whose `lab` section describes it
        #[arg(value_name = "DRILL")]
        file: Option<PathBuf>,
        /// For the lab's files. Those of an earlier lab are replaced
        #[arg(long, value_name = "DIR")]
        dir: PathBuf,
    },
    /// End every process of a lab. Its logs stay
    Stop {
        /// The folder that `lab start` was given
        #[arg(long, value_name = "DIR")]
        dir: PathBuf,
    },
}

pub async fn lab(command: LabCommand) -> CommandResult {
    match command {
        LabCommand::Start { file, dir } => start(file.as_deref(), &dir).await,
        LabCommand::Stop { dir } => stop(&dir).await,
    }
}

/// A signal ends this process, and so the lab, until it is detached.
async fn start(file: Option<&Path>, dir: &Path) -> CommandResult {
    let (drill, settings) = load_lab_file(file)?;
    let folder = LabFolder::at(dir).map_err(CommandError::usage)?;
    folder.refusal().map_or(Ok(()), |refusal| Err(CommandError::usage(refusal)))?;
    let prepared = PreparedLab::new(&drill, &settings, false).await?;
    let lab = PreparedLab::spawn(folder.clone())?;
    prepared.start(&lab).await.map_err(|mut failure| {
        if folder.logs().exists() {
            failure.message += &format!("\nIts logs are in {}.", folder.logs().display());
        }
        failure
    })?;
    lab.detach().await.map_err(CommandError::cluster)?;
    let quoted =
        |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let [kubeconfig, dir] = [&folder.kubeconfig(), dir].map(quoted);
    let path = settings.helm.map(|_| format!("  export PATH={}:$PATH\n", quoted(&folder.bin())));
    print(format!(
        "The lab is running. {STAND_INS}\n\nTo use it:\n  export KUBECONFIG={kubeconfig}\n{}\
         To end it:\n  upheaval lab stop --dir {dir}\n",
        path.unwrap_or_default()
    ))?;
    Ok(0)
}

async fn stop(dir: &Path) -> CommandResult {
    let folder = LabFolder::at(dir).map_err(CommandError::usage)?;
    let dir = dir.display();
    if !folder.has_held_a_lab() {
        return Err(CommandError::usage(format!(
            "{dir} holds no lab: give the --dir that `lab start` had"
        )));
    }
    let was_running = folder.is_running();
    let stop = async {
        while folder.is_running() {
            // This fails while the lab is already ending.
            let _ = send_request(&folder, &Request::Stop, |_| {}).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let stuck =
        |_| CommandError::cluster(format!("the lab in {dir} did not end within 1m: try again"));
    tokio::time::timeout(STOP_TIMEOUT, stop).await.map_err(stuck)?;
    let state = if was_running { "has ended" } else { "was not running" };
    print(format!("The lab {state}. Its logs are in {}.\n", folder.logs().display()))?;
    Ok(0)
}
