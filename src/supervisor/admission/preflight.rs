//! The preflight of a new run: finds every reason not to start, before anything is changed.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use rustix::process::{Resource, getrlimit};
use tokio::time::sleep;

use super::dry_run::refused_requests;
use super::error::AdmissionError;
use super::look::{NodeLooks, places_to_look};
use crate::checks::PreflightView;
use crate::cluster::access_review::AccessReview;
use crate::cluster::objects::OWN_NAMESPACE;
use crate::cluster::read::ReadConsistency::Consistent;
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::cluster::{Api, ApiError, ApiResult, PreflightFindings, discovery, read, retry_for};
use crate::drill;
use crate::drill::sources::{DrillSources, optional_permissions};
use crate::drill::{Drill, permissions, rounds};
use crate::faults::ConfiguredFault;
use crate::health;
use crate::health::probes::samples::ProbeSample;
use crate::journal::{Run, RunHeader, hop_index};
use crate::platforms::identity::ClusterIdentity;
use crate::report;
use crate::report::ClusterDescription;
use crate::supervisor::check_host::CheckTools;
use crate::supervisor::checks::CheckObservers;
use crate::supervisor::leader::LeaderFinder;
use crate::supervisor::probes::Prober;
use crate::supervisor::{RunContext, StartRefusal, expressions, fault_pod, leader, render, write};
use crate::targets::UpgradePrograms;

pub const RETRY_LIMIT: Duration = Duration::from_secs(12);

/// For reads, probes, programs and reports.
const SPARE_FILES: u64 = 64;

pub struct PassedPreflight<'a> {
    /// The text that the user is asked to confirm.
    pub plan: String,
    pub notes: Vec<String>,
    /// Faults whose pod had no dry run because its namespace is missing, each with a node for it.
    untested_pods: Vec<(&'a ConfiguredFault, String)>,
    snapshot: Snapshot,
}

pub fn describe_wrong_cluster(context: &RunContext, identity: &ClusterIdentity) -> Option<String> {
    let pinned = context.drill.cluster.id.as_ref().filter(|pinned| !identity.has_id(pinned))?;
    let server = &context.server;
    let id = &identity.id;
    let fix = "check --kubeconfig and --context";
    Some(format!("{server} is cluster {id}, and `cluster.id` is {pinned}: {fix}"))
}

pub async fn check_new_run<'a>(
    context: &'a RunContext,
    api: &Api,
    identity: &ClusterIdentity,
) -> Result<PassedPreflight<'a>, AdmissionError> {
    let drill = &context.drill;
    let platform = identity.platform;
    let seed = context.seed();
    let number = context.only_round.unwrap_or(1);
    let missing = missing_programs_and_kinds(context, api).await?;
    if !missing.is_empty() {
        let problems = describe_wrong_cluster(context, identity).into_iter().chain(missing);
        return Err(StartRefusal::Preflight(problems.collect()).into());
    }
    let (snapshot, sources) = read_cluster(context, api, identity).await?;
    expressions::evaluate_all(drill, &snapshot).await;
    let mut findings = judge_snapshot(drill, &snapshot, &sources, hop_index(number, drill.hops()));
    findings.problems.splice(..0, describe_wrong_cluster(context, identity));
    if drill.publish_operator && platform.is_none() {
        let problem =
            "`publishOperator` needs operators that this cluster does not have: turn it off";
        findings.problems.push(problem.to_owned());
    }

    let watches = api.group_into_requests(sources.clone()).len();
    findings.problems.extend(open_file_problem(watches).filter(|_| context.simulated.is_none()));
    let is_missing =
        async |name| match retry_for(RETRY_LIMIT, || write::namespace_exists(api, name)).await {
            Err(error) if error.is_denial() => Ok(false),
            exists => exists.map(|exists| !exists),
        };
    let mut missing = BTreeSet::new();
    let pod_namespaces = Some(drill.pod_namespaces()).filter(|names| !names.is_empty());
    for namespace in pod_namespaces.unwrap_or([OWN_NAMESPACE].into()) {
        missing.extend(is_missing(namespace).await?.then_some(namespace));
    }
    let creates_namespaces = !missing.is_empty() || is_missing(OWN_NAMESPACE).await?;
    let needed = permissions::needed_permissions(drill, platform, &sources, creates_namespaces);
    let permitted =
        AccessReview { api, retry_limit: RETRY_LIMIT }.check_permissions(needed).await?;
    let authorized = permitted.problems.is_empty();
    let unreadable = snapshot.read_errors().filter(|_| authorized);
    let unreadable =
        unreadable.map(|(source, error)| format!("cannot read {source}: {}", error.message));
    findings.problems.extend(unreadable);
    findings.extend(permitted);
    let PreflightFindings { mut problems, mut notes } = findings;

    let mut untested_pods = Vec::new();
    for fault in &drill.faults {
        let places = places_to_look(fault, &snapshot);
        let Some((pod, place)) = fault.node_pod().zip(places.first()) else { continue };
        let node = place.node.as_str();
        if missing.contains(pod.namespace) {
            untested_pods.push((fault, node.to_owned()));
        } else {
            problems.extend(fault_pod::dry_run(api, fault, platform, node, RETRY_LIMIT).await?);
        }
    }
    problems.extend(check_webhooks_and_probes(context, authorized).await);
    let run = Run { header: RunHeader { seed, ..RunHeader::default() }, ..Run::default() };
    let first_round = rounds::plan_round(drill, &snapshot, &run, number);
    if problems.is_empty() {
        problems = refused_requests(context, api, &snapshot, &first_round, RETRY_LIMIT).await?;
    }
    // A check may run the user's program, which must not meet the wrong cluster.
    if problems.is_empty() {
        let tools = &CheckTools { context, round: number };
        let cluster = PreflightView { api, tools, snapshot: &snapshot, plan: &first_round };
        // A default check refuses no cluster.
        problems = CheckObservers::new(drill, false).preflight(cluster).await;
        let nodes = leader::control_plane_names(&snapshot);
        let query = LeaderFinder { context, api, platform, round: number, nodes };
        for fault in &drill.faults {
            if let Err(why) = query.leader_node_for(&fault.action.victim_selector()).await {
                problems.push(format!("`{}` cannot be found: {why}", fault.target_key_path()));
            }
        }
    }
    if !problems.is_empty() {
        return Err(StartRefusal::Preflight(problems).into());
    }

    notes.extend(drill::preflight::unreachable_rollback_warning(&first_round));
    notes.extend(plan_notes(context, &untested_pods));
    let simulated = context.simulated.as_deref();
    let server = &context.server;
    let cluster = ClusterDescription {
        server,
        id: &identity.id,
        simulated,
        lab: identity.lab.as_deref(),
        snapshot: &snapshot,
    };
    let plan = report::describe_plan(drill, cluster, seed, &first_round, &notes);
    Ok(PassedPreflight { plan, notes, untested_pods, snapshot })
}

