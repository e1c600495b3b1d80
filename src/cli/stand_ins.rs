//! The built-in cluster cannot know what a chart, an operator or a command does. For `--simulate`,
//! Deployments stand in for what such a drill tracks.

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use crate::cluster::objects::ObjectReference;
use crate::config::RollbackAt;
use crate::drill::Drill;
use crate::faults::leg_named;
use crate::sim::actors::upgrader::STAND_IN;
use crate::sim::kinds::Kind;
use crate::sim::setup::{UpgraderKind, WorkloadSeed};
use crate::targets::command::CommandTarget;
use crate::targets::helm::HelmTarget;
use crate::targets::patch::{ObjectPatch, PatchTarget};
use crate::targets::track::Tracker;
use crate::targets::workloads::WorkloadsTarget;

pub struct StandInDeployments {
    pub kind: UpgraderKind,
    pub namespace: String,
    /// The names of the Deployments: two of our own, and any that the drill file names.
    pub names: Vec<String>,
}

fn stand_in_name(component: &str) -> String {
    let last = component.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    let words = last.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = format!("stand-in-{:.40}", Vec::from_iter(words).join("-"));
    name.trim_end_matches('-').to_owned()
}

fn named_components(drill: &mut Drill) -> impl Iterator<Item = &mut String> {
    let at = match drill.settings.rollback.as_mut().and_then(|rollback| rollback.at.as_mut()) {
        Some(RollbackAt::Component(name)) => Some(name),
        _ => None,
    };
    let during = drill.faults.iter_mut().flat_map(|fault| &mut fault.schedule.during);
    at.into_iter().chain(during.filter(|name| leg_named(name).is_none()))
}

impl StandInDeployments {
    /// `None` for a drill that tracks nothing.
    pub fn for_drill(drill: &Drill) -> Option<Self> {
        let target: &dyn Any = drill.target.as_deref()?;
        let (kind, namespace) = match target.downcast_ref() {
            Some(HelmTarget { helm, .. }) => {
                let (namespace, release) = (helm.namespace.clone(), helm.release.clone());
                (UpgraderKind::Helm { namespace: namespace.clone(), release }, namespace)
            }
            None if target.is::<PatchTarget>() => (UpgraderKind::Operator, "default".to_owned()),
            None if target.is::<CommandTarget>() => (UpgraderKind::Command, "default".to_owned()),
            None => return None,
        };
        let mut names = BTreeSet::from(["a", "b"].map(stand_in_name));
        names.extend(named_components(&mut drill.clone()).map(|name| stand_in_name(name)));
        Some(Self { kind, namespace, names: Vec::from_iter(names) })
    }

    /// Makes the drill track the stand-ins, and patch the simulator's own custom resource.
    pub fn retarget_drill(drill: &mut Drill) {
        let target: &dyn Any = drill.target.as_deref().map_or(&(), |target| target);
        if let Some(mut workloads) = target.downcast_ref::<WorkloadsTarget>().cloned() {
            workloads.track = Tracker::default();
            drill.target = Some(Arc::new(workloads));
        }
        let Some(Self { namespace, names, .. }) = Self::for_drill(drill) else { return };
        named_components(drill).for_each(|name| *name = stand_in_name(name));
        let track = Tracker::for_deployments(&namespace, &names);
        let Some(target) = drill.target.clone() else { return };
        let target: &dyn Any = &*target;
        if let Some(helm) = target.downcast_ref::<HelmTarget>() {
            drill.target = Some(Arc::new(HelmTarget { track, ..helm.clone() }));
        } else if let Some(mut command) = target.downcast_ref::<CommandTarget>().cloned() {
            command.track = track;
            drill.target = Some(Arc::new(command));
        } else if let Some(mut patch) = target.downcast_ref::<PatchTarget>().cloned() {
            let object = ObjectReference {
                api_version: Kind::StandIn.api_version().to_owned(),
                kind: Kind::StandIn.name().to_owned(),
                namespace: String::new(),
                name: STAND_IN.to_owned(),
            };
            let merge = json!({"spec": {"image": WorkloadSeed::NEW_IMAGE}});
            patch.change = ObjectPatch { object, merge };
            patch.track = track;
            drill.target = Some(Arc::new(patch));
        }
    }
}
