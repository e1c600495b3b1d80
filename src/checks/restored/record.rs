//! What a cluster held before a round. It has names and a keyed hash of each field, and no content.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::RestoredSettings;
use super::content::{content_of, ordered_names};
use super::fields::{ObjectManagers, Owner, data_key, depth_to_record};
use super::lifecycle::{
    CLAIM, DEFINITION, Lifecycle, VOLUME, changes_by_itself, is_of_platform, lifecycle_of,
    owner_uid,
};
use super::rbac::grant_hashes;
use crate::cluster::discovery::{ServedKind, is_built_in_group};
use crate::cluster::objects::{NamespaceSet, is_deployment_tool, stable_hash};
use crate::cluster::scan::ScanResult;
use crate::common::saturating_u32;

/// Past this many names, a key of a Secret or a ConfigMap is known only by a hash of its name.
const MAX_NAMES: usize = 100_000;
const UNNAMED: u32 = 1 << 31;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StateRecord {
    /// Tells whether a later process has the same key.
    pub key_hash: u64,
    /// Each resource that was served, as `GROUP/VERSION/RESOURCE`.
    pub served: BTreeSet<String>,
    /// By `KIND.GROUP`. A kind that could not be listed is left out.
    pub kinds: BTreeMap<String, KindRecord>,
    /// Each object that an autoscaler sizes, as `KIND/NAMESPACE/NAME`.
    pub autoscaled: BTreeSet<String>,
    /// See `scaled_claim_prefixes`.
    pub scaled_claims: BTreeSet<String>,
    /// The generation of each CRD, by its name.
    pub definitions: BTreeMap<String, i64>,
    /// A number for each path and each author. Most objects share them.
    pub names: BTreeMap<Box<str>, u32>,
    /// Format 2 hashed UIDs with the key too, and did not store the depth of an object's fields.
    pub is_format_2: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct KindRecord {
    pub kind: String,
    pub api_version: String,
    /// The name that its CRD has, if it has one.
    pub definition: String,
    /// `None` if it was listed everywhere. Otherwise the namespaces in which it was.
    pub only_in: Option<BTreeSet<String>>,
    /// Whether it had any object, recorded or not.
    pub has_objects: bool,
    /// By `NAMESPACE/NAME`.
    pub objects: BTreeMap<Box<str>, ObjectRecord>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ObjectRecord {
    pub uid: u64,
    /// The UID of the object that it goes with, or 0.
    pub owner: u64,
    pub lifecycle: Lifecycle,
    pub is_of_platform: bool,
    pub is_of_chart: bool,
    /// The number of its author's name.
    pub author: u32,
    pub depth: u8,
    /// See `order_hash`.
    pub order: u32,
    pub fields: Box<[FieldRecord]>,
    /// Of a role: see `grant_hashes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grants: Option<Box<[u32]>>,
}

/// The number of its path, and a hash of its value whose last two bits are its `FieldOwner`.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct FieldRecord(pub u32, u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldOwner {
    Other = 0,
    /// Only the object's author, by server-side apply.
    AuthorsApply = 1,
    /// Only managers that neither made the object nor deploy it.
    Controllers = 2,
}

impl FieldOwner {
    pub fn of(owners: &[Owner], author: &str) -> Self {
        let managers = || owners.iter().map(|(manager, _)| manager);
        if owners.is_empty() {
            Self::Other
        } else if managers().all(|manager| manager.is_apply && manager.name == author) {
            Self::AuthorsApply
        } else if managers()
            .all(|manager| manager.name != author && !is_deployment_tool(manager.name))
        {
            Self::Controllers
        } else {
            Self::Other
        }
    }
}

impl FieldRecord {
    pub fn new(path: u32, hash: u64, owner: FieldOwner) -> Self {
        Self(path, u32::try_from(hash >> 34 << 2).unwrap_or_default() | owner as u32)
    }

    pub fn has_hash(self, hash: u64) -> bool {
        u64::from(self.1 >> 2) == hash >> 34
    }

    pub fn was_owned_by(self, owner: FieldOwner) -> bool {
        self.1 & 3 == owner as u32
    }
}

pub fn keyed_hash(key: &str, value: &Value) -> u64 {
    let mut hasher = Sha256::new().chain_update(key);
    // A hasher takes any bytes.
    let _ = serde_json::to_writer(&mut hasher, value);
    hasher.finalize().iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// 0 if the content has no list whose order matters.
pub fn order_hash(content: &Value) -> u32 {
    let names = ordered_names(content);
    if names.is_empty() {
        0
    } else {
        u32::try_from(stable_hash(&names.join(" ")) >> 32).unwrap_or_default()
    }
}

/// For a StatefulSet that deletes the claims of the pods that it scales away, the start of each claim's
/// `NAMESPACE/NAME`. An ordinal follows it.
pub fn scaled_claim_prefixes(object: &Value) -> impl Iterator<Item = String> {
    let (namespace, name) = object_name(object);
    let deletes = object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
    let templates = object["spec"]["volumeClaimTemplates"].as_array().filter(|_| deletes);
    templates
        .into_iter()
        .flatten()
        .map(move |template| format!("{namespace}/{}-{name}-", object_name(template).1))
}

/// Its namespace and its name.
pub fn object_name(object: &Value) -> (&str, &str) {
    let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str());
    (namespace.unwrap_or_default(), name.unwrap_or_default())
}

pub fn autoscaler_target(object: &Value) -> Option<String> {
    let target = object["spec"].get("scaleTargetRef")?;
    Some(format!(
        "{}/{}/{}",
        target["kind"].as_str()?,
        object_name(object).0,
        target["name"].as_str()?
    ))
}

impl KindRecord {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').unwrap_or_default().0
    }
}

