//! What a run prints when it ends.

use super::{
    layout::Text,
    spans::{self, Observed, Spell},
    words::{self, count},
};
use crate::drill::{
    state::{CheckKind, Component, Outcome, Run, Since, SweepPoint, Totals, Verdict},
    text::{clip_to, some_of},
    time::{between, human, stamp},
};

/// The most lines for one kind of thing. The files have the rest.
const LISTED: usize = 8;

pub fn summary(run: &Run) -> String {
    let mut text = Text::default();
    let verdict = run.verdict();
    let took = human(between(run.started, run.ended.unwrap_or(run.last_entry)));
    let (title, seed) = (words::title(run), run.header.seed);
    text.paragraph(&format!(
        "{}: {title}, seed {seed}, after {took}",
        verdict.to_string().to_uppercase()
    ));
    text.paragraph(&headline(run));
    let shown = deciding_round(run);
    if let Some(observed) = shown {
        text.facts("Stuck", at_most(stuck(observed)));
    }
    if run.rounds.len() > 1 || spans::pruned_rounds(run) > 0 {
        text.blank();
        all_rounds(&mut text, run);
    }
    if let Some(observed) = shown {
        text.blank();
        one_round(&mut text, run, observed);
    }
    let sweep = sweep(&run.totals());
    if !sweep.is_empty() {
        text.blank();
        text.paragraph("Sweep of rollback points");
        sweep.iter().for_each(|(label, points)| text.fact(label, points));
    }
    if let Some(observed) = shown.filter(|it| !it.round.components.is_empty()) {
        text.blank();
        let aged = !observed.round.progress.is_empty();
        let last = observed.components().map(|(last, _)| last);
        text.components(words::component_noun(observed.round), aged, last);
    }
    if let Some(note) = words::simulation(run) {
        text.blank();
        text.paragraph(&note);
    }
    text.finish()
}

/// The first round that gave the run a bad verdict, or else the latest.
pub fn deciding_round(run: &Run) -> Option<Observed<'_>> {
    let verdict = run.verdict();
    let deciding = |it: &Observed| verdict != Verdict::Pass && it.round.verdict() == verdict;
    spans::rounds(run).find(deciding).or(spans::rounds(run).next_back())
}

pub fn headline(run: &Run) -> String {
    let reason = run.reason();
    words::capitalised(deciding_round(run).map_or(&reason, |observed| gist(observed, &reason)))
}

/// A check's message, up to where it begins to list what `stuck` says more clearly.
fn gist<'a>(observed: Observed, message: &'a str) -> &'a str {
    let blamed = observed.components().filter(|(last, _)| observed.blames(last));
    let cuts = blamed.filter_map(|(last, _)| message.split_once(&format!(": {last}")));
    cuts.map(|(before, _)| before).min_by_key(|before| before.len()).unwrap_or(message)
}

/// What keeps a failed round from converging, why, and since when.
pub fn stuck(observed: Observed) -> Vec<String> {
    let round = observed.round;
    let lagging = observed.components().filter(|(last, _)| observed.blames(last));
    // Those that only wait their turn say nothing, and would bury those that do.
    let (loud, quiet): (Vec<_>, Vec<_>) = lagging.partition(|(last, _)| !last.message.is_empty());
    let describe = |(last, history): (&Component, &[Since<Component>])| {
        let spell = Spell::ALL.iter().rfind(|spell| spell.holds(last));
        let same =
            |state: &Component| spell.map_or(state.lag == last.lag, |spell| spell.holds(state));
        let unchanged = history.iter().rev().take_while(|it| same(&it.value)).last();
        let since = last.since.or(unchanged.map(|it| it.at)).unwrap_or(round.started);
        let state = match (spell, &last.lag) {
            (Some(spell), _) => format!("has been {}", spell.name()),
            (None, lag) => lag.as_ref().map(ToString::to_string).unwrap_or_default(),
        };
        let length = human(between(since, observed.end));
        let sentence = format!("{} {state} since {} ({length})", last.name, stamp(since));
        words::quoting(sentence, &clip_to(&last.message, 280))
    };
    let quiet: Vec<_> = quiet.iter().map(|(last, _)| last.name.clone()).collect();
    let rest = (!quiet.is_empty()).then(|| format!("not done yet: {}", some_of(&quiet, 5, ", ")));
    loud.into_iter().map(describe).chain(rest).collect()
}

