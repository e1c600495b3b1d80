//! Every permission that a run needs, asked for before anything is touched.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Api, Collection, Error, HOME, cleanup, events, patiently, reboot_pod};
use crate::{
    config::{AuditMode, Drill, Subject, WorkloadKind},
    drill::{
        health::{self, operators::OWN_OPERATOR},
        snapshot::Source,
        state::Signal,
        target::Findings,
    },
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Resource {
    collection: Collection,
    subresource: &'static str,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Collection { group, resource, namespace, name, .. } = &self.collection;
        f.write_str(resource)?;
        for (joint, part) in [(".", *group), ("/", self.subresource)]
            .into_iter()
            .filter(|(_, part)| !part.is_empty())
        {
            write!(f, "{joint}{part}")?;
        }
        name.iter().try_for_each(|name| write!(f, " named {name}"))?;
        namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))
    }
}

/// What the run will do besides reading its sources.
pub struct Plans<'a> {
    pub drill: &'a Drill,
    pub openshift: bool,
    pub creates_namespace: bool,
}

#[derive(Default)]
struct Needs(BTreeMap<Resource, Vec<&'static str>>);

impl Needs {
    fn add_sub(
        &mut self,
        verbs: &[&'static str],
        collection: Collection,
        subresource: &'static str,
    ) {
        let needed = self
            .0
            .entry(Resource { collection: collection.unfiltered(), subresource })
            .or_default();
        needed.extend(verbs.iter().filter(|verb| !needed.contains(verb)).collect::<Vec<_>>());
    }

    fn add(&mut self, verbs: &[&'static str], collection: Collection) {
        self.add_sub(verbs, collection, "");
    }
}

fn needs(plans: &Plans, sources: &[Source]) -> Needs {
    let (drill, mut needs) = (plans.drill, Needs::default());
    sources.iter().for_each(|source| needs.add(&["list", "watch"], Collection::of(source)));
    let pods =
        drill.reboots.iter().filter(|it| it.command.is_none()).map(|it| it.namespace.as_str());
    for namespace in ["default", "kube-system", HOME].into_iter().chain(pods) {
        needs.add(&["get"], Collection::NAMESPACES.named(namespace));
    }
    needs.add(&["get", "create", "update", "delete"], Collection::LEASES.within(HOME));
    needs.add(&["get", "create", "update", "delete"], Collection::CONFIG_MAPS.within(HOME));
    needs.add(&["get", "create"], Collection::EVENTS.within(HOME));
    if plans.creates_namespace {
        needs.add(&["create"], Collection::NAMESPACES);
    }
    match &drill.upgrade.subject {
        Subject::Releases(_) => needs.add(&["patch"], Collection::of(&Source::Version)),
        Subject::Workloads(entries) => {
            for id in entries.iter().map(|entry| &entry.id) {
                needs.add(&["patch"], Collection::of(&Source::Workload(id.clone())));
                needs.add(&["list", "watch"], Collection::PODS.within(&id.namespace));
                match id.kind {
                    WorkloadKind::Deployment => needs
                        .add(&["list", "patch"], Collection::REPLICA_SETS.within(&id.namespace)),
                    WorkloadKind::StatefulSet => {
                        needs.add(&["delete"], Collection::PODS.within(&id.namespace))
                    }
                    WorkloadKind::DaemonSet => {}
                }
            }
        }
    }
    if let Some(reboots) = &drill.reboots {
        needs.add(&["list"], Collection::LEASES.within("kube-node-lease"));
        if reboots.command.is_none() {
            needs.add(&["create", "delete"], Collection::PODS.within(&reboots.namespace));
        }
        if reboots.command.is_none() && reboots.image.is_none() && plans.openshift {
            needs.add(&["list"], reboot_pod::machine_config_daemons());
        }
    }
    if plans.openshift && drill.audit != AuditMode::Off {
        needs.add(&["list"], Collection::DAEMON_SETS);
    }
    if plans.openshift && drill.publish_operator {
        needs.add(&["create"], Collection::OPERATORS);
        needs.add(&["delete"], Collection::OPERATORS.named(OWN_OPERATOR));
        needs.add_sub(&["update"], Collection::OPERATORS.named(OWN_OPERATOR), "status");
    }
    needs
}

async fn allowed(
    api: &Api,
    resource: &Resource,
    verb: &str,
    patience: Duration,
) -> Result<bool, Error> {
    let Resource { collection, subresource } = resource;
    let attributes = json!({
        "verb": verb, "group": collection.group, "resource": collection.resource, "subresource": subresource,
        "namespace": collection.namespace.as_deref().unwrap_or_default(),
        "name": collection.name.as_deref().unwrap_or_default(),
    });
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": attributes},
    });
    let answer: Value =
        patiently(patience, || api.call(Collection::ACCESS_REVIEWS.create(&review))).await?;
    Ok(answer.pointer("/status/allowed") == Some(&Value::Bool(true)))
}

async fn refused(
    api: &Api,
    resource: Resource,
    verbs: Vec<&str>,
    patience: Duration,
) -> Result<Option<String>, Error> {
    let mut missing = Vec::new();
    for verb in verbs {
        if !allowed(api, &resource, verb, patience).await? {
            missing.push(verb);
        }
    }
    Ok((!missing.is_empty()).then(|| format!("{} {resource}", missing.join(", "))))
}

/// The signals of health that this drill can do without, and that we may not read.
pub async fn unreadable(
    api: &Api,
    drill: &Drill,
    openshift: bool,
    patience: Duration,
) -> Result<BTreeSet<Signal>, Error> {
    let ask = |signal: Signal| async move {
        let mut collection = Collection::of(&signal.source());
        collection.name.take_if(|name| name.is_empty());
        let verbs = if signal == Signal::NodeLeases { vec!["list"] } else { vec!["list", "watch"] };
        let refusal =
            refused(api, Resource { collection, subresource: "" }, verbs, patience).await?;
        Ok::<_, Error>(refusal.map(|_| signal))
    };
    let asked = health::sources::optional(drill, openshift).into_iter().map(ask);
    Ok(futures::future::try_join_all(asked).await?.into_iter().flatten().collect())
}

/// Each right that a drill can do without, with what follows if it is missing.
fn wishes(drill: &Drill) -> Vec<(Collection, Vec<&'static str>, &'static str)> {
    let announcements = Collection::EVENTS.within(events::namespace(drill));
    let revisions = cleanup::copies(drill).into_iter().filter(cleanup::is_optional);
    let stays = "our annotation will stay on a ControllerRevision";
    [(announcements, vec!["create"], "no Kubernetes Events are posted")]
        .into_iter()
        .chain(revisions.map(|collection| (collection, vec!["list", "patch"], stays)))
        .collect()
}

pub async fn check(
    api: &Api,
    plans: &Plans<'_>,
    sources: &[Source],
    patience: Duration,
) -> Result<Findings, Error> {
    let asked: Vec<_> = needs(plans, sources)
        .0
        .into_iter()
        .map(|(it, verbs)| refused(api, it, verbs, patience))
        .collect();
    let missing: Vec<_> = stream::iter(asked).buffered(8).try_collect().await?;
    let problem = |what| {
        format!(
            "RBAC does not let us {what}: grant that (the roles in deploy/ have all that is needed)"
        )
    };
    let mut notes = Vec::new();
    for (collection, verbs, consequence) in wishes(plans.drill) {
        let refusal =
            refused(api, Resource { collection, subresource: "" }, verbs, patience).await?;
        notes.extend(refusal.map(|what| format!("{consequence}, as we may not {what}")));
    }
    Ok(Findings { problems: missing.into_iter().flatten().map(problem).collect(), notes })
}
