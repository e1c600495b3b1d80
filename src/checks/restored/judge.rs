//! Which of the differences from the record are failures, and which are only reported.

use std::collections::BTreeSet;

use super::compare::{ChangeKind, FieldChange, ObjectChange, Observed};
use super::fields::data_key;
use super::lifecycle::{
    CLAIM, CONFIG_MAP, DEFINITION, Lifecycle, SECRET, VOLUME, is_platform_group,
};
use super::record::{KindRecord, ObjectRecord, RecordScope, StateRecord};
use crate::checks::{listed_result, not_checked, object_label};
use crate::cluster::discovery::is_built_in_group;
use crate::cluster::objects::ObjectReference;
use crate::cluster::scan::ScanResult;
use crate::common::text::{join_first, sanitize, truncate};
use crate::journal::{Event, Verdict};
use crate::targets::helm::DroppedByCharts;

pub const ID: &str = "state-is-restored";
pub const DETAILS_FILE: &str = "restored.txt";

#[derive(Default)]
pub struct Differences {
    compared: usize,
    pub has_unreadable_kind: bool,
    /// Of claims, volumes and CRDs. They explain other losses, so they come first.
    data_losses: Vec<String>,
    failures: Vec<String>,
    /// The kinds that we could list before, and no longer may.
    denied: Vec<String>,
    /// The kinds that are now served only in another version.
    in_other_version: Vec<String>,
    /// These four are reported, and fail nothing.
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
    hooks: Vec<String>,
}

pub struct RecordComparison<'a> {
    pub scope: &'a RecordScope<'a>,
    pub before: &'a StateRecord,
    pub observed: &'a Observed,
    pub listed: &'a ScanResult,
    /// Otherwise the upgrade stands, and only a loss fails.
    pub is_rolled_back: bool,
    pub dropped: &'a DroppedByCharts,
    pub patched: Option<&'a ObjectReference>,
}

/// One object of the record.
#[derive(Clone, Copy)]
struct Recorded<'a> {
    group_kind: &'a str,
    of_kind: &'a KindRecord,
    namespace: &'a str,
    name: &'a str,
    was: &'a ObjectRecord,
}

impl Recorded<'_> {
    fn label(self) -> String {
        object_label(&self.of_kind.kind, self.namespace, self.name)
    }
}

fn join_paths<'a>(changes: impl IntoIterator<Item = &'a FieldChange>, shown: usize) -> String {
    join_first(changes.into_iter().map(|change| &change.path), shown, ", ")
}

