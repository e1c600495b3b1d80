//! Kubernetes objects from saved files: `oc get -o yaml` or JSON, or a must-gather tree.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::input::{FileKind, InputError, documents, is_stdin, name_of, read_text};

#[derive(Debug, Default)]
pub struct Dump {
    /// Each wanted object once, with its kind, ordered by kind, namespace and name.
    pub objects: Vec<(String, Value)>,
    /// What was skipped or looks incomplete, a line each.
    pub warnings: Vec<String>,
    /// Whether an object may be missing, or may be the wrong one of several copies.
    pub doubtful: bool,
}

/// Reads files, folders and `-`. Of two copies of an object, the one read later is kept. Files from
/// two different clusters are an error.
pub fn read(paths: &[PathBuf], wanted: impl Fn(&str) -> bool) -> Result<Dump, InputError> {
    let (objects, dump, clusters, visited) = Default::default();
    let mut reader = DumpReader { wanted: &wanted, objects, dump, clusters, visited };
    for path in paths {
        if !is_stdin(path) && path.is_dir() {
            reader.folder(path)?;
            continue;
        }
        match reader.file(path)? {
            FileContent::Objects => {}
            // A must-gather has empty files, but a file that the user named should not be empty.
            FileContent::Nothing => reader.dump.doubtful = true,
            FileContent::Text | FileContent::Other => {
                return Err(InputError::NoObjects { name: name_of(path) });
            }
        }
    }
    let mut files = reader.clusters.into_values();
    if let (Some(one), Some(other)) = (files.next(), files.next()) {
        return Err(InputError::TwoClusters { one, other });
    }
    let objects = reader.objects.into_iter().map(|([kind, ..], (object, _))| (kind, object));
    Ok(Dump { objects: objects.collect(), ..reader.dump })
}

enum FileContent {
    Objects,
    Nothing,
    /// Plain text, such as a table that was saved without `-o yaml`.
    Text,
    Other,
}

struct DumpReader<'a> {
    wanted: &'a dyn Fn(&str) -> bool,
    /// Each object and the file that it came from, by kind, namespace and name.
    objects: BTreeMap<[String; 3], (Value, String)>,
    dump: Dump,
    /// A file for each cluster ID.
    clusters: BTreeMap<String, String>,
    visited: BTreeSet<PathBuf>,
}

impl DumpReader<'_> {
    fn warn_doubtful(&mut self, warning: String) {
        self.dump.warnings.push(warning);
        self.dump.doubtful = true;
    }

    fn folder(&mut self, folder: &Path) -> Result<(), InputError> {
        let unreadable = |cause| InputError::Unreadable { name: name_of(folder), cause };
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
                    FileContent::Text => Err(InputError::NoObjects { name: name_of(path) }),
                    _ => Ok(()),
                })
            } else {
                continue;
            };
            if let Err(error) = outcome {
                self.warn_doubtful(format!("skipped: {error}"));
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<FileContent, InputError> {
        let name = name_of(path);
        let documents: Vec<Value> =
            documents(&json_as_yaml(&read_text(path, FileKind::Dump)?), FileKind::Dump)
                .map_err(|cause| InputError::Syntax { name: name.clone(), cause })?;
        if documents.is_empty() {
            self.dump.warnings.push(format!("{name} is empty"));
            return Ok(FileContent::Nothing);
        }
        let has_text = documents.iter().any(Value::is_string);
        Ok(match self.add_all(documents, &name) {
            0 if has_text => FileContent::Text,
            0 => FileContent::Other,
            _ => FileContent::Objects,
        })
    }

    /// Returns how many of the values are objects or lists of objects.
    fn add_all(&mut self, values: Vec<Value>, file: &str) -> usize {
        values.into_iter().map(|value| usize::from(self.add(value, file))).sum()
    }

    /// Keeps the wanted objects in `value`. Returns whether `value` is an object or a list of them.
    fn add(&mut self, mut value: Value, file: &str) -> bool {
        if let Value::Array(items) = value {
            return items.is_empty() || self.add_all(items, file) > 0;
        }
        let kind = text(&value, "/kind");
        let version = text(&value, "/apiVersion");
        let item_kind = kind.strip_suffix("List");
        if let Some(Value::Array(items)) = value.get_mut("items")
            && (item_kind.is_some() || (kind.is_empty() && !version.is_empty()))
        {
            if item_kind.is_none() {
                // A List's own kind comes after its items.
                self.warn_doubtful(format!("{file} has a list with no kind: it may be cut short"));
            }
            if let Some(kind) = item_kind.filter(|kind| !kind.is_empty()) {
                for fields in items.iter_mut().filter_map(Value::as_object_mut) {
                    fields.entry("kind").or_insert(kind.into());
                    fields.entry("apiVersion").or_insert(version.as_str().into());
                }
            }
            let unread = items.len() - self.add_all(std::mem::take(items), file);
            if unread > 0 {
                self.warn_doubtful(format!("{file}: skipped {unread} of a list's items: no kind"));
            }
            return true;
        }
        if kind.is_empty() {
            return false;
        }
        // A platform may have a custom resource whose kind is also Node.
        let is_custom_node = kind == "Node" && version.contains('/');
        let mut platforms = crate::platforms::apis().map(|api| api.details());
        let platform = platforms.find(|it| it.identity.collection.kind == kind);
        let cluster = platform.map(|it| text(&value, it.cluster_id_field)).unwrap_or_default();
        if !cluster.is_empty() {
            self.clusters.insert(cluster, file.to_owned());
        }
        if (self.wanted)(&kind) && !is_custom_node {
            self.keep(kind, value, file);
        }
        true
    }

    /// Copies within one file cause no warning: they come from a watch, so the last is the newest.
    fn keep(&mut self, kind: String, object: Value, file: &str) {
        let key = [kind, text(&object, "/metadata/namespace"), text(&object, "/metadata/name")];
        if let Some((earlier, source)) = self.objects.get(&key)
            && source != file
            && earlier.get("spec") != object.get("spec")
        {
            let [kind, _, name] = &key;
            self.warn_doubtful(format!(
                "{kind} {name} differs in {source} and {file}: the latter is used"
            ));
        }
        self.objects.insert(key, (object, file.to_owned()));
    }
}

fn text(value: &Value, pointer: &str) -> String {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
}

/// `jq` and `oc get --watch` print JSON values one after another, but YAML needs `---` between
/// them. JSON may also contain characters that YAML accepts only as escapes.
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
                yaml += &format!("\\u{:04x}", c as u32)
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

/// A must-gather keeps logs in `logs`, `audit_logs` and so on, but `logs` may also be a namespace.
fn is_hidden_or_logs(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_namespace = path.parent().is_some_and(|parent| parent.ends_with("namespaces"));
    name.starts_with('.') || name.ends_with("_logs") || (name == "logs" && !is_namespace)
}
