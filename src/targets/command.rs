//! `upgrade.command`: the user's own programs upgrade the cluster, and take it back.

use crate::targets::UpgradeScope;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::track::Tracker;
use super::{
    PreflightInputs, Target, TargetKind, TargetStatus, UpgradePrograms, add_program_status,
};
use crate::cluster::PreflightFindings;
use crate::cluster::objects::Permission;
use crate::cluster::snapshot::{Snapshot, Source};
use crate::config::{
    AnyDuration, As, CommandValueType, DrillSettings, Field, InvalidValue, KeyError, Timeout,
    invalid, program_name, seconds,
};
use crate::journal::{Direction, Release, Round, RoundPlan};

pub static KIND: TargetKind = TargetKind::new::<CommandTarget>("command");

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
pub struct CommandTarget {
    /// Programs that upgrade the cluster and take it back, in place of `to`.
    command: CommandSettings,
    /// What progress and health are read from.
    #[serde(default)]
    pub track: Tracker,
}

#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CommandSettings {
    /// The program that upgrades, and its arguments. It is started at most once in a round.
    #[serde(with = "As::<CommandValueType>")]
    run: Vec<String>,
    /// The program that rolls back. It must be safe to repeat.
    #[serde(default, with = "As::<Option<CommandValueType>>")]
    undo: Option<Vec<String>>,
    /// A try of `undo` is stopped and repeated once nothing has moved for this long. If left out: a third of `timeout`.
    #[serde(default, with = "As::<Option<Timeout>>")]
    undo_timeout: Option<Duration>,
    /// The time between SIGTERM and SIGKILL, when a program is stopped.
    #[serde(default = "seconds::<15>", with = "As::<AnyDuration>")]
    stop_grace: Duration,
}

impl CommandSettings {
    fn command_line(&self, direction: Direction) -> Option<&Vec<String>> {
        if direction == Direction::Upgrade { Some(&self.run) } else { self.undo.as_ref() }
    }
}

impl UpgradePrograms for CommandSettings {
    fn executables(&self) -> Vec<(&'static str, &str)> {
        let keys = [
            ("upgrade.command.run", Some(&self.run)),
            ("upgrade.command.undo", self.undo.as_ref()),
        ];
        keys.into_iter().filter_map(|(key, words)| Some((key, words?.first()?.as_str()))).collect()
    }

    fn leg_command_line(
        &self,
        direction: Direction,
        _: &DrillSettings,
        _: &RoundPlan,
    ) -> Option<Vec<String>> {
        self.command_line(direction).cloned()
    }

    fn display_name(&self, direction: Direction) -> String {
        let key = if direction == Direction::Upgrade { "run" } else { "undo" };
        format!(
            "`{key}` ({})",
            self.command_line(direction).map_or("", |words| program_name(words))
        )
    }

    fn stop_grace(&self) -> Duration {
        self.stop_grace
    }

    fn undo_timeout(&self) -> Option<Duration> {
        self.undo_timeout
    }
}

impl Target for CommandTarget {
    fn kind(&self) -> &'static TargetKind {
        &KIND
    }

    fn validate(&mut self, upgrade: &Field) -> Result<(), KeyError> {
        self.track.validate(upgrade)?;
        self.track.require_progress_entry(upgrade, KIND.key)
    }

    fn rollback_config_error(&self) -> Option<InvalidValue> {
        let fix = "add `undo`, or remove `rollback` and `onFailure: rollback`";
        self.command.undo.is_none().then(|| invalid("a rollback needs `undo`", fix))
    }

    fn describe(&self, _: &DrillSettings, first: &RoundPlan) -> String {
        let undo =
            self.command.undo.as_ref().map(|words| format!(", undone by {}", program_name(words)));
        let run = program_name(&self.command.run);
        let tracked = self.track.describe(first);
        format!("by {run}{}; {tracked}", undo.unwrap_or_default())
    }

    fn sources(&self, known: &Snapshot) -> Vec<Source> {
        self.track.sources(known)
    }

    fn permissions(&self) -> Vec<Permission> {
        self.track.permissions()
    }

    fn preflight(&self, inputs: PreflightInputs) -> PreflightFindings {
        self.track.preflight(inputs)
    }

    fn plan_round(&self, snapshot: &Snapshot, _: usize) -> RoundPlan {
        let to = format!("the result of {}", program_name(&self.command.run));
        self.track.plan(snapshot, Release::named("the original state"), Release::named(to))
    }

    fn scope(&self, plan: &RoundPlan) -> UpgradeScope {
        UpgradeScope { namespaces: self.track.namespaces(plan, ""), runs_users_program: true }
    }

    fn status(&self, _: &DrillSettings, snapshot: &Snapshot, round: &Round) -> TargetStatus {
        add_program_status(&self.command, round, self.track.status(snapshot, round))
    }

    fn programs(&self) -> Option<&dyn UpgradePrograms> {
        Some(&self.command)
    }

    fn tracker(&self) -> Option<&Tracker> {
        Some(&self.track)
    }
}