impl RecordComparison<'_> {
    pub fn differences(&self) -> Differences {
        let mut found =
            Differences { added: self.observed.added.iter().cloned().collect(), ..<_>::default() };
        let claims = self.before.kinds.get(CLAIM).into_iter().flat_map(|claims| &claims.objects);
        let gone = claims
            .filter(|(key, claim)| self.has_gone_with_pod(claim) || self.was_scaled_away(key));
        let gone_with_pods = gone.map(|(_, claim)| claim.uid).collect();
        for (group_kind, of_kind) in &self.before.kinds {
            if self.is_still_readable(group_kind, of_kind, &mut found) {
                self.compare_kind(group_kind, of_kind, &gone_with_pods, &mut found);
            }
        }
        let gone = self.before.served.difference(&self.listed.served);
        found.removed.extend(gone.map(|api| format!("the API {api}")));
        let new = self.listed.served.difference(&self.before.served);
        found.added.extend(new.map(|api| format!("the API {api}")));
        found
    }

    /// A kind that is no longer served counts as readable, with all its objects gone.
    fn is_still_readable(
        &self,
        group_kind: &str,
        of_kind: &KindRecord,
        found: &mut Differences,
    ) -> bool {
        let KindRecord { kind, api_version, .. } = of_kind;
        let now = self.listed.kinds.get(group_kind);
        let api_error = self.listed.failed_apis.get(api_version);
        if let Some(error) = now.map_or(api_error, |now| now.error.as_ref()) {
            let problem = format!("{kind} objects can no longer be read: {error}");
            let settings = self.scope.settings;
            // An aggregated API that has nothing stored is someone's service, and no state.
            let is_state = of_kind.has_objects || api_error.is_none();
            let fails =
                is_state && !settings.ignores(kind, "", None) && !settings.ignores_api(api_version);
            found.has_unreadable_kind |= fails;
            if fails { &mut found.data_losses } else { &mut found.removed }.push(problem);
            return false;
        }
        let Some(now) = now else { return true };
        let is_narrower = now.only_in.as_ref().is_some_and(|allowed| {
            of_kind.only_in.as_ref().is_none_or(|earlier| !earlier.is_subset(allowed))
        });
        if is_narrower && !of_kind.objects.is_empty() {
            found.denied.push(now.served.collection.resource.to_string());
            return false;
        }
        if now.served.api_version != *api_version && !of_kind.objects.is_empty() {
            found.in_other_version.push(kind.clone());
            if self.is_rolled_back && !is_platform_group(of_kind.group()) {
                found.failures.push(format!("{kind} is no longer served in {api_version}"));
            }
        }
        true
    }

    fn compare_kind(
        &self,
        group_kind: &str,
        of_kind: &KindRecord,
        gone_with_pods: &BTreeSet<u64>,
        found: &mut Differences,
    ) {
        for (key, was) in &of_kind.objects {
            found.compared += 1;
            let (namespace, name) = key.split_once('/').unwrap_or_default();
            let object = Recorded { group_kind, of_kind, namespace, name, was };
            let change = self.observed.changes.get(&(group_kind.to_owned(), key.to_string()));
            let is_gone = !self.observed.has_object(group_kind, key);
            if (is_gone || change.is_some_and(|change| change.is_made_anew))
                && self.is_data(object, gone_with_pods)
            {
                let what = if is_gone { "is lost" } else { "was deleted and made anew" };
                let with = if group_kind == DEFINITION { ", with all its objects" } else { "" };
                found.data_losses.push(format!("{} {what}{with}", object.label()));
            } else if is_gone && self.is_loss(object) {
                let why = if self.listed.kinds.contains_key(group_kind) {
                    ""
                } else {
                    ", as its kind is no longer served"
                };
                found.failures.push(format!("{} is lost{why}", object.label()));
            } else if is_gone {
                found.removed.push(object.label());
            } else if let Some(change) = change.filter(|change| !change.fields.is_empty()) {
                self.judge_change(object, change, found);
            }
        }
    }

    fn is_owner_gone(&self, was: &ObjectRecord) -> bool {
        was.owner != 0 && !self.observed.live_uids.contains(&was.owner)
    }

    fn has_gone_with_pod(&self, was: &ObjectRecord) -> bool {
        was.lifecycle == Lifecycle::Attached && self.is_owner_gone(was)
    }

    /// Whether its StatefulSet has been scaled below this claim, and is meant to delete it then. An
    /// autoscaler may have gone down and up again.
    fn was_scaled_away(&self, key: &str) -> bool {
        let prefix = key.trim_end_matches(|c: char| c.is_ascii_digit());
        let set = self
            .observed
            .scaled_claims
            .get(prefix)
            .filter(|_| self.before.scaled_claims.contains(prefix));
        set.zip(key[prefix.len()..].parse::<u64>().ok()).is_some_and(|((label, end), ordinal)| {
            ordinal >= *end || ordinal > 0 && self.before.autoscaled.contains(label)
        })
    }

    /// Whether deleting the object destroys something, even if it is made anew.
    fn is_data(&self, object: Recorded, gone_with_pods: &BTreeSet<u64>) -> bool {
        match object.group_kind {
            CLAIM => !gone_with_pods.contains(&object.was.uid),
            VOLUME => !gone_with_pods.contains(&object.was.owner),
            DEFINITION => {
                let defined =
                    self.before.kinds.values().find(|kind| kind.definition == object.name);
                let is_empty = defined.is_some_and(|kind| {
                    !kind.has_objects && kind.only_in.is_none()
                        || self.scope.settings.ignores(&kind.kind, "", None)
                });
                !is_empty && !object.was.is_of_platform
            }
            _ => false,
        }
    }

    /// Whether the object is in one of the drill's namespaces, or its CRD has changed.
    fn is_in_reach_of_upgrade(&self, object: Recorded) -> bool {
        let name = &object.of_kind.definition;
        let definition =
            self.before.kinds.get(DEFINITION).and_then(|all| all.objects.get(&*format!("/{name}")));
        self.scope.namespaces.contains(object.namespace)
            || definition.is_some_and(|definition| {
                !definition.is_of_platform && !self.observed.unchanged_definitions.contains(name)
            })
    }

    fn is_loss(&self, object: Recorded) -> bool {
        let Recorded { group_kind, of_kind, namespace, name, was } = object;
        let is_intended = self.dropped.has_object(&of_kind.kind, namespace, name)
            || was.is_of_platform && (namespace.is_empty() || !self.is_rolled_back);
        if is_intended || [CLAIM, VOLUME, DEFINITION].contains(&group_kind) {
            return false;
        }
        let is_in_reach = self.is_in_reach_of_upgrade(object);
        let is_role_or_custom =
            of_kind.group() == "rbac.authorization.k8s.io" || !is_built_in_group(of_kind.group());
        match was.lifecycle {
            Lifecycle::Hook => false,
            Lifecycle::Attached => is_in_reach && !self.is_owner_gone(was),
            _ if group_kind == SECRET => is_in_reach,
            // The garbage collector has removed it. Whether its owner's loss counts is judged there.
            _ if self.is_owner_gone(was) => false,
            Lifecycle::Declared => is_in_reach || namespace.is_empty() && is_role_or_custom,
            Lifecycle::Owned | Lifecycle::Renewed => self.scope.namespaces.contains(namespace),
        }
    }

    /// The keys of a Secret or a ConfigMap that are gone, or whose value is, though nothing asked for that.
    fn lost_keys<'a>(&self, object: Recorded, change: &'a ObjectChange) -> Vec<&'a FieldChange> {
        let Recorded { group_kind, of_kind, namespace, name, was } = object;
        let is_patched = self.patched.is_some_and(|patched| {
            patched.kind == of_kind.kind && patched.namespace == namespace && patched.name == name
        });
        let is_replaced = change.is_made_anew
            && group_kind == SECRET
            && !was.is_of_chart
            && was.lifecycle == Lifecycle::Declared;
        let is_lost = |field: &&FieldChange| {
            let is_gone = field.kind == ChangeKind::Removed
                || is_replaced && field.kind == ChangeKind::Changed;
            is_gone
                && data_key(&field.path)
                    .is_some_and(|key| !self.dropped.has_key(&of_kind.kind, namespace, name, key))
        };
        let has_keys = [SECRET, CONFIG_MAP].contains(&group_kind) && !is_patched;
        change.fields.iter().filter(|_| has_keys).filter(is_lost).collect()
    }

    fn describe_difference(&self, object: Recorded, change: &ObjectChange) -> Option<String> {
        let label = object.label();
        let is_sized_by_others = object.of_kind.group() == "apps"
            || self.before.autoscaled.contains(&label)
            || self.observed.autoscaled.contains(&label);
        let counted = change.fields.iter().filter(|field| {
            !(field.is_by_others || is_sized_by_others && field.path == "spec.replicas")
        });
        let (taken, differing): (Vec<_>, Vec<_>) =
            counted.partition(|field| matches!(field.kind, ChangeKind::NewOwner(_)));
        match taken.first().map(|field| &field.kind) {
            _ if !differing.is_empty() => {
                Some(format!("{label} differs in {}", join_paths(differing, 4)))
            }
            Some(ChangeKind::NewOwner(owners)) => Some(format!(
                "in {label}, {} passed {owners}, so the next apply that changes it will conflict",
                join_paths(taken.iter().copied(), 2)
            )),
            _ => None,
        }
    }

    fn judge_change(&self, object: Recorded, change: &ObjectChange, found: &mut Differences) {
        let lost = self.lost_keys(object, change);
        let describe_lost =
            || format!("{} has lost {}", object.label(), join_paths(lost.iter().copied(), 4));
        let summary = format!("{} ({})", object.label(), join_paths(&change.fields, 2));
        let failure = match object.was.lifecycle {
            _ if !self.is_in_reach_of_upgrade(object) => None,
            Lifecycle::Hook if self.is_rolled_back => return found.hooks.push(summary),
            Lifecycle::Hook => None,
            Lifecycle::Declared if self.is_rolled_back => self.describe_difference(object, change),
            Lifecycle::Declared => (!lost.is_empty()).then(describe_lost),
            // A controller may rename its keys. A Secret that has none left is lost.
            Lifecycle::Owned | Lifecycle::Renewed | Lifecycle::Attached => {
                (object.group_kind == SECRET && !lost.is_empty() && !change.has_keys)
                    .then(describe_lost)
            }
        };
        match failure {
            Some(failure) => found.failures.push(failure),
            None => found.changed.push(summary),
        }
    }
}

