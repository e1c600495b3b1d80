//! A Helm release as a `Target`. Its revisions are watched through the labels of its Secrets.

use crate::targets::UpgradeScope;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::settings::HelmSettings;
use super::state::highest_own_revision;
use super::{HelmPlan, first_revision};
use crate::cluster::PreflightFindings;
use crate::cluster::objects::Permission;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{DrillSettings, Field, KeyError};
use crate::journal::{Release, RequestAnnotation, Round, RoundPlan};
use crate::targets::track::{Tracker, permission_to_delete_pods};
use crate::targets::{
    DryRun, PreflightInputs, RequestStatus, Target, TargetKind, TargetStatus, UpgradePrograms,
    add_program_status,
};

pub static KIND: TargetKind = TargetKind::new::<HelmTarget>("helm");

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct HelmTarget {
    /// A Helm release to upgrade, in place of `to`.
    pub helm: HelmSettings,
    /// What progress and health are read from.
    #[serde(default)]
    pub track: Tracker,
}

impl Target for HelmTarget {
    fn kind(&self) -> &'static TargetKind {
        &KIND
    }

    fn validate(&mut self, upgrade: &Field) -> Result<(), KeyError> {
        self.helm.validate(&upgrade.key("helm"))?;
        self.track.validate(upgrade)
    }

    fn describe(&self, _: &DrillSettings, first: &RoundPlan) -> String {
        let HelmSettings { release, namespace, .. } = &self.helm;
        let (from, to) = (first.from.label(), first.to.label());
        let tracked = self.track.describe(first);
        format!("Helm release {namespace}/{release} from {from} to {to}; {tracked}")
    }

    fn sources(&self, known: &Snapshot) -> Vec<Source> {
        [self.helm.sources_for_redaction(), self.track.sources(known)].concat()
    }

    fn permissions(&self) -> Vec<Permission> {
        let if_missing = Some("a StatefulSet's broken pod may block the rollback");
        let optional = Permission { if_missing, ..permission_to_delete_pods(&self.helm.namespace) };
        [vec![optional], self.track.permissions()].concat()
    }

    fn preflight(&self, inputs: PreflightInputs) -> PreflightFindings {
        let release = &self.helm.release;
        let problem = match (&inputs.snapshot.rendered, self.helm.latest_revision(inputs.snapshot))
        {
            (None, _) => return PreflightFindings::default(),
            (Some(Err(why)), _) => why.clone(),
            (Some(Ok(_)), None) => format!(
                "release {release} has no Secrets to watch: only Helm's default storage is supported"
            ),
            (Some(Ok(rendered)), Some(latest)) if latest != (rendered.revision, "deployed") => {
                format!("release {release} is being changed: wait until that has ended")
            }
            (Some(Ok(_)), Some(_)) => return self.track.preflight(inputs),
        };
        PreflightFindings { problems: vec![problem], notes: Vec::new() }
    }

    fn plan_round(&self, snapshot: &Snapshot, _: usize) -> RoundPlan {
        let rendered = snapshot.rendered.clone().and_then(Result::ok).unwrap_or_default();
        let plan =
            self.track.plan(snapshot, Release::named(rendered.from), Release::named(rendered.to));
        let state = HelmPlan { first_revision: Some(rendered.revision) };
        RoundPlan { target_state: plan.target_state.with(&state), ..plan }
    }

    fn scope(&self, plan: &RoundPlan) -> UpgradeScope {
        UpgradeScope::within(self.track.namespaces(plan, &self.helm.namespace))
    }

    fn status(&self, _: &DrillSettings, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        let mut status = add_program_status(&self.helm, round, self.track.status(snapshot, round));
        let release = &self.helm.release;
        let first = first_revision(&round.plan).unwrap_or_default();
        match self.helm.latest_revision(snapshot) {
            None => {
                status.request =
                    RequestStatus::TakenOver(format!("release {release} was uninstalled"))
            }
            Some((revision, _)) if revision > highest_own_revision(round) => {
                let change = format!("someone else made revision {revision} of release {release}");
                status.request = RequestStatus::TakenOver(format!("{change}; it is left as it is"));
            }
            Some((revision, state)) if revision <= first || state != "deployed" => {
                status.needs_undo = true;
                status.mark_incomplete(format!(
                    "release {release} is at revision {revision}, which is {state}"
                ));
            }
            Some(_) => {}
        }
        status
    }

    fn dry_runs(
        &self,
        _: &DrillSettings,
        snapshot: &Snapshot,
        _: &RoundPlan,
        _: [RequestAnnotation; 2],
    ) -> Vec<DryRun> {
        let rendered = snapshot.rendered.iter().flatten();
        rendered.flat_map(|rendered| self.helm.dry_runs(&rendered.manifests)).collect()
    }

    fn programs(&self) -> Option<&dyn UpgradePrograms> {
        Some(&self.helm)
    }

    fn tracker(&self) -> Option<&Tracker> {
        Some(&self.track)
    }
}