impl StateRecord {
    pub fn path_number(&self, path: &str) -> u32 {
        let by_hash = || u32::try_from(stable_hash(path) >> 32).unwrap_or_default() | UNNAMED;
        self.names.get(path).copied().unwrap_or_else(by_hash)
    }

    /// An object that is still starting will be changed by whoever starts it.
    pub fn mark_as_starting(&mut self, uids: impl Iterator<Item = String>) {
        let uids = BTreeSet::from_iter(uids.map(|uid| keyed_hash("", &uid.into())));
        let objects = self.kinds.values_mut().flat_map(|kind| kind.objects.values_mut());
        for object in objects
            .filter(|object| uids.contains(&object.uid) && object.lifecycle == Lifecycle::Declared)
        {
            object.lifecycle = Lifecycle::Renewed;
        }
    }

    fn add_name(&mut self, name: &str) -> u32 {
        if !self.names.contains_key(name)
            && (self.names.len() < MAX_NAMES || data_key(name).is_none())
        {
            self.names.insert(name.into(), saturating_u32(self.names.len()));
        }
        self.path_number(name)
    }
}

/// What is recorded of which objects.
#[derive(Clone)]
pub struct RecordScope<'a> {
    pub settings: &'a RestoredSettings,
    /// Where the content of objects is compared.
    pub namespaces: NamespaceSet,
    pub upgrades_platform: bool,
    pub key: &'a str,
}

impl RecordScope<'_> {
    /// `None` for an object that is not recorded. One that is being deleted is as good as gone.
    pub fn lifecycle(&self, kind: &ServedKind, object: &Value, author: &str) -> Option<Lifecycle> {
        let (namespace, name) = object_name(object);
        let is_left_out = changes_by_itself(kind)
            || object["metadata"]["deletionTimestamp"].is_string()
            || self.settings.ignores(&kind.collection.kind, namespace, Some(name));
        lifecycle_of(&kind.group_kind(), object, author).filter(|_| !is_left_out)
    }

    pub fn content(&self, kind: &ServedKind, object: &Value) -> Value {
        let (namespace, name) = object_name(object);
        content_of(object, &self.settings.ignored_fields(&kind.collection.kind, namespace, name))
    }
}

pub struct StateRecorder<'a> {
    pub scope: RecordScope<'a>,
    record: StateRecord,
    /// The namespaces, and the UIDs of the claims, that were being deleted already.
    departing_namespaces: BTreeSet<String>,
    departing_claims: BTreeSet<u64>,
}

impl<'a> StateRecorder<'a> {
    pub fn new(scope: RecordScope<'a>) -> Self {
        let (record, departing_namespaces, departing_claims) = <_>::default();
        Self { scope, record, departing_namespaces, departing_claims }
    }