fn at_most(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > LISTED {
        let more = lines.split_off(LISTED - 1).len();
        lines.push(format!("and {more} more"));
    }
    lines
}

fn tally<T>(counts: impl IntoIterator<Item = (T, u64)>, name: impl Fn(T) -> String) -> String {
    let some = counts.into_iter().filter(|(_, count)| *count > 0);
    let parts: Vec<_> = some.map(|(what, count)| format!("{count} {}", name(what))).collect();
    if parts.is_empty() { "none".to_owned() } else { parts.join(", ") }
}

pub fn reboot_tally(totals: &Totals) -> String {
    tally(spans::reboots(totals), |outcome: Outcome| words::outcome(outcome).to_owned())
}

pub fn round_tally(run: &Run) -> String {
    let ended = tally(run.totals().rounds, |verdict| verdict.to_string());
    match spans::pruned_rounds(run) {
        0 => ended,
        pruned => format!("{ended} ({pruned} kept only as totals)"),
    }
}

/// The points from which the cluster came back, did not, or was never rolled back.
pub fn sweep(totals: &Totals) -> Vec<(&'static str, String)> {
    let points = |label, times: fn(&SweepPoint) -> u64| {
        let listed = totals.sweep.iter().filter_map(|point| match times(point) {
            0 => None,
            1 => Some(format!("{}%", point.percent)),
            times => Some(format!("{}% (x{times})", point.percent)),
        });
        let listed: Vec<_> = listed.collect();
        (label, if listed.is_empty() { "none".to_owned() } else { listed.join(", ") })
    };
    let mut lines = Vec::new();
    if !totals.sweep.is_empty() {
        lines.extend([points("Came back", |it| it.came_back), points("Did not", |it| it.did_not)]);
    }
    if totals.sweep.iter().any(|point| point.missed > 0) {
        lines.push(points("Missed", |it| it.missed));
    }
    lines
}

fn all_rounds(text: &mut Text, run: &Run) {
    let totals = run.totals();
    text.paragraph("All rounds");
    text.fact("Verdicts", &round_tally(run));
    let (bad, good): (Vec<_>, Vec<_>) =
        run.rounds.iter().partition(|round| round.verdict() != Verdict::Pass);
    let mut listed: Vec<_> = bad.into_iter().chain(good.into_iter().rev()).take(LISTED).collect();
    listed.sort_by_key(|round| round.plan.number);
    let lines = listed.iter().map(|round| {
        let (number, hop, verdict) = (round.plan.number, words::hop(round), round.verdict());
        format!("{number}: {verdict}, {hop}, rollback {}", words::rollback(round))
    });
    let more =
        (run.rounds.len() > LISTED).then(|| format!("and {} more", run.rounds.len() - LISTED));
    text.facts("Rounds", lines.chain(more));
    text.fact("Reboots", &reboot_tally(&totals));
    text.fact("Holds", &tally(totals.holds, |reason| reason));
    let downtime = spans::downtime(run).into_iter();
    text.facts("Outages", downtime.map(|(probe, down)| format!("{probe}: {}", human(down))));
    let gaps = run.rounds.iter().flat_map(|round| &round.gaps);
    let unobserved = spans::sum(gaps.map(|gap| between(gap.from, gap.to)));
    text.facts("Unobserved", (!unobserved.is_zero()).then(|| human(unobserved)));
}

fn one_round(text: &mut Text, run: &Run, observed: Observed) {
    let round = observed.round;
    let (number, hop, verdict) = (round.plan.number, words::hop(round), round.verdict());
    text.paragraph(&format!("Round {number}, {hop}: {verdict} after {}", human(observed.length())));
    let reason = run.reason();
    let checks = round.checks.iter().filter(|it| it.result != Verdict::Pass).map(|check| {
        let words = if check.message == reason { "" } else { gist(observed, &check.message) };
        words::quoting(format!("{}: {}", check.result, check.name), words)
    });
    let passed = round.checks.iter().filter(|it| it.result == Verdict::Pass).count();
    text.facts("Checks", checks.chain([format!("{passed} of {} passed", round.checks.len())]));
    text.facts("Notes", at_most(round.notes.clone()));
    text.fact("Rollback", &words::rollback(round));
    text.facts("Reboots", reboots(observed));
    text.facts("Holds", at_most(holds(observed)));
    text.facts("Outages", outages(run, observed));
    text.facts("Spells", at_most(spells(observed)));
    let audit = round.check(&CheckKind::Audit).filter(|check| check.result == Verdict::Pass);
    text.facts("Audit", audit.map(|check| clip_to(&check.message, 400)));
    let gaps = round
        .gaps
        .iter()
        .map(|gap| format!("{} from {}", human(between(gap.from, gap.to)), stamp(gap.from)));
    text.facts("Unobserved", at_most(gaps.collect()));
}

