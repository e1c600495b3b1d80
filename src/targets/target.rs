//! The interface of a kind of upgrade. A target returns writes or programs, and never acts itself.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::track::{self, Tracker, changed_workloads};
use super::{DryRun, TargetStatus, UpgradePrograms, UpgradeScope};
use crate::cluster::PreflightFindings;
use crate::cluster::effect::Write;
use crate::cluster::objects::{Collection, Metadata, Permission, Pod, WorkloadId, WorkloadObject};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{DrillSettings, Field, InvalidValue, KeyError, KindSettings, schema_of};
use crate::journal::{REQUEST_ANNOTATION, RequestAnnotation, Round, RoundPlan};

/// The fixed facts about one kind of target.
pub struct TargetKind {
    /// The key under `upgrade` that selects this kind.
    pub key: &'static str,
    pub read: fn(&Field) -> Result<Arc<dyn Target>, KeyError>,
    pub schema: fn() -> Value,
    pub check_names: CheckTestNames,
    /// Whether the platform itself is upgraded. If so, all of it must be healthy before and after.
    pub upgrades_platform: bool,
    /// The API version, kind, namespace and name of our Events' subject. `None` means our lease.
    pub event_subject: Option<[&'static str; 4]>,
    /// Everywhere that a drill of this kind can leave its annotation, for `upheaval cleanup`.
    pub annotated_anywhere: &'static [Collection],
}

impl TargetKind {
    /// The kind of the target `T`, with the names that suit one that has the key `track`.
    pub const fn new<T: Target + DeserializeOwned + JsonSchema>(key: &'static str) -> Self {
        Self {
            key,
            read: read_target::<T>,
            schema: schema_of::<T>,
            check_names: CheckTestNames {
                accepted: "[upheaval] The upgrade and its rollback begin",
                completed: "[upheaval] The upgrade and its rollback complete",
                timely: "[upheaval] The upgrade and its rollback complete in the expected time",
                pools: "[upheaval] Node pools complete their update",
                settled: "[upheaval] What is tracked stays healthy afterwards",
            },
            upgrades_platform: false,
            event_subject: None,
            annotated_anywhere: &[],
        }
    }
}

/// The JUnit names of the checks that every upgrade has.
pub struct CheckTestNames {
    pub accepted: &'static str,
    pub completed: &'static str,
    pub timely: &'static str,
    pub pools: &'static str,
    pub settled: &'static str,
}

/// The type that implements this holds the keys that the target adds to `upgrade`.
pub trait Target: KindSettings {
    fn kind(&self) -> &'static TargetKind;

    /// Checks the rules that involve several keys. `upgrade` is the section they were read from.
    fn validate(&mut self, upgrade: &Field) -> Result<(), KeyError>;

    /// The full name of the component that the drill file means by `name`.
    /// A target that learns its components from the cluster checks the name in its preflight.
    fn resolve_component_name(&self, name: &str) -> Result<String, InvalidValue> {
        Ok(name.to_owned())
    }

    /// What the drill file lacks, if it has a rollback.
    fn rollback_config_error(&self) -> Option<InvalidValue> {
        None
    }

    fn needs_lab(&self) -> bool {
        false
    }

    /// How many rounds one pass of the drill has.
    fn hops(&self) -> usize {
        1
    }

    /// Describes the upgrade for the plan that the user confirms.
    fn describe(&self, settings: &DrillSettings, first: &RoundPlan) -> String;

    /// The sources to read. Some depend on the contents of others, so ask again after reading.
    fn sources(&self, known: &Snapshot) -> Vec<Source>;

    /// The permissions that the target needs, besides those to read its sources.
    fn permissions(&self) -> Vec<Permission>;

    /// Where our record ends up. Each object comes before the copies that its controller makes.
    fn annotated_kinds(&self) -> Vec<Collection> {
        Vec::new()
    }

    fn preflight(&self, inputs: PreflightInputs) -> PreflightFindings;

    /// The target's part of a round's plan.
    fn plan_round(&self, snapshot: &Snapshot, hop: usize) -> RoundPlan;

    fn scope(&self, plan: &RoundPlan) -> UpgradeScope;

