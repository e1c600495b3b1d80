//! `init`: reads the cluster, and prints a drill that fits it.

use std::collections::{BTreeMap, BTreeSet};

use clap::Args;
use semver::Version;

use super::cluster_args::{ClusterArgs, RETRY_LIMIT};
use super::command::{CommandError, CommandResult, print};
use crate::cluster::objects::{Metadata, WorkloadId, WorkloadKind, WorkloadObject};
use crate::cluster::read::ReadConsistency::Consistent;
use crate::cluster::snapshot::Snapshot;
use crate::cluster::{Api, ApiResult, read, retry_for};
use crate::common::text::{join_first, sanitize};
use crate::config::{dns_label, parse_object_name};
use crate::drill::file::suggested::{SuggestedDrill, SuggestedUpgrade};
use crate::health;
use crate::health::topology::Topology;
use crate::platforms::identity;

#[derive(Debug, Args)]
pub struct InitArgs {
    /// Drill this Helm release
    #[arg(long, value_name = "NAMESPACE/RELEASE", value_parser = parse_helm_release, conflicts_with = "namespace")]
    helm: Option<(String, String)>,
    /// Drill the workloads of this namespace
    #[arg(long, short, value_name = "NAME", value_parser = dns_label)]
    namespace: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

fn parse_helm_release(text: &str) -> Result<(String, String), tower::BoxError> {
    let (namespace, release) =
        text.split_once('/').ok_or("give NAMESPACE/RELEASE, as `helm list -A` shows them")?;
    Ok((dns_label(namespace)?, parse_object_name(release)?))
}

type Workloads = Vec<(WorkloadId, WorkloadObject)>;
type Suggestion = (SuggestedUpgrade, Workloads);

/// An empty `namespace` is all of them.
async fn read_workloads(api: &Api, namespace: &str) -> ApiResult<Workloads> {
    let mut all = Vec::new();
    for kind in [WorkloadKind::Deployment, WorkloadKind::StatefulSet, WorkloadKind::DaemonSet] {
        let collection = kind.collection().within(namespace);
        let read = retry_for(RETRY_LIMIT, || read::list_all::<WorkloadObject>(api, &collection));
        for object in read.await? {
            let Metadata { namespace, name, .. } = object.metadata.clone();
            all.push((WorkloadId { kind, namespace, name }, object));
        }
    }
    Ok(all)
}

/// Helm marks what it installs, so its Secrets need not be read.
fn helm_release_of(object: &WorkloadObject) -> Option<(String, String)> {
    let annotation = |key| object.metadata.annotation(key).map(str::to_owned);
    annotation("meta.helm.sh/release-namespace").zip(annotation("meta.helm.sh/release-name"))
}

/// Whether a new image would roll out, and would stay.
fn can_be_upgraded(WorkloadObject { metadata, spec, status, .. }: &WorkloadObject) -> bool {
    !spec.paused
        && spec.strategy.rolls_out_unaided()
        && metadata.owner_references.is_empty()
        && spec.replicas.unwrap_or(status.replicas) > 0
}

/// Offers the newest release of the same minor version first, since its rollback is the safest.
fn suggest_release_upgrade(snapshot: &Snapshot) -> Option<SuggestedUpgrade> {
    let is_hosted = snapshot.control_plane_topology() == Some("External");
    let status = &snapshot.cluster_version().filter(|_| !is_hosted)?.status;
    let current = status.desired.version.clone();
    let minor = |version: &Version| (version.major, version.minor);
    let own_minor = Version::parse(&current).ok().as_ref().map(minor);
    let mut offered = Vec::from_iter(
        status.available_updates.iter().filter_map(|update| Version::parse(&update.version).ok()),
    );
    offered.sort_by_key(|version| (Some(minor(version)) == own_minor, version.clone()));
    Some(SuggestedUpgrade::Release {
        current,
        offered: offered.iter().rev().map(ToString::to_string).collect(),
    })
}

/// Picks the application namespace with the most workloads. If they are all of one Helm release, it
/// suggests that release.
fn suggest_largest_namespace(mut workloads: Workloads) -> Suggestion {
    let is_platform_namespace = |name: &str| {
        name.starts_with("kube-")
            || name.starts_with("openshift")
            || name.ends_with("-system")
            || name == "upheaval"
    };
    workloads
        .retain(|(id, object)| !is_platform_namespace(&id.namespace) && can_be_upgraded(object));
    let mut by_namespace = BTreeMap::<_, Workloads>::new();
    for (id, object) in workloads {
        by_namespace.entry(id.namespace.clone()).or_default().push((id, object));
    }
    let chosen = by_namespace.into_values().rev().max_by_key(Vec::len).unwrap_or_default();
    let releases = BTreeSet::from_iter(chosen.iter().map(|(_, object)| helm_release_of(object)));
    let upgrade = match &Vec::from_iter(releases)[..] {
        [Some((namespace, release))] => {
            SuggestedUpgrade::Helm { namespace: namespace.clone(), release: release.clone() }
        }
        _ => SuggestedUpgrade::Workloads,
    };
    (upgrade, chosen)
}

fn suggest_helm_release(
    mut workloads: Workloads,
    wanted: &(String, String),
) -> CommandResult<Suggestion> {
    let (namespace, release) = wanted.clone();
    let releases = workloads.iter().filter_map(|(_, object)| helm_release_of(object));
    let others = BTreeSet::from_iter(releases.map(|(_, name)| name));
    workloads.retain(|(_, object)| helm_release_of(object).as_ref() == Some(wanted));
    if workloads.is_empty() {
        let fix = match join_first(others, 8, ", ") {
            names if names.is_empty() => "see `helm list -A`".to_owned(),
            names => format!("name one of {names}"),
        };
        return Err(CommandError::usage(sanitize(&format!(
            "no workload in {namespace} belongs to Helm release {release}: {fix}"
        ))));
    }
    Ok((SuggestedUpgrade::Helm { namespace, release }, workloads))
}

fn suggest_namespace(mut workloads: Workloads, namespace: &str) -> CommandResult<Suggestion> {
    workloads.retain(|(_, object)| can_be_upgraded(object));
    if workloads.is_empty() {
        return Err(CommandError::usage(format!(
            "{namespace} has no workload that can get a new image (one with pods, automatic rollouts and no owner): check the name, or use `upgrade.patch` for an operator's resource"
        )));
    }
    Ok((SuggestedUpgrade::Workloads, workloads))
}

pub async fn init(args: &InitArgs) -> CommandResult {
    let (api, server) = args.cluster.connect_api()?;
    let identity = retry_for(RETRY_LIMIT, || identity::identify_cluster(&api)).await;
    let identity = identity.map_err(CommandError::from_api_error(&server))?;
    let wanted =
        |known: &Snapshot| health::sources::control_plane_sources(identity.platform, None, known);
    let snapshot =
        read::snapshot(&api, wanted, Consistent, RETRY_LIMIT, jiff::Timestamp::now()).await;
    if let Some((source, error)) = snapshot.read_errors().find(|(_, error)| !error.denied) {
        let why = &error.message;
        return Err(CommandError::cluster(format!("cannot read {source} ({why}): try again")));
    }
    let workloads_in = async |namespace: &str| {
        read_workloads(&api, namespace).await.map_err(|error| {
            let can_narrow = namespace.is_empty() && error.is_denial();
            let narrower = if can_narrow { ", or give --namespace" } else { "" };
            CommandError::cluster(error.describe_with_fix(&server) + narrower)
        })
    };
    let release_upgrade = suggest_release_upgrade(&snapshot);
    let (upgrade, workloads) = match (&args.helm, &args.namespace, release_upgrade) {
        (Some(release), ..) => suggest_helm_release(workloads_in(&release.0).await?, release)?,
        (_, Some(namespace), _) => suggest_namespace(workloads_in(namespace).await?, namespace)?,
        (.., Some(upgrade)) => (upgrade, Vec::new()),
        _ => suggest_largest_namespace(workloads_in("").await?),
    };
    let cluster_id = identity.id.clone();
    let voters = Topology::from_snapshot(&snapshot).voters.len();
    print(SuggestedDrill { server, cluster_id, voters, upgrade, workloads }.to_yaml()).map(|_| 0)
}
