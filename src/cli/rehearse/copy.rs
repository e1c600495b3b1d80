//! The objects that a rehearsal takes from a cluster or from files. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde_json::Value;

use super::edits::{built_in_kind, edit_for_lab, why_left_out};
use crate::checks::{describe_unread, object_label};
use crate::cli::cluster_args::RETRY_LIMIT;
use crate::cli::command::{CommandError, CommandResult};
use crate::cli::dump;
use crate::cluster::discovery::{LocalApis, ServedKind};
use crate::cluster::objects::NamespaceSet;
use crate::cluster::pace::RequestPacer;
use crate::cluster::scan::{ClusterScan, ObjectVisitor};
use crate::cluster::{Api, retry_for};
use crate::common::text::{join_first, sanitize};
use crate::lab::is_made_by_lab;

pub struct ClusterCopy {
    namespaces: NamespaceSet,
    local: LocalApis,
    /// The JSON of each object, by `KIND.GROUP` and then by label.
    pub objects: BTreeMap<String, BTreeMap<String, String>>,
    seen_namespaces: BTreeSet<String>,
    /// The labels of the objects that were left out or changed, by what was done.
    differences: BTreeMap<String, BTreeSet<String>>,
    unread: Vec<String>,
}

impl ObjectVisitor for ClusterCopy {
    fn visit(&mut self, kind: &ServedKind, object: &Value) {
        let mut object = object.clone();
        json_patch::merge(
            &mut object,
            &serde_json::json!({"apiVersion": kind.api_version, "kind": kind.collection.kind}),
        );
        self.add(object);
    }

    fn namespaces(&self) -> Vec<String> {
        self.namespaces.names().cloned().collect()
    }
}

impl ClusterCopy {
    fn new(namespaces: NamespaceSet, local: LocalApis) -> Self {
        let (objects, seen_namespaces, differences, unread) = <_>::default();
        Self { namespaces, local, objects, seen_namespaces, differences, unread }
    }

    pub async fn from_cluster(
        api: &Api,
        server: &str,
        namespaces: NamespaceSet,
    ) -> CommandResult<Self> {
        let local = retry_for(RETRY_LIMIT, || LocalApis::read(api)).await;
        let mut copy = Self::new(namespaces, local.map_err(CommandError::from_api_error(server))?);
        let scan = ClusterScan { api, pacer: &RequestPacer::default(), is_trial: false };
        let listed = scan.run(vec![&mut copy]).await.map_err(CommandError::cluster)?;
        copy.unread = describe_unread(&listed);
        Ok(copy)
    }

    pub fn from_files(paths: &[PathBuf], namespaces: NamespaceSet) -> CommandResult<Self> {
        let mut copy = Self::new(namespaces, LocalApis::All);
        for (_, json) in
            dump::read_whole(paths).map_err(|why| CommandError::usage(format!("--load: {why}")))?
        {
            copy.add(serde_json::from_str(&json).map_err(CommandError::usage)?);
        }
        Ok(copy)
    }

    fn add(&mut self, mut object: Value) {
        let text = |pointer: &str| {
            object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned()
        };
        let [version, kind, namespace, name] =
            ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"].map(text);
        let home = match built_in_kind(&object) {
            "Namespace" => name.clone(),
            "PersistentVolume" => text("/spec/claimRef/namespace"),
            _ => namespace.clone(),
        };
        if !home.is_empty() && !self.namespaces.contains(&home) {
            return;
        }
        self.seen_namespaces.insert(home);
        if is_made_by_lab(&object) {
            return;
        }
        let label = object_label(&kind, &namespace, &name);
        let is_aggregated = !self.local.contains(&version);
        if let Some(why) =
            why_left_out(&object).or(is_aggregated.then_some("they may be of an aggregated API"))
        {
            self.differences.entry(format!("left out, as {why}")).or_default().insert(label);
            return;
        }
        if let Some(edit) = edit_for_lab(&mut object) {
            self.differences.entry(edit.to_owned()).or_default().insert(label.clone());
        }
        let group = version.split_once('/').map_or("core", |(group, _)| group);
        self.objects
            .entry(format!("{kind}.{group}"))
            .or_default()
            .insert(label, object.to_string());
    }

    /// A rehearsal of nothing would pass.
    pub fn describe_what_is_missing(&self) -> Option<String> {
        let unread = self
            .unread
            .first()
            .map(|what| format!(". It could not read {what}"))
            .unwrap_or_default();
        match self.namespaces.names().find(|name| !self.seen_namespaces.contains(*name)) {
            Some(name) => Some(format!(
                "nothing was found in the namespace {name}: check --namespace{unread}"
            )),
            None => self.objects.is_empty().then(|| format!("there is no object to copy{unread}")),
        }
    }

    /// Names up to `shown` objects for each difference.
    pub fn describe(&self, shown: usize, separator: &str) -> String {
        let count: usize = self.objects.values().map(BTreeMap::len).sum();
        let mut text = format!(
            "The copy has {count} objects: the cluster-scoped ones, and those in {}. The lab's controllers make the rest.\n",
            self.namespaces
        );
        for (what, labels) in &self.differences {
            let labels_shown =
                join_first(labels.iter().map(|label| sanitize(label)), shown, separator);
            text += &format!("- {} {what}: {labels_shown}\n", labels.len());
        }
        text.extend(self.unread.iter().map(|what| format!("- not read: {}\n", sanitize(what))));
        text
    }
}
