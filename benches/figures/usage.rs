//! The time and the memory that a program takes, by GNU time.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use crate::lab::{Result, checked};

pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mebibytes: f64,
    pub output: String,
}

/// Runs in `folder`, with the kubeconfig there. It must succeed, or exit with a code of `also`.
pub async fn of(folder: &Path, program: &Path, arguments: &[&str], also: &[i32]) -> Result<Usage> {
    let mut command = tokio::process::Command::new("/usr/bin/time");
    command
        .args(["--quiet", "--format=%M %U %S", "--output=usage"])
        .arg(program)
        .args(arguments)
        .current_dir(folder);
    command
        .env("KUBECONFIG", "kubeconfig")
        .env("HOME", folder)
        .env("OC_ENABLE_CMD_UPGRADE_STATUS", "true");
    let started = Instant::now();
    let output = command.stdin(Stdio::null()).output().await?;
    let seconds = started.elapsed().as_secs_f64();
    let output = match output.status.code().filter(|code| also.contains(code)) {
        Some(_) => String::from_utf8_lossy(&output.stderr).into_owned(),
        None => checked(output)?,
    };
    let usage = fs::read_to_string(folder.join("usage"))?;
    let [kibibytes, user, system] =
        Vec::from_iter(usage.split_whitespace().filter_map(|it| it.parse::<f64>().ok()))[..]
    else {
        return Err(format!("GNU time wrote {usage}").into());
    };
    Ok(Usage { seconds, cpu_seconds: user + system, peak_mebibytes: kibibytes / 1024.0, output })
}
