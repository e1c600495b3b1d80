//! Kubernetes objects from saved files: `oc get -o yaml` or JSON, or a must-gather tree.

use crate::cluster::discovery::is_built_in_group;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cluster::objects::MetadataOnly;
use crate::common::input::{
    FileKind, InputError, display_name, documents_as_json, estimate_values, is_stdin, read_text,
};
use crate::common::text::join_first;

/// These bound the memory. No cluster comes near them.
const MAX_OBJECTS: usize = 200_000;
const MAX_VALUES_IN_OBJECT: usize = 500_000;
const MAX_NESTED_LISTS: usize = 8;

#[derive(Debug, Default)]
pub struct SavedObjects {
    /// Each wanted object once, as its kind and its JSON, ordered by kind, namespace and name.
    pub objects: Vec<(String, Box<str>)>,
    /// What was skipped or looks incomplete, a line each.
    pub warnings: Vec<String>,
    /// Whether an object may be missing, or may be the wrong one of several copies.
    pub doubtful: bool,
}

impl SavedObjects {
    /// Parses one at a time, since all of them at once might not fit in memory.
    pub fn values_of_kind(&self, wanted: &str) -> impl Iterator<Item = Value> {
        let of_kind = self.objects.iter().filter(move |(kind, _)| kind == wanted);
        of_kind.filter_map(|(_, json)| serde_json::from_str(json).ok())
    }
}

/// Reads files, folders and `-`. Of two copies of an object, the one read later is kept. Files from
/// two different clusters are an error.
pub fn read(paths: &[PathBuf], wanted: impl Fn(&str) -> bool) -> Result<SavedObjects, InputError> {
    let (objects, dump, clusters, visited, without_kind) = Default::default();
    let mut reader =
        SavedObjectReader { wanted: &wanted, objects, dump, clusters, visited, without_kind };
    for path in paths {
        if !is_stdin(path) && path.is_dir() {
            reader.read_folder(path)?;
        } else {
            reader.read_file(path, true)?;
        }
    }
    if !reader.without_kind.is_empty() {
        let files = join_first(&reader.without_kind, 3, ", ");
        let fix = "use a must-gather, or `oc get -o yaml`";
        reader.warn_doubtful(format!("skipped, as their objects have no `kind`, like those of an Insights archive: {files}; {fix}"));
    }
    let mut files = reader.clusters.into_values();
    if let (Some(one), Some(other)) = (files.next(), files.next()) {
        return Err(InputError::TwoClusters { one, other });
    }
    let objects = reader.objects.into_iter().map(|([kind, ..], (object, _))| (kind, object));
    Ok(SavedObjects { objects: objects.collect(), ..reader.dump })
}

/// Every object, for a drill, which must not pass on less than it was meant to have.
pub fn read_whole(paths: &[PathBuf]) -> Result<Vec<(String, Box<str>)>, String> {
    let saved = read(paths, |_| true).map_err(|error| error.to_string())?;
    if saved.doubtful {
        return Err(format!("{}; fix that file, or leave it out", saved.warnings.join("; ")));
    }
    saved.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(saved.objects)
}

/// The fields that distinguish an object from a list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KindAndItems<'a> {
    #[serde(borrow)]
    kind: Option<&'a RawValue>,
    api_version: Option<&'a RawValue>,
    items: Option<&'a RawValue>,
}

/// Where a value was found. A list such as a NodeList says what its items are.
#[derive(Clone, Copy)]
struct PlaceInFile<'a> {
    file: &'a str,
    depth: usize,
    kind: &'a str,
    version: &'a str,
}

struct SavedObjectReader<'a> {
    wanted: &'a dyn Fn(&str) -> bool,
    /// Each object and the file that it came from, by kind, namespace, name and custom group.
    objects: BTreeMap<[String; 4], (Box<str>, String)>,
    without_kind: Vec<String>,
    dump: SavedObjects,
    /// A file for each cluster ID.
    clusters: BTreeMap<String, String>,
    visited: BTreeSet<PathBuf>,
}

