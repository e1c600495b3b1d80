//! What a role allows, one verb on one resource at a time, so that a report can name the rules that stayed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::cluster::objects::stable_hash;
use crate::common::text::join_first;

/// A rule allows the product of its lists, which can be huge.
const MAX_GRANTS: usize = 20_000;
const MAX_RESOURCES_NAMED: usize = 12;

fn words<'a>(rule: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    rule[key].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// Each is a resource, as `kubectl describe` names it, and a verb.
fn grants(role: &Value) -> impl Iterator<Item = (String, &str)> {
    let rules = role["rules"].as_array().into_iter().flatten();
    let of_rule = rules.flat_map(|rule| {
        let names = Vec::from_iter(words(rule, "resourceNames"));
        let only = if names.is_empty() {
            String::new()
        } else {
            format!(" named {}", join_first(names, 8, " or "))
        };
        let in_groups = words(rule, "apiGroups").flat_map(move |group| {
            let suffix = format!("{}{group}{only}", if group.is_empty() { "" } else { "." });
            words(rule, "resources").map(move |resource| format!("{resource}{suffix}"))
        });
        let resources = in_groups.chain(words(rule, "nonResourceURLs").map(str::to_owned));
        let with_verbs =
            move |resource: String| words(rule, "verbs").map(move |verb| (resource.clone(), verb));
        resources.take(MAX_GRANTS).flat_map(with_verbs)
    });
    of_rule.take(MAX_GRANTS)
}

fn grant_hash((resource, verb): &(String, &str)) -> u32 {
    u32::try_from(stable_hash(&format!("{verb} {resource}")) >> 32).unwrap_or_default()
}

/// `None` for anything but a Role or a ClusterRole.
pub fn grant_hashes(group: &str, kind: &str, object: &Value) -> Option<Box<[u32]>> {
    let is_role = group == "rbac.authorization.k8s.io" && kind.ends_with("Role");
    is_role.then(|| grants(object).map(|grant| grant_hash(&grant)).collect())
}

/// Such as `rules, which now allow get/list on pods`. What is gone is known only by its hash.
pub fn describe_changed_rules(before: &[u32], role: &Value) -> String {
    let before = BTreeSet::from_iter(before.iter().copied());
    let mut gone = before.clone();
    let mut added = BTreeMap::<String, BTreeSet<&str>>::new();
    for grant in grants(role) {
        let hash = grant_hash(&grant);
        gone.remove(&hash);
        if !before.contains(&hash) {
            added.entry(grant.0).or_default().insert(grant.1);
        }
    }
    let added = Vec::from_iter(
        added
            .into_iter()
            .map(|(resource, verbs)| format!("{} on {resource}", Vec::from_iter(verbs).join("/"))),
    );
    let parts = [
        (!added.is_empty())
            .then(|| format!("now allow {}", join_first(&added, MAX_RESOURCES_NAMED, ", "))),
        (!gone.is_empty()).then(|| format!("have lost {} of their permissions", gone.len())),
    ];
    match Vec::from_iter(parts.into_iter().flatten()).join(", and ") {
        what if what.is_empty() => "rules".to_owned(),
        what => format!("rules, which {what}"),
    }
}
