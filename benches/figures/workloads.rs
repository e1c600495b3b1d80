//! A drill of 2,000 Deployments in 20 namespaces, with 256 open files. This plays their controllers.

use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use upheaval::cluster::objects::Collection;
use upheaval::cluster::read;
use upheaval::supervisor::write;

use crate::lab::{BINARY, Lab, Result};
use crate::pods::App;

const NAMESPACES: usize = 20;
const WORKLOADS: usize = 2000;

/// Gives each Deployment that has changed its pod, until it is dropped.
async fn control(lab: &Lab, apps: &[App<'_>]) -> Result {
    let tags = RefCell::new(vec!["old"; apps.len()]);
    let reconcile = async |mut object: Value| -> Result {
        let index: usize = object["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .trim_start_matches("app")
            .parse()?;
        let is_new = object["spec"]["template"]["spec"]["containers"][0]["image"]
            == "registry.example/app:new";
        let (app, wanted) = (&apps[index], if is_new { "new" } else { "old" });
        let had = std::mem::replace(&mut tags.borrow_mut()[index], wanted);
        if had != wanted {
            app.replace_pods(0..1, Some(had), wanted).await?;
        }
        object["status"]["observedGeneration"] = object["metadata"]["generation"].clone();
        (object["apiVersion"], object["kind"]) = (json!("apps/v1"), json!("Deployment"));
        let call =
            Collection::DEPLOYMENTS.within(&app.namespace).replace_status(&app.name, &object);
        // One that has changed meanwhile is seen again in the next pass.
        lab.admin
            .call::<Value>(call)
            .await
            .map(drop)
            .or_else(|it| if it.is_conflict() { Ok(()) } else { Err(it.into()) })
    };
    loop {
        let changed = |it: Value| {
            (it["status"]["observedGeneration"] != it["metadata"]["generation"]).then_some(it)
        };
        let changed = read::filter_map(&lab.admin, &Collection::DEPLOYMENTS, changed).await?;
        stream::iter(changed).map(&reconcile).buffer_unordered(8).try_collect::<()>().await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

pub async fn measure() -> Result {
    let lab = Lab::start().await?;
    let app = |index| App {
        lab: &lab,
        namespace: format!("team-{}", index % NAMESPACES),
        name: format!("app{index}"),
        size: 1,
    };
    let apps = Vec::from_iter((0..WORKLOADS).map(app));
    for app in apps.iter().take(NAMESPACES) {
        write::ensure_namespace(&lab.admin, &app.namespace).await?;
    }
    stream::iter(&apps).map(App::create).buffer_unordered(16).try_collect::<()>().await?;
    let entries = String::from_iter(apps.iter().map(|it| format!("    - {}\n", it.entry())));
    fs::write(
        lab.path("drill.yaml"),
        format!(
            "name: many\nrollback: {{at: 50%}}\nupgrade:\n  settle: 1s\n  workloads:\n{entries}"
        ),
    )?;

    let (began, arguments) =
        (Timestamp::now(), ["--nofile=256", BINARY, "run", "drill.yaml", "--yes", "--out", "out"]);
    let used = tokio::select! {
        used = lab.measure(Path::new("prlimit"), &arguments) => used?,
        ended = control(&lab, &apps) => return ended,
    };
    let run = upheaval::journal::storage::replay_file(&lab.path("out/journal.jsonl"))?
        .ok_or("there is no journal")?;
    let first = run
        .rounds
        .first()
        .and_then(|it| it.request_legs().next())
        .ok_or("nothing was requested")?;
    let start = first.request.requested_at.duration_since(began).as_secs_f64();
    println!(
        "{WORKLOADS} workloads: the first request after {start:.1} s; {:.1} MiB; {:.0} s of CPU in {:.0} s",
        used.peak_mebibytes, used.cpu_seconds, used.seconds
    );
    Ok(())
}