    /// What the upgrade will change, as far as is known.
    fn changed_objects<'a>(
        &self,
        snapshot: &'a Snapshot,
        plan: &RoundPlan,
    ) -> Vec<WrittenObject<'a>> {
        let changed = changed_workloads(plan);
        changed.filter_map(|id| WrittenObject::workload(snapshot, id, |_| true)).collect()
    }

    /// Every object that a request may be written to.
    fn annotated_objects<'a>(&self, _snapshot: &'a Snapshot) -> Vec<&'a Metadata> {
        Vec::new()
    }

    /// The earliest wanted request that one of those objects holds.
    fn find_stored_request(
        &self,
        snapshot: &Snapshot,
        _round: &Round,
        is_wanted: &dyn Fn(&RequestAnnotation) -> bool,
    ) -> Option<RequestAnnotation> {
        let requests =
            self.annotated_objects(snapshot).into_iter().filter_map(RequestAnnotation::from_object);
        requests.filter(is_wanted).min_by_key(|request| request.step)
    }

    /// Whether one of those objects holds a request of this run.
    fn has_request_from_run(&self, snapshot: &Snapshot, run: &str) -> bool {
        let objects = self.annotated_objects(snapshot).into_iter();
        objects.filter_map(RequestAnnotation::from_object).any(|request| request.run == run)
    }

    fn status(&self, settings: &DrillSettings, snapshot: &Snapshot, round: &Round) -> TargetStatus;

    /// Whether the upgrade has made this pod.
    fn is_new_pod(&self, snapshot: &Snapshot, round: &Round, pod: &Pod) -> bool {
        track::is_new_pod(snapshot, round, pod)
    }

    /// The write that begins the leg that `request` describes.
    fn start_write(
        &self,
        _settings: &DrillSettings,
        _snapshot: &Snapshot,
        _round: &Round,
        _request: RequestAnnotation,
    ) -> Option<Write> {
        None
    }

    /// For a target of several objects: another write that begins the rollback, once the one that should
    /// come first is refused for good.
    fn start_rollback_out_of_turn(
        &self,
        _snapshot: &Snapshot,
        _round: &Round,
        _request: &RequestAnnotation,
    ) -> Option<Write> {
        None
    }

    /// What the preflight tries of the upgrade and the rollback, which `requests` describe. The
    /// rollback meets the objects as they are before the upgrade.
    fn dry_runs(
        &self,
        settings: &DrillSettings,
        snapshot: &Snapshot,
        plan: &RoundPlan,
        requests: [RequestAnnotation; 2],
    ) -> Vec<DryRun> {
        let round = Round::new(plan.clone(), snapshot.now);
        let dry_run = |request: RequestAnnotation| {
            let direction = request.direction;
            Some(DryRun::of_write(
                direction,
                self.start_write(settings, snapshot, &round, request)?,
            ))
        };
        requests.into_iter().filter_map(dry_run).collect()
    }

    /// For a target whose legs are carried out by programs, in place of `start_write`.
    fn programs(&self) -> Option<&dyn UpgradePrograms> {
        None
    }

    /// For a target that has the key `track`.
    fn tracker(&self) -> Option<&Tracker> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct PreflightInputs<'a> {
    pub settings: &'a DrillSettings,
    pub snapshot: &'a Snapshot,
    /// The index of the round within its pass.
    pub hop: usize,
    /// Each component that the drill file names, after the key that names it.
    pub named_components: &'a [(String, &'a str)],
    pub has_faults: bool,
}

/// An object that the upgrade will write, for the plan's warning about its other owners.
pub struct WrittenObject<'a> {
    pub name: String,
    pub metadata: &'a Metadata,
    /// The field managers of the fields that change.
    pub managers: Vec<String>,
}

impl<'a> WrittenObject<'a> {
    /// A workload, with the field managers of the images that the upgrade `changes`.
    pub fn workload(
        snapshot: &'a Snapshot,
        id: &WorkloadId,
        changes: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let object = snapshot.first_object::<WorkloadObject>(&Source::workload(id))?;
        let managers = object.image_managers.iter().filter(|(container, _)| changes(container));
        let managers = managers.flat_map(|(_, managers)| managers.clone()).collect();
        Some(Self { name: id.to_string(), metadata: &object.metadata, managers })
    }
}

fn read_target<T: Target + DeserializeOwned>(upgrade: &Field) -> Result<Arc<dyn Target>, KeyError> {
    let mut target: T = upgrade.read()?;
    target.validate(upgrade)?;
    Ok(Arc::new(target))
}

/// A patch of `spec` that also sets our annotation, and fails if the object has changed since.
pub fn patch_with_request(
    source: Source,
    object: &Metadata,
    request: &RequestAnnotation,
    spec: Value,
) -> Option<Write> {
    let request = RequestAnnotation {
        object_uid: object.uid.clone(),
        based_on: object.resource_version.clone(),
        generation: Some(object.generation),
        ..request.clone()
    };
    let annotations = json!({REQUEST_ANNOTATION: serde_json::to_string(&request).ok()?});
    let metadata = json!({"resourceVersion": object.resource_version, "annotations": annotations});
    let body = json!({"metadata": metadata, "spec": spec});
    Some(Write::Patch { source, name: object.name.clone(), body })
}
