//! Every reason not to start, found before anything is touched.

use std::time::Duration;

use super::{Launch, monitor::Watched, probes::Prober};
use crate::{
    cluster::{
        Api, Error, HOME, identity::Identity, patiently, permissions, read, reboot_pod, write,
    },
    config::{ProbeKind, Reboots},
    drill::{
        health, preflight, reboot, rounds,
        samples::Sample,
        snapshot::{Snapshot, Source},
        state::{Header, Plan, Run},
        target::{Findings, target_of},
    },
};

pub const PATIENCE: Duration = Duration::from_secs(12);

pub struct Preflight {
    pub findings: Findings,
    pub plan: Plan,
    /// The node to rehearse the reboot pod on, if that could not be done for want of a namespace.
    pub unrehearsed: Option<String>,
}

pub fn wrong_cluster(launch: &Launch, identity: &Identity) -> Option<String> {
    let pinned = launch.drill.cluster_id.as_ref().filter(|pinned| !identity.answers_to(pinned))?;
    Some(format!(
        "{} is cluster {}, and `cluster.id` is {pinned}: check --kubeconfig and --context",
        launch.server,
        identity.id()
    ))
}

pub async fn run(
    launch: &Launch,
    api: &Api,
    identity: &Identity,
    seed: u64,
) -> Result<Preflight, Error> {
    let (drill, openshift, target) =
        (&launch.drill, identity.openshift(), target_of(&launch.drill));
    let unread = permissions::unreadable(api, drill, openshift, PATIENCE).await?;
    let watched = Watched { drill, target: &*target, openshift, unread: &unread, round: None };
    let wanted = |known: &Snapshot| {
        let heartbeats = health::sources::heartbeats(known).into_iter();
        let readable = heartbeats.filter(|it| health::sources::is_readable(it, &unread));
        watched.sources(known).into_iter().chain(readable).collect()
    };
    let mut snapshot =
        read::snapshot(api, wanted, read::Freshness::Consistent, PATIENCE, launch.clock.now())
            .await;
    snapshot.unread.clone_from(&unread);
    let sources = watched.sources(&snapshot);
    if let Some((source, trouble)) = snapshot.troubles().find(|(_, trouble)| !trouble.denied) {
        return Err(Error::NoAnswer(format!("cannot read {source}: {}", trouble.message)));
    }
    let number = launch.only_round.unwrap_or(1);
    let mut findings = Findings {
        problems: wrong_cluster(launch, identity).into_iter().collect(),
        notes: Vec::new(),
    };
    // What may not be read would look missing. The permission is the problem to report.
    let (hop, is_read) =
        (rounds::hop_of(number, target.hops()), |it: &Source| snapshot.has_read(it));
    if sources
        .iter()
        .filter(|it| !matches!(it, Source::Control | Source::RebootPods(_)))
        .all(is_read)
    {
        let inventory = preflight::inventory_for(drill, &snapshot, None);
        findings.extend(preflight::of_cluster(drill, &*target, &snapshot, &inventory, hop));
    } else if target.sources(&snapshot).iter().all(is_read) {
        findings.extend(target.preflight(&snapshot, hop));
    }
    if drill.publish_operator && !openshift {
        findings
            .problems
            .push("`publishOperator` needs OpenShift's ClusterOperators: turn it off".to_owned());
    }
    let missing =
        async |name| match patiently(PATIENCE, || write::namespace_exists(api, name)).await {
            Err(error) if error.is_denial() => Ok(false),
            exists => exists.map(|exists| !exists),
        };
    let by_pod = drill.reboots.as_ref().filter(|settings| settings.command.is_none());
    let pods_homeless = missing(by_pod.map_or(HOME, |settings| &settings.namespace)).await?;
    let plans = permissions::Plans {
        drill,
        openshift,
        creates_namespace: pods_homeless || missing(HOME).await?,
    };
    let permitted = permissions::check(api, &plans, &sources, PATIENCE).await?;
    let authorized = permitted.problems.is_empty();
    if authorized {
        findings.problems.extend(
            snapshot.troubles().map(|(source, it)| format!("cannot read {source}: {}", it.message)),
        );
    }
    findings.extend(permitted);
    let mut unrehearsed = None;
    if let Some(settings) = by_pod
        && let Some(node) = reboot::candidates(settings, &snapshot).first()
    {
        match pods_homeless {
            true => unrehearsed = Some(node.name().to_owned()),
            false => {
                findings.problems.extend(rehearse(api, settings, openshift, node.name()).await?)
            }
        }
    }
    findings.problems.extend(of_surroundings(launch, authorized).await);
    let run = Run { header: Header { seed, ..Header::default() }, ..Run::default() };
    Ok(Preflight {
        findings,
        plan: rounds::plan(drill, &*target, &snapshot, &run, number),
        unrehearsed,
    })
}

pub async fn rehearse(
    api: &Api,
    settings: &Reboots,
    openshift: bool,
    node: &str,
) -> Result<Option<String>, Error> {
    let image = match patiently(PATIENCE, || reboot_pod::image(api, settings, openshift, node))
        .await
    {
        Err(error) if error.is_denial() => reboot_pod::image(api, settings, false, node).await?,
        image => image?,
    };
    reboot_pod::rehearse(api, &settings.namespace, node, &image, PATIENCE).await
}

/// The command, the webhooks and the probes. Without its permissions, the API would only look down.
async fn of_surroundings(launch: &Launch, authorized: bool) -> Vec<String> {
    let (drill, world) = (&launch.drill, &launch.world);
    let program = drill.reboots.as_ref().and_then(|settings| settings.command.as_ref()?.first());
    let mut problems: Vec<_> =
        program.and_then(|program| world.check_command(program).err()).into_iter().collect();
    problems.extend(drill.notify.iter().filter_map(|notify| world.webhook(notify).err()));
    let try_probe = async |probe| {
        let prober = Prober::new(launch, probe)?;
        let mut failure = String::new();
        for _ in 0..3 {
            match prober.sample().await {
                Sample::Good => return Ok(()),
                Sample::Bad(why) | Sample::Unusable(why) => failure = why,
            }
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        Err(format!(
            "probe {} is down before the drill ({failure}): mend it, or the probe",
            prober.probe.name
        ))
    };
    let probes =
        drill.probes.iter().filter(|it| authorized || matches!(it.kind, ProbeKind::Http(_)));
    problems.extend(
        futures::future::join_all(probes.map(try_probe)).await.into_iter().filter_map(Result::err),
    );
    problems
}