/// Each watch is a connection. Short of those, a drill would wait for ever for its own reads.
fn open_file_problem(watches: usize) -> Option<String> {
    let needed = watches as u64 + SPARE_FILES;
    let limit = getrlimit(Resource::Nofile).current?;
    let need = format!("this drill needs {needed} open files for its {watches} watches");
    (limit < needed).then(|| format!("{need}, and the limit is {limit}: raise it with `ulimit -n`"))
}

/// The target's programs and kinds. Nothing else about it can be checked without them.
async fn missing_programs_and_kinds(context: &RunContext, api: &Api) -> ApiResult<Vec<String>> {
    let drill = &context.drill;
    let host = context.world.program_host();
    let mut problems = Vec::new();
    let of_drill = [
        ("evidence.collect", drill.evidence.as_ref().and_then(|evidence| evidence.collect.first())),
        ("etcd.leader", drill.etcd_leader().and_then(|words| words.first())),
        ("reset.run", drill.reset.as_ref().and_then(|reset| reset.run.first())),
    ];
    let of_drill = of_drill.into_iter().filter_map(|(key, program)| Some((key, program?.as_str())));
    let of_target = drill.upgrade_programs().into_iter().flat_map(UpgradePrograms::executables);
    let programs = of_target.chain(of_drill).map(|(key, program)| (key.to_owned(), program));
    let of_faults = drill.faults.iter().flat_map(ConfiguredFault::executables);
    for (key, program) in programs.chain(of_faults) {
        // What follows a space may be a password that was put in the program's place.
        let shown = program.split(' ').next().unwrap_or_default();
        let problem = host.why_not_runnable(program, &drill.folder);
        problems.extend(problem.map(|problem| format!("`{key}` needs {shown}, {problem}")));
    }
    for source in drill.target_sources(&Snapshot::default()) {
        match retry_for(RETRY_LIMIT, || discovery::resolve_plural(api, &source.collection)).await {
            Err(ApiError::Malformed(problem)) => problems.push(problem),
            resolved => drop(resolved?),
        }
    }
    Ok(problems)
}

/// Also returns the sources that the drill will watch. A denied read is left in the snapshot.
async fn read_cluster(
    context: &RunContext,
    api: &Api,
    identity: &ClusterIdentity,
) -> ApiResult<(Snapshot, Vec<Source>)> {
    let drill = &context.drill;
    let platform = identity.platform;
    let optional = optional_permissions(drill, platform);
    let review = AccessReview { api, retry_limit: RETRY_LIMIT };
    let unread = review.denied_scopes(&optional).await?;
    review.note_by_name_only_access(drill.target_sources(&Snapshot::default())).await?;
    let sources = DrillSources { drill, platform, unread: &unread, round: None };
    let wanted = |known: &Snapshot| {
        let mut leases = health::sources::node_leases(known);
        leases.retain(|lease| health::sources::is_readable(lease, &unread));
        [sources.wanted_sources(known), leases].concat()
    };
    let now = context.clock.now();
    let mut known = Snapshot::default();
    // A query that fails may quote a secret. A read that fails here is made again, and reported, below.
    let with_secrets = drill.upgrade_programs().map(|programs| programs.sources_for_redaction());
    read::list_sources(api, with_secrets.unwrap_or_default(), Consistent, RETRY_LIMIT).await;
    known.rendered = render::render_upgrade(context, context.only_round.unwrap_or(1)).await;
    let mut snapshot =
        read::extend_snapshot(known, api, wanted, Consistent, RETRY_LIMIT, now).await;
    if let Some((source, error)) = snapshot.read_errors().find(|(_, error)| !error.denied) {
        return Err(ApiError::NoAnswer(format!("cannot read {source}: {}", error.message)));
    }
    snapshot.unread.clone_from(&unread);
    let sources = sources.wanted_sources(&snapshot);
    Ok((snapshot, sources))
}

