//! Whether an OpenShift cluster can make this hop, and come back from it.

use semver::Version;

use super::{current_components, resolve, standing::complaints, unrest};
use crate::{
    config::{Drill, Hop, RollbackAt},
    drill::{
        objects::{ClusterVersion, Release},
        snapshot::Snapshot,
        target::Findings,
        text::some_of,
    },
};

pub fn check(drill: &Drill, hops: &[Hop], index: usize, snapshot: &Snapshot) -> Findings {
    let mut found = Findings::default();
    let (Some(version), Some(hop)) = (snapshot.version(), hops.get(index)) else {
        found.problems.push(
            "this cluster has no ClusterVersion, so it is not OpenShift: check the context, or use \
             `upgrade.workloads` in place of `upgrade.to`"
                .to_owned(),
        );
        return found;
    };
    if snapshot.topology() == Some("External") {
        found.problems.push(
            "the control plane is hosted (topology External), so upgrades are driven from the management \
             cluster: use `upgrade.workloads`, or another cluster"
                .to_owned(),
        );
    }
    health(version, snapshot, &mut found);
    overrides(drill, version, &mut found);
    let (from, to) = (&version.status.desired, resolve(version, hop));
    target(drill, version, hop, &to, &mut found);
    rollback(drill, from, &to, &mut found);
    named_operators(drill, snapshot, &mut found);
    if index == 0 {
        later_hops(drill, version, hops, &mut found);
    }
    found
}

fn health(version: &ClusterVersion, snapshot: &Snapshot, found: &mut Findings) {
    let status = &version.status;
    let unanswered = version.spec.desired_update.as_ref().filter(|update| {
        !update.release.same_as(&status.desired)
            && status.observed_generation < version.metadata.generation
            && complaints(version).next().is_none()
    });
    let moving_to = unanswered.map(|update| &update.release).or((!status
        .history
        .first()
        .is_some_and(|entry| entry.completed()))
    .then_some(&status.desired));
    match moving_to {
        Some(release) => {
            found.problems.push(format!(
                "an upgrade to {} is under way: wait until it completes",
                release.label()
            ));
        }
        None => found
            .problems
            .extend(unrest(version).map(|why| format!("{why}; a drill needs a healthy cluster"))),
    }
    let operators = current_components(snapshot);
    if !operators.iter().any(|operator| operator.counted) {
        found.problems.push(
            "no ClusterOperator belongs to the release: see `oc get clusteroperators`".to_owned(),
        );
    }
    // During an upgrade, operators that merely wait their turn are not a second problem.
    let ailing = |it: &&crate::drill::state::Component| {
        it.available == Some(false) || it.degraded == Some(true)
    };
    for operator in
        operators.iter().filter(|it| it.lag.is_some() && (moving_to.is_none() || ailing(it)))
    {
        found.problems.push(format!("operator {operator} (mend it first)"));
    }
}

/// The version operator refuses any unforced upgrade while one of these is set.
fn overrides(drill: &Drill, version: &ClusterVersion, found: &mut Findings) {
    let unmanaged = version.spec.overrides.iter().filter(|it| it.unmanaged).map(|it| {
        let namespace =
            if it.namespace.is_empty() { String::new() } else { format!("{}/", it.namespace) };
        format!("{} {namespace}{}", it.kind, it.name)
    });
    let unmanaged: Vec<_> = unmanaged.collect();
    if unmanaged.is_empty() {
        return;
    }
    let what = format!("`spec.overrides` leaves {} unmanaged", some_of(&unmanaged, 3, ", "));
    match drill.upgrade.force {
        true => found.notes.push(format!("{what}, so the upgrade will pass it over")),
        false => found.problems.push(format!(
            "{what}, so the cluster would refuse the upgrade: remove that from the ClusterVersion, or set \
             `upgrade.force: true`"
        )),
    }
}

fn minor(release: &Release) -> Option<(u64, u64)> {
    Version::parse(&release.version).ok().map(|version| (version.major, version.minor))
}

