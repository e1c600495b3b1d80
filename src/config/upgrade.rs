//! The `upgrade` section.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    Hop, OnFailure, Subject, Upgrade, Workload, WorkloadId, WorkloadKind,
    error::{Problem, Slip, closest, slip},
    field::{Field, Section},
    keys, names,
    time::{duration, show, timeout},
    values::{choice, quoted, switch, whole},
};

const SETTLE_TIMEOUT: Duration = Duration::from_mins(30);
const SETTLE_SLACK: Duration = Duration::from_mins(25);

pub(super) fn read(section: &Section) -> Result<Upgrade, Problem> {
    let subject = subject(section)?;
    let settle = section.value("settle", duration)?;
    let settle_timeout = section
        .optional("settleTimeout", timeout)?
        .unwrap_or(SETTLE_TIMEOUT.max(settle + SETTLE_SLACK));
    if settle > settle_timeout {
        let cause = format!("{} cannot hold a `settle` of {}", show(settle_timeout), show(settle));
        return Err(section.refuse("settleTimeout", cause, "raise it, or shorten `settle`"));
    }
    let on_failure = [OnFailure::Leave, OnFailure::Rollback];
    Ok(Upgrade {
        subject,
        force: section.value("force", switch)?,
        accept_timeout: section.value("acceptTimeout", timeout)?,
        timeout: section.value("timeout", timeout)?,
        expect_within: section.optional("expectWithin", timeout)?,
        pool_timeout: section.value("poolTimeout", timeout)?,
        settle,
        settle_timeout,
        on_failure: section
            .value("onFailure", |text| choice(text, keys::ON_FAILURE, on_failure))?,
    })
}

fn subject(section: &Section) -> Result<Subject, Problem> {
    match (section.get("to"), section.get("workloads")) {
        (Some(to), None) => hops(&to).map(Subject::Releases),
        (None, Some(_)) => workloads(section).map(Subject::Workloads),
        (Some(to), Some(_)) => Err(to.refuse(
            "a release is given as well as `workloads`",
            "a drill upgrades one or the other: remove one",
        )),
        (None, None) => Err(section.refuse(
            "to",
            "there is nothing to upgrade to",
            "add `to` or `workloads`, or give --to-image",
        )),
    }
}

fn hops(to: &Field) -> Result<Vec<Hop>, Problem> {
    let mut hops = Vec::new();
    for field in to.one_or_more()? {
        let hop = field.parse(names::hop)?;
        if hops.last() == Some(&hop) {
            return Err(field.refuse(format!("`{hop}` follows itself"), "list it once"));
        }
        hops.push(hop);
    }
    if hops.is_empty() {
        return Err(to.refuse("the list is empty", "give a version or an image"));
    }
    Ok(hops)
}

fn workloads(upgrade: &Section) -> Result<Vec<Workload>, Problem> {
    use WorkloadKind::{DaemonSet, Deployment, StatefulSet};
    let kind =
        |text: &str| choice(text, keys::WORKLOAD_KINDS, [Deployment, StatefulSet, DaemonSet]);

    let entries = upgrade.sections("workloads")?;
    if entries.is_empty() {
        return Err(upgrade.refuse("workloads", "the list is empty", "name a workload"));
    }
    let staged = entries.iter().any(|entry| entry.get("stage").is_some());
    let mut seen = BTreeSet::new();
    let mut workloads = Vec::new();
    for (entry, position) in entries.iter().zip(1..) {
        let id = WorkloadId {
            kind: entry.value("kind", kind)?,
            namespace: entry.value("namespace", names::dns_label)?,
            name: entry.value("name", names::object_name)?,
        };
        if !seen.insert(id.clone()) {
            let fix = "put all of its images in one entry";
            return Err(entry.refuse("name", format!("{id} is listed twice"), fix));
        }
        let stage = entry.optional("stage", |text| whole(text, 0..=u32::MAX))?;
        if staged && stage.is_none() {
            let fix = "give every entry a `stage`, or none for the order listed";
            return Err(entry.refuse(
                "stage",
                "other entries have a `stage`, and this has none",
                fix,
            ));
        }
        let images = images(&entry.require("images")?)?;
        workloads.push(Workload { id, images, stage: stage.unwrap_or(position) });
    }
    Ok(workloads)
}

fn images(field: &Field) -> Result<BTreeMap<String, String>, Problem> {
    const FIX: &str = "give new images by container name, like `images: {api: \"shop/api:2\"}`";
    let entries = field.entries(FIX)?;
    if entries.is_empty() {
        return Err(field.refuse("no image is given", FIX));
    }
    let pair = |(container, image): &(&str, Field)| {
        image.parse(|text| Ok((names::dns_label(container)?, names::image(text)?)))
    };
    entries.iter().map(pair).collect()
}

/// An operator's name, or the full id of the one workload that `name` means.
pub(super) fn component(name: &str, subject: &Subject) -> Result<String, Slip> {
    let Subject::Workloads(workloads) = subject else { return names::object_name(name) };
    let ids = || workloads.iter().map(|workload| &workload.id);
    let meant: Vec<_> = ids().filter(|id| id.answers_to(name)).map(ToString::to_string).collect();
    match &meant[..] {
        [only] => Ok(only.clone()),
        [] => {
            let spellings: Vec<_> =
                ids().flat_map(|id| [id.name.clone(), id.to_string()]).collect();
            let fix = match closest(name, spellings.iter().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "write its NAME, NAMESPACE/NAME or KIND/NAMESPACE/NAME".into(),
            };
            Err(slip(format!("{} is not in `upgrade.workloads`", quoted(name)), fix))
        }
        several => Err(slip(
            format!("{} could mean more than one workload", quoted(name)),
            format!("write one of {}", several.join(", ")),
        )),
    }
}
