//! An OpenShift release as a `Target`.

use crate::cluster::objects::NamespaceSet;
use crate::targets::UpgradeScope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::release_name::{ReleaseName, ReleaseText};
use super::state::{ReleasePlan, ReleaseRequest, release_request};
use super::{acceptance, leftover, operators, preflight, settled};
use crate::cluster::PreflightFindings;
use crate::cluster::effect::Write;
use crate::cluster::objects::{Collection, Condition, Metadata, Permission};
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{As, DrillSettings, Field, InvalidValue, KeyError, parse_object_name};
use crate::health;
use crate::journal::{
    Direction, Release, RequestAnnotation, Round, RoundPlan, TargetState, hop_index,
};
use crate::platforms::openshift::operators::OPERATOR;
use crate::platforms::openshift::{
    CLUSTER_OPERATORS, CLUSTER_VERSION, CLUSTER_VERSIONS, DesiredUpdate, INFRASTRUCTURE,
    MACHINE_CONFIG_POOLS,
};
use crate::targets::patch::entries_owning;
use crate::targets::{
    CheckTestNames, PreflightInputs, RequestStatus, Target, TargetKind, TargetStatus,
    WrittenObject, patch_with_request,
};

pub static KIND: TargetKind = TargetKind {
    // OpenShift's dashboards key on these names.
    check_names: CheckTestNames {
        accepted: "[sig-cluster-lifecycle] Cluster version operator acknowledges upgrade",
        completed: "[sig-cluster-lifecycle] Cluster completes upgrade",
        timely: "[sig-cluster-lifecycle] cluster upgrade should complete in a reasonable time",
        pools: "[sig-mco] Machine config pools complete upgrade",
        settled: "[sig-cluster-lifecycle] ClusterOperators are available and not degraded after upgrade",
    },
    upgrades_platform: true,
    event_subject: Some([
        "config.openshift.io/v1",
        "ClusterVersion",
        "openshift-cluster-version",
        "version",
    ]),
    annotated_anywhere: &[CLUSTER_VERSIONS],
    ..TargetKind::new::<ReleaseTarget>("to")
};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
pub struct ReleaseTarget {
    /// A version, a release image, or a list of them to go through in order.
    #[serde(with = "As::<Vec<ReleaseText>>")]
    pub to: Vec<ReleaseName>,
}