fn target(drill: &Drill, version: &ClusterVersion, hop: &Hop, to: &Release, found: &mut Findings) {
    let from = &version.status.desired;
    if to.same_as(from) || matches!(hop, Hop::Version(wanted) if *wanted == from.version) {
        return found.problems.push(format!("the cluster already runs {hop}: name another target"));
    }
    if to.image.is_empty() {
        let offered: Vec<_> =
            version.status.available_updates.iter().map(|update| update.version.clone()).collect();
        let offered =
            if offered.is_empty() { "none".to_owned() } else { some_of(&offered, 8, ", ") };
        return found.problems.push(format!(
            "version {hop} is not among the cluster's available updates ({offered}): pick one of those, or give \
             the release image by digest"
        ));
    }
    if drill.upgrade.force {
        return;
    }
    if to.digest().is_none() {
        found.problems.push(unverifiable(&to.image));
    }
    if let (Some(old), Some(new), Some(blocked)) =
        (minor(from), minor(to), version.status.conditions.when("Upgradeable", false))
        && new > old
    {
        found.problems.push(format!(
            "the cluster refuses a new minor version ({}): resolve that, or set `upgrade.force: true`",
            blocked.words()
        ));
    }
}

fn unverifiable(image: &str) -> String {
    format!(
        "image {image} is named by tag and cannot be verified: give its digest, or set `upgrade.force: true`"
    )
}

fn rollback(drill: &Drill, from: &Release, to: &Release, found: &mut Findings) {
    if from.image.is_empty() {
        found.problems.push(
            "the ClusterVersion names no current image, so there is nothing to roll back to"
                .to_owned(),
        );
    }
    let Some(rollback) = &drill.rollback else { return };
    let needs_progress = !matches!(rollback.at, None | Some(RollbackAt::Percent(100)));
    if needs_progress && to.version == from.version && !to.same_as(from) && !to.image.is_empty() {
        found.problems.push(format!(
            "both images are version {}, so the operators show no progress: set `rollback.at: 100%`",
            to.version
        ));
    }
    if rollback.force {
        return;
    }
    let remedy = "set `rollback.force: true`";
    if from.digest().is_none() {
        found.problems.push(format!(
            "the current image {} is named by tag and cannot be verified: {remedy}",
            from.image
        ));
    }
    match (minor(from), minor(to)) {
        (Some(old), Some(new)) if old == new => {}
        (Some(_), Some(_)) => found.problems.push(format!(
            "the cluster would refuse to go back from {} to {}, another minor version: {remedy}",
            to.version, from.version
        )),
        _ => found.problems.push(format!(
            "the cluster goes back unforced only within a minor version, and the version of {} is not known \
             yet: name the target by version, or {remedy}",
            to.label()
        )),
    }
}

fn named_operators(drill: &Drill, snapshot: &Snapshot, found: &mut Findings) {
    let operators = current_components(snapshot);
    let members: Vec<_> =
        operators.iter().filter(|operator| operator.counted).map(|it| it.name.as_str()).collect();
    let trigger = drill.rollback.iter().filter_map(|rollback| match &rollback.at {
        Some(RollbackAt::Operator(name)) => Some(("rollback.at", name)),
        _ => None,
    });
    let during = drill
        .reboots
        .iter()
        .flat_map(|reboots| &reboots.during)
        .map(|name| ("reboots.during", name));
    for (key, name) in trigger.chain(during).filter(|(_, name)| !members.contains(&name.as_str())) {
        let nearest = members.iter().min_by_key(|member| strsim::levenshtein(member, name));
        let hint = nearest.map_or_else(
            || "see `oc get clusteroperators`".to_owned(),
            |it| format!("the nearest is {it}"),
        );
        found
            .problems
            .push(format!("`{key}` names {name}, which is no operator of the release: {hint}"));
    }
}

fn later_hops(drill: &Drill, version: &ClusterVersion, hops: &[Hop], found: &mut Findings) {
    for hop in hops.iter().skip(1) {
        match hop {
            Hop::Image(image) if !drill.upgrade.force && !image.contains('@') => {
                found.problems.push(unverifiable(image))
            }
            Hop::Image(_) => {}
            Hop::Version(_) => {
                found.notes.push(format!("whether {hop} is offered is checked when its turn comes"))
            }
        }
    }
    if drill.repeat.is_none() {
        return;
    }
    let rolls_back = drill.rollback.as_ref().is_some_and(|rollback| rollback.at.is_some());
    let start = &version.status.desired;
    if let Some(end) = hops.iter().rev().nth(usize::from(rolls_back))
        && !resolve(version, end).same_as(start)
    {
        found.problems.push(format!(
            "one pass of this drill ends on {end}, not on {}, so it cannot be repeated: use one target with \
             `rollback.at`, or lead the list of targets back to the current image",
            start.label()
        ));
    }
}
