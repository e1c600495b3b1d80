//! The check's keys, and what the drill has to know of it.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::churn::CALLS_PER_SECOND;
use super::client::own_namespace;
use super::judge::ID;
use super::manifest::Manifest;
use super::manifest_files::{built_in_manifests, read_manifests};
use super::observer::CanaryObserver;
use crate::checks::{Check, CheckKind, IgnoredObjects, Observer};
use crate::cluster::objects::{CANARY_NAMESPACE, Collection, Permission};
use crate::config::{
    As, Field, ImageReference, KeyError, NonEmptyText, Timeout, digest, minutes, unordered,
};
use crate::platforms::PlatformApi;

pub static KIND: CheckKind = CheckKind {
    owned_objects: || vec![own_namespace().managed_by_us()],
    namespace: Some(CANARY_NAMESPACE),
    ..CheckKind::listed::<Canaries>("canaries")
};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Canaries {
    /// Files with your own objects. If left out: the built-in set.
    #[serde(default, with = "As::<Vec<NonEmptyText>>")]
    manifests: Vec<String>,
    /// The pause image, for the pods of the built-in set.
    #[serde(default = "pause_image", with = "As::<ImageReference>")]
    image: String,
    /// The manifests to leave out.
    #[serde(default, serialize_with = "unordered")]
    ignore: Vec<IgnoredObjects>,
    /// How long rollouts, Jobs and deletions have to finish at each stop.
    #[serde(default = "minutes::<2>", with = "As::<Timeout>")]
    timeout: Duration,
    #[serde(skip_deserializing, serialize_with = "serialize_users_as_digest")]
    #[schemars(skip)]
    content: OnceLock<Arc<[Manifest]>>,
}

fn pause_image() -> String {
    "registry.k8s.io/pause:3.10".to_owned()
}

/// A resume compares canaries with their manifests, so it must have the same ones.
fn serialize_users_as_digest<S: Serializer>(
    content: &OnceLock<Arc<[Manifest]>>,
    to: S,
) -> Result<S::Ok, S::Error> {
    let users = content
        .get()
        .into_iter()
        .flat_map(|all| all.iter())
        .filter(|manifest| !manifest.is_built_in);
    let text = String::from_iter(users.map(|manifest| manifest.object.to_string()));
    (!text.is_empty()).then(|| digest(&text)).serialize(to)
}

impl Canaries {
    fn content(&self) -> Arc<[Manifest]> {
        self.content.get().cloned().unwrap_or_default()
    }
}

impl Check for Canaries {
    fn read_files(&self, entry: &Field, folder: &Path) -> Result<(), KeyError> {
        let mut manifests = match entry.get("manifests") {
            None => built_in_manifests(&self.image).map_err(|invalid| entry.locate(invalid))?,
            Some(list) => read_manifests(&self.manifests, &list, folder)?,
        };
        manifests.retain(|manifest| {
            let name = Some(manifest.name());
            !self.ignore.iter().any(|rule| rule.matches(manifest.kind(), CANARY_NAMESPACE, name))
        });
        if manifests.is_empty() {
            let fix =
                "name a file in `manifests` or remove that key, and leave some out of `ignore`";
            return Err(entry.refuse("there is no manifest to make canaries of", fix));
        }
        self.content.get_or_init(|| manifests.into());
        Ok(())
    }

    fn ids(&self) -> Vec<String> {
        vec![ID.to_owned()]
    }

    fn describe(&self) -> String {
        let whose = if self.manifests.is_empty() { "built-in" } else { "of your" };
        format!(
            "{ID}: makes, changes and deletes copies of {} {whose} manifests in the namespace {CANARY_NAMESPACE}, \
             with up to {CALLS_PER_SECOND} calls a second",
            self.content().len()
        )
    }

    fn permissions(&self, _: Option<&dyn PlatformApi>) -> Vec<Permission> {
        let objects = Collection::EVERYTHING.within(CANARY_NAMESPACE);
        let objects = Permission::new(&["create", "get", "list", "patch", "delete"], objects);
        vec![
            Permission::new(&["create"], Collection::NAMESPACES),
            Permission::new(&["list", "delete"], own_namespace()),
            Permission {
                if_missing: Some("`canaries` skips the kinds that RBAC does not let it create"),
                ..objects
            },
        ]
    }

    fn new_observer(self: Arc<Self>) -> Arc<dyn Observer> {
        Arc::new(CanaryObserver::new(self.content(), self.timeout))
    }
}
