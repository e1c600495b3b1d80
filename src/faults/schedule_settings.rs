//! The keys that every fault takes.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{
    As, Count, DrillSettings, DurationRange, Field, InvalidValue, KeyError, NonEmptyText,
    RangeText, RollbackAt, Timeout, UpdatedShare, format_exact_duration, invalid, minutes,
    seconds_between,
};
use crate::journal::PlannedLeg;
use crate::targets::Target;

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FaultTimingSettings {
    /// Before each one.
    #[serde(default = "seconds_between::<0, 90>", with = "As::<RangeText>")]
    pub delay: DurationRange,
    /// In place of `delay`: the first starts when this share is updated, in the first leg of `during`.
    #[serde(default, with = "As::<Option<UpdatedShare>>")]
    pub at: Option<u8>,
    /// After each one, counted from its start.
    #[serde(default = "seconds_between::<300, 900>", with = "As::<RangeText>")]
    pub cooldown: DurationRange,
    /// How long one may take to start. If left out: 60s, or half of recoveryTimeout if shorter.
    #[serde(default, with = "As::<Timeout>", skip_serializing_if = "Duration::is_zero")]
    pub start_timeout: Duration,
    /// For what was hit to be back. For a fault with a `duration`, it counts from the end of that.
    #[serde(default = "minutes::<20>", with = "As::<Timeout>")]
    pub recovery_timeout: Duration,

    /// Starts only in the `upgrade`, `hold`, `rollback` or `retry`, or while one of these operators or workloads updates.
    #[serde(default, with = "As::<Vec<NonEmptyText>>")]
    pub during: Vec<String>,
    /// The most in a round.
    #[serde(default, with = "As::<Option<Count>>")]
    pub max: Option<usize>,
    /// Lifts the guard that protects etcd's quorum.
    #[serde(default)]
    pub allow_quorum_loss: bool,
}

/// Keeps a round's checkpoint well inside a ConfigMap.
pub const MOST_IN_A_ROUND: usize = 500;

impl FaultTimingSettings {
    pub fn read(
        section: &Field,
        drill: &DrillSettings,
        target: Option<&dyn Target>,
    ) -> Result<Self, KeyError> {
        let mut settings: Self = section.read()?;
        if settings.start_timeout.is_zero() {
            settings.start_timeout = minutes::<1>().min(settings.recovery_timeout / 2);
        }
        if settings.start_timeout >= settings.recovery_timeout {
            let limit = format_exact_duration(&settings.recovery_timeout);
            let cause = "a fault could start after `recoveryTimeout` has run out";
            let fix = format!("make it shorter than `recoveryTimeout`, which is {limit}");
            return Err(section.key("startTimeout").refuse(cause, fix));
        }
        let full_names = settings.during.iter().enumerate().map(|(index, name)| {
            resolve_during_entry(name, drill, target)
                .map_err(|invalid| section.key("during").item(index).locate(invalid))
        });
        settings.during = Vec::from_iter(full_names.collect::<Result<BTreeSet<_>, _>>()?);
        if let Some(share) = settings.at {
            if settings.during.is_empty() {
                settings.during.push(PlannedLeg::Upgrade.to_string());
            }
            let checked = settings.check_share(share, section, drill, target);
            checked.map_err(|invalid| section.key("at").locate(invalid))?;
        }
        Ok(settings)
    }

    fn check_share(
        &self,
        share: u8,
        section: &Field,
        drill: &DrillSettings,
        target: Option<&dyn Target>,
    ) -> Result<(), InvalidValue> {
        // A platform's nodes are still changing when all its operators are done.
        let ends_with_progress = !target.is_some_and(|target| target.kind().upgrades_platform);
        let (cause, fix) = match (self.legs().min(), drill.rollback_at()) {
            _ if drill.duration.is_some() => {
                ("a drill of faults alone has no progress".to_owned(), "use `delay`".to_owned())
            }
            _ if section.get("delay").is_some() => {
                ("`at` and `delay` cannot be combined".to_owned(), "remove one of them".to_owned())
            }
            _ if let Some(name) = self.during_names().next() => (
                format!("`at` is a point of a leg, and `during` names {name}"),
                "write `during: upgrade` or `during: rollback`, or remove `at`".to_owned(),
            ),
            (Some(PlannedLeg::Hold), _) if share != 100 => {
                ("everything is updated during the hold".to_owned(), "write 100%".to_owned())
            }
            (Some(PlannedLeg::Upgrade), Some(RollbackAt::Percent(point @ ..100)))
                if share >= *point =>
            {
                (
                    format!("the upgrade is rolled back at {point}%"),
                    format!("write less than {point}%, or `during: rollback`"),
                )
            }
            (Some(leg), _)
                if leg != PlannedLeg::Hold
                    && share == 100 - leg.first_percent()
                    && self.legs().count() == 1
                    && ends_with_progress =>
            {
                (
                    format!("`at` is the share that is updated, so the {leg} is over at {share}%"),
                    format!("write {}% for its start, or `during: hold`", leg.first_percent()),
                )
            }
            _ => return Ok(()),
        };
        Err(invalid(cause, fix))
    }

    /// The entries of `during` that name a leg.
    pub fn legs(&self) -> impl Iterator<Item = PlannedLeg> {
        self.during.iter().filter_map(|name| leg_named(name))
    }

    /// The leg and the share at which the first one starts, if `at` says.
    pub fn starting_point(&self) -> Option<(PlannedLeg, u8)> {
        self.legs().min().zip(self.at)
    }

    /// Whether one that held in this leg is what the drill has asked for.
    pub fn counts_in(&self, leg: PlannedLeg) -> bool {
        self.during.is_empty()
            || self.during.iter().any(|name| leg_named(name).is_none_or(|named| named == leg))
    }

    /// The entries of `during` that name an operator or a workload.
    pub fn during_names(&self) -> impl Iterator<Item = &String> {
        self.during.iter().filter(|name| leg_named(name).is_none())
    }
}

/// The leg that this entry of `during` stands for.
pub fn leg_named(name: &str) -> Option<PlannedLeg> {
    use PlannedLeg::{Hold, Retry, Rollback, Upgrade};
    [Upgrade, Hold, Rollback, Retry].into_iter().find(|leg| leg.to_string() == name)
}

/// For the two legs that only the drill file can ask for.
pub fn refuse_unplanned_leg(leg: PlannedLeg, drill: &DrillSettings) -> Result<(), InvalidValue> {
    let key = match leg {
        PlannedLeg::Hold if drill.hold().is_none() => "rollback.hold",
        PlannedLeg::Retry if !drill.retries_upgrade() => "rollback.then",
        _ => return Ok(()),
    };
    Err(invalid(format!("the drill plans no {leg}"), format!("add `{key}`, or remove this")))
}

fn resolve_during_entry(
    name: &str,
    drill: &DrillSettings,
    target: Option<&dyn Target>,
) -> Result<String, InvalidValue> {
    let alone = || invalid("a drill of faults alone has no upgrade to wait for", "remove `during`");
    let component = target.ok_or_else(alone)?.resolve_component_name(name);
    let word = name.to_lowercase();
    // A workload of the drill keeps its name, even if that is `upgrade`.
    let is_workload = component.as_ref().is_ok_and(|full| full.contains('/'));
    match leg_named(&word).filter(|_| !is_workload) {
        None => component,
        Some(PlannedLeg::Rollback) if drill.rollback_at().is_none() => {
            Err(invalid("the drill plans no rollback", "add `rollback.at`, or remove this"))
        }
        Some(leg) => refuse_unplanned_leg(leg, drill).map(|()| word),
    }
}
