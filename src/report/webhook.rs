//! What a webhook is told.

use serde_json::{Value, json};

use crate::common::text::{sanitize, truncate_to};
use crate::config::{Webhook, WebhookFormat};
use crate::drill::Drill;
use crate::journal::{CheckResult, Direction, Event, JournalEntry, Round, Run, Verdict};

/// An event's name, its verdict, and the check that decided that.
type Notification<'a> = (&'static str, Option<Verdict>, Option<&'a CheckResult>);

fn notifications<'a>(drill: &Drill, run: &'a Run, entry: &JournalEntry) -> Vec<Notification<'a>> {
    match (&entry.event, run.rounds.last()) {
        (Event::RoundStarted(_), _) if run.totals().rounds_ended() == 0 => {
            vec![("start", None, None)]
        }
        (Event::Requested(request), _) if request.direction == Direction::Rollback => {
            vec![("rollback", None, None)]
        }
        (Event::RoundEnded, Some(round)) => {
            let names =
                [("round", drill.repeat.is_some()), ("failure", round.verdict() != Verdict::Pass)];
            let names = names.into_iter().filter(|(_, applies)| *applies);
            names.map(|(name, _)| (name, Some(round.verdict()), round.deciding_check())).collect()
        }
        (Event::RunEnded { .. }, _) => {
            let verdict = run.verdict();
            let last = run.final_check.as_ref();
            let mut checks = run.rounds.iter().filter_map(Round::deciding_check).chain(last);
            let failed = last.filter(|check| check.result == Verdict::Fail);
            let failure = failed.map(|_| ("failure", Some(Verdict::Fail), failed));
            let deciding = checks.find(|check| check.result == verdict);
            failure.into_iter().chain([("verdict", Some(verdict), deciding)]).collect()
        }
        _ => Vec::new(),
    }
}

/// `message` is the entry's line in the log, and `report` says where the page is.
pub fn webhook_bodies(
    receiver: &Webhook,
    drill: &Drill,
    run: &Run,
    entry: &JournalEntry,
    message: &str,
    report: &str,
) -> Vec<Value> {
    let header = &run.header;
    let message = sanitize(message);
    let body = |(event, verdict, check): Notification| {
        let reason = check.map(|check| sanitize(&truncate_to(&check.message, 1000)));
        match receiver.format {
            WebhookFormat::Json => json!({
                "event": event, "name": header.name, "clusterId": header.cluster_id, "server": header.server,
                "seed": header.seed, "round": entry.round, "at": entry.at, "verdict": verdict,
                "message": message, "check": check.map(|check| check.kind.id()), "reason": reason, "report": report,
            }),
            WebhookFormat::Slack => {
                let reason = reason.filter(|reason| !message.contains(reason));
                let lines = [
                    Some(format!("upheaval drill {}: {message}", header.name)),
                    reason.map(|reason| format!("Why: {reason}")),
                    Some(format!("Cluster: {} ({})", header.server, header.cluster_id)),
                    verdict.map(|_| format!("Report: {report}")),
                ];
                let text =
                    Vec::from_iter(lines.iter().flatten().map(|line| sanitize(line))).join("\n");
                // Escaped, the text cannot mention anyone.
                let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                json!({"text": escaped, "mrkdwn": false, "unfurl_links": false})
            }
        }
    };
    let all = notifications(drill, run, entry).into_iter();
    all.filter(|(event, ..)| receiver.wants_event(event)).map(body).collect()
}
