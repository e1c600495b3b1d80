//! What the latest upgrade of each release has dropped from its manifest, whoever ran Helm.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::manifest::{Manifest, ObjectsById, has_keep_policy};
use super::revision::Revision;
use crate::cluster::objects::{Collection, NamespaceSet};
use crate::cluster::{Api, ApiResult, read};

#[derive(Debug, Default)]
pub struct DroppedByCharts {
    /// By kind and name, the namespaces. One that is in no namespace has its release's.
    objects: BTreeMap<[String; 2], BTreeSet<String>>,
    /// The kind, namespace and name of a Secret or ConfigMap, and one of its keys.
    keys: BTreeSet<[String; 4]>,
}

/// The Secrets of a release's deployed revision, and of the one that this superseded.
#[derive(Default)]
struct LastTwoRevisions([Option<(u64, Value)>; 2]);

fn data_keys(object: &Value) -> BTreeSet<&String> {
    let maps = ["data", "stringData", "binaryData"].map(|field| object[field].as_object());
    maps.into_iter().flatten().flat_map(|map| map.keys()).collect()
}

fn manifest_objects(secret: &Value, namespace: &str) -> Option<ObjectsById> {
    let text: String = Revision::from_secret(secret)?.unpack().ok()?.field("manifest");
    Some(Manifest::parse(&text).ok()?.into_objects(namespace))
}

impl DroppedByCharts {
    pub async fn read(api: &Api, namespaces: &NamespaceSet) -> ApiResult<Self> {
        let places = match namespaces {
            NamespaceSet::Named(names) => Vec::from_iter(names.iter().map(String::as_str)),
            NamespaceSet::AllButThePlatforms | NamespaceSet::All => vec![""],
        };
        let mut releases = BTreeMap::<_, LastTwoRevisions>::new();
        for namespace in places {
            let secrets = Collection::SECRETS.within(namespace).labelled("owner=helm");
            let mut keep_if_latest = |secret: Value| {
                let Revision { number, status, .. } = Revision::from_secret(&secret)?;
                let slot = ["superseded", "deployed"].iter().position(|known| *known == status)?;
                let metadata = &secret["metadata"];
                let release = [&metadata["namespace"], &metadata["labels"]["name"]];
                let release = release.map(|text| text.as_str().unwrap_or_default().to_owned());
                let kept = releases.entry(release).or_default().0.get_mut(slot)?;
                kept.as_ref()
                    .is_none_or(|(other, _)| *other < number)
                    .then(|| *kept = Some((number, secret)))
            };
            match read::list_mapped(api, &secrets, &mut keep_if_latest).await {
                Err(error) if error.code() != Some(403) => return Err(error),
                // Without the right to read a release, nothing is excused by it.
                _ => {}
            }
        }
        let mut dropped = Self::default();
        for ([namespace, _], LastTwoRevisions(revisions)) in releases {
            if let [Some(old), Some(new)] =
                revisions.map(|kept| manifest_objects(&kept?.1, &namespace))
            {
                dropped.add_release(&old, &new);
            }
        }
        Ok(dropped)
    }

    fn add_release(&mut self, old: &ObjectsById, new: &ObjectsById) {
        for (id @ [_, kind, namespace, name], before) in old {
            match new.get(id) {
                Some(after) => {
                    let (had, has) = (data_keys(before), data_keys(after));
                    let gone = had
                        .difference(&has)
                        .map(|key| [kind, namespace, name, *key].map(String::clone));
                    self.keys.extend(gone);
                }
                None if has_keep_policy(before) => {}
                None => {
                    let namespaces = self.objects.entry([kind.clone(), name.clone()]).or_default();
                    namespaces.insert(namespace.clone());
                }
            }
        }
    }

    pub fn has_object(&self, kind: &str, namespace: &str, name: &str) -> bool {
        let found = self.objects.get(&[kind, name].map(str::to_owned));
        found.is_some_and(|namespaces| namespace.is_empty() || namespaces.contains(namespace))
    }

    pub fn has_key(&self, kind: &str, namespace: &str, name: &str, key: &str) -> bool {
        self.keys.contains(&[kind, namespace, name, key].map(str::to_owned))
    }
}
