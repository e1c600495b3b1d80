//! From text and flags to a `Drill`, or to an error with its place and its fix.

use std::path::Path;
use std::sync::Arc;

use super::known_keys::refuse_unknown;
use super::schema::DrillTypeMeta;
use super::suggested::PLACEHOLDER;
use super::{FlagOverrides, SCHEMA, checks, faults};
use crate::config::{
    DrillFileError, DrillSettings, Field, KeyError, RollbackAt, RollbackSettings, UpgradeSettings,
    YamlNode, YamlValue, schema_of,
};
use crate::drill::Drill;
use crate::targets::{TARGETS, Target, TargetKind};

#[derive(Debug, Clone, Copy)]
pub struct DrillFileText<'a> {
    /// What messages call the file.
    pub name: &'a str,
    pub text: &'a str,
    /// What paths in the file are relative to.
    pub folder: &'a Path,
}

/// The drill that a file and the flags describe together. Either is enough alone.
pub fn load(file: Option<DrillFileText>, flags: &FlagOverrides) -> Result<Drill, DrillFileError> {
    load_completed(file, flags, |_| {})
}

/// For `lab start`, whose file needs no key but `lab`.
pub fn load_for_lab(file: DrillFileText) -> Result<Drill, DrillFileError> {
    let add_missing_keys = |root: &mut YamlNode| {
        if root.get("name").is_none() {
            root.set(&["name"], YamlValue::Text("lab".into()), root.origin);
        }
        if root.get("upgrade").or(root.get("duration")).is_none() {
            root.set(&["duration"], YamlValue::Text("1m".into()), root.origin);
        }
    };
    load_completed(Some(file), &FlagOverrides { lab: true, ..<_>::default() }, add_missing_keys)
}

fn load_completed(
    file: Option<DrillFileText>,
    flags: &FlagOverrides,
    complete: impl FnOnce(&mut YamlNode),
) -> Result<Drill, DrillFileError> {
    let text = file.map_or("", |file| file.text.trim_start_matches('\u{feff}'));
    let loaded = || {
        let mut root = if file.is_some() {
            YamlNode::parse(text, "drill", "`name` and `upgrade`")?
        } else {
            flags.to_minimal_drill_yaml()?
        };
        complete(&mut root);
        flags.apply_to_drill_yaml(&mut root)?;
        default_upgrade_for_faults_alone(&mut root)?;
        read_drill(&Field::root(&root), file.map_or(Path::new(""), |file| file.folder))
    };
    loaded().map_err(|error| DrillFileError::new(error, file.map_or("", |file| file.name), text))
}

/// The limits that all drills share are keys of `upgrade`, so a drill of faults alone gets their defaults.
fn default_upgrade_for_faults_alone(root: &mut YamlNode) -> Result<(), KeyError> {
    let Some(origin) = root.get("duration").map(|node| node.origin) else { return Ok(()) };
    if root.get("upgrade").is_some() {
        let fix =
            "remove one. `upgrade.timeout` limits an upgrade, and a fault has its own `duration`";
        let cause = "`duration` is given as well as `upgrade`";
        return Err(Field::root(root).key("duration").refuse(cause, fix));
    }
    root.set(&["upgrade"], YamlValue::Map(Vec::new()), origin);
    Ok(())
}

fn refuse_placeholders(field: &Field) -> Result<(), KeyError> {
    if field.read::<String>().is_ok_and(|text| text.contains(PLACEHOLDER)) {
        let cause = "`upheaval init` could not know this";
        let fix = format!("replace {PLACEHOLDER}, here and wherever else it is");
        return Err(field.refuse(cause, fix));
    }
    let values = field.entries().into_iter().flatten().map(|(_, value)| value);
    values
        .chain(field.items().into_iter().flatten())
        .try_for_each(|value| refuse_placeholders(&value))
}