/// What may not be read would look missing, so it is not judged. The permission is the problem to report.
fn judge_snapshot(
    drill: &Drill,
    snapshot: &Snapshot,
    sources: &[Source],
    hop: usize,
) -> PreflightFindings {
    let is_ours = |source: &Source| {
        matches!(source.purpose, SourcePurpose::OwnConfigMap | SourcePurpose::FaultPods)
    };
    if sources.iter().all(|source| is_ours(source) || snapshot.has_read(source)) {
        let inventory = drill::preflight::take_round_inventory(drill, snapshot, None);
        drill::preflight::cluster_findings(drill, snapshot, &inventory, hop)
    } else if drill.target_sources(snapshot).iter().all(|source| snapshot.has_read(source)) {
        drill::preflight::target_findings(drill, snapshot, hop)
    } else {
        PreflightFindings::default()
    }
}

/// The programs, the webhooks and the probes. Without its permissions, the API would only look down.
async fn check_webhooks_and_probes(context: &RunContext, authorized: bool) -> Vec<String> {
    let RunContext { drill, world, .. } = context;
    let mut problems =
        Vec::from_iter(drill.notify.iter().filter_map(|notify| world.webhook(notify).err()));
    let try_probe = async |probe| {
        let prober = Prober::new(context, probe)?;
        let mut failure = String::new();
        for _ in 0..3 {
            match prober.sample().await {
                ProbeSample::Good => return Ok(()),
                ProbeSample::Bad(why) | ProbeSample::NoAnswer(why) | ProbeSample::Unusable(why) => {
                    failure = why
                }
            }
            sleep(Duration::from_millis(300)).await;
        }
        let name = prober.probe.name;
        Err(format!("probe {name} is down before the drill ({failure}): fix it, or the probe"))
    };
    let probes = drill.probes.iter().filter(|probe| authorized || !probe.is_api_probe());
    problems.extend(join_all(probes.map(try_probe)).await.into_iter().filter_map(Result::err));
    problems
}

fn plan_notes(context: &RunContext, untested_pods: &[(&ConfiguredFault, String)]) -> Vec<String> {
    let mut notes = Vec::new();
    for (fault, _) in untested_pods.iter().filter(|_| context.is_dry_run()) {
        let reason = format!("namespace {} does not exist yet", pod_namespace(fault));
        notes.push(format!("the {} pod went untested, as {reason}", fault.kind.name));
    }
    notes.dedup();
    if let Some(round) = context.only_round {
        let hint = ", with a new seed: give --seed to repeat an earlier run's";
        let hint = if context.drill.seed.is_none() { hint } else { "" };
        notes.push(if context.simulated.is_some() && hint.is_empty() && round > 1 {
            let earlier = "those before it are simulated first, as it depends on them";
            format!("only round {round} is shown; {earlier}")
        } else {
            format!("only round {round} is made{hint}")
        });
    }
    notes
}

fn pod_namespace(fault: &ConfiguredFault) -> &str {
    fault.node_pod().map_or("", |pod| pod.namespace)
}

impl PassedPreflight<'_> {
    /// Creates the run's namespaces, then does the pod dry runs that needed them.
    pub async fn create_namespaces(
        &self,
        context: &RunContext,
        api: &Api,
        identity: &ClusterIdentity,
    ) -> Result<(), AdmissionError> {
        for namespace in [OWN_NAMESPACE].into_iter().chain(context.drill.pod_namespaces()) {
            retry_for(RETRY_LIMIT, || write::ensure_namespace(api, namespace)).await?;
        }
        for (fault, node) in &self.untested_pods {
            let dry_run = fault_pod::dry_run(api, fault, identity.platform, node, RETRY_LIMIT);
            if let Some(problem) = dry_run.await? {
                let name = pod_namespace(fault);
                let stays = format!("The namespace {name} was created for this test, and stays");
                return Err(StartRefusal::from_problem(format!("{problem}. {stays}")).into());
            }
        }
        Ok(())
    }

    /// Returns all of the run's notes, unless a node says that a fault could never fire.
    pub async fn look_at_nodes(
        self,
        context: &RunContext,
        api: &Api,
        identity: &ClusterIdentity,
    ) -> Result<Vec<String>, StartRefusal> {
        let looks =
            NodeLooks { context, api, platform: identity.platform, snapshot: &self.snapshot };
        let PreflightFindings { problems, notes } = looks.look_for_every_fault().await;
        if !problems.is_empty() {
            return Err(StartRefusal::Preflight(problems));
        }
        Ok([self.notes, notes].concat())
    }
}
