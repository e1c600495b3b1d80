//! The top level of a drill file, and the rules that span its sections.

use std::path::Path;

use super::{
    AuditMode, Drill, Notify, NotifyFormat, Rollback, RollbackAt, Subject,
    error::{Problem, Slip, closest, slip},
    field::{Field, Section},
    keys, names, probes, reboots, repeat, selector,
    tree::Node,
    upgrade,
    values::{choice, percent, quoted, switch, whole},
};

pub(super) fn read(root: &Node, folder: &Path) -> Result<Drill, Problem> {
    let root = Field::root(root);
    // Before the keys: those of another kind of file, or of a newer format, are all unknown.
    for (key, expected) in [("kind", "Drill"), ("apiVersion", keys::API_VERSION)] {
        root.get(key).map(|field| field.parse(|text| header(text, expected))).transpose()?;
    }
    let top = root.section()?;
    let name = top.value("name", names::own_name)?;
    let upgrade = upgrade::read(&top.require("upgrade")?.section()?)?;
    let subject = &upgrade.subject;
    let cluster = top.section("cluster")?.map(|section| cluster(&section)).transpose()?;
    let (cluster_id, voters) = cluster.unwrap_or_default();
    let drill = Drill {
        name,
        seed: top.optional("seed", |text| whole(text, 0..=u64::MAX))?,
        cluster_id,
        voters,
        rollback: top.section("rollback")?.map(|s| rollback(&s, subject)).transpose()?,
        reboots: top.section("reboots")?.map(|s| reboots::read(&s, subject)).transpose()?,
        probes: probes::read(&top.sections("probes")?, folder)?,
        repeat: top.section("repeat")?.map(|s| repeat::read(&s)).transpose()?,
        notify: top.sections("notify")?.iter().map(notify).collect::<Result<_, _>>()?,
        audit: top.value("audit", audit)?,
        publish_operator: top.value("publishOperator", switch)?,
        upgrade,
    };
    cross_check(&drill, &top)?;
    Ok(drill)
}

fn header(text: &str, expected: &str) -> Result<(), Slip> {
    if text.eq_ignore_ascii_case(expected) {
        return Ok(());
    }
    Err(slip(
        format!("this release reads `{expected}`, not {}", quoted(text)),
        format!("check that this is a drill file, and write `{expected}`"),
    ))
}

/// `id` and `voters`.
fn cluster(section: &Section) -> Result<(Option<String>, Option<String>), Problem> {
    let id = section.optional("id", names::cluster_id)?;
    let voters = section.optional("voters", |text| {
        let fix = "name the voters' label, like node-role.example.com/etcd";
        selector::parse(text)?.ok_or_else(|| slip("an empty selector matches every node", fix))
    })?;
    if id.is_none() && voters.is_none() {
        return Err(section.refuse("id", "`id` is missing", "add `id` or `voters`, or remove it"));
    }
    Ok((id, voters))
}

fn cross_check(drill: &Drill, top: &Section) -> Result<(), Problem> {
    if let (Some(rollback), Some(section)) = (&drill.rollback, top.section("rollback")?) {
        if rollback.at == Some(RollbackAt::Sweep) && drill.repeat.is_none() {
            let cause = "`sweep` takes one rollback point a round, and there is no `repeat`";
            return Err(section.refuse(
                "at",
                cause,
                "add `repeat: {times: 10}`, or give one point",
            ));
        }
        if rollback.on_budget_breach && drill.probes.iter().all(|probe| probe.budget.is_none()) {
            let fix = "give one, like `probes: [{name: kube-api, budget: 15s}]`";
            return Err(section.refuse("onBudgetBreach", "no probe has a budget to breach", fix));
        }
    }
    let rolls_back = drill.rollback.as_ref().is_some_and(|rollback| rollback.at.is_some());
    if drill.repeat.is_none() || rolls_back {
        return Ok(());
    }
    let fix = match &drill.upgrade.subject {
        Subject::Releases(hops) if hops.len() > 1 => return Ok(()),
        Subject::Releases(_) => "add `rollback.at`, or end `upgrade.to` with the starting release",
        Subject::Workloads(_) => "add `rollback.at`; 100% rolls back after completion",
    };
    Err(top.refuse("repeat", "the drill never returns to its start, so it cannot repeat", fix))
}

fn rollback(section: &Section, subject: &Subject) -> Result<Rollback, Problem> {
    let at = match section.get("at") {
        Some(at) if at.is_mapping() => Some(RollbackAt::Operator(
            at.section()?.value("operator", |name| upgrade::component(name, subject))?,
        )),
        _ => section.optional("at", rollback_point)?,
    };
    let on_budget_breach = section.value("onBudgetBreach", switch)?;
    if at.is_none() && !on_budget_breach {
        let fix = "add `at: 50%` or `onBudgetBreach: true`, or remove `rollback`";
        return Err(section.refuse("at", "nothing says when to roll back", fix));
    }
    Ok(Rollback { at, force: section.value("force", switch)?, on_budget_breach })
}

fn rollback_point(text: &str) -> Result<RollbackAt, Slip> {
    const WORDS: [&str; 2] = ["random", "sweep"];
    if !text.starts_with(char::is_alphabetic) {
        return percent(text).map(RollbackAt::Percent);
    }
    choice(text, WORDS, [RollbackAt::Random, RollbackAt::Sweep]).map_err(|_| {
        let fix = match closest(text, WORDS) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("write 1% to 100%, random, sweep, or `{{operator: {text}}}`"),
        };
        slip(format!("{} is not a rollback point", quoted(text)), fix)
    })
}

fn notify(section: &Section) -> Result<Notify, Problem> {
    let formats = [NotifyFormat::Json, NotifyFormat::Slack];
    Ok(Notify {
        url_from: section.value("urlFrom", names::variable)?,
        format: section.value("format", |text| choice(text, keys::FORMATS, formats))?,
    })
}

fn audit(text: &str) -> Result<AuditMode, Slip> {
    // YAML 1.1 tools rewrite `off` as `false`.
    if text.eq_ignore_ascii_case("false") {
        return Ok(AuditMode::Off);
    }
    choice(text, keys::AUDIT_MODES, [AuditMode::Warn, AuditMode::Fail, AuditMode::Off])
}