impl Differences {
    pub fn has_failure(&self) -> bool {
        self.all_failures().next().is_some()
    }

    fn all_failures(&self) -> impl Iterator<Item = &String> {
        self.data_losses.iter().chain(&self.failures)
    }

    /// The check's result, and a note for each kind of difference that fails nothing.
    pub fn to_journal_events(&self, is_rolled_back: bool) -> Vec<Event> {
        let [added, changed, removed] = if is_rolled_back {
            ["left behind", "still changed", "gone"]
        } else {
            ["added by the upgrade", "changed by the upgrade", "removed by the upgrade"]
        };
        let hooks = "Helm does not roll hooks back, so these keep their new content";
        let lists = [
            (hooks, &self.hooks),
            (added, &self.added),
            (changed, &self.changed),
            (removed, &self.removed),
        ];
        let notes = lists.into_iter().filter(|(_, list)| !list.is_empty());
        let mut events = Vec::from_iter(notes.map(|(words, list)| Event::Noted {
            message: truncate(&format!("{words}: {}", join_first(list, 12, ", "))),
        }));
        if !self.in_other_version.is_empty() {
            let kinds = join_first(&self.in_other_version, 6, ", ");
            events.push(not_checked(
                ID,
                format!("the content of {kinds}, now served in another version"),
            ));
        }
        let compared = self.compared;
        let (result, message) = if self.has_failure() {
            (Verdict::Fail, join_first(self.all_failures(), 10, "; "))
        } else if !self.denied.is_empty() {
            let denied = join_first(&self.denied, 8, ", ");
            (
                Verdict::Inconclusive,
                format!("we may no longer list {denied}, which we could before"),
            )
        } else if compared == 0 {
            return [events, vec![not_checked(ID, "anything, as no object could be recorded")]]
                .concat();
        } else if is_rolled_back {
            (
                Verdict::Pass,
                format!(
                    "nothing is lost, and the drill's namespaces are as they were ({compared} objects compared)"
                ),
            )
        } else {
            (Verdict::Pass, format!("nothing is lost ({compared} objects compared)"))
        };
        events.push(Event::Checked(listed_result(ID, result, message)));
        events
    }

    /// Every difference, one to a line.
    pub fn as_text_lines(&self) -> String {
        let lists = [
            ("fails", &self.data_losses),
            ("fails", &self.failures),
            ("hook", &self.hooks),
            ("added", &self.added),
            ("changed", &self.changed),
            ("removed", &self.removed),
        ];
        let lines =
            lists.into_iter().flat_map(|(word, list)| list.iter().map(move |line| (word, line)));
        lines.map(|(word, line)| format!("{word}: {}\n", sanitize(line))).collect()
    }
}
