//! Kubernetes objects from saved files: `oc get -o yaml` or JSON, or a must-gather tree.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Error, Kind, documents, is_stdin, name_of, read_text};

#[derive(Debug, Default)]
pub struct Dump {
    /// Each wanted object once, with its kind, ordered by kind, namespace and name.
    pub objects: Vec<(String, Value)>,
    /// What was skipped or looks incomplete, a line each.
    pub warnings: Vec<String>,
    /// Some warning means that an object may be missing, or not the copy that was meant.
    pub doubtful: bool,
}

/// Reads files, folders and `-`. Of two copies of an object, the one read later stays, unless they show
/// two clusters.
pub fn read(paths: &[PathBuf], wanted: impl Fn(&str) -> bool) -> Result<Dump, Error> {
    let mut reader = Reader {
        wanted: &wanted,
        objects: BTreeMap::new(),
        dump: Dump::default(),
        clusters: BTreeMap::new(),
        visited: BTreeSet::new(),
    };
    for path in paths {
        if !is_stdin(path) && path.is_dir() {
            reader.folder(path)?;
            continue;
        }
        match reader.file(path)? {
            Content::Objects => {}
            // A must-gather has empty files, but one that is named was meant to hold something.
            Content::Nothing => reader.dump.doubtful = true,
            Content::Text | Content::Other => return Err(Error::NoObjects { name: name_of(path) }),
        }
    }
    let mut files = reader.clusters.into_values();
    if let (Some(one), Some(other)) = (files.next(), files.next()) {
        return Err(Error::TwoClusters { one, other });
    }
    let objects = reader.objects.into_iter().map(|([kind, ..], (object, _))| (kind, object));
    Ok(Dump { objects: objects.collect(), ..reader.dump })
}

enum Content {
    Objects,
    Nothing,
    /// Such as a table that was saved without `-o yaml`.
    Text,
    Other,
}

struct Reader<'a> {
    wanted: &'a dyn Fn(&str) -> bool,
    /// By kind, namespace and name, each with its file.
    objects: BTreeMap<[String; 3], (Value, String)>,
    dump: Dump,
    /// A file for each cluster ID.
    clusters: BTreeMap<String, String>,
    visited: BTreeSet<PathBuf>,
}

impl Reader<'_> {
    fn doubt(&mut self, warning: String) {
        self.dump.warnings.push(warning);
        self.dump.doubtful = true;
    }

    fn folder(&mut self, folder: &Path) -> Result<(), Error> {
        let unreadable = |cause| Error::Unreadable { name: name_of(folder), cause };
        if !self.visited.insert(folder.canonicalize().map_err(unreadable)?) {
            return Ok(());
        }
        let entries = fs::read_dir(folder).and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<io::Result<BTreeSet<_>>>()
        });
        for path in entries.map_err(unreadable)?.iter().filter(|path| !is_hidden_or_logs(path)) {
            let outcome = if path.is_dir() {
                self.folder(path)
            } else if has_dump_extension(path) && (path.is_file() || !path.exists()) {
                // A named pipe would block, while a broken link deserves its warning.
                self.file(path).and_then(|content| match content {
                    Content::Text => Err(Error::NoObjects { name: name_of(path) }),
                    _ => Ok(()),
                })
            } else {
                continue;
            };
            if let Err(error) = outcome {
                self.doubt(format!("skipped: {error}"));
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<Content, Error> {
        let name = name_of(path);
        let documents: Vec<Value> =
            documents(&json_as_yaml(&read_text(path, Kind::Dump)?), Kind::Dump)
                .map_err(|cause| Error::Syntax { name: name.clone(), cause })?;
        if documents.is_empty() {
            self.dump.warnings.push(format!("{name} is empty"));
            return Ok(Content::Nothing);
        }
        let mut content =
            if documents.iter().any(Value::is_string) { Content::Text } else { Content::Other };
        for document in documents {
            if self.take(document, &name) {
                content = Content::Objects;
            }
        }
        Ok(content)
    }

    /// Whether `value` is an object or a list of them, wanted or not.
    fn take(&mut self, mut value: Value, file: &str) -> bool {
        if let Value::Array(items) = value {
            let empty = items.is_empty();
            return items.into_iter().map(|item| self.take(item, file)).filter(|is| *is).count()
                > 0
                || empty;
        }
        let kind = text(&value, "/kind");
        let version = text(&value, "/apiVersion");
        let item_kind = kind.strip_suffix("List");
        if let Some(Value::Array(items)) = value.get_mut("items")
            && (item_kind.is_some() || (kind.is_empty() && !version.is_empty()))
        {
            if item_kind.is_none() {
                // A List's own kind comes after its items.
                self.doubt(format!("{file} has a list with no kind: it may be cut short"));
            }
            let mut unread = 0;
            for mut item in std::mem::take(items) {
                if let (Some(fields), Some(kind)) =
                    (item.as_object_mut(), item_kind.filter(|kind| !kind.is_empty()))
                {
                    fields.entry("kind").or_insert(kind.into());
                    fields.entry("apiVersion").or_insert(version.as_str().into());
                }
                unread += usize::from(!self.take(item, file));
            }
            if unread > 0 {
                self.doubt(format!("{file}: skipped {unread} of a list's items: no kind"));
            }
            return true;
        }
        if kind.is_empty() {
            return false;
        }
        // OpenShift has a setting named `cluster` whose kind is also Node.
        let namesake = kind == "Node" && version.contains('/');
        let cluster = text(&value, "/spec/clusterID");
        if kind == "ClusterVersion" && !cluster.is_empty() {
            self.clusters.insert(cluster, file.to_owned());
        }
        if (self.wanted)(&kind) && !namesake {
            self.keep(kind, value, file);
        }
        true
    }

    /// Copies within one file are a watch's output, of which the last is the newest.
    fn keep(&mut self, kind: String, object: Value, file: &str) {
        let key = [kind, text(&object, "/metadata/namespace"), text(&object, "/metadata/name")];
        if let Some((earlier, source)) = self.objects.get(&key)
            && source != file
            && earlier.get("spec") != object.get("spec")
        {
            let [kind, _, name] = &key;
            self.doubt(format!("{kind} {name} differs in {source} and {file}: the latter is used"));
        }
        self.objects.insert(key, (object, file.to_owned()));
    }
}

fn text(value: &Value, pointer: &str) -> String {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
}

/// `jq` and `oc get --watch` print JSON values one after another, where YAML wants a marker. JSON
/// may also hold characters that YAML takes only as escapes.
fn json_as_yaml(text: &str) -> Cow<'_, str> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut values = Vec::new();
    let mut rest = text;
    while rest.trim_start().starts_with(['{', '[']) && matches!(stream.next(), Some(Ok(_))) {
        let (value, after) = rest.split_at(stream.byte_offset() - (text.len() - rest.len()));
        values.push(value);
        rest = after;
    }
    if values.is_empty() || !rest.trim().is_empty() {
        return text.into();
    }
    let mut yaml = String::with_capacity(text.len());
    for c in values.join("\n---\n").chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => {
                yaml += &format!("\\u{:04x}", u32::from(c))
            }
            c => yaml.push(c),
        }
    }
    yaml.into()
}

fn has_dump_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// A must-gather keeps logs in `logs`, `audit_logs` and the like. A namespace may be named so too.
fn is_hidden_or_logs(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_namespace = path.parent().is_some_and(|parent| parent.ends_with("namespaces"));
    name.starts_with('.') || name.ends_with("_logs") || (name == "logs" && !is_namespace)
}
