//! Checks that an OpenShift cluster can make a hop, and can be rolled back from it.

use semver::Version;

use super::acceptance::rejection_conditions;
use super::operators::current_operator_statuses;
use super::release_name::ReleaseName;
use super::settled::cluster_version_problem;
use crate::cluster::PreflightFindings;
use crate::common::text::join_first;
use crate::config::{DrillSettings, RollbackAt};
use crate::journal::{ComponentStatus, Release};
use crate::platforms::openshift::ClusterVersion;
use crate::targets::PreflightInputs;

pub fn check_hop(hops: &[ReleaseName], inputs: PreflightInputs) -> PreflightFindings {
    let PreflightInputs { settings: drill, snapshot, hop: index, named_components, .. } = inputs;
    let (Some(version), Some(hop)) = (snapshot.cluster_version(), hops.get(index)) else {
        let cause = "this cluster has no ClusterVersion, so it is not OpenShift";
        let fix = "check the context, or use `upgrade.workloads` in place of `upgrade.to`";
        return PreflightFindings { problems: vec![format!("{cause}: {fix}")], notes: Vec::new() };
    };
    let mut found = PreflightFindings::default();
    if snapshot.control_plane_topology() == Some("External") {
        found.refuse(
            "the control plane is hosted (topology External), so upgrades are driven from the \
             management cluster: use `upgrade.workloads`, or another cluster",
        );
    }
    let mut operators = current_operator_statuses(snapshot);
    operators.retain(|operator| operator.counted);
    check_health(version, &operators, &mut found);
    check_overrides(version, drill.upgrade.force, &mut found);
    check_target_release(version, hop, drill.upgrade.force, &mut found);
    check_rollback(drill, &version.status.desired, &hop.resolve(version), &mut found);
    check_named_operators(named_components, &operators, &mut found);
    if index == 0 {
        check_later_hops(drill, version, hops, &mut found);
    }
    found
}

fn check_health(
    version: &ClusterVersion,
    operators: &[ComponentStatus],
    found: &mut PreflightFindings,
) {
    let status = &version.status;
    let unanswered = version.requested_release().filter(|release| {
        !release.same_as(&status.desired)
            && status.observed_generation < version.metadata.generation
            && rejection_conditions(version).next().is_none()
    });
    let completed = status.history.first().is_some_and(|entry| entry.is_completed());
    let moving_to = unanswered.or((!completed).then_some(&status.desired));
    if let Some(release) = moving_to.map(Release::label) {
        found.refuse(format!("an upgrade to {release} is under way: wait until it completes"));
    } else if let Some(why) = cluster_version_problem(version) {
        found.refuse(format!("{why}; a drill needs a healthy cluster"));
    }
    if operators.is_empty() {
        found.refuse("no ClusterOperator belongs to the release: see `oc get clusteroperators`");
    }
    for operator in operators.iter().filter(|operator| operator.pending.is_some()) {
        // During an upgrade, operators that merely wait their turn are not a second problem.
        let unhealthy = operator.available == Some(false) || operator.degraded == Some(true);
        if moving_to.is_none() || unhealthy {
            found.refuse(format!("operator {operator} (fix it first)"));
        }
    }
}

/// The version operator refuses any unforced upgrade while an override is set.
fn check_overrides(version: &ClusterVersion, force: bool, found: &mut PreflightFindings) {
    let unmanaged = version.spec.overrides.iter().filter(|entry| entry.unmanaged);
    let unmanaged = Vec::from_iter(unmanaged.map(|entry| {
        let slash = if entry.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{slash}{}", entry.kind, entry.namespace, entry.name)
    }));
    if unmanaged.is_empty() {
        return;
    }
    let what = format!("`spec.overrides` leaves {} unmanaged", join_first(&unmanaged, 3, ", "));
    let fix = "remove that from the ClusterVersion, or set `upgrade.force: true`";
    if force {
        found.notes.push(format!("{what}, so the upgrade will skip it"))
    } else {
        found.refuse(format!("{what}, so the cluster would refuse the upgrade: {fix}"))
    }
}

fn minor_version(release: &Release) -> Option<(u64, u64)> {
    Version::parse(&release.version).ok().map(|version| (version.major, version.minor))
}