impl Target for ReleaseTarget {
    fn kind(&self) -> &'static TargetKind {
        &KIND
    }

    fn validate(&mut self, upgrade: &Field) -> Result<(), KeyError> {
        let list = upgrade.key("to");
        if self.to.is_empty() {
            return Err(list.refuse("the list is empty", "give a version or an image"));
        }
        for (index, (last, name)) in (1..).zip(self.to.iter().zip(self.to.iter().skip(1))) {
            if last == name {
                let cause = format!("`{name}` follows itself");
                return Err(list.item(index).refuse(cause, "list it once"));
            }
        }
        Ok(())
    }

    fn resolve_component_name(&self, name: &str) -> Result<String, InvalidValue> {
        parse_object_name(name)
    }

    fn hops(&self) -> usize {
        self.to.len()
    }

    fn describe(&self, settings: &DrillSettings, first: &RoundPlan) -> String {
        let hops = Vec::from_iter(self.to.iter().map(ToString::to_string)).join(", then to ");
        let forced = if settings.upgrade.force { ", forced" } else { "" };
        format!("{} to {hops}{forced}", first.from.label())
    }

    fn sources(&self, _: &Snapshot) -> Vec<Source> {
        let all = [&CLUSTER_VERSION, &CLUSTER_OPERATORS, &MACHINE_CONFIG_POOLS, &INFRASTRUCTURE];
        all.map(|source| Source::clone(source)).into()
    }

    fn permissions(&self) -> Vec<Permission> {
        vec![Permission::new(&["patch"], CLUSTER_VERSION.collection.clone())]
    }

    fn annotated_kinds(&self) -> Vec<Collection> {
        vec![CLUSTER_VERSION.collection.clone()]
    }

    fn preflight(&self, inputs: PreflightInputs) -> PreflightFindings {
        preflight::check_hop(&self.to, inputs)
    }

    fn plan_round(&self, snapshot: &Snapshot, hop: usize) -> RoundPlan {
        let (Some(version), Some(hop)) = (snapshot.cluster_version(), self.to.get(hop)) else {
            return RoundPlan::default();
        };
        let latest = version.status.history.first();
        let state = ReleasePlan {
            original_operands: operators::operand_versions(snapshot),
            earlier: version.spec.desired_update.clone(),
            last_upgrade_started: latest.and_then(|entry| entry.started_time),
        };
        RoundPlan {
            from: version.status.desired.clone(),
            to: hop.resolve(version),
            component_kind: OPERATOR.to_owned(),
            size: u32::try_from(state.original_operands.len()).unwrap_or(u32::MAX),
            target_state: TargetState::new(&state),
            ..RoundPlan::default()
        }
    }

    fn changed_objects<'a>(&self, snapshot: &'a Snapshot, _: &RoundPlan) -> Vec<WrittenObject<'a>> {
        let written = |metadata: &'a Metadata| {
            let text = metadata.json.as_deref().unwrap_or_default();
            let object: Value = serde_json::from_str(text).unwrap_or_default();
            let owners = entries_owning(&object, &["spec", "desiredUpdate"]);
            let managers =
                owners.filter_map(|entry| Some(entry["manager"].as_str()?.to_owned())).collect();
            WrittenObject { name: "the ClusterVersion".to_owned(), metadata, managers }
        };
        snapshot.metadata(&CLUSTER_VERSION).map(written).collect()
    }

    fn annotated_objects<'a>(&self, snapshot: &'a Snapshot) -> Vec<&'a Metadata> {
        snapshot.metadata(&CLUSTER_VERSION).collect()
    }

    fn scope(&self, _: &RoundPlan) -> UpgradeScope {
        UpgradeScope::within(NamespaceSet::AllButThePlatforms)
    }

    fn status(&self, settings: &DrillSettings, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        let mut to = round.plan.to.clone();
        let Some(version) = snapshot.cluster_version() else {
            let request = RequestStatus::TakenOver("the ClusterVersion was deleted".to_owned());
            return TargetStatus { request, to, ..TargetStatus::default() };
        };
        let request = round.last_request();
        let upgrade = request.filter(|request| request.direction == Direction::Upgrade);
        if let Some(stored) = upgrade.and_then(|sent| acceptance::stored_release(version, sent)) {
            to.image.clone_from(&stored.image);
        }
        if version.status.desired.same_as(&to) {
            to.version.clone_from(&version.status.desired.version);
        }
        let reached = round.last_request_leg().is_some_and(|leg| leg.reached().is_some());
        let problems = if reached { health::new_problems(snapshot, round) } else { Vec::new() };
        let components = operators::operators_for_leg(snapshot, round, &to.version, &problems);
        let conditions = &version.status.conditions;
        let note =
            conditions.with_status("Failing", true).or(conditions.with_status("Progressing", true));
        let undone =
            request.filter(|request| acceptance::is_rollback_reverted(version, request)).cloned();
        let mut counted = components.iter().filter(|operator| operator.counted);
        let mut status = TargetStatus {
            is_changing: counted
                .any(|operator| operator.updating || operator.updated != round.is_going_back()),
            request: acceptance::request_status(version, round, &to),
            interference: acceptance::foreign_change_in_history(version, round),
            remaining_rollback: undone
                .and_then(|rollback| self.start_write(settings, snapshot, round, rollback)),
            progress: operators::progress(&components, &round.plan.from, &to),
            to,
            components: components.into_iter().map(Into::into).collect(),
            dropped: operators::newly_dropped_operators(snapshot, round),
            inconclusive_reason: operators::describe_unobserved_drop(snapshot, round),
            note: note
                .map(|condition| format!("The cluster says: {}", condition.describe()))
                .unwrap_or_default(),
            pools: reached.then(|| settled::pools_status(snapshot, &problems)).flatten(),
            ..TargetStatus::default()
        };
        if reached {
            status.unsettled_reason = settled::unsettled_reason(version, &status);
        }
        status
    }

    fn start_write(
        &self,
        settings: &DrillSettings,
        snapshot: &Snapshot,
        round: &Round,
        mut request: RequestAnnotation,
    ) -> Option<Write> {
        let version = snapshot.cluster_version()?;
        let update = |release, force| json!(DesiredUpdate { release, force, ..<_>::default() });
        let force_rollback = settings.rollback.as_ref().is_none_or(|rollback| rollback.force);
        let mut state = ReleaseRequest {
            earlier: None,
            original: leftover::original_desired_update(version),
            stale: acceptance::rejection_conditions(version).map(Condition::fingerprint).collect(),
        };
        let update = match request.direction {
            Direction::Upgrade => {
                state.earlier = version.spec.desired_update.clone();
                // The cluster checks the image against the version, so we send no guessed version.
                let version = match self.to.get(hop_index(round.plan.number, self.to.len()))? {
                    ReleaseName::Version(version) => version.clone(),
                    ReleaseName::Image(_) => String::new(),
                };
                update(Release { version, image: request.to.image.clone() }, settings.upgrade.force)
            }
            Direction::Rollback => update(request.from.clone(), force_rollback),
            Direction::Withdrawal => {
                state.earlier = release_request(round.last_request()?).earlier.clone();
                json!(state.earlier)
            }
        };
        request.target_state = TargetState::new(&state);
        let spec = json!({"desiredUpdate": update});
        patch_with_request(CLUSTER_VERSION.clone(), &version.metadata, &request, spec)
    }
}
