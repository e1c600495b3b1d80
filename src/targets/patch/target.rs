//! A patch as a `Target`.

use crate::targets::UpgradeScope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::object::PatchComparison;
use super::paths::{at, leaf_values};
use super::settings::PatchSettings;
use super::state::{PatchPlan, PatchRollback, format_2_old_values};
use super::{ObjectPatch, OldValues, PatchedObject, labels, paths, record};
use crate::cluster::PreflightFindings;
use crate::cluster::effect::Write;
use crate::cluster::objects::{Collection, Metadata, OLD_VALUES_SECRET, OWN_NAMESPACE, Permission};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::redact::Redacted;
use crate::common::text::join_first;
use crate::config::{DrillSettings, Field, KeyError};
use crate::journal::{Direction, REQUEST_ANNOTATION, Release, RequestAnnotation, Round, RoundPlan};
use crate::targets::track::Tracker;
use crate::targets::workloads::{revision_collection, revision_permission};
use crate::targets::{
    DryRun, PreflightInputs, RequestStatus, Target, TargetKind, TargetStatus, WrittenObject,
};

/// The patch and what it replaces go into a Secret, which holds 1 MiB.
const MAX_VALUES_BYTES: usize = 768 << 10;

pub static KIND: TargetKind = TargetKind::new::<PatchTarget>("patch");

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct PatchTarget {
    /// A merge patch on one object of any kind, in place of `to`.
    #[serde(skip_serializing)]
    patch: PatchSettings,
    #[serde(skip_deserializing, rename(serialize = "patch"))]
    #[schemars(skip)]
    pub change: ObjectPatch,
    /// What progress and health are read from.
    #[serde(default)]
    pub track: Tracker,
}

/// The round's request that the object holds. After a restore of etcd, that may not be the latest.
fn request_in_place<'a>(object: &PatchedObject, round: &'a Round) -> Option<&'a RequestAnnotation> {
    let latest = round.last_request()?;
    match record::stored_request(object).filter(|stored| stored.same_round(latest)) {
        Some(stored) => {
            let mut requests = round.request_legs().map(|leg| &leg.request);
            Some(requests.find(|request| request.step == stored.step).unwrap_or(latest))
        }
        None => Some(latest).filter(|latest| !latest.is_newer_than(&object.metadata)),
    }
}

impl PatchTarget {
    fn source(&self) -> Source {
        let object = self.change.object.collection();
        Source::new::<PatchedObject>(SourcePurpose::Progress, object, "{kind} {name}")
    }

    fn object<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a PatchedObject> {
        snapshot.first_object(&self.source())
    }

    fn preflight_problem(&self, object: &PatchedObject) -> Option<String> {
        let ObjectPatch { object: name, merge } = &self.change;
        let json = &object.json;
        let leaves = leaf_values(merge);
        let mut unquoted = leaves.iter().filter(|(_, new)| new.is_number() || new.is_boolean());
        let bytes = merge.to_string().len() + paths::reverse_patch(merge, json).to_string().len();
        if let Some((path, new)) = unquoted.find(|(path, _)| at(json, path).is_string()) {
            let given = if new.is_number() { "a number" } else { "a boolean" };
            Some(format!(
                "{} of {name} is a string, and the patch gives it {given}: put that in quotes",
                path.join(".")
            ))
        } else if leaves.iter().all(|(path, new)| at(json, path) == *new) {
            Some(format!("{name} already has all that the patch sets: give other values"))
        } else if bytes > MAX_VALUES_BYTES {
            Some(format!(
                "the patch and what it replaces of {name} are over 768 KiB, which is too much for a Secret: patch less"
            ))
        } else {
            object.metadata.deletion_timestamp.map(|_| format!("{name} is being deleted"))
        }
    }

    /// A new upgrade overwrites the Secret, so nobody may still need what it holds.
    fn describe_secret_owner(&self, snapshot: &Snapshot, object: &PatchedObject) -> Option<String> {
        let kept = OldValues::from_snapshot(snapshot)?;
        let in_use = kept.object != self.change.object || kept.is_only_copy(object);
        in_use.then(|| kept.describe_manual_rollback())
    }