fn check_target_release(
    version: &ClusterVersion,
    hop: &ReleaseName,
    force: bool,
    found: &mut PreflightFindings,
) {
    let (from, to) = (&version.status.desired, &hop.resolve(version));
    if to.same_as(from) || matches!(hop, ReleaseName::Version(wanted) if *wanted == from.version) {
        return found.refuse(format!("the cluster already runs {hop}: name another target"));
    }
    if to.image.is_empty() {
        let all = &version.status.available_updates;
        let versions = join_first(all.iter().map(|update| &update.version), 8, ", ");
        let offered = if all.is_empty() { "none" } else { &versions };
        return found.refuse(format!(
            "version {hop} is not among the cluster's available updates ({offered}): pick one of \
             those, or give the release image by digest"
        ));
    }
    if force {
        return;
    }
    if to.digest().is_none() {
        found.refuse(describe_unverifiable_image(&to.image));
    }
    let new_minor = minor_version(from).zip(minor_version(to)).is_some_and(|(old, new)| new > old);
    if new_minor && let Some(blocked) = version.status.conditions.with_status("Upgradeable", false)
    {
        let fix = "resolve that, or set `upgrade.force: true`";
        found.refuse(format!(
            "the cluster refuses a new minor version ({}): {fix}",
            blocked.describe()
        ));
    }
}

fn describe_unverifiable_image(image: &str) -> String {
    let fix = "give its digest, or set `upgrade.force: true`";
    format!("image {image} is named by tag and cannot be verified: {fix}")
}

fn check_rollback(
    drill: &DrillSettings,
    from: &Release,
    to: &Release,
    found: &mut PreflightFindings,
) {
    if from.image.is_empty() {
        found.refuse(
            "the ClusterVersion names no current image, so there is nothing to roll back to",
        );
    }
    let Some(rollback) = &drill.rollback else { return };
    let needs_progress = !matches!(rollback.at, None | Some(RollbackAt::Percent(100)));
    if needs_progress && to.version == from.version && !to.same_as(from) && !to.image.is_empty() {
        let cause = format!("both images are version {}", to.version);
        found
            .refuse(format!("{cause}, so the operators show no progress: set `rollback.at: 100%`"));
    }
    if rollback.force {
        return;
    }
    let remedy = "set `rollback.force: true`";
    if from.digest().is_none() {
        let image = &from.image;
        found.refuse(format!(
            "the current image {image} is named by tag and cannot be verified: {remedy}"
        ));
    }
    match (minor_version(from), minor_version(to)) {
        (Some(old), Some(new)) if old == new => {}
        (Some(_), Some(_)) => found.refuse(format!(
            "the cluster would refuse to go back from {} to {}, another minor version: {remedy}",
            to.version, from.version
        )),
        _ => found.refuse(format!(
            "without `force`, the cluster rolls back only within a minor version, and the version of {} is not known \
             yet: name the target by version, or {remedy}",
            to.label()
        )),
    }
}

/// Every operator that the drill file names must belong to the release.
fn check_named_operators(
    named: &[(String, &str)],
    operators: &[ComponentStatus],
    found: &mut PreflightFindings,
) {
    let members = Vec::from_iter(operators.iter().map(|operator| operator.name.as_str()));
    for (key, name) in named.iter().filter(|(_, name)| !members.contains(name)) {
        let hint = match members.iter().min_by_key(|member| strsim::levenshtein(member, name)) {
            Some(nearest) => format!("the nearest is {nearest}"),
            None => "see `oc get clusteroperators`".to_owned(),
        };
        found.refuse(format!(
            "`{key}` names {name}, which is not an operator of the release: {hint}"
        ));
    }
}

fn check_later_hops(
    drill: &DrillSettings,
    version: &ClusterVersion,
    hops: &[ReleaseName],
    found: &mut PreflightFindings,
) {
    for hop in hops.iter().skip(1) {
        if let ReleaseName::Version(_) = hop {
            found.notes.push(format!("whether {hop} is offered is checked when its turn comes"));
        } else if !drill.upgrade.force && !hop.to_string().contains('@') {
            found.refuse(describe_unverifiable_image(&hop.to_string()));
        }
    }
    let rolls_back = drill.rollback_at().is_some() && !drill.retries_upgrade();
    let start = &version.status.desired;
    if drill.repeat.is_some()
        && let Some(end) = hops.iter().rev().nth(usize::from(rolls_back))
        && !end.resolve(version).same_as(start)
    {
        found.refuse(format!(
            "one pass of this drill ends on {end}, not on {}, so it cannot be repeated: use one target with \
             `rollback.at`, or lead the list of targets back to the current image",
            start.label()
        ));
    }
}
