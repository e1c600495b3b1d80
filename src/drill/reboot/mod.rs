//! When to reboot which node, and what came of it.

pub mod proof;
pub mod schedule;

use super::{
    objects::Node,
    quorum,
    snapshot::{Snapshot, Source},
    target::Findings,
    text::some_of,
};
use crate::config::Reboots;

/// What a drill with reboots watches.
pub fn sources(settings: &Reboots, openshift: bool) -> Vec<Source> {
    let selected = settings.selector.clone().map(Source::Selected);
    let pods = settings.command.is_none().then(|| Source::RebootPods(settings.namespace.clone()));
    quorum::sources(openshift).into_iter().chain(selected).chain(pods).collect()
}

/// The nodes that may be picked, by name.
pub fn candidates<'a>(settings: &Reboots, snapshot: &'a Snapshot) -> Vec<&'a Node> {
    match &settings.selector {
        Some(selector) => snapshot.all(&Source::Selected(selector.clone())).collect(),
        None => snapshot.voters().into_iter().filter(|node| node.is_master()).collect(),
    }
}

/// The masters' health, where the drill reads them, and whether its reboots could ever fire.
pub fn preflight(settings: Option<&Reboots>, snapshot: &Snapshot) -> Findings {
    let mut found = Findings::default();
    for (name, ailment) in quorum::unhealthy_voters(snapshot) {
        found.problems.push(format!("master {name} {ailment}: a drill needs every master healthy"));
    }
    let Some(settings) = settings else { return found };
    let candidates = candidates(settings, snapshot);
    if candidates.is_empty() {
        found.problems.push(match &settings.selector {
            Some(selector) => format!("`reboots.selector` ({selector}) matches no node: see `kubectl get nodes --show-labels`"),
            None => "no control-plane node is visible, as on a managed cluster: set `reboots.selector` to reboot workers"
                .to_owned(),
        });
        return found;
    }
    if candidates.iter().all(|node| node.boot_id().is_empty()) {
        let names: Vec<_> = candidates.iter().map(|node| node.name().to_owned()).collect();
        let names = some_of(&names, 3, ", ");
        found.problems.push(format!(
            "no reboot could be proven, as no boot ID is reported by {names}: check the kubelets"
        ));
    }
    let voters = candidates.iter().filter(|node| quorum::votes(snapshot, node)).count();
    if voters == 0 || settings.allow_quorum_loss {
        return found;
    }
    let signals = quorum::signals(snapshot);
    let members = quorum::members(snapshot, &signals);
    if quorum::spare(members) == 0 {
        found.problems.push(format!(
            "with {members} etcd member(s), every reboot of a master loses quorum: set `reboots.allowQuorumLoss: true` \
             if you mean that, or keep to workers with `reboots.selector`"
        ));
    } else if let Some(complaint) = quorum::etcd_complaint(snapshot, &signals) {
        found.problems.push(format!("{complaint}: a drill needs etcd healthy"));
    }
    if voters == candidates.len() && settings.during == ["machine-config"] {
        found.problems.push(
            "the guard holds for as long as machine-config is updating, so `reboots.during` would never fire: name \
             another operator, or reboot workers with `reboots.selector`"
                .to_owned(),
        );
    }
    found
}
