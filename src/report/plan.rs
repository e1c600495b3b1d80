//! What a run is about to do, for the person who has to say yes.

use humantime::format_duration as exact;

use super::words;
use crate::{
    config::{Drill, ModeChoice, OnFailure, Reboots, RollbackAt, Span, Subject, Window},
    drill::{
        reboot::schedule::MOST_IN_A_ROUND,
        state::{Plan, Run},
        text::plain,
        time::stamp,
    },
};

pub struct Place<'a> {
    pub server: &'a str,
    pub id: &'a str,
    pub simulated: Option<&'a str>,
}

fn span(Span { min, max }: Span) -> String {
    if min == max { exact(min).to_string() } else { format!("{} to {}", exact(min), exact(max)) }
}

fn upgrade(drill: &Drill, first: &Plan) -> String {
    let what = match &drill.upgrade.subject {
        Subject::Releases(hops) => {
            let hops: Vec<_> = hops.iter().map(ToString::to_string).collect();
            format!(
                "{} to {}{}",
                first.from.label(),
                hops.join(", then to "),
                if drill.upgrade.force { ", forced" } else { "" }
            )
        }
        Subject::Workloads(entries) => {
            let changes = entries.iter().map(|entry| {
                let images: Vec<_> = entry.images.values().map(String::as_str).collect();
                format!("{} to {} (stage {})", entry.id, images.join(" and "), entry.stage)
            });
            changes.collect::<Vec<_>>().join("; ")
        }
    };
    format!("{what}; up to {} each way", exact(drill.upgrade.timeout))
}

fn rollback(drill: &Drill, first: &Plan) -> String {
    let rollback = drill.rollback.as_ref();
    let planned =
        first.rollback_at.as_ref().map(|trigger| match rollback.and_then(|it| it.at.as_ref()) {
            Some(RollbackAt::Random) => {
                format!("{} (drawn from the seed)", words::trigger(trigger))
            }
            Some(RollbackAt::Sweep) => {
                format!("{} first, then at each further point", words::trigger(trigger))
            }
            _ => words::trigger(trigger),
        });
    let on_budget = rollback
        .is_some_and(|it| it.on_budget_breach)
        .then(|| "when a probe exceeds its budget".to_owned());
    let on_failure =
        (drill.upgrade.on_failure == OnFailure::Rollback).then(|| "on a failure".to_owned());
    match [planned, on_budget, on_failure].into_iter().flatten().collect::<Vec<_>>() {
        occasions if occasions.is_empty() => "none".to_owned(),
        occasions => {
            let forced = matches!(drill.upgrade.subject, Subject::Releases(_))
                && rollback.is_none_or(|it| it.force);
            format!(
                "to {}, {}{}",
                first.from.label(),
                occasions.join(", or "),
                if forced { "; forced" } else { "" }
            )
        }
    }
}

fn reboots(settings: &Reboots) -> String {
    let mode = match settings.mode {
        ModeChoice::Always(mode) => mode.to_string(),
        ModeChoice::Mixed => "graceful and force".to_owned(),
    };
    let nodes = settings
        .selector
        .as_ref()
        .map_or_else(|| "masters".to_owned(), |it| format!("nodes matching {it}"));
    let parts = [
        Some(format!(
            "{nodes}, one at a time, {mode}; delay {}, cooldown {}",
            span(settings.delay),
            span(settings.cooldown)
        )),
        settings
            .command
            .as_ref()
            .and_then(|command| command.first())
            .map(|program| format!("by {program}")),
        (!settings.during.is_empty())
            .then(|| format!("only while {} is updating", settings.during.join(" or "))),
        settings.max.map(|max| format!("at most {} a round", max.min(MOST_IN_A_ROUND))),
        settings.allow_quorum_loss.then(|| "EVEN IF QUORUM IS LOST".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn window(window: &Window) -> String {
    let overnight = window.to <= window.from && window.to != jiff::civil::Time::midnight();
    window.spelling() + if overnight { ", through the night" } else { "" }
}

pub fn plan(drill: &Drill, place: Place, seed: u64, first: &Plan, notes: &[String]) -> String {
    let cluster = match place.simulated {
        Some(scenario) => format!("simulated ({scenario})"),
        None => format!("{} ({})", place.server, place.id),
    };
    let mut rows = vec![
        ("drill", format!("{}, seed {seed}", drill.name)),
        ("cluster", cluster),
        ("upgrade", upgrade(drill, first)),
        ("rollback", rollback(drill, first)),
        ("reboots", drill.reboots.as_ref().map_or_else(|| "none".to_owned(), reboots)),
        ("settle", format!("{} healthy at the end", exact(drill.upgrade.settle))),
    ];
    rows.extend(drill.probes.iter().filter_map(|probe| {
        Some(("budget", format!("{} of outage for {}", exact(probe.budget?), probe.name)))
    }));
    if let Some(repeat) = &drill.repeat {
        let times =
            repeat.times.map_or_else(|| "for ever".to_owned(), |times| words::count(times, "time"));
        rows.push(("repeat", format!("{times}, with a pause of {}", exact(repeat.pause))));
        rows.extend(repeat.windows.iter().map(|it| ("window", window(it))));
    }
    let of_inventory = first.inventory.iter().flat_map(|inventory| inventory.notes());
    rows.extend(of_inventory.chain(notes.iter().cloned()).map(|note| ("note", note)));
    rows.iter().map(|(label, text)| format!("{label:<9} {}\n", plain(text))).collect()
}

pub fn resumption(server: &str, run: &Run) -> String {
    let (name, started, phase) = (&run.header.name, stamp(run.started), run.phase());
    plain(&format!(
        "drill {name} began at {started} on {server} and was last seen {phase}; this command takes it up"
    )) + "\n"
}
