//! A patch as a `Target`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::object::{PatchedObject, sent};
use super::paths::{self, at, fields_pointer, holds, leaves};
use super::settings::{ObjectPatch, PatchSettings};
use crate::config::{DrillSettings, Field, KeyError, digest, schema_of};
use crate::effect::Write;
use crate::objects::{Collection, Metadata, ObjectReference, Permission, WorkloadId};
use crate::redact::Redacted;
use crate::snapshot::{Snapshot, Source, SourcePurpose};
use crate::state::{Direction, REQUEST_ANNOTATION, Release, RequestAnnotation, Round, RoundPlan};
use crate::targets::status::{RequestStatus, TargetStatus};
use crate::targets::target::{PreflightFindings, Target, TargetKind, WrittenObject, read_target};
use crate::targets::track::{self, Tracker};
use crate::targets::workloads::{annotation_copies, permission_on_copies};
use crate::text::{join_first, truncate_to};

/// What the patch replaces is kept in an annotation and in the checkpoint.
const MAX_REPLACED_BYTES: usize = 64 << 10;

pub static KIND: TargetKind = TargetKind {
    key: "patch",
    read: read_target::<PatchTarget>,
    schema: schema_of::<PatchTarget>,
    check_names: track::CHECK_NAMES,
    upgrades_platform: false,
    event_subject: None,
    annotated_anywhere: &[],
};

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

fn show(value: &Value) -> String {
    match value {
        Value::Null => "nothing".to_owned(),
        Value::String(text) => truncate_to(text, 60),
        Value::Array(_) | Value::Object(_) => format!("({})", digest(&value.to_string())),
        scalar => scalar.to_string(),
    }
}

impl PatchTarget {
    fn source(&self) -> Source {
        Source::new::<PatchedObject>(
            SourcePurpose::Progress,
            self.change.object.collection(),
            "{kind} {name}",
        )
    }

    fn object<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a PatchedObject> {
        snapshot.only(&self.source())
    }

    fn workload(&self) -> Option<WorkloadId> {
        let ObjectReference { namespace, name, .. } = self.change.object.clone();
        Some(WorkloadId { kind: self.change.object.workload_kind()?, namespace, name })
    }

    /// The values that `object` has at the patch's paths.
    fn label(&self, object: &Value) -> Release {
        let values = leaves(&self.change.merge).into_iter();
        let values =
            values.map(|(path, _)| format!("{}={}", path.join("."), show(at(object, &path))));
        Release::named(Redacted::new(join_first(&Vec::from_iter(values), 3, ", ")).to_string())
    }

    fn problem_with(&self, object: &PatchedObject) -> Option<String> {
        let (ObjectPatch { object: name, merge }, json) = (&self.change, &object.json);
        let leaves = leaves(merge);
        let mut unquoted = leaves.iter().filter(|(_, new)| new.is_number() || new.is_boolean());
        if let Some((path, new)) = unquoted.find(|(path, _)| at(json, path).is_string()) {
            Some(format!(
                "{} of {name} is a text, and the patch gives it {new}: put that in quotes",
                path.join(".")
            ))
        } else if leaves.iter().all(|(path, new)| at(json, path) == *new) {
            Some(format!("{name} already has {}: give other values", self.label(json).label()))
        } else if paths::reverse(merge, json).to_string().len() > MAX_REPLACED_BYTES {
            Some(format!(
                "the patch replaces more than 64 KiB of {name}, which is too much to record: patch less"
            ))
        } else {
            object.metadata.deletion_timestamp.map(|_| format!("{name} is being deleted"))
        }
    }

