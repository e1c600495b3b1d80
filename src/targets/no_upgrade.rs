//! The target of a drill of faults alone, which changes nothing. `drill::step::faults_alone` times it.

use std::sync::Arc;

use serde::Serialize;

use super::status::TargetStatus;
use super::target::{CheckNames, Target, TargetKind};
use crate::cluster::PreflightFindings;
use crate::cluster::objects::Permission;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{DrillSettings, Field, KeyError};
use crate::journal::{Round, RoundPlan};

/// No key under `upgrade` selects it, so it is not among `TARGETS`.
static KIND: TargetKind = TargetKind {
    key: "duration",
    read: |_| Ok(Arc::new(NoUpgrade {})),
    schema: Default::default,
    check_names: CheckNames {
        accepted: "[upheaval] The faults begin",
        completed: "[upheaval] The faults run for their duration",
        timely: "",
        pools: "",
        settled: "[upheaval] The cluster is whole after the faults",
    },
    upgrades_platform: false,
    event_subject: None,
    annotated_anywhere: &[],
};

#[derive(Debug, Serialize)]
pub struct NoUpgrade {}

impl Target for NoUpgrade {
    fn kind(&self) -> &'static TargetKind {
        &KIND
    }

    fn validate(&mut self, _: &Field) -> Result<(), KeyError> {
        Ok(())
    }

    fn describe(&self, _: &DrillSettings, _: &RoundPlan) -> String {
        "none".to_owned()
    }

    fn sources(&self, _: &Snapshot) -> Vec<Source> {
        Vec::new()
    }

    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }

    fn preflight(
        &self,
        _: &DrillSettings,
        _: &Snapshot,
        _: usize,
        _: &[(String, &str)],
    ) -> PreflightFindings {
        PreflightFindings::default()
    }

    fn plan(&self, _: &Snapshot, _: usize) -> RoundPlan {
        RoundPlan { faults_alone: true, ..RoundPlan::default() }
    }

    fn status(&self, _: &DrillSettings, _: &Snapshot, _: &Round) -> TargetStatus {
        TargetStatus::default()
    }
}
