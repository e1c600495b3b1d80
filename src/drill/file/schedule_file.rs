//! Reads a schedule file, against the drill whose faults it names.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::DrillFileText;
use super::faults::read_reboots;
use super::known_keys::refuse_unknown;
use crate::config::{
    AnyDuration, As, Count, DrillFileError, Field, KeyError, NonEmptyText, RollbackAt, Timeout,
    UpdatedShare, ValueOrigin, YamlNode, YamlValue, schema_of,
};
use crate::drill::{Drill, Schedule};
use crate::faults::{
    ConfiguredFault, MOST_IN_A_ROUND, check_fault_duration, reboot, refuse_unplanned_leg,
};
use crate::journal::{PlannedLeg, SchedulePoint, ScheduledFault};

#[derive(Deserialize, JsonSchema)]
struct ScheduleFile {
    #[serde(default, with = "As::<Option<Count>>")]
    hop: Option<usize>,
    rollback: Option<RollbackPoint>,
    /// Write `faults: []` for none.
    faults: Vec<ScheduleFileEntry>,
}

#[derive(Deserialize, JsonSchema)]
struct RollbackPoint {
    /// Write it like `at: 50%`.
    #[serde(with = "As::<RollbackAt>")]
    at: RollbackAt,
}

#[derive(Deserialize, JsonSchema)]
struct ScheduleFileEntry {
    /// It is `reboot`, or the name of one of the drill's faults.
    #[serde(with = "As::<NonEmptyText>")]
    name: String,
    #[serde(default, with = "As::<Option<NonEmptyText>>")]
    mode: Option<String>,
    #[serde(default, with = "As::<Option<NonEmptyText>>")]
    node: Option<String>,
    during: Option<ScheduleFileLeg>,
    #[serde(default, with = "As::<Option<UpdatedShare>>")]
    at: Option<u8>,
    #[serde(default, with = "As::<AnyDuration>")]
    after: Duration,
    #[serde(default)]
    first: bool,
    #[serde(default, with = "As::<Option<Timeout>>")]
    duration: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ScheduleFileLeg {
    Upgrade,
    Hold,
    Rollback,
    Retry,
}

/// Also gives the drill `reboots` with its defaults, if only the schedule has any.
pub fn load_schedule(file: DrillFileText, drill: &mut Drill) -> Result<Schedule, DrillFileError> {
    let text = file.text.trim_start_matches('\u{feff}');
    let root = YamlNode::parse(text, "schedule", "`faults`");
    root.and_then(|root| read_schedule(&Field::root(&root), drill))
        .map_err(|error| DrillFileError::new(error, file.name, text))
}

fn read_schedule(root: &Field, drill: &mut Drill) -> Result<Schedule, KeyError> {
    if let Some(field) = ["apiVersion", "upgrade", "name"].iter().find_map(|key| root.get(key)) {
        let fix =
            "give the schedule.yaml from a run's output folder, which has `rollback` and `faults`";
        return Err(field.refuse("this key belongs in a drill file, not in a schedule", fix));
    }
    let schema = schema_of::<ScheduleFile>();
    let list = root.key("faults");
    if list.items().is_some_and(|items| items.len() > MOST_IN_A_ROUND) {
        return Err(list
            .refuse(format!("a round has at most {MOST_IN_A_ROUND} faults"), "shorten the list"));
    }
    refuse_unknown(root, &schema, &schema)?;
    let file: ScheduleFile = root.read()?;
    let hop = file.hop.map_or(0, |hop| hop - 1);
    let hops = drill.hops();
    if hop >= hops {
        let fix = "check that the schedule is from this drill";
        return Err(root.key("hop").refuse(format!("the drill has only {hops} hop(s)"), fix));
    }
    let point = |RollbackPoint { at }| read_rollback_point(at, &root.key("rollback"), drill);
    let rollback_at = file.rollback.map(point).transpose()?;
    let rolls_back = rollback_at.is_some() || drill.rollback_at().is_some();
    let mut faults: Vec<ScheduledFault> = Vec::new();
    for (entry, field) in file.faults.into_iter().zip(list.items().unwrap_or_default()) {
        let point = read_schedule_point(&entry, &field, drill, rolls_back)?;
        if let Some(later) =
            faults.last().map(|before| before.point.during).filter(|leg| *leg > point.during)
        {
            let cause = format!(
                "faults start in the order of the list, and the one before is in the {later}"
            );
            let fix = format!("move it up, or write `during: {later}`");
            return Err(field.key("during").refuse(cause, fix));
        }
        if point.first && faults.last().is_some_and(|last| last.point.during == point.during) {
            let cause = format!("another fault comes before it in the {}", point.during);
            return Err(field.key("first").refuse(cause, "move it up, or remove `first`"));
        }
        faults.push(ScheduledFault { point, ..read_fault_entry(entry, &field, drill)? });
    }
    Ok(Schedule { hop, rollback_at, faults })
}

fn read_rollback_point(
    at: RollbackAt,
    field: &Field,
    drill: &Drill,
) -> Result<RollbackAt, KeyError> {
    let Some(target) = &drill.target else {
        return Err(
            field.refuse("a drill of faults alone has nothing to roll back", "remove `rollback`")
        );
    };
    if let Some(missing) = target.rollback_config_error() {
        return Err(field.locate(missing));
    }
    let field = field.key("at");
    match at {
        _ if drill.hold().is_some() && at != RollbackAt::Percent(100) => {
            Err(field.refuse("the drill holds the completed upgrade", "write 100%"))
        }
        RollbackAt::Percent(_) => Ok(at),
        RollbackAt::Component(name) => target
            .resolve_component_name(&name)
            .map(RollbackAt::Component)
            .map_err(|invalid| field.locate(invalid)),
        RollbackAt::Random | RollbackAt::Sweep => {
            Err(field.refuse("a schedule has one fixed rollback point", "write it like 50%"))
        }
    }
}

fn read_schedule_point(
    entry: &ScheduleFileEntry,
    field: &Field,
    drill: &Drill,
    rolls_back: bool,
) -> Result<SchedulePoint, KeyError> {
    let of_upgrade = ["during", "at"].iter().find_map(|key| field.get(key));
    if let Some(stray) = of_upgrade.filter(|_| drill.duration.is_some()) {
        return Err(stray
            .refuse("a drill of faults alone has no upgrade", "remove it, and give only `after`"));
    }
    let during = match entry.during {
        Some(ScheduleFileLeg::Rollback) if !rolls_back => {
            let cause = "neither the schedule nor the drill has a rollback";
            return Err(field.key("during").refuse(cause, "add `rollback: {at: 50%}`"));
        }
        Some(ScheduleFileLeg::Rollback) => PlannedLeg::Rollback,
        Some(ScheduleFileLeg::Hold) => PlannedLeg::Hold,
        Some(ScheduleFileLeg::Retry) => PlannedLeg::Retry,
        Some(ScheduleFileLeg::Upgrade) | None => PlannedLeg::Upgrade,
    };
    refuse_unplanned_leg(during, drill).map_err(|invalid| field.key("during").locate(invalid))?;
    let after_millis = u64::try_from(entry.after.as_millis()).unwrap_or(u64::MAX);
    let at = entry.at.unwrap_or(during.first_percent());
    let can_wait = match during {
        PlannedLeg::Rollback => drill.hold().is_some(),
        leg => leg != PlannedLeg::Hold && drill.duration.is_none(),
    };
    if entry.first && !(can_wait && at == during.first_percent() && after_millis == 0) {
        let cause =
            "only the start of an upgrade, or of a rollback after a hold, waits for a fault";
        return Err(field.key("first").refuse(cause, "remove `first`"));
    }
    Ok(SchedulePoint { during, at, after_millis, first: entry.first })
}

fn find_or_add(name: &str, field: &Field, drill: &mut Drill) -> Result<ConfiguredFault, KeyError> {
    let mut names = Vec::from_iter(drill.faults.iter().map(|fault| fault.name.as_str()));
    // A schedule may use `reboots:` with its defaults, without the drill having it.
    if !names.contains(&reboot::KIND.name) {
        names.push(reboot::KIND.name);
    }
    let name = field.read_choice(name, &names)?.to_owned();
    if let Some(fault) = drill.faults.iter().find(|fault| fault.name == name) {
        return Ok(fault.clone());
    }
    let defaults =
        YamlNode { value: YamlValue::Map(Vec::new()), origin: ValueOrigin::Flag("--schedule") };
    let fault = read_reboots(&Field::root(&defaults), drill, drill.target.as_deref())?;
    drill.faults.push(fault.clone());
    Ok(fault)
}

/// All of it but its point.
fn read_fault_entry(
    entry: ScheduleFileEntry,
    field: &Field,
    drill: &mut Drill,
) -> Result<ScheduledFault, KeyError> {
    let fault = find_or_add(&entry.name, &field.key("name"), drill)?;
    let stray = |key| {
        field.key(key).refuse(format!("{} takes no `{key}`", fault.labels().noun), "remove it")
    };
    let mode = match entry.mode {
        None => None,
        Some(_) if fault.kind.modes.is_empty() => return Err(stray("mode")),
        Some(mode) => Some(field.key("mode").read_choice(&mode, fault.kind.modes)?.to_owned()),
    };
    match entry.duration {
        Some(_) if fault.action.duration().is_none() => return Err(stray("duration")),
        Some(duration) => check_fault_duration(duration, field)?,
        None => {}
    }
    let seconds = entry.duration.map(|duration| duration.as_secs_f64().round() as u64);
    Ok(ScheduledFault { name: fault.name, mode, node: entry.node, seconds, ..<_>::default() })
}
