//! The figures in docs/figures.md, each measured beside its yardstick.
//!
//! `cargo bench -- [NAME...]` runs those named, or all. It needs GNU time and `UPHEAVAL_TEST_DATA`.

mod all_checks;
#[path = "../../tests/common/control_plane.rs"]
mod control_plane;
mod files;
mod lab;
#[path = "../../tests/common/large_files.rs"]
mod large_files;
mod latency;
mod local_lab;
mod nodes;
mod objects;
mod pods;
mod poller;
mod simulation;
mod status;
mod track;
mod traffic;
mod usage;
mod workloads;

use lab::Result;

const NAMES: [&str; 11] = [
    "simulation",
    "files",
    "latency",
    "status",
    "nodes",
    "pods",
    "workloads",
    "objects",
    "track",
    "traffic",
    "lab",
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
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
            "simulation" => simulation::measure().await?,
            "files" => files::measure().await?,
            "latency" => latency::measure().await?,
            "status" => status::measure().await?,
            "nodes" => nodes::measure().await?,
            "pods" => pods::measure().await?,
            "workloads" => workloads::measure().await?,
            "objects" => objects::measure().await?,
            "track" => track::measure().await?,
            "lab" => local_lab::measure().await?,
            _ => traffic::measure().await?,
        }
    }
    Ok(())
}
