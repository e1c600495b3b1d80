//! The figures in docs/figures.md, each measured beside its yardstick on a real API server.
//!
//! `cargo bench -- [NAME...]` runs those named, or all. It needs GNU time and `UPHEAVAL_TEST_DATA`.

mod lab;
mod latency;
mod nodes;
mod objects;
mod pods;
mod poller;
mod status;
mod traffic;

use std::time::Instant;
use std::{env, fs};

use lab::{BINARY, Result, mebibytes, percentile};

const NAMES: [&str; 7] = ["simulation", "latency", "status", "nodes", "pods", "objects", "traffic"];

fn simulation() -> Result {
    let (folder, mut seconds) = (tempfile::tempdir()?, Vec::new());
    let drill = concat!(env!("CARGO_MANIFEST_DIR"), "/config/rollback-drill.yaml");
    for _ in 0..5 {
        let (started, mut command) = (Instant::now(), std::process::Command::new(BINARY));
        lab::checked(command.args(["run", drill, "--simulate"]).current_dir(&folder).output()?)?;
        seconds.push(started.elapsed().as_secs_f64());
    }
    println!("the README's drill: {:.2} s, the median of 5", percentile(&mut seconds, 50));
    let size = |path| fs::metadata(path).map(|file| mebibytes(file.len()));
    println!("binary: {:.1} MiB; oc: {:.1} MiB", size(BINARY.into())?, size(lab::tool("oc")?)?);
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let chosen: Vec<_> =
        env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let Some(unknown) = chosen.iter().find(|name| !NAMES.contains(&name.as_str())) {
        return Err(
            format!("there is no figure {unknown}: choose from {}", NAMES.join(", ")).into()
        );
    }
    for name in
        NAMES.into_iter().filter(|name| chosen.is_empty() || chosen.iter().any(|it| it == name))
    {
        println!("\n# {name}");
        match name {
            "simulation" => simulation()?,
            "latency" => latency::measure().await?,
            "status" => status::measure().await?,
            "nodes" => nodes::measure().await?,
            "pods" => pods::measure().await?,
            "objects" => objects::measure().await?,
            _ => traffic::measure().await?,
        }
    }
    Ok(())
}
