//! Learns the secrets of a release, so that they are hidden wherever Helm or a pod quotes them.

use std::collections::BTreeSet;
use std::path::Path;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::revision::Revision;
use super::settings::HelmSettings;
use crate::cluster::objects::{Metadata, typed_objects};
use crate::common::input::FileKind;
use crate::common::{input, redact};

/// A Secret of a release, or one in which Helm stores a revision. Parsing it remembers its values, and
/// keeps only its metadata.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct ReleaseSecret {
    metadata: Metadata,
}

typed_objects!(ReleaseSecret);

impl TryFrom<Value> for ReleaseSecret {
    type Error = serde_json::Error;

    fn try_from(secret: Value) -> serde_json::Result<Self> {
        let metadata = Metadata::deserialize(&secret["metadata"])?;
        match Revision::from_secret(&secret).filter(|_| metadata.label("owner") == Some("helm")) {
            // Only a revision's status ever changes, and unpacking it again could delay a rollback.
            Some(revision) if mark_seen(&metadata.uid) => {
                let contents = revision.unpack().unwrap_or_default();
                learn_release_secrets(|name| contents.field(name));
            }
            Some(_) => {}
            None => redact::remember_secret_object(&secret),
        }
        Ok(Self { metadata })
    }
}

/// Returns whether the text is new to this process. Revisions share most of their objects.
fn mark_seen(text: &str) -> bool {
    static SEEN: Mutex<BTreeSet<[u8; 32]>> = Mutex::new(BTreeSet::new());
    SEEN.lock().insert(Sha256::digest(text).into())
}

/// `field` gives the fields of a stored revision, or of the answer to a dry run.
pub fn learn_release_secrets(field: impl Fn(&str) -> Value) {
    for values in [field("config"), field("chart")["values"].take()] {
        if mark_seen(&values.to_string()) {
            redact::remember_named_secrets(&values);
        }
    }
    let hooks = field("hooks");
    let manifest = field("manifest");
    let hook_manifests = hooks.as_array().into_iter().flatten().map(|hook| &hook["manifest"]);
    let texts = hook_manifests.chain([&manifest]).filter_map(Value::as_str);
    // A CRD can be megabytes of schema.
    let documents = texts.flat_map(|text| text.split("\n---"));
    for text in documents.filter(|text| !text.contains("openAPIV3Schema") && mark_seen(text)) {
        let objects = input::parse_docs::<Value>(text, FileKind::Manifest).unwrap_or_default();
        objects.iter().for_each(learn_object_secrets);
    }
}

fn learn_object_secrets(object: &Value) {
    match object["items"].as_array() {
        Some(items) => items.iter().for_each(learn_object_secrets),
        None if object["kind"] == "Secret" => redact::remember_secret_object(object),
        None => redact::remember_named_secrets(object),
    }
}

impl HelmSettings {
    /// A dry run that fails quotes these before any release holds them.
    pub fn learn_values_file_secrets(&self, folder: &Path) {
        let read = |file: &str| {
            // Helm itself says what is wrong with a file, and reads a pipe or a URL.
            let path = Some(folder.join(file)).filter(|path| path.is_file())?;
            input::read_text(&path, FileKind::Manifest).ok()
        };
        let files =
            self.values.iter().map(String::as_str).chain(self.flag_values(&["-f", "--values"]));
        for text in files.filter_map(read) {
            let documents =
                input::parse_docs::<Value>(&text, FileKind::Manifest).unwrap_or_default();
            documents.iter().for_each(redact::remember_named_secrets);
        }
        let pairs = self.flag_values(&["--set-file"]);
        for (name, file) in pairs.filter_map(|pair| pair.split_once('=')) {
            redact::remember_variable(name, &read(file).unwrap_or_default());
        }
    }

    /// What `args` gives to one of these flags. Each takes a list with commas.
    fn flag_values<'a>(&'a self, flags: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let given = self.args.iter().enumerate().filter_map(|(index, word)| {
            match flags.iter().find_map(|flag| word.strip_prefix(flag))? {
                "" => self.args.get(index + 1).map(String::as_str),
                joined => Some(joined.trim_start_matches('=')),
            }
        });
        given.flat_map(|list| list.split(','))
    }
}
