//! Encodings, limits and dumps.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::tempdir;
use upheaval::cli::dump;
use upheaval::common::input;
use upheaval::common::input::FileKind;

use crate::place::write;

pub fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

fn nodes(paths: &[PathBuf]) -> (Vec<String>, Vec<String>) {
    let dump = dump::read(paths, |kind| kind == "Node").unwrap();
    let name = |(_, node): (String, Value)| node["metadata"]["name"].as_str().unwrap().to_owned();
    (values(&dump).map(name).collect(), dump.warnings.clone())
}

fn node(name: &str) -> String {
    format!(r#"{{"apiVersion": "v1", "kind": "Node", "metadata": {{"name": "{name}"}}}}"#)
}

#[test]
fn a_byte_order_mark_names_the_encoding() {
    let folder = tempdir().unwrap();
    let text = "name: é\r\n";
    let marked = format!("\u{feff}{text}").into_bytes();
    for bytes in [marked, utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
        assert_eq!(input::read(&write(folder.path(), "f", bytes)).unwrap(), text);
    }
}

#[test]
fn other_bytes_are_refused_with_their_line() {
    let folder = tempdir().unwrap();
    for bytes in [&b"a: 1\nb: caf\xe9"[..], b"a: 1\nb\0"] {
        let message = input::read(&write(folder.path(), "f", bytes)).unwrap_err().to_string();
        assert!(
            message.contains("f:2: this is not UTF-8 text; save the file as UTF-8"),
            "{message}"
        );
    }
}

#[test]
fn an_endless_file_is_refused_at_the_limit() {
    assert!(input::read(Path::new("/dev/zero")).unwrap_err().to_string().contains("1 MiB"));
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    let level = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    let laughs = format!("- &a0 x\n{}", (0..12).map(level).collect::<String>());
    for text in ["[".repeat(100_000), "- ".repeat(65) + "x", laughs] {
        for kind in [FileKind::Drill, FileKind::Kubeconfig, FileKind::Dump] {
            let message = input::parse_docs::<Value>(&text, kind).unwrap_err().to_string();
            assert!(message.contains("the limit of"), "{message}");
        }
    }
    let wide = format!("- &a {}\n{}", "x".repeat(100_000), "- *a\n".repeat(40_000));
    for (kind, limit) in [
        (FileKind::Drill, " 2 MiB"),
        (FileKind::Kubeconfig, " 16 MiB"),
        (FileKind::Dump, " 16 MiB"),
    ] {
        assert!(input::parse_docs::<Value>(&wide, kind).unwrap_err().cause.contains(limit));
    }
    assert!(input::parse_docs::<Value>(&("- ".repeat(64) + "x"), FileKind::Dump).is_ok());
}

#[test]
fn a_dump_with_too_many_values_is_refused_unparsed() {
    for (value, times) in [("1,", 10_100_000), ("- a: b\n", 3_400_000)] {
        let error = input::parse_docs::<Value>(&value.repeat(times), FileKind::Dump).unwrap_err();
        assert!(error.cause.contains("appears to exceed the limit of 10000000"), "{error}");
    }
}

#[test]
fn every_layout_of_a_dump_gives_the_same_objects() {
    let folder = tempdir().unwrap();
    let (a, b) = (node("a"), node("b"));
    let read = |text: &str| {
        let dump =
            dump::read(&[write(folder.path(), "f.txt", text)], |kind| kind == "Node").unwrap();
        assert_eq!(dump.warnings, [""; 0]);
        Vec::from_iter(values(&dump))
    };
    let expected = [&a, &b].map(|text| ("Node".to_owned(), serde_json::from_str(text).unwrap()));
    for text in [
        format!("---\n{b}\n---\n---\nkind: Pod\n---\n{a}\n...\n"),
        format!("apiVersion: v1\nitems:\n- {a}\n- {b}\nkind: List"),
        format!("kind: List\nitems: [{{kind: List, items: [{a}]}}, {b}]"),
        "apiVersion: v1\nkind: NodeList\nitems: [metadata: {name: a}, metadata: {name: b}]".into(),
        format!("{a}\n{b}\n"),
        format!("[{a}, {b}]"),
    ] {
        assert_eq!(read(&text), expected, "{text}");
    }
}

#[test]
fn a_later_copy_replaces_an_earlier_one() {
    let folder = tempdir().unwrap();
    let copy = |name, age| write(folder.path(), name, format!("{{kind: Node, age: {age}}}"));
    let dump = dump::read(&[copy("z", 1), copy("a", 2)], |_| true).unwrap();
    assert_eq!(Vec::from_iter(values(&dump).map(|(_, node)| node["age"].clone())), [2]);
}

#[test]
fn files_of_two_clusters_are_refused_by_name() {
    let folder = tempdir().unwrap();
    for id in ["east", "west"] {
        let version = format!("{{kind: ClusterVersion, spec: {{clusterID: {id}}}}}");
        write(folder.path(), &format!("{id}.yaml"), version);
    }
    let message = dump::read(&[folder.path().into()], |_| false).unwrap_err().to_string();
    assert!(message.contains("east.yaml and ") && message.contains("west.yaml"), "{message}");
}

#[test]
fn a_must_gather_is_read_past_its_logs_loops_and_broken_files() {
    let folder = tempdir().unwrap();
    let root = folder.path();
    write(root, "image/cluster-scoped-resources/core/nodes/a.yaml", node("a"));
    write(root, "image/namespaces/logs/b.JSON", node("b"));
    write(root, "image/config.yaml", node("cluster").replace("v1", "config.openshift.io/v1"));
    write(root, "image/namespaces/x/pods/p/c/logs/current.json", "{{");
    write(root, "image/audit_logs/a.json", "{{");
    write(root, "image/etcd_info/members.json", r#"{"members": []}"#);
    write(root, "timestamp", "{{");
    write(root, "broken.yaml", "a: [");
    symlink(root, root.join("image/loop")).unwrap();
    let (names, warnings) = nodes(&[root.into()]);
    assert_eq!(names, ["a", "b"]);
    assert!(matches!(&warnings[..], [only] if only.contains("broken.yaml:")), "{warnings:?}");
}

#[test]
fn a_list_that_was_cut_short_is_read_with_a_warning() {
    let folder = tempdir().unwrap();
    let path = write(folder.path(), "f", format!("apiVersion: v1\nitems:\n- {}\n", node("a")));
    let (names, warnings) = nodes(&[path]);
    assert_eq!(names, ["a"]);
    assert!(warnings[0].contains("cut short"));
}

#[test]
fn a_named_file_that_cannot_be_used_is_an_error() {
    let folder = tempdir().unwrap();
    for (path, expected) in [
        (folder.path().join("missing"), "cannot read"),
        (write(folder.path(), "table", "NAME  VERSION\netcd  4.20.1\n"), "-o yaml"),
        (write(folder.path(), "joined", "kind: Node\nkind: Node\n"), "`---` between objects"),
    ] {
        let message = dump::read(&[path], |_| true).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
#[ignore = "needs UPHEAVAL_TEST_DATA"]
fn real_dumps_give_all_their_operators() {
    let dumps = PathBuf::from(std::env::var_os("UPHEAVAL_TEST_DATA").unwrap()).join("dumps");
    for (name, operators) in [("4.14.1-paused-worker-pool", 33), ("4.16.0-drain-blocked", 36)] {
        let dump = dump::read(&[dumps.join(name)], |kind| kind.starts_with("Cluster")).unwrap();
        let count = |wanted| dump.objects.iter().filter(|(kind, _)| kind == wanted).count();
        assert_eq!((count("ClusterVersion"), count("ClusterOperator")), (1, operators));
    }
}

fn values(dump: &dump::SavedObjects) -> impl Iterator<Item = (String, serde_json::Value)> {
    dump.objects.iter().map(|(kind, json)| (kind.clone(), serde_json::from_str(json).unwrap()))
}