    /// What is in such a namespace, and the volume of such a claim, is as good as gone too.
    fn forget_what_will_follow(&mut self) {
        for (group_kind, of_kind) in &mut self.record.kinds {
            of_kind.objects.retain(|key, object| {
                let departs =
                    self.departing_namespaces.contains(key.split('/').next().unwrap_or_default());
                self.departing_claims
                    .extend((departs && group_kind == CLAIM).then_some(object.uid));
                !departs
            });
        }
        if let Some(volumes) = self.record.kinds.get_mut(VOLUME) {
            volumes.objects.retain(|_, volume| !self.departing_claims.contains(&volume.owner));
        }
    }

    fn record_object(&mut self, kind: &ServedKind, object: &Value) -> Option<ObjectRecord> {
        let Self { scope, record, .. } = self;
        let managers = ObjectManagers::of(object);
        let author = managers.author();
        let lifecycle = scope.lifecycle(kind, object, author)?;
        let content = scope.content(kind, object);
        // Elsewhere a difference is only reported, so its place in the object need not be exact.
        let may_fail = scope.namespaces.contains(object_name(object).0)
            || !is_built_in_group(&kind.collection.group);
        let depth = if may_fail { depth_to_record(&content) } else { 1 };
        let mut fields = Vec::new();
        managers.walk(&content, depth, &mut |path, value, owners| {
            let hash = keyed_hash(scope.key, value);
            fields.push(FieldRecord::new(
                record.add_name(path),
                hash,
                FieldOwner::of(owners, author),
            ));
        });
        let is_platform_operators =
            scope.upgrades_platform && !kind.namespaced && lifecycle == Lifecycle::Renewed;
        Some(ObjectRecord {
            uid: keyed_hash("", &object["metadata"]["uid"]),
            owner: owner_uid(&kind.group_kind(), object).map_or(0, |uid| keyed_hash("", uid)),
            lifecycle,
            is_of_platform: is_of_platform(kind, object) || is_platform_operators,
            is_of_chart: object["metadata"]["annotations"]["meta.helm.sh/release-name"].is_string(),
            author: record.add_name(author),
            depth,
            order: order_hash(&content),
            fields: fields.into(),
            grants: grant_hashes(&kind.collection.group, &kind.collection.kind, &content),
        })
    }

    pub fn into_record(mut self, result: &ScanResult) -> StateRecord {
        self.forget_what_will_follow();
        let mut visited = std::mem::take(&mut self.record.kinds);
        let listed = result.kinds.iter().filter(|(_, kind)| kind.error.is_none());
        let kinds = listed.map(|(group_kind, kind)| {
            let collection = &kind.served.collection;
            let record = KindRecord {
                kind: collection.kind.to_string(),
                api_version: kind.served.api_version.clone(),
                definition: format!("{}.{}", collection.resource, collection.group),
                only_in: kind.only_in.clone(),
                ..visited.remove(group_kind).unwrap_or_default()
            };
            (group_kind.clone(), record)
        });
        let key_hash = keyed_hash(self.scope.key, &Value::Null);
        StateRecord {
            key_hash,
            served: result.served.clone(),
            kinds: kinds.collect(),
            ..self.record
        }
    }

    pub fn add_object(&mut self, kind: &ServedKind, object: &Value) {
        let group_kind = kind.group_kind();
        let (namespace, name) = object_name(object);
        self.record.autoscaled.extend(autoscaler_target(object));
        self.record.scaled_claims.extend(scaled_claim_prefixes(object));
        if object["metadata"]["deletionTimestamp"].is_string() {
            self.departing_namespaces.extend((group_kind == "Namespace.").then(|| name.to_owned()));
            self.departing_claims
                .extend((group_kind == CLAIM).then(|| keyed_hash("", &object["metadata"]["uid"])));
        }
        if group_kind == DEFINITION {
            let generation = object["metadata"]["generation"].as_i64().unwrap_or_default();
            self.record.definitions.insert(name.to_owned(), generation);
        }
        let recorded = self.record_object(kind, object);
        let of_kind = self.record.kinds.entry(group_kind).or_default();
        of_kind.has_objects = true;
        of_kind
            .objects
            .extend(recorded.map(|record| (format!("{namespace}/{name}").into(), record)));
    }
}