impl SavedObjectReader<'_> {
    fn warn_doubtful(&mut self, warning: String) {
        self.dump.warnings.push(warning);
        self.dump.doubtful = true;
    }

    fn read_folder(&mut self, folder: &Path) -> Result<(), InputError> {
        let unreadable = |cause| InputError::Unreadable { name: display_name(folder), cause };
        if !self.visited.insert(folder.canonicalize().map_err(unreadable)?) {
            return Ok(());
        }
        let entries = fs::read_dir(folder).and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<io::Result<BTreeSet<_>>>()
        });
        for path in entries.map_err(unreadable)?.iter().filter(|path| !is_hidden_or_logs(path)) {
            let outcome = if path.is_dir() {
                self.read_folder(path)
            } else if has_dump_extension(path) && (path.is_file() || !path.exists()) {
                // A named pipe would block, while a broken link deserves its warning.
                self.read_file(path, false)
            } else {
                continue;
            };
            if let Err(error) = outcome {
                self.warn_doubtful(format!("skipped: {error}"));
            }
        }
        Ok(())
    }

    /// A must-gather has files without objects, but one that the user named should have some.
    fn read_file(&mut self, path: &Path, is_named: bool) -> Result<(), InputError> {
        let name = display_name(path);
        let text = read_text(path, FileKind::Dump)?;
        let documents = documents_as_json(&text)
            .map_err(|cause| InputError::Syntax { name: name.clone(), cause })?;
        tracing::debug!("{name} has {} document(s)", documents.len());
        if documents.is_empty() {
            self.dump.warnings.push(format!("{name} is empty"));
            self.dump.doubtful |= is_named;
            return Ok(());
        }
        let location = PlaceInFile { file: &name, depth: 0, kind: "", version: "" };
        let found = self.collect_each(documents.iter().map(AsRef::as_ref), location);
        let has_a_name = |json: &str| {
            let object = serde_json::from_str::<MetadataOnly>(json);
            json.starts_with('{') && object.is_ok_and(|object| !object.metadata.name.is_empty())
        };
        // Such as a table that was saved without `-o yaml`.
        let is_plain_text = documents.iter().any(|json| json.starts_with('"'));
        match found.map_err(|problem| InputError::Unusable { name: name.clone(), problem })? {
            0 if is_plain_text => return Err(InputError::NoObjects { name }),
            0 if documents.iter().any(|json| has_a_name(json)) => self.without_kind.push(name),
            0 if is_named => return Err(InputError::NoObjects { name }),
            _ => {}
        }
        Ok(())
    }

    /// Returns how many of the values are objects or lists of objects.
    fn collect_each<'a>(
        &mut self,
        mut values: impl Iterator<Item = &'a str>,
        location: PlaceInFile,
    ) -> Result<usize, String> {
        if location.depth > MAX_NESTED_LISTS {
            return Err(format!(
                "lists are nested past the limit of {MAX_NESTED_LISTS}; check that it is the right file"
            ));
        }
        let location = PlaceInFile { depth: location.depth + 1, ..location };
        values.try_fold(0, |count, json| Ok(count + usize::from(self.collect_one(json, location)?)))
    }

    /// Keeps the wanted objects in `json`. Returns whether it is an object or a list of them.
    fn collect_one(&mut self, json: &str, location: PlaceInFile) -> Result<bool, String> {
        let file = location.file;
        if let Some(items) = array_items(json) {
            return Ok(items.len() == 0 || self.collect_each(items, location)? > 0);
        } else if !json.starts_with('{') {
            return Ok(false);
        }
        let run_together = |_| "`apiVersion` or `kind` is repeated in one object; put a line with `---` between objects";
        let header: KindAndItems = serde_json::from_str(json).map_err(run_together)?;
        let text = |field: Option<&RawValue>, otherwise: &str| {
            field.map_or(otherwise.to_owned(), |raw| {
                serde_json::from_str(raw.get()).unwrap_or_default()
            })
        };
        let (kind, version) =
            (text(header.kind, location.kind), text(header.api_version, location.version));
        let item_kind = kind.strip_suffix("List");
        if let Some(items) = header.items.and_then(|items| array_items(items.get()))
            && (item_kind.is_some() || (kind.is_empty() && !version.is_empty()))
        {
            if item_kind.is_none() {
                // A List's own kind comes after its items.
                self.warn_doubtful(format!("{file} has a list with no kind: it may be cut short"));
            }
            let kind = item_kind.unwrap_or_default();
            let version = if kind.is_empty() { "" } else { &version };
            let unread = items.len()
                - self.collect_each(items, PlaceInFile { kind, version, ..location })?;
            if unread > 0 {
                self.warn_doubtful(format!("{file}: skipped {unread} of a list's items: no kind"));
            }
            return Ok(true);
        }
        if kind.is_empty() {
            return Ok(false);
        }
        self.keep_if_wanted(json, PlaceInFile { kind: &kind, version: &version, ..location })?;
        Ok(true)
    }

    fn keep_if_wanted(&mut self, json: &str, location: PlaceInFile) -> Result<(), String> {
        let PlaceInFile { file, kind, version, .. } = location;
        let mut platforms = crate::platforms::apis().map(|api| api.details());
        let platform = platforms.find(|details| details.identity.collection.kind == kind);
        // A platform may have a custom resource whose kind is also Node.
        let is_wanted = (self.wanted)(kind) && !(kind == "Node" && version.contains('/'));
        if !is_wanted && platform.is_none() {
            return Ok(());
        }
        if estimate_values(json) > MAX_VALUES_IN_OBJECT || self.objects.len() >= MAX_OBJECTS {
            let limit =
                format!("{MAX_OBJECTS} objects, with {MAX_VALUES_IN_OBJECT} values in each");
            return Err(format!(
                "it is past the limit of {limit}; check that it is the right file"
            ));
        }
        let unreadable = |error| format!("an object cannot be read ({error}); save it again");
        let mut object: Value = serde_json::from_str(json).map_err(unreadable)?;
        let cluster =
            platform.map(|details| text_at(&object, details.cluster_id_field)).unwrap_or_default();
        if !cluster.is_empty() {
            self.clusters.insert(cluster, file.to_owned());
        }
        if is_wanted {
            object["kind"] = kind.into();
            object["apiVersion"] = version.into();
            self.keep_object(&object, file);
        }
        Ok(())
    }

    /// Copies within one file cause no warning: they come from a watch, so the last is the newest.
    fn keep_object(&mut self, object: &Value, file: &str) {
        let fields = ["/kind", "/metadata/namespace", "/metadata/name", "/apiVersion"];
        let [kind, namespace, name, version] = fields.map(|at| text_at(object, at));
        // A custom kind may be called as a built-in one is, like Knative's Service.
        let group = version
            .split_once('/')
            .map(|(group, _)| group)
            .filter(|group| !is_built_in_group(group));
        let key = [kind, namespace, name, group.unwrap_or_default().to_owned()];
        if let Some((earlier, source)) = self.objects.get(&key)
            && source != file
            && serde_json::from_str::<Value>(earlier).unwrap_or_default().get("spec")
                != object.get("spec")
        {
            let [kind, _, name, _] = &key;
            self.warn_doubtful(format!(
                "{kind} {name} differs in {source} and {file}: the latter is used"
            ));
        }
        self.objects.insert(key, (object.to_string().into(), file.to_owned()));
    }
}

fn array_items(json: &str) -> Option<impl ExactSizeIterator<Item = &str>> {
    let items =
        json.starts_with('[').then(|| serde_json::from_str::<Vec<&RawValue>>(json).ok())??;
    Some(items.into_iter().map(RawValue::get))
}

fn text_at(value: &Value, pointer: &str) -> String {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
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
