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
fn no_files_and_no_top_level_modules_import_each_other() {
    let files = sources();
    let by_file = imports(&files);
    assert!(by_file[Path::new("drill/step/decide")].contains(Path::new("state/event")));
    let top = |path| Path::new(Path::iter(path).next().unwrap());
    let mut by_module = BTreeMap::<_, BTreeSet<_>>::new();
    for (from, to) in &by_file {
        by_module.entry(top(from)).or_default().extend(to.iter().map(|it| top(it)));
    }
    assert_eq!(by_module[Path::new("sim")], [Path::new("sim")].into());
    assert_eq!((circles(by_file), circles(by_module)), (vec![], vec![]));
}
