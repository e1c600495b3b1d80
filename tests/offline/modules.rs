//! Rules about the source that the compiler does not check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each file's path below src, without its ending, and its text.
fn sources() -> BTreeMap<PathBuf, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut folders, mut files) = (vec![root.clone()], BTreeMap::new());
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "rs") {
                let name = path.strip_prefix(&root).unwrap().with_extension("");
                files.insert(name, std::fs::read_to_string(&path).unwrap());
            }
        }
    }
    files
}

/// The words of a text, with `::` kept inside them.
fn paths(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':')
}

/// Whether a file declares a type, function or constant of this name outside any `impl`.
fn declares(text: &str, name: &str) -> bool {
    let mut public = text.lines().filter(|line| line.starts_with("pub"));
    public.any(|line| {
        let words = Vec::from_iter(line.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let kinds = ["fn", "struct", "enum", "trait", "type", "const", "static"];
        words.windows(2).any(|pair| kinds.contains(&pair[0]) && pair[1] == name)
    })
}

/// For each file, the files that it imports from. A name that a folder re-exports counts for the
/// file that declares it.
fn imports(files: &BTreeMap<PathBuf, String>) -> BTreeMap<&Path, BTreeSet<&Path>> {
    let of_file = |(file, text): (&PathBuf, &String)| {
        let statements = text.split("\nuse ").skip(1).filter_map(|it| it.split(';').next());
        let mut imported = BTreeSet::new();
        for statement in statements {
            let (head, items) = statement.split_once("::{").unwrap_or((statement, ""));
            let items = Vec::from_iter(paths(items).filter(|it| !it.is_empty()));
            for item in if items.is_empty() { vec!["self"] } else { items } {
                let mut path = match head.split("::").next() {
                    Some("crate") => PathBuf::new(),
                    Some("super") if file.ends_with("mod") => file.parent().unwrap().to_owned(),
                    Some("super") => file.clone(),
                    _ => continue,
                };
                for part in head.split("::").chain([item]) {
                    match part {
                        "crate" | "self" => {}
                        "super" => drop(path.pop()),
                        part => path.push(part),
                    }
                }
                let (folder, name) = (path.parent().unwrap(), path.file_name().unwrap());
                let found = files.iter().find(|(other, text)| {
                    let is_here = *other == folder || other.parent() == Some(folder);
                    **other == path
                        || **other == path.join("mod")
                        || is_here && declares(text, name.to_str().unwrap())
                });
                imported.extend(found.map(|(other, _)| other.as_path()));
            }
        }
        imported
    };
    files.iter().map(|file| (file.0.as_path(), of_file(file))).collect()
}

/// What is left after removing, again and again, each module that imports none of the others.
fn circles<'a>(mut graph: BTreeMap<&'a Path, BTreeSet<&'a Path>>) -> Vec<(&'a Path, &'a Path)> {
    loop {
        let before = graph.clone();
        graph.retain(|from, to| to.iter().any(|it| it != from && before.contains_key(it)));
        graph.retain(|name, _| before.iter().any(|(from, to)| from != name && to.contains(name)));
        if graph.len() == before.len() {
            let edges = graph.iter().flat_map(|(from, to)| to.iter().map(move |to| (*from, *to)));
            return edges.filter(|(from, to)| from != to && graph.contains_key(to)).collect();
        }
    }
}

#[test]
fn no_files_import_each_other() {
    let files = sources();
    let by_file = imports(&files);
    assert!(by_file[Path::new("drill/step/decide")].contains(Path::new("journal/event")));
    assert_eq!(circles(by_file), []);
}

/// From the top down. Only `cli` may use the simulator.
#[rustfmt::skip]
const LAYERS: [&str; 15] = [
    "cli", "sim", "supervisor", "report", "drill", "checks", "faults", "targets", "health", "platforms",
    "journal", "lab", "cluster", "config", "common",
];

/// The folder of src that each `crate::` path of a text leads into.
fn rooms_named(text: &str) -> impl Iterator<Item = &str> {
    paths(text).filter_map(|path| path.strip_prefix("crate::")?.split("::").next())
}

#[test]
fn each_folder_uses_only_those_below_it_and_the_simulator_uses_none() {
    let depth = |room: &str| LAYERS.iter().position(|layer| *layer == room);
    let mut uses = 0;
    for (file, text) in sources() {
        let room = file.iter().next().unwrap().to_str().unwrap();
        if ["lib", "main"].contains(&room) {
            continue;
        }
        assert!(depth(room).is_some(), "{file:?} is in none of the layers");
        for used in rooms_named(&text).filter(|used| *used != room) {
            assert!(room != "sim" && depth(used) > depth(room), "{file:?} uses {used:?}");
            uses += 1;
        }
    }
    assert!(uses > 100);
}

#[test]
fn the_supervisor_names_no_kind_of_check_or_fault() {
    let files = sources();
    let is_kind = |file: &Path| {
        let folder = file.parent().unwrap();
        let has_kind = |(other, text): (&PathBuf, &String)| {
            (other == file || other.parent() == Some(folder) && folder.iter().count() > 1)
                && (text.contains(": CheckKind =") || text.contains(": FaultKind ="))
        };
        files.iter().any(has_kind)
    };
    assert!(is_kind(Path::new("checks/restored/scope")) && is_kind(Path::new("faults/command")));
    for (file, imported) in
        imports(&files).iter().filter(|(file, _)| file.starts_with("supervisor"))
    {
        assert_eq!(imported.iter().find(|other| is_kind(other)), None, "{file:?}");
    }
}