    /// This round's latest request on the object, or why the object is no longer ours to change.
    fn our_request<'a>(
        &self,
        snapshot: &'a Snapshot,
        leg: &RequestAnnotation,
    ) -> Result<(&'a PatchedObject, RequestAnnotation), String> {
        let name = &self.change.object;
        let object = self.object(snapshot).ok_or_else(|| format!("{name} was deleted"))?;
        if object.metadata.uid != leg.object_uid {
            return Err(format!("{name} was deleted and made anew"));
        }
        let request = RequestAnnotation::on(&object.metadata).filter(|it| it.same_round(leg));
        Ok((
            object,
            request
                .ok_or_else(|| format!("the record of this run's request is gone from {name}"))?,
        ))
    }

    fn foreign_change(&self, object: &PatchedObject, path: &[&str]) -> String {
        let who = object
            .other_managers(path)
            .pop()
            .map_or("someone else".to_owned(), |it| format!("field manager {it}"));
        let change = format!(
            "{who} changed {} of {} to {}",
            path.join("."),
            self.change.object,
            show(at(&object.json, path))
        );
        format!("{change}; it is left as it is")
    }

    /// A path at which the server has kept the old value, as it does for a field that it does not know.
    fn ignored_path(&self, object: &PatchedObject, request: &RequestAnnotation) -> Option<String> {
        let earlier = request.earlier.as_ref()?;
        let (path, _) = leaves(&self.change.merge).into_iter().find(|(path, new)| {
            let (stored, wanted) = (at(&object.json, path), sent(request, path, new));
            let replaced =
                if request.direction == Direction::Upgrade { at(earlier, path) } else { new };
            // A removed field may get a default that happens to be the other value.
            !wanted.is_null()
                && stored == replaced
                && !holds(stored, wanted)
                && object.is_ours(path, wanted, request)
        })?;
        let fix = "check its spelling, and the cluster's webhooks";
        Some(format!(
            "the API server did not store {} of {}: {fix}",
            path.join("."),
            self.change.object
        ))
    }
}