    /// The request that the object holds, or why it is no longer ours to change.
    fn request_or_takeover<'a>(
        &self,
        snapshot: &Snapshot,
        round: &'a Round,
    ) -> Result<&'a RequestAnnotation, String> {
        let name = &self.change.object;
        let object = self.object(snapshot).ok_or_else(|| format!("{name} was deleted"))?;
        if round.last_request().is_some_and(|request| request.object_uid != object.metadata.uid) {
            return Err(format!("{name} was deleted and made anew"));
        }
        let gone = || format!("the record of this run's request is gone from {name}");
        request_in_place(object, round).ok_or_else(gone)
    }

    /// `None` if the old values of the request's round are lost.
    fn compare_with_patch<'a>(
        &'a self,
        snapshot: &'a Snapshot,
        round: &'a Round,
        request: &RequestAnnotation,
    ) -> Option<PatchComparison<'a>> {
        let kept = OldValues::last_seen(snapshot).filter(|kept| kept.is_for_round_of(request));
        let in_request = || format_2_old_values(&round.request_legs().next()?.request);
        let old = kept.map(|kept| &kept.rollback).or_else(in_request)?;
        Some(PatchComparison { object: self.object(snapshot)?, merge: &self.change.merge, old })
    }

    /// Where no field manager's name is stored, the object's values are the record.
    fn infer_request_from_values(
        &self,
        snapshot: &Snapshot,
        round: &Round,
    ) -> Option<RequestAnnotation> {
        let Some(leg) = round.last_request_leg() else {
            let upgrade = OldValues::last_seen(snapshot)?.upgrade_request();
            let state = self.compare_with_patch(snapshot, round, &upgrade)?;
            let same_object = state.object.metadata.uid == upgrade.object_uid;
            return (same_object && state.shows_upgrade()).then_some(upgrade);
        };
        let state = self.compare_with_patch(snapshot, round, &leg.request)?;
        if round.is_going_back() {
            let shows = !state.object.has_managed_fields() && state.shows_upgrade();
            return record::due_retry_request(round, snapshot.now).filter(|_| shows);
        }
        let shows = !state.object.has_managed_fields() && state.shows_rollback(&leg.request);
        record::due_rollback_request(round, snapshot.now).filter(|_| shows)
    }

    /// Adds the parts of a request that do not fit into a field manager's name.
    fn fill_in_request(
        &self,
        snapshot: &Snapshot,
        round: &Round,
        mut request: RequestAnnotation,
    ) -> RequestAnnotation {
        request.from = round.plan.from.clone();
        request.to = round.plan.to.clone();
        if request.direction != Direction::Upgrade {
            let state = self.compare_with_patch(snapshot, round, &request);
            let left_alone = state.map(PatchComparison::paths_not_rolled_back).unwrap_or_default();
            let tracker_state = self.track.status(snapshot, round).next_request_state;
            request.target_state = tracker_state.with(&PatchRollback { left_alone });
        }
        if let Some(rollback) = &mut request.rollback {
            rollback.failures.retain(|_| !record::has_failed_check(round));
        }
        request
    }

    fn describe_foreign_change(&self, object: &PatchedObject, path: &[&str]) -> String {
        let manager = object.other_managers(path).pop();
        let who = manager.map_or("someone else".to_owned(), |name| format!("field manager {name}"));
        format!("{who} changed {} of {}; it is left as it is", path.join("."), self.change.object)
    }

    /// Adds to `status` what has become of the paths that `request` wrote.
    fn judge_patched_paths(
        &self,
        state: PatchComparison,
        request: &RequestAnnotation,
        status: &mut TargetStatus,
    ) {
        let foreign = state.paths_changed_by_others(request);
        let changes = foreign.iter().map(|path| self.describe_foreign_change(state.object, path));
        let changes = Vec::from_iter(changes.chain(status.interference.take()));
        status.interference =
            (!changes.is_empty()).then(|| Redacted::new(join_first(&changes, 5, "; ")).into());
        if foreign.len() == leaf_values(state.merge).len() {
            status.request =
                RequestStatus::TakenOver(status.interference.clone().unwrap_or_default());
        } else if !foreign.is_empty() && request.direction == Direction::Rollback {
            // With their change in place, what is tracked may never come back.
            status.request =
                RequestStatus::Failed("only upheaval's own changes were rolled back".to_owned());
        } else if let Some(path) = state.path_ignored_by_server(request) {
            status.request = RequestStatus::Failed(format!(
                "the API server did not store {} of {}: check its spelling, and the cluster's webhooks",
                path.join("."),
                self.change.object
            ));
        }
    }

    /// The patch with its record. It fails if the object has changed since it was read.
    fn patch_with_record(
        &self,
        object: &PatchedObject,
        mut body: Value,
        request: &RequestAnnotation,
    ) -> Write {
        let Metadata { name, resource_version, .. } = object.metadata.clone();
        paths::set(&mut body, &["metadata", "resourceVersion"], resource_version.into());
        let entries =
            record::managed_fields_with_record(object, &self.change.object.api_version, request);
        paths::set(&mut body, &["metadata", "managedFields"], entries);
        // Format 2 had its record there. An operator may have copied it, so it goes with this rollout.
        if object.metadata.annotation(REQUEST_ANNOTATION).is_some() {
            paths::set(&mut body, &["metadata", "annotations", REQUEST_ANNOTATION], Value::Null);
        }
        Write::Merge { source: self.source(), name, body }
    }
}