fn read_drill(root: &Field, folder: &Path) -> Result<Drill, KeyError> {
    // The header comes first, since all keys of another kind of file would be unknown.
    root.entries().map(|_| root.read::<DrillTypeMeta>()).transpose()?;
    faults::refuse_empty_reboots_key(root)?;
    refuse_placeholders(root)?;
    refuse_unknown(root, &SCHEMA, &SCHEMA)?;

    let mut settings: DrillSettings = root.read()?;
    let target =
        settings.duration.is_none().then(|| read_target(&root.key("upgrade"))).transpose()?;
    settings.validate(root, folder)?;
    if let Some(target) =
        target.as_ref().filter(|target| target.needs_lab() && settings.lab.is_none())
    {
        let fix =
            "add `lab:` or give --lab. To upgrade a cluster of your own, use `upgrade.command`";
        return Err(root
            .key("upgrade")
            .key(target.kind().key)
            .refuse("`upgrade.kubernetes` works only in a lab", fix));
    }
    if let Some(RollbackSettings { at: Some(RollbackAt::Component(name)), .. }) =
        &mut settings.rollback
        && let Some(target) = &target
    {
        let field = root.key("rollback").key("at").key("operator");
        *name = target.resolve_component_name(name).map_err(|invalid| field.locate(invalid))?;
    }
    let faults = faults::read_faults(root, &settings, target.as_deref(), &SCHEMA)?;
    refuse_repeat_without_return(root, &settings, target.as_deref())?;
    let skipped_checks = checks::read_skipped_kinds(root)?;
    let checks = checks::read_checks(root, &settings, &skipped_checks, folder, &SCHEMA)?;
    let can_breach = settings.probes.iter().any(|probe| probe.budget.is_some())
        || checks
            .iter()
            .any(|configured| !configured.is_default && configured.check.can_fail_mid_upgrade());
    if settings.rollback.as_ref().is_some_and(|rollback| rollback.on_budget_breach) && !can_breach {
        let cause = "no probe has a budget, and no listed check runs during the upgrade";
        let fix = "add one, or remove this key";
        return Err(root.key("rollback").key("onBudgetBreach").refuse(cause, fix));
    }
    if let Some(target) = &target
        && let Some(missing) = target.rollback_config_error().filter(|_| settings.may_roll_back())
    {
        return Err(root.key("upgrade").key(target.kind().key).locate(missing));
    }
    Ok(Drill {
        settings,
        target,
        faults,
        checks,
        skipped_checks,
        folder: folder.to_owned(),
        schedule: None,
    })
}

fn refuse_repeat_without_return(
    root: &Field,
    settings: &DrillSettings,
    target: Option<&dyn Target>,
) -> Result<(), KeyError> {
    // Whether a list of targets leads back is known only in the preflight.
    if settings.repeat.is_none() || target.is_none_or(|target| target.hops() > 1) {
        return Ok(());
    }
    if settings.retries_upgrade() {
        let cause =
            "the round would end on the new version, so `repeat` could not return to its start";
        return Err(root.key("rollback").key("then").refuse(cause, "remove `then` or `repeat`"));
    }
    if settings.rollback_at().is_none() {
        let fix =
            "add `rollback.at` (100% rolls back after completion), or list targets that lead back";
        let cause = "the drill never returns to its start, so it cannot repeat";
        return Err(root.key("repeat").refuse(cause, fix));
    }
    Ok(())
}

fn refuse_keys_of_other_targets(upgrade: &Field, chosen: &TargetKind) -> Result<(), KeyError> {
    let takes = |kind: &TargetKind, key: &str| (kind.schema)()["properties"].get(key).is_some();
    let shared = schema_of::<UpgradeSettings>();
    for (key, field) in upgrade.entries().unwrap_or_default() {
        if key != chosen.key && shared["properties"].get(key).is_none() && !takes(chosen, key) {
            let others = TARGETS.iter().filter(|kind| takes(kind, key));
            let keys = Vec::from_iter(others.map(|kind| format!("`{}`", kind.key)));
            let fix = format!("remove it, or upgrade by {}", keys.join(" or "));
            return Err(field.refuse(format!("`{}` takes no `{key}`", chosen.key), fix));
        }
    }
    Ok(())
}

fn read_target(upgrade: &Field) -> Result<Arc<dyn Target>, KeyError> {
    match Vec::from_iter(TARGETS.iter().filter(|kind| upgrade.get(kind.key).is_some()))[..] {
        [only] => {
            refuse_keys_of_other_targets(upgrade, only)?;
            (only.read)(upgrade)
        }
        [first, second, ..] => {
            let cause = format!("`{}` is given as well as `{}`", first.key, second.key);
            let fix = "a drill upgrades one or the other: remove one";
            Err(upgrade.key(first.key).refuse(cause, fix))
        }
        [] => {
            let keys = Vec::from_iter(TARGETS.iter().map(|kind| format!("`{}`", kind.key)));
            let fix = format!("add {}, or give --to-image", keys.join(" or "));
            Err(upgrade.refuse("there is nothing to upgrade to", fix))
        }
    }
}
