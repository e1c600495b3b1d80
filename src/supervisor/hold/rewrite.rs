//! Stores each object in the drill's namespaces again.
//!
//! An empty patch changes no field. The server still encodes the object anew, in its own storage
//! version and with its own defaults, and stores that if it differs.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::checks::{RoundHost, call_patiently, describe_unread, not_checked, object_label};
use crate::cluster::discovery::{LocalApis, ServedKind};
use crate::cluster::objects::{Collection, NamespaceSet, OWNER_LABEL};
use crate::cluster::pace::{REQUESTS_AT_ONCE, RequestPacer};
use crate::cluster::scan::{ClusterScan, ObjectVisitor};
use crate::cluster::{ApiError, retry_for};
use crate::common::text::{join_first, truncate};
use crate::drill::step::HoldAction;
use crate::journal::deadline::API_OUTAGE_GRACE;
use crate::journal::{Event, Verdict};

struct ObjectNames {
    namespaces: NamespaceSet,
    local: LocalApis,
    /// For each kind in each namespace.
    names: BTreeMap<Collection, BTreeSet<String>>,
    aggregated: BTreeSet<String>,
}

impl ObjectVisitor for ObjectNames {
    fn visit(&mut self, kind: &ServedKind, object: &Value) {
        let metadata = &object["metadata"];
        let [namespace, name] =
            ["namespace", "name"].map(|field| metadata[field].as_str().unwrap_or_default());
        let is_ours = metadata["labels"][OWNER_LABEL.0] == OWNER_LABEL.1;
        if !kind.is_patchable || is_ours || !self.namespaces.contains(namespace) {
            return;
        }
        if self.local.contains(&kind.api_version) {
            let collection = kind.collection.clone().within(namespace);
            self.names.entry(collection).or_default().insert(name.to_owned());
        } else {
            self.aggregated.insert(kind.collection.group.to_string());
        }
    }

    fn namespaces(&self) -> Vec<String> {
        self.namespaces.names().cloned().collect()
    }
}

#[derive(Default)]
struct Rewritten {
    stored: usize,
    /// The objects that the server will not take, each with its words. `writable` judges those.
    refused: Vec<String>,
    /// Why the rest of a collection was not tried.
    given_up: Vec<String>,
}

fn lacks_the_right(error: &ApiError) -> bool {
    error.is_denial() && error.to_string().contains("cannot patch resource")
}

async fn rewrite_collection(
    host: &dyn RoundHost,
    scan: &ClusterScan<'_>,
    collection: &Collection,
    names: &BTreeSet<String>,
) -> Rewritten {
    let mut done = Rewritten::default();
    let namespace = collection.namespace.as_deref().unwrap_or_default();
    for name in names {
        scan.pacer.wait_for_turn().await;
        let patch = collection.merge(name, &json!({}));
        match call_patiently::<IgnoredAny>(host, scan.api, patch).await {
            Ok(_) => done.stored += 1,
            // It was deleted meanwhile, or someone else has just stored it.
            Err(error) if error.is_not_found() || error.is_conflict() => {}
            Err(error) if error.is_transient() || lacks_the_right(&error) => {
                done.given_up.push(format!("{} ({error})", collection.scope()));
                break;
            }
            Err(error) => done
                .refused
                .push(format!("{} ({error})", object_label(&collection.kind, namespace, name))),
        }
    }
    done
}

pub async fn rewrite_objects(host: &dyn RoundHost) -> Result<Vec<Event>, String> {
    let api = host.new_client();
    let scan = ClusterScan { api: &api, pacer: &RequestPacer::default(), is_trial: false };
    let local = retry_for(API_OUTAGE_GRACE, || LocalApis::read(&api)).await;
    let mut found = ObjectNames {
        namespaces: host.upgrade_scope().namespaces,
        local: local.map_err(|error| format!("the APIServices cannot be listed ({error})"))?,
        names: BTreeMap::new(),
        aggregated: BTreeSet::new(),
    };
    let listed = scan.run(vec![&mut found]).await?;

    let work = found.names.iter().map(|(kind, names)| rewrite_collection(host, &scan, kind, names));
    let mut parts = stream::iter(Vec::from_iter(work)).buffered(REQUESTS_AT_ONCE);
    let mut all = Rewritten::default();
    while let Some(part) = parts.next().await {
        all.stored += part.stored;
        all.refused.extend(part.refused);
        all.given_up.extend(part.given_up);
        // Each of the others may cost as long a wait.
        if all.given_up.len() >= REQUESTS_AT_ONCE {
            break;
        }
    }
    if !all.given_up.is_empty() {
        return Err(format!("`rewrite` could not store {}", join_first(&all.given_up, 2, "; ")));
    }

    let mut left_out = describe_unread(&listed);
    if !found.aggregated.is_empty() {
        let groups = join_first(&found.aggregated, 6, ", ");
        left_out.push(format!("the objects of {groups}, as those may be aggregated APIs"));
    }
    let mut events = Vec::from_iter(left_out.iter().map(|what| not_checked("rewrite", what)));
    if !all.refused.is_empty() {
        let message = format!("`rewrite` was refused for {}", join_first(&all.refused, 3, "; "));
        events.push(Event::Noted { message: truncate(&message) });
    }
    let message = format!("{} objects were stored again", all.stored);
    events.push(HoldAction::Rewrite.result(Verdict::Pass, message));
    Ok(events)
}
