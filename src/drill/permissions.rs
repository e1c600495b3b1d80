//! Every permission that a drill uses.

use super::Drill;
use crate::cluster::objects::{Collection, OWN_NAMESPACE, Permission};
use crate::cluster::snapshot::Source;
use crate::config::HoldSettings;
use crate::platforms::PlatformApi;

/// These are asked for everywhere, and may be granted in the drill's namespaces alone.
fn hold_permissions(hold: &HoldSettings) -> Vec<Permission> {
    let if_missing =
        Some("the hold is inconclusive, unless it may do that in the drill's namespaces");
    let rewrite = Permission::new(&["list", "patch"], Collection::EVERYTHING);
    let evict =
        Permission { subresource: "eviction", ..Permission::new(&["create"], Collection::PODS) };
    let needed = [hold.rewrite.then_some(rewrite), hold.replace_pods.then_some(evict)];
    needed.into_iter().flatten().map(|needed| Permission { if_missing, ..needed }).collect()
}

pub fn needed_permissions(
    drill: &Drill,
    platform: Option<&dyn PlatformApi>,
    sources: &[Source],
    creates_a_namespace: bool,
) -> Vec<Permission> {
    let own = |collection: Collection| collection.within(OWN_NAMESPACE);
    let watch = |source: &Source| Permission::new(&["list", "watch"], source.collection.clone());
    let mut all = Vec::from_iter(sources.iter().map(watch));
    let namespaces = ["default", "kube-system", OWN_NAMESPACE];
    all.extend(
        namespaces.map(|name| Permission::new(&["get"], Collection::NAMESPACES.named(name))),
    );
    all.extend([
        Permission::new(&["get", "create", "update", "delete"], own(Collection::LEASES)),
        Permission::new(&["get", "create", "update", "delete"], own(Collection::CONFIG_MAPS)),
        Permission::new(&["get", "create"], own(Collection::EVENTS)),
        Permission {
            if_missing: Some("no Kubernetes Events are posted"),
            ..Permission::new(&["create"], Collection::EVENTS.within(drill.event_namespace()))
        },
    ]);
    all.extend(creates_a_namespace.then(|| Permission::new(&["create"], Collection::NAMESPACES)));
    if !drill.secret_settings().is_empty() {
        let if_missing = Some("a resume does not notice that a program's arguments have changed");
        all.extend(
            Permission::for_the_hash_key().map(|needed| Permission { if_missing, ..needed }),
        );
    }
    all.extend(drill.hold().into_iter().flat_map(hold_permissions));
    all.extend(drill.target.iter().flat_map(|target| target.permissions()));
    all.extend(drill.faults.iter().flat_map(|fault| fault.permissions(drill, platform)));
    all.extend(drill.checks.iter().flat_map(|configured| configured.check.permissions(platform)));
    for configured in drill.checks.iter().filter(|configured| configured.check.uses_hash_key()) {
        // A check that every drill has can do with a key that lasts as long as the process.
        let if_missing = configured.kind.default.map(|_| "a resume compares no content of objects");
        all.extend(
            Permission::for_the_hash_key().map(|needed| Permission { if_missing, ..needed }),
        );
    }
    if let Some(platform) = platform.filter(|_| drill.publish_operator) {
        let status = &platform.details().own_status;
        all.extend([
            Permission::new(&["create"], status.clone().named("")),
            Permission::new(&["delete"], status.clone()),
            Permission { subresource: "status", ..Permission::new(&["update"], status.clone()) },
        ]);
    }
    all
}