fn reboots(observed: Observed) -> Vec<String> {
    let reboots = &observed.round.reboots;
    let mut totals = Totals::default();
    totals.add(observed.round);
    let recoveries = || reboots.iter().filter_map(|reboot| reboot.recovery());
    let mut lines = vec![match (recoveries().min(), recoveries().max()) {
        (Some(least), Some(most)) if least < most => {
            format!("{}; back in {} to {}", reboot_tally(&totals), human(least), human(most))
        }
        (Some(only), _) => format!("{}; back in {}", reboot_tally(&totals), human(only)),
        _ if totals.reboots.is_empty() && !reboots.is_empty() => "none ended".to_owned(),
        _ => reboot_tally(&totals),
    }];
    lines.extend(reboots.iter().filter(|reboot| reboot.recovery().is_none()).map(|reboot| {
        format!("{} ({}) {}", reboot.intent.node, reboot.intent.mode, words::reboot_result(reboot))
    }));
    let (upgrade, unexplained): (Vec<_>, Vec<_>) =
        observed.other_boots().into_iter().partition(|boot| boot.by_upgrade);
    if !upgrade.is_empty() {
        lines.push(format!("{} more by the upgrade itself", upgrade.len()));
    }
    lines.extend(unexplained.iter().map(|boot| format!("{}, at {}", boot.words(), stamp(boot.at))));
    at_most(lines)
}

fn holds(observed: Observed) -> Vec<String> {
    let holds = &observed.round.holds;
    let reasons: std::collections::BTreeSet<_> = holds.iter().map(|hold| &hold.reason).collect();
    let line = |reason: &String| {
        let own = || holds.iter().filter(|hold| hold.reason == *reason);
        let held = spans::sum(own().map(|it| between(it.from, it.to.unwrap_or(observed.end))));
        format!("{reason}: {}, {} in all", count(own().count(), "time"), human(held))
    };
    reasons.into_iter().map(line).collect()
}

fn outages(run: &Run, observed: Observed) -> Vec<String> {
    let line = |(probe, _): (&str, _)| {
        let own = observed.round.outages.iter().filter(|outage| outage.probe == probe);
        let (counted, excused): (Vec<_>, Vec<_>) = own.partition(|outage| spans::counts(outage));
        let down = observed.round.downtime(probe, observed.end);
        let mut line = match counted.iter().max_by_key(|outage| observed.outage_length(outage)) {
            None if down.is_zero() => format!("{probe}: none"),
            None => format!("{probe}: {}", human(down)),
            Some(longest) => format!(
                "{probe}: {} in {}; longest {} ({})",
                human(down),
                count(counted.len(), "outage"),
                human(observed.outage_length(longest)),
                words::cause(&longest.cause),
            ),
        };
        if !excused.is_empty() {
            line += &format!("; {} not counted (the observer's own trouble)", excused.len());
        }
        line
    };
    spans::downtime(run).into_iter().map(line).collect()
}

/// Time spent unavailable or degraded, which by itself fails nothing.
fn spells(observed: Observed) -> Vec<String> {
    let line = |spell: Spell| {
        let timed = observed.components().map(|(it, all)| (observed.time_in(all, spell), &it.name));
        let mut timed: Vec<_> = timed.filter(|(time, _)| !time.is_zero()).collect();
        timed.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        let named: Vec<_> =
            timed.iter().map(|(time, name)| format!("{name} {}", human(*time))).collect();
        (!named.is_empty()).then(|| format!("{}: {}", spell.name(), some_of(&named, 4, ", ")))
    };
    [Spell::Unavailable, Spell::Degraded].into_iter().filter_map(line).collect()
}
