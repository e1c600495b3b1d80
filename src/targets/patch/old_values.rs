//! What a patch replaces. It may hold a password, so it is kept in a Secret and nowhere else.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::object::PatchComparison;
use super::{ObjectPatch, PatchedObject, owners, paths};
use crate::cluster::effect::Write;
use crate::cluster::objects::{
    Collection, Metadata, OLD_VALUES_SECRET, OWN_NAMESPACE, ObjectReference, our_metadata,
    typed_objects,
};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::redact;
use crate::journal::{FORMAT, LegNumber, RequestAnnotation};

/// The Secret's keys. The first is a merge patch of its own, so that a user can give it to kubectl.
const ROLLBACK_KEY: &str = "rollback";
const UPGRADE_KEY: &str = "upgrade";

/// What one round's patch replaces, and who owned it. It is part of the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize, derive_more::Debug)]
#[debug("the old values of {object}")]
#[serde(rename_all = "camelCase")]
pub struct OldValues {
    pub run: String,
    round: u64,
    pub object: ObjectReference,
    pub object_uid: String,
    generation: i64,
    stored_at: Timestamp,
    merge: Value,
    /// The entries of `managedFields` that owned what `merge` replaces.
    pub owners: Vec<Value>,
    /// The merge patch that undoes `merge`.
    #[serde(skip)]
    pub rollback: Value,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct OldValuesSecret {
    pub metadata: Metadata,
    /// `None` if someone has damaged them.
    pub values: Option<OldValues>,
}

typed_objects!(OldValuesSecret);

impl TryFrom<Value> for OldValuesSecret {
    type Error = serde_json::Error;

    fn try_from(secret: Value) -> serde_json::Result<Self> {
        let read = |key: &str| {
            let bytes = STANDARD.decode(secret["data"][key].as_str()?).ok()?;
            serde_json::from_slice(&bytes).ok().filter(Value::is_object)
        };
        let values = read(UPGRADE_KEY).zip(read(ROLLBACK_KEY)).and_then(|(upgrade, rollback)| {
            // An operator may quote a password that it has lost.
            redact::remember_named_secrets(&rollback);
            Some(OldValues { rollback, ..OldValues::deserialize(upgrade).ok()? })
        });
        Ok(Self { metadata: Metadata::deserialize(&secret["metadata"])?, values })
    }
}

impl OldValues {
    pub fn source() -> Source {
        let secret = Collection::SECRETS.within(OWN_NAMESPACE).named(OLD_VALUES_SECRET);
        Source::new::<OldValuesSecret>(SourcePurpose::OwnConfigMap, secret, "Secret {name}")
    }

    /// What the cluster holds now.
    pub fn from_snapshot(snapshot: &Snapshot) -> Option<&Self> {
        snapshot.first_object::<OldValuesSecret>(&Self::source())?.values.as_ref()
    }

    /// The same, or what it held until the Secret was deleted.
    pub fn last_seen(snapshot: &Snapshot) -> Option<&Self> {
        snapshot.last_seen::<OldValuesSecret>(&Self::source())?.values.as_ref()
    }

    /// For the upgrade `request`. `previous` knows who owned the fields that an earlier round has left to us.
    pub fn new(
        change: &ObjectPatch,
        object: &PatchedObject,
        request: &RequestAnnotation,
        previous: Option<&Self>,
    ) -> Self {
        let previous = previous.filter(|previous| previous.object_uid == object.metadata.uid);
        let earlier_owners = previous.map_or(&[][..], |previous| &previous.owners);
        let entries = owners::restore_field_owners(object.managed_fields(), earlier_owners);
        Self {
            run: request.run.clone(),
            round: request.round,
            object: change.object.clone(),
            object_uid: object.metadata.uid.clone(),
            generation: object.metadata.generation,
            stored_at: request.requested_at,
            merge: change.merge.clone(),
            owners: owners::owners_of_replaced_fields(&entries, &change.merge, &object.json),
            rollback: paths::reverse_patch(&change.merge, &object.json),
        }
    }

    /// Whether these serve as well as `current`. What a busy object changes all the time is not compared.
    pub fn same_as(&self, current: &Self) -> bool {
        (&self.run, self.round, &self.object_uid, &self.rollback)
            == (&current.run, current.round, &current.object_uid, &current.rollback)
    }

    pub fn is_for_round_of(&self, request: &RequestAnnotation) -> bool {
        self.run == request.run && self.round == request.round
    }

    /// The request that follows the storing of these values.
    pub fn upgrade_request(&self) -> RequestAnnotation {
        let outside_metadata =
            self.merge.as_object().is_some_and(|keys| keys.keys().any(|key| key != "metadata"));
        RequestAnnotation {
            format: FORMAT,
            run: self.run.clone(),
            round: self.round,
            step: LegNumber::UPGRADE,
            requested_at: self.stored_at,
            object_uid: self.object_uid.clone(),
            generation: (self.generation > 0 && outside_metadata).then_some(self.generation),
            ..RequestAnnotation::default()
        }
    }

    /// Creates the Secret, or overwrites the copy of it that `snapshot` has.
    pub fn write(&self, snapshot: &Snapshot) -> Write {
        let source = Self::source();
        let name = OLD_VALUES_SECRET.to_owned();
        let data = json!({
            UPGRADE_KEY: STANDARD.encode(json!(self).to_string()),
            ROLLBACK_KEY: STANDARD.encode(self.rollback.to_string()),
        });
        let metadata = our_metadata(&name);
        let mut body =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
        let Some(secret) = snapshot.first_object::<OldValuesSecret>(&source) else {
            return Write::Create { source, name, body };
        };
        body["metadata"]["resourceVersion"] = secret.metadata.resource_version.clone().into();
        Write::Merge { source, name, body }
    }

    /// Whether our patch still stands on `object`, so that these values are nowhere else.
    pub fn is_only_copy(&self, object: &PatchedObject) -> bool {
        let state = PatchComparison { object, merge: &self.merge, old: &self.rollback };
        object.metadata.uid == self.object_uid && state.lacks_old_values()
    }

    /// What a user can do with a Secret that was left for them.
    pub fn describe_manual_rollback(&self) -> String {
        let ObjectReference { kind, namespace, name, .. } = &self.object;
        let group = self.object.collection().group;
        let kind = if group.is_empty() { kind.clone() } else { format!("{kind}.{group}") };
        let within = if namespace.is_empty() { String::new() } else { format!(" -n {namespace}") };
        let secret = format!("secret {OLD_VALUES_SECRET} -n {OWN_NAMESPACE}");
        format!(
            "{} was not rolled back, so Secret {OWN_NAMESPACE}/{OLD_VALUES_SECRET} keeps its old values. \
             To go back, run `kubectl get {secret} -o jsonpath={{.data.{ROLLBACK_KEY}}} | base64 -d | \
             kubectl patch {kind} {name}{within} --type merge --patch-file /dev/stdin` and then \
             `upheaval cleanup`. To stay, run `kubectl delete {secret}`",
            self.object
        )
    }
}
