//! schedule.yaml, and the commands that take it up.

use std::path::Path;
use std::time::Duration;

use super::{summary, wording};
use crate::common::text::sanitize;
use crate::config::{RollbackAt, format_exact_duration};
use crate::drill::Schedule;
use crate::journal::{Round, Run, ScheduledFault, Verdict};

pub const SCHEDULE_FILE: &str = "schedule.yaml";

/// Plain where YAML would read it back as the same text, and otherwise in quotes.
fn yaml_scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c))
        && !["null", "true", "false", "yes", "no", "on", "off", "y", "n"]
            .contains(&&*text.to_lowercase());
    if is_plain { text.to_owned() } else { serde_json::Value::from(sanitize(text)).to_string() }
}

pub fn fault_as_yaml(fault: &ScheduledFault, faults_alone: bool) -> String {
    let ScheduledFault { name, mode, node, point, seconds } = fault;
    let span = |seconds| format_exact_duration(&Duration::from_secs(seconds));
    let keys = [
        ("name", Some(yaml_scalar(name))),
        ("mode", mode.as_deref().map(yaml_scalar)),
        ("node", node.as_deref().map(yaml_scalar)),
        ("during", (!faults_alone).then(|| point.during.to_string())),
        ("at", (!faults_alone).then(|| format!("{}%", point.at))),
        ("after", (!point.first).then(|| span(point.delay_after_percent().as_secs()))),
        ("first", point.first.then(|| "true".to_owned())),
        ("duration", seconds.map(span)),
    ];
    let given = keys.into_iter().filter_map(|(key, value)| Some(format!("{key}: {}", value?)));
    format!("{{{}}}", Vec::from_iter(given).join(", "))
}

/// Each of `comments` is one line.
pub fn schedule_yaml(schedule: &Schedule, faults_alone: bool, comments: &[String]) -> String {
    let how = if faults_alone {
        "Each fault starts in its turn, `after` the faults begin."
    } else {
        "Each fault starts in its turn, `after` the share that is updated has got to `at`."
    };
    let comments = comments.iter().map(String::as_str).chain([how]);
    let mut lines = Vec::from_iter(comments.map(|comment| format!("# {}", sanitize(comment))));
    lines.extend((schedule.hop > 0).then(|| format!("hop: {}", schedule.hop + 1)));
    let point = match &schedule.rollback_at {
        Some(RollbackAt::Percent(percent)) => Some(format!("{percent}%")),
        Some(RollbackAt::Component(name)) => Some(format!("{{operator: {}}}", yaml_scalar(name))),
        Some(RollbackAt::Random | RollbackAt::Sweep) | None => None,
    };
    lines.extend(point.map(|point| format!("rollback: {{at: {point}}}")));
    lines.push(if schedule.faults.is_empty() { "faults: []" } else { "faults:" }.to_owned());
    let faults = schedule.faults.iter().map(|fault| fault_as_yaml(fault, faults_alone));
    lines.extend(faults.map(|fault| format!("  - {fault}")));
    lines.join("\n") + "\n"
}

/// The first round that failed, even of a soak that has gone on since.
pub fn first_failed_round(run: &Run) -> Option<&Round> {
    run.rounds.iter().find(|round| round.verdict() == Verdict::Fail)
}

/// Of the deciding round. `None` before the first.
pub fn schedule_of_run(run: &Run) -> Option<String> {
    let round = first_failed_round(run).or(summary::deciding_round(run).map(|view| view.round))?;
    let title = wording::title(run);
    let seed = run.header.seed;
    let number = round.plan.number;
    let check = round.deciding_check().map(|check| format!(" (check {})", check.kind.id()));
    let result = format!("{}{}", round.verdict(), check.unwrap_or_default());
    let mut comments = vec![format!("Round {number} of {title}, seed {seed}: {result}.")];
    if round.rollback().is_some() {
        comments.push(format!("Its rollback was {}.", wording::describe_rollback(round)));
    }
    Some(schedule_yaml(&Schedule::from_round(round), round.plan.faults_alone, &comments))
}

/// The run's own command for the schedule in `folder`, with another output folder.
fn rewritten_command(run: &Run, verb: &str, dropped: &[&str], more: [&str; 4]) -> Option<String> {
    let mut words = shlex::split(&run.header.command)?.into_iter().skip(2);
    let mut kept = vec!["upheaval".to_owned(), verb.to_owned()];
    while let Some(word) = words.next() {
        if dropped.contains(&word.as_str()) { drop(words.next()) } else { kept.push(word) }
    }
    // `--simulate=NAME` is safe as it is, and reads better without quotes.
    let quote = |word: &str| {
        let is_safe = word.starts_with("--simulate=");
        if is_safe { Some(word.to_owned()) } else { shlex::try_quote(word).ok().map(String::from) }
    };
    let words: Option<Vec<_>> = kept.iter().map(String::as_str).chain(more).map(quote).collect();
    Some(sanitize(&words?.join(" ")))
}

/// A name for a new folder beside this one.
fn sibling_folder(folder: &Path, suffix: &str) -> String {
    let has_name = folder.file_name().is_some();
    let named = if has_name { folder.components().collect() } else { folder.join("upheaval") };
    format!("{}-{suffix}", named.display())
}

/// The command that makes the schedule in `folder`, with the drill, the cluster and the seed of this run.
pub fn replay_command(run: &Run, folder: &Path) -> Option<String> {
    let file = folder.join(SCHEDULE_FILE).display().to_string();
    let more = ["--schedule", &file, "--out", &sibling_folder(folder, "replay")];
    rewritten_command(run, "run", &["--round", "--schedule"], more)
}

/// What ends the summary of a run in which a round failed. Empty for any other.
pub fn replay_and_shrink_hint(run: &Run, folder: &Path) -> String {
    let more =
        ["--from", &folder.display().to_string(), "--out", &sibling_folder(folder, "shrink")];
    let shrink = rewritten_command(run, "shrink", &["--round", "--schedule", "--seed"], more);
    match (first_failed_round(run), replay_command(run, folder), shrink) {
        (Some(_), Some(replay), Some(shrink)) => format!(
            "\nTo replay the failed round, and to find the fewest faults that fail it:\n  {replay}\n  {shrink}\n"
        ),
        _ => String::new(),
    }
}
