//! Samples what the watches show, and records each period of trouble as an outage.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use crate::checks::{WatchedCheck, budgets, listed_result};
use crate::cluster::snapshot::Snapshot;
use crate::common::time::between;
use crate::config::Probe;
use crate::drill::outage;
use crate::drill::probe_samples::ProbeSample;
use crate::journal::{CheckId, Event, OutageCause, Round, RoundPlan, Verdict};
use crate::supervisor::session::Session;

const INTERVAL: Duration = Duration::from_millis(200);
/// How long a watch that has resumed may take to bring what it missed.
const CATCH_UP: Duration = Duration::from_secs(1);

/// A time in which a watch was broken. It counts as unobserved if anything changed in it.
struct BrokenWatch {
    from: Timestamp,
    to: Timestamp,
    versions: Vec<String>,
}

impl BrokenWatch {
    fn as_outage(&self, id: &str) -> [Event; 2] {
        let (probe, error) = (id.to_owned(), "a watch was broken".to_owned());
        let cause = OutageCause::Observer;
        [
            Event::OutageBegan { probe: probe.clone(), from: self.from, error, observer: true },
            Event::OutageEnded { probe, to: self.to, cause, otherwise: None },
        ]
    }
}

pub fn baseline(
    check: &dyn WatchedCheck,
    snapshot: &Snapshot,
    plan: &RoundPlan,
) -> Result<Vec<String>, String> {
    let baseline = check.baseline(snapshot, plan)?;
    check.problem(snapshot, &baseline).map_or(Ok(baseline), Err)
}

fn as_probe(id: &str, budget: Option<Duration>) -> Probe {
    // A probe without a URL would be taken for one of the API.
    Probe { name: id.to_owned(), url: Some(<_>::default()), budget, ..Probe::default() }
}

fn result(
    session: &Session,
    round: &Round,
    id: &str,
    check: &dyn WatchedCheck,
) -> Option<(Verdict, Event)> {
    let judged = budgets::judge_probe(&as_probe(id, Some(check.budget())), round, session.now())?;
    let first = round
        .outages_of(id)
        .find(|it| it.is_counted())
        .map(|it| format!("; at first, {}", it.error));
    let message = judged.message + &first.unwrap_or_default();
    Some((judged.result, Event::Checked(listed_result(id, judged.result, message))))
}

pub async fn during(session: &Session, id: &str, check: &dyn WatchedCheck, baseline: &[String]) {
    let (probe, kind) = (as_probe(id, None), CheckId::Listed(id.to_owned()));
    let (sources, mut broken) = (check.sources(session.platform), None::<BrokenWatch>);
    loop {
        let events = session.read(|state| {
            let (run, snapshot, now) = (state.run(), &state.snapshot, session.now());
            let is_read = state.loaded && sources.iter().all(|it| snapshot.has_read(it));
            let sample = match &run.unreadable {
                Some(why) => ProbeSample::Unusable(why.clone()),
                None if !is_read => {
                    ProbeSample::Unusable("the cluster has not been read".to_owned())
                }
                None => {
                    check.problem(snapshot, baseline).map_or(ProbeSample::Good, ProbeSample::Bad)
                }
            };
            let round = run.current()?;
            let versions = || check.versions(snapshot, baseline);
            if sources.iter().any(|it| snapshot.has_read_error(it)) {
                let began = || BrokenWatch { from: now, to: now, versions: versions() };
                broken.get_or_insert_with(began).to = now;
            }
            let is_good = matches!(sample, ProbeSample::Good);
            let unobserved =
                broken.take_if(|it| !is_good || between(it.to, now) > CATCH_UP).filter(|it| {
                    round.open_outage(id).is_none() && (!is_good || it.versions != versions())
                });
            let mut events = Vec::from_iter(unobserved.into_iter().flat_map(|it| it.as_outage(id)));
            events.extend(outage::changes(round, &probe, now, &sample));
            let breach = result(session, round, id, check)
                .filter(|it| it.0 == Verdict::Fail && !round.failed(&kind));
            events.extend(breach.map(|(_, event)| event));
            Some(events).filter(|it| !it.is_empty())
        });
        events.into_iter().for_each(|events| session.record(events));
        sleep(INTERVAL).await;
    }
}

pub fn after(session: &Session, id: &str, check: &dyn WatchedCheck) -> Vec<Event> {
    let kind = CheckId::Listed(id.to_owned());
    let judged = session.read(|state| {
        result(session, state.run().current().filter(|it| !it.failed(&kind))?, id, check)
    });
    Vec::from_iter(judged.map(|(_, event)| event))
}