impl Target for PatchTarget {
    fn kind(&self) -> &'static TargetKind {
        &KIND
    }

    fn validate(&mut self, upgrade: &Field) -> Result<(), KeyError> {
        self.change = self.patch.validate(&upgrade.key("patch"))?;
        self.track.validate(upgrade)?;
        self.track.require_progress_entry(upgrade, KIND.key)
    }

    fn describe(&self, _: &DrillSettings, first: &RoundPlan) -> String {
        let (from, to) = (first.from.label(), first.to.label());
        format!("{} from {from} to {to}; {}", self.change.object, self.track.describe(first))
    }

    fn sources(&self, known: &Snapshot) -> Vec<Source> {
        [vec![self.source(), OldValues::source()], self.track.sources(known)].concat()
    }

    fn permissions(&self) -> Vec<Permission> {
        let secret = OldValues::source().collection;
        let mut all = vec![
            Permission::new(&["patch"], self.change.object.collection()),
            Permission::new(&["create"], secret.unfiltered()),
            Permission::new(&["patch", "delete"], secret),
        ];
        all.extend(self.change.object.workload_id().as_ref().map(revision_permission));
        [all, self.track.permissions()].concat()
    }

    fn annotated_kinds(&self) -> Vec<Collection> {
        let copies = self.change.object.workload_id().as_ref().map(revision_collection);
        [self.change.object.collection()].into_iter().chain(copies).collect()
    }

    fn preflight(&self, inputs: PreflightInputs) -> PreflightFindings {
        let problem = match self.object(inputs.snapshot) {
            None => {
                Some(format!("{} does not exist: check its namespace and name", self.change.object))
            }
            Some(object) => self
                .preflight_problem(object)
                .or(self.describe_secret_owner(inputs.snapshot, object)),
        };
        let mut findings = self.track.preflight(inputs);
        findings.problems.splice(..0, problem);
        findings
    }

    fn plan_round(&self, snapshot: &Snapshot, _: usize) -> RoundPlan {
        let to = Release::named(labels::describe_new_values(&self.change.merge));
        let plan = self.track.plan(snapshot, Release::named("the old values"), to);
        let state = PatchPlan { patched: Some(self.change.object.clone()) };
        RoundPlan { target_state: plan.target_state.with(&state), ..plan }
    }

    fn changed_objects<'a>(&self, snapshot: &'a Snapshot, _: &RoundPlan) -> Vec<WrittenObject<'a>> {
        let written = |object: &'a PatchedObject| WrittenObject {
            name: format!("{}/{}", self.change.object.kind, object.metadata.name),
            metadata: &object.metadata,
            managers: leaf_values(&self.change.merge)
                .iter()
                .flat_map(|(path, _)| object.other_managers(path))
                .collect(),
        };
        self.object(snapshot).map(written).into_iter().collect()
    }

    fn annotated_objects<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Metadata> {
        snapshot.metadata(&self.source()).collect()
    }

    fn find_stored_request(
        &self,
        snapshot: &Snapshot,
        round: &Round,
        is_wanted: &dyn Fn(&RequestAnnotation) -> bool,
    ) -> Option<RequestAnnotation> {
        let object = self.object(snapshot)?;
        let by_values = || self.infer_request_from_values(snapshot, round);
        let request = record::stored_request(object).or_else(by_values).filter(is_wanted)?;
        let is_complete = format_2_old_values(&request).is_some();
        Some(if is_complete { request } else { self.fill_in_request(snapshot, round, request) })
    }

    fn has_request_from_run(&self, snapshot: &Snapshot, run: &str) -> bool {
        let recorded = self.object(snapshot).and_then(record::stored_request);
        let kept = OldValues::from_snapshot(snapshot).zip(self.object(snapshot));
        recorded.is_some_and(|request| request.run == run)
            || kept.is_some_and(|(kept, object)| {
                kept.run == run && !object.has_managed_fields() && kept.is_only_copy(object)
            })
    }

    fn scope(&self, plan: &RoundPlan) -> UpgradeScope {
        UpgradeScope::within(self.track.namespaces(plan, &self.change.object.namespace))
    }

    fn status(&self, settings: &DrillSettings, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        let mut status = self.track.status(snapshot, round);

        let Some(latest) = round.last_request() else { return status };

        let request = match self.request_or_takeover(snapshot, round) {
            Ok(request) => request,
            Err(why) => return TargetStatus { request: RequestStatus::TakenOver(why), ..status },
        };
        let upgrading = request.direction == Direction::Upgrade;
        let Some(state) = self.compare_with_patch(snapshot, round, request) else {
            let lost = format!(
                "the old values of {} are lost, as Secret {OWN_NAMESPACE}/{OLD_VALUES_SECRET} was deleted or changed",
                self.change.object
            );
            if upgrading {
                let effect = "it is left as it is, so roll it back by hand";
                status.request = RequestStatus::TakenOver(format!("{lost}: {effect}"));
            } else {
                let effect = "the rollback was stored, and cannot be compared with them";
                status.inconclusive_reason = Some(format!("{lost}: {effect}"));
            }
            return status;
        };
        self.judge_patched_paths(state, request, &mut status);
        if request.step < latest.step && round.is_going_back() {
            status.remaining_rollback = self.start_write(settings, snapshot, round, latest.clone());
        } else if upgrading && OldValues::from_snapshot(snapshot).is_none() {
            // Someone has deleted the Secret, and a process that resumes the run will need it.
            let kept = OldValues::last_seen(snapshot).filter(|kept| kept.is_for_round_of(request));
            status.next_write = status.next_write.take().or(kept.map(|kept| kept.write(snapshot)));
        }
        status
    }

    fn start_write(
        &self,
        _: &DrillSettings,
        snapshot: &Snapshot,
        round: &Round,
        request: RequestAnnotation,
    ) -> Option<Write> {
        if round.last_request_leg().is_some() {
            let in_place = self.request_or_takeover(snapshot, round).ok()?;
            let state = self.compare_with_patch(snapshot, round, in_place)?;
            let body = match request.direction {
                Direction::Upgrade => self.change.merge.clone(),
                _ => state.rollback_patch(in_place),
            };
            return Some(self.patch_with_record(state.object, body, &request));
        }
        let object = self.object(snapshot)?;
        let values = OldValues::new(&self.change, object, &request, OldValues::last_seen(snapshot));
        // The upgrade is requested only once the cluster shows that its way back is stored.
        Some(match OldValues::from_snapshot(snapshot) {
            Some(stored) if stored.same_as(&values) => {
                self.patch_with_record(object, self.change.merge.clone(), &request)
            }
            _ => values.write(snapshot),
        })
    }

    fn dry_runs(
        &self,
        _: &DrillSettings,
        snapshot: &Snapshot,
        _: &RoundPlan,
        [upgrade, rollback]: [RequestAnnotation; 2],
    ) -> Vec<DryRun> {
        let Some(object) = self.object(snapshot) else { return Vec::new() };
        let values = OldValues::new(&self.change, object, &upgrade, None);
        let patch = |body: &Value, request: &RequestAnnotation| {
            DryRun::of_write(
                request.direction,
                self.patch_with_record(object, body.clone(), request),
            )
        };
        let check_stored = self.change.stored_object_check(object);
        vec![
            DryRun { check_stored: Some(check_stored), ..patch(&self.change.merge, &upgrade) },
            DryRun::of_write(Direction::Upgrade, values.write(snapshot)),
            patch(&values.rollback, &rollback),
        ]
    }

    fn tracker(&self) -> Option<&Tracker> {
        Some(&self.track)
    }
}
