//! Peak memory of `report` on a long journal, and of reading a dump at its limits.

use std::fs;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::lab::{BINARY, Result, mebibytes};
use crate::usage;

const JOURNAL_BYTES: usize = 85_000_000;

fn outage(index: usize, at: Timestamp) -> Value {
    match index % 2 {
        0 => {
            json!({"event": "outageBegan", "probe": "shop", "from": at, "error": "status 503", "observer": false})
        }
        _ => json!({"event": "outageEnded", "probe": "shop", "to": at, "cause": "unknown"}),
    }
}

fn flapping_operator(index: usize, _: Timestamp) -> Value {
    json!({
        "event": "component", "name": format!("operator-{}", index / 2 % 33), "counted": true, "version": "4.20.1",
        "updated": false, "updating": false, "available": true, "degraded": index.is_multiple_of(2), "progressing": false,
        "message": format!("NodeControllerDegraded: attempt {index} failed"), "lag": null, "since": null,
    })
}

/// A simulated run's journal, up to its first request, and then these entries.
async fn journals(folder: &Path) -> Result {
    usage::of(folder, Path::new(BINARY), &["run", "--simulate", "--out", "out"], &[]).await?;
    let path = folder.join("out/journal.jsonl");
    let whole = fs::read_to_string(&path)?;
    let start = String::from_iter(
        whole.split_inclusive('\n').take_while(|it| !it.contains("\"accepted\"")),
    );
    let last: Value = serde_json::from_str(start.lines().last().unwrap_or_default())?;
    let began: Timestamp = last["at"].as_str().unwrap_or_default().parse()?;
    for (shape, entry) in [
        ("outages", outage as fn(usize, Timestamp) -> Value),
        ("changes of operators", flapping_operator),
    ] {
        let (mut journal, mut at) = (start.clone(), began);
        for index in 0.. {
            at += SignedDuration::from_millis(1234);
            let mut entry = entry(index, at);
            (entry["seq"], entry["at"], entry["round"]) =
                (json!(1000 + index), json!(at), json!(1));
            journal += &format!("{entry}\n");
            if journal.len() >= JOURNAL_BYTES {
                break;
            }
        }
        fs::write(&path, &journal)?;
        let used = usage::of(folder, Path::new(BINARY), &["report", "out"], &[]).await?;
        println!(
            "a journal of {:.0} MiB of {shape}: {:.0} MiB, in {:.1} s",
            mebibytes(journal.len() as u64),
            used.peak_mebibytes,
            used.seconds
        );
    }
    Ok(())
}

async fn dumps(folder: &Path) -> Result {
    let repeated =
        |count: usize, part: &dyn Fn(usize) -> String| String::from_iter((0..count).map(part));
    let list = |items: String| format!("{{\"kind\":\"List\",\"items\":[{items}{{}}]}}");
    let labels = repeated(30, &|key| format!("\"{key:x}\":\"\","));
    let padding = "x".repeat(14);
    let shapes: [(&str, &dyn Fn() -> String); 4] = [
        ("tiny objects, as JSON", &|| {
            list(repeated(4_900_000, &|_| format!("{{\"{padding}{padding}{padding}\":1}},")))
        }),
        ("tiny objects, as YAML", &|| {
            format!(
                "kind: List\nitems:\n{}",
                repeated(3_200_000, &|_| format!(
                    "- {padding}{padding}: {padding}{padding}{padding}\n"
                ))
            )
        }),
        ("one Node of tiny values", &|| {
            format!(
                "{{\"kind\":\"Node\",\"a\":[{}0]}}",
                repeated(4_900_000, &|_| "{\"a\":1},".to_owned())
            )
        }),
        ("Nodes with tiny labels", &|| {
            list(repeated(135_000, &|index| {
                format!(
                    "{{\"kind\":\"Node\",\"metadata\":{{\"name\":\"n{index}\",\"labels\":{{{labels}\"a\":\"\"}}}}}},"
                )
            }))
        }),
    ];
    for (shape, text) in shapes {
        fs::write(folder.join("dump"), text())?;
        let used =
            usage::of(folder, Path::new(BINARY), &["status", "--from", "dump"], &[2]).await?;
        let (size, said) = (
            mebibytes(fs::metadata(folder.join("dump"))?.len()),
            used.output.lines().next().unwrap_or_default(),
        );
        println!(
            "a dump of {size:.0} MiB of {shape}: {:.0} MiB, in {:.1} s ({said})",
            used.peak_mebibytes, used.seconds
        );
    }
    Ok(())
}

pub async fn measure() -> Result {
    let folder = tempfile::tempdir()?;
    journals(folder.path()).await?;
    dumps(folder.path()).await
}
