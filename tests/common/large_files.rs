//! Journals and dumps at their limits, made of tiny values. The benchmark uses them too.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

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

/// For each shape, the journal of a whole run up to its first request, and then 85 MB of entries.
pub fn journals(whole: &str) -> Option<impl Iterator<Item = (&'static str, String)>> {
    let start = String::from_iter(
        whole.split_inclusive('\n').take_while(|it| !it.contains("\"accepted\"")),
    );
    let last: Value = serde_json::from_str(start.lines().last()?).ok()?;
    let began: Timestamp = last["at"].as_str()?.parse().ok()?;
    let shapes = [
        ("outages", outage as fn(usize, Timestamp) -> Value),
        ("changes of operators", flapping_operator),
    ];
    Some(shapes.into_iter().map(move |(shape, entry)| {
        let (mut journal, mut at, mut index) = (start.clone(), began, 0);
        while journal.len() < JOURNAL_BYTES {
            at += SignedDuration::from_millis(1234);
            let mut entry = entry(index, at);
            (entry["seq"], entry["at"], entry["round"]) =
                (json!(1000 + index), json!(at), json!(1));
            journal += &format!("{entry}\n");
            index += 1;
        }
        (shape, journal)
    }))
}

fn repeated(count: usize, part: impl Fn(usize) -> String) -> String {
    String::from_iter((0..count).map(part))
}

fn list(items: String) -> String {
    format!(r#"{{"kind":"List","items":[{items}{{}}]}}"#)
}

fn tiny_json_objects() -> String {
    list(format!(r#"{{"{}":1}},"#, "x".repeat(42)).repeat(4_900_000))
}

fn tiny_yaml_objects() -> String {
    let item = format!("- {}: {}\n", "x".repeat(28), "x".repeat(42));
    format!("kind: List\nitems:\n{}", item.repeat(3_200_000))
}

fn one_node() -> String {
    format!(r#"{{"kind":"Node","a":[{}0]}}"#, r#"{"a":1},"#.repeat(4_900_000))
}

fn labelled_nodes() -> String {
    let labels = repeated(30, |key| format!(r#""{key:x}":"","#));
    list(repeated(135_000, |index| {
        format!(
            r#"{{"kind":"Node","metadata":{{"name":"n{index}","labels":{{{labels}"a":""}}}}}},"#
        )
    }))
}

pub fn dumps() -> impl Iterator<Item = (&'static str, String)> {
    let shapes = [
        ("tiny objects, as JSON", tiny_json_objects as fn() -> String),
        ("tiny objects, as YAML", tiny_yaml_objects),
        ("one Node of tiny values", one_node),
        ("Nodes with tiny labels", labelled_nodes),
    ];
    shapes.into_iter().map(|(shape, text)| (shape, text()))
}
