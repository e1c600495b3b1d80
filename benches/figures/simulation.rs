//! How long `--simulate` takes, and how large the binary is.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::lab::{self, BINARY, Result, mebibytes, percentile};
use crate::usage;

async fn median_seconds(folder: &Path, arguments: &[&str]) -> Result<f64> {
    let mut seconds = Vec::new();
    for _ in 0..5 {
        seconds.push(usage::of(folder, Path::new(BINARY), arguments, &[]).await?.seconds);
    }
    Ok(percentile(&mut seconds, 50))
}

fn drill(workloads: usize, stage: &str) -> String {
    let entry = |index| {
        format!(
            "    - {{kind: Deployment, namespace: shop, name: app-{index}, images: {{app: 'app:2'}}{stage}}}\n"
        )
    };
    format!(
        "name: many\nseed: 1\nrollback: {{at: 50%}}\nupgrade:\n  workloads:\n{}",
        String::from_iter((0..workloads).map(entry))
    )
}

pub async fn measure() -> Result {
    let folder = tempfile::tempdir()?;
    println!(
        "the built-in drill: {:.2} s",
        median_seconds(folder.path(), &["run", "--simulate"]).await?
    );
    let arguments = ["run", "drill.yaml", "--simulate"];
    for (order, stage) in [("in turn", ""), ("together", ", stage: 1")] {
        for workloads in [10, 100] {
            fs::write(folder.path().join("drill.yaml"), drill(workloads, stage))?;
            println!(
                "{workloads} workloads, {order}: {:.2} s",
                median_seconds(folder.path(), &arguments).await?
            );
        }
        let mut command = std::process::Command::new(BINARY);
        let mut child = command
            .args(arguments)
            .current_dir(&folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        tokio::time::sleep(Duration::from_millis(300)).await;
        let sent = Instant::now();
        kill_process(Pid::from_child(&child), Signal::TERM)?;
        println!("after SIGTERM: {}, in {:.2} s", child.wait()?, sent.elapsed().as_secs_f64());
    }
    let size = |path| fs::metadata(path).map(|file| mebibytes(file.len()));
    println!("binary: {:.1} MiB; oc: {:.1} MiB", size(BINARY.into())?, size(lab::tool("oc")?)?);
    Ok(())
}