impl Target for PatchTarget {
    fn kind(&self) -> &'static TargetKind {
        &KIND
    }

    fn validate(&mut self, upgrade: &Field) -> Result<(), KeyError> {
        self.change = self.patch.validate(&upgrade.key("patch"))?;
        self.track.validate(upgrade)?;
        self.track.require_progress(upgrade, KIND.key)
    }

    fn describe(&self, _: &DrillSettings, first: &RoundPlan) -> String {
        let (from, to, tracked) =
            (first.from.label(), first.to.label(), self.track.describe(first));
        format!("{} from {from} to {to}; {tracked}", self.change.object)
    }

    fn sources(&self, known: &Snapshot) -> Vec<Source> {
        [vec![self.source()], self.track.sources(known)].concat()
    }

    fn permissions(&self) -> Vec<Permission> {
        let mut all = vec![Permission::to(&["patch"], self.change.object.collection())];
        all.extend(self.workload().as_ref().map(permission_on_copies));
        [all, self.track.permissions()].concat()
    }

    fn annotated(&self) -> Vec<Collection> {
        [self.change.object.collection()]
            .into_iter()
            .chain(self.workload().as_ref().map(annotation_copies))
            .collect()
    }

    fn preflight(
        &self,
        settings: &DrillSettings,
        snapshot: &Snapshot,
        _: usize,
        named: &[(String, &str)],
    ) -> PreflightFindings {
        let missing =
            || format!("{} does not exist: check its namespace and name", self.change.object);
        let problem =
            self.object(snapshot).map_or_else(|| Some(missing()), |it| self.problem_with(it));
        let mut findings = self.track.preflight(settings, snapshot, named);
        findings.problems.splice(..0, problem);
        findings
    }

    fn plan(&self, snapshot: &Snapshot, _: usize) -> RoundPlan {
        let from = self.object(snapshot).map(|it| self.label(&it.json)).unwrap_or_default();
        let plan = self.track.plan(snapshot, from, self.label(&self.change.merge));
        RoundPlan { patched: Some(self.change.object.clone()), ..plan }
    }

    fn written_objects<'a>(&self, snapshot: &'a Snapshot, _: &RoundPlan) -> Vec<WrittenObject<'a>> {
        let written = |object: &'a PatchedObject| WrittenObject {
            name: format!("{}/{}", self.change.object.kind, object.metadata.name),
            metadata: &object.metadata,
            managers: leaves(&self.change.merge)
                .iter()
                .flat_map(|(path, _)| object.other_managers(path))
                .collect(),
        };
        self.object(snapshot).map(written).into_iter().collect()
    }

    fn request_objects<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Metadata> {
        snapshot.metadata(&self.source()).collect()
    }

    fn status(&self, _: &DrillSettings, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        let mut status = self.track.status(snapshot, round);
        let (object, request) =
            match round.leg().map(|leg| self.our_request(snapshot, &leg.request)) {
                None => return status,
                Some(Err(change)) => {
                    return TargetStatus { request: RequestStatus::TakenOver(change), ..status };
                }
                Some(Ok(found)) => found,
            };
        let (merge, foreign) =
            (&self.change.merge, object.foreign_paths(&self.change.merge, &request));
        let changes = foreign.iter().map(|path| self.foreign_change(object, path));
        let changes = Vec::from_iter(changes.chain(status.interference.take()));
        status.interference =
            (!changes.is_empty()).then(|| Redacted::new(join_first(&changes, 5, "; ")).to_string());
        if foreign.len() == leaves(merge).len() {
            status.request =
                RequestStatus::TakenOver(status.interference.clone().unwrap_or_default());
        } else if !foreign.is_empty() && request.direction == Direction::Rollback {
            // With their change in place, what is tracked may never come back.
            status.request =
                RequestStatus::Failed("only our own changes were taken back".to_owned());
        } else if let Some(ignored) = self.ignored_path(object, &request) {
            status.request = RequestStatus::Failed(ignored);
        }
        status
    }

    fn request(
        &self,
        _: &DrillSettings,
        snapshot: &Snapshot,
        round: &Round,
        mut request: RequestAnnotation,
    ) -> Option<Write> {
        let (object, merge) = (self.object(snapshot)?, &self.change.merge);
        // An earlier round's record still knows who owned the fields before us.
        request.owners =
            RequestAnnotation::on(&object.metadata).map(|it| it.owners).unwrap_or_default();
        let mut body = match round.leg() {
            None => {
                let owners = leaves(merge)
                    .into_iter()
                    .map(|(path, _)| (fields_pointer(&path), object.other_managers(&path)));
                request.owners.extend(owners.filter(|(_, managers)| !managers.is_empty()));
                request.earlier = Some(paths::reverse(merge, &object.json));
                merge.clone()
            }
            Some(leg) => {
                let (_, upgrade) = self.our_request(snapshot, &leg.request).ok()?;
                request.earlier.clone_from(&upgrade.earlier);
                request.left_alone = object
                    .foreign_paths(merge, &upgrade)
                    .iter()
                    .map(|it| fields_pointer(it))
                    .collect();
                object.rollback(merge, &upgrade)
            }
        };
        let Metadata { name, uid, resource_version, generation, .. } = object.metadata.clone();
        (request.object_uid, request.based_on) = (uid, resource_version.clone());
        // Not every kind has a generation, and labels do not move it.
        let moves_generation = generation > 0
            && leaves(merge).iter().any(|(path, _)| path.first() != Some(&"metadata"));
        request.generation = moves_generation.then_some(generation);
        paths::set(&mut body, &["metadata", "resourceVersion"], resource_version.into());
        let record = json!(serde_json::to_string(&request).ok()?);
        paths::set(&mut body, &["metadata", "annotations", REQUEST_ANNOTATION], record);
        Some(Write::Merge { source: self.source(), name, body })
    }

    fn changing_masters(&self, snapshot: &Snapshot, plan: &RoundPlan) -> Vec<String> {
        self.track.changing_masters(snapshot, plan)
    }
}
