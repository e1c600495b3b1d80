//! Calls each check's observer: in the preflight, and before, during and at each stop of a round.

use super::object_checks::read_every_object;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;

use super::api_loss::API_IS_LOST;
use super::session::{Session, SessionState};
use crate::checks::{
    Baseline, ConfiguredCheck, Observer, PreflightView, RoundHost, listed_result, not_checked,
};
use crate::drill::Drill;
use crate::journal::{Event, Round, Verdict};

/// Each of the drill's checks, with the observer that this process has for it.
pub struct CheckObservers(Vec<(ConfiguredCheck, Arc<dyn Observer>)>);

impl CheckObservers {
    pub fn new(drill: &Drill, with_defaults: bool) -> Self {
        let checks = drill.checks.iter().filter(|check| with_defaults || !check.is_default);
        Self(checks.map(|check| (check.clone(), check.check.clone().new_observer())).collect())
    }

    /// Why each check that could never pass cannot.
    pub async fn preflight(&self, cluster: PreflightView<'_>) -> Vec<String> {
        let mut problems = Vec::new();
        for (check, observer) in &self.0 {
            if let Err(why) = observer.preflight(cluster).await {
                problems.push(format!("check {} cannot pass: {why}", check.id()));
            }
        }
        problems
    }

    /// What the checks that read every object find, by their IDs.
    async fn read_objects(
        &self,
        session: &Session,
        is_at_stop: bool,
    ) -> BTreeMap<String, Result<Vec<Event>, String>> {
        let is_due = |check| !is_at_stop || recorded_baseline(session, check).is_some();
        let due = self.0.iter().filter(|(check, _)| is_due(check));
        let (ids, checks): (Vec<_>, Vec<_>) = due
            .filter_map(|(check, observer)| Some((check.id(), observer.as_object_check()?)))
            .unzip();
        let has_settled =
            session.read(|state| state.run().current_round().is_some_and(Round::has_settled));
        let reading = async {
            let mut readers = Vec::new();
            for check in checks {
                readers.push(match is_at_stop {
                    false => check.begin_baseline(session).await,
                    true if has_settled => check.begin_comparison(session).await,
                    true => Err("the cluster did not settle".to_owned()),
                });
            }
            read_every_object(session, readers).await
        };
        let results = session.unless_api_is_lost(reading).await;
        let results = results.unwrap_or_else(|| vec![Err(API_IS_LOST.to_owned()); ids.len()]);
        ids.into_iter().zip(results).collect()
    }

    pub async fn record_baselines(&self, session: &Session) {
        let skipped = session.drill().skipped_checks.iter();
        let mut events = Vec::from_iter(
            skipped.map(|kind| not_checked(kind, "anything, as `skipChecks` names it")),
        );
        let mut baselines = BTreeMap::new();
        let (fillers, others): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|(check, _)| check.kind.namespace.is_some());
        let mut of_objects = None;
        for (check, observer) in fillers.into_iter().chain(others) {
            // What a check has put into its namespace belongs in the listing.
            if check.kind.namespace.is_none() && of_objects.is_none() {
                of_objects = Some(self.read_objects(session, false).await);
            }
            let baseline = match of_objects.as_mut().and_then(|found| found.remove(&check.id())) {
                Some(found) => {
                    Some(found.map(|found| events.extend(found)).map(|()| Baseline::new()))
                }
                None => session.unless_api_is_lost(observer.before(session)).await,
            };
            match baseline.unwrap_or_else(|| Err(API_IS_LOST.to_owned())) {
                Ok(baseline) => {
                    baselines.insert(check.id(), baseline);
                }
                Err(why) => events.extend(inconclusive_results(
                    check,
                    &format!("could not pass before the upgrade: {why}"),
                )),
            }
        }
        events.push(Event::ChecksBegan { baselines });
        session.record(events);
    }

    pub async fn observe_at_stop(&self, session: &Session) {
        let mut events = Vec::new();
        let mut of_objects = self.read_objects(session, true).await;
        let mut unjudged = BTreeMap::<_, Vec<_>>::new();
        let has_failed = session
            .read(|state| state.run().current_round().is_some_and(|round| !round.has_converged()));
        for (check, observer) in &self.0 {
            let Some(baseline) = recorded_baseline(session, check) else { continue };
            let observing = observer.at_stop(session, &baseline);
            let results = match of_objects.remove(&check.id()) {
                Some(found) => found,
                None if check.kind.asks_outside_the_cluster => Ok(observing.await),
                None => session
                    .unless_api_is_lost(observing)
                    .await
                    .ok_or_else(|| API_IS_LOST.to_owned()),
            };
            events.extend(match results {
                // The round has its verdict, and nobody asked for this check.
                Err(why) if check.is_default && has_failed => {
                    unjudged.entry(why).or_default().push(check.kind.name);
                    continue;
                }
                Err(why) => inconclusive_results(check, &format!("could not be judged, as {why}")),
                Ok(results) => results,
            });
        }
        events.extend(
            unjudged
                .iter()
                .map(|(why, kinds)| not_checked(&kinds.join(", "), format!("anything, as {why}"))),
        );
        // A check that has failed along the way is not said to have passed at the end.
        session.read(|state| {
            events.retain(|event| match (event, state.run().current_round()) {
                (Event::Checked(check), Some(round)) => {
                    check.result == Verdict::Fail || !round.failed(&check.kind)
                }
                _ => true,
            })
        });
        events.push(Event::ChecksEnded);
        RoundHost::record(session, events);
    }

    pub async fn observe_during_rounds(self: Arc<Self>, session: Arc<Session>) {
        let session = &*session;
        loop {
            let round = session.wait_for(round_being_checked).await;
            let observe = async {
                let observing = self.0.iter().map(|(check, observer)| async move {
                    let Some(baseline) = recorded_baseline(session, check) else { return };
                    observer.during(session, &baseline).await;
                });
                join_all(observing).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = session.wait_until(|state| round_being_checked(state) != Some(round)) => {}
                () = observe => {}
            }
        }
    }
}

fn inconclusive_results(check: &ConfiguredCheck, why: &str) -> Vec<Event> {
    let result = |id: &String| {
        Event::Checked(listed_result(id, Verdict::Inconclusive, format!("{id} {why}")))
    };
    check.check.ids().iter().map(result).collect()
}

/// `None` for a listed check that could not pass before the upgrade. Others need no baseline.
fn recorded_baseline(session: &Session, check: &ConfiguredCheck) -> Option<Baseline> {
    let noted = session.read(|state| {
        state.run().current_round()?.check_baselines.as_ref()?.value.get(&check.id()).cloned()
    });
    noted.or((!check.kind.is_listed).then(Baseline::new))
}

/// The round's number, from its baselines until its checks have ended. A fault that goes first in the
/// next leg starts them again.
fn round_being_checked(state: &SessionState) -> Option<u64> {
    let round = state.run().current_round()?;
    let is_watched = !round.checks_ended || round.fault_goes_first.is_some();
    (round.check_baselines.is_some() && is_watched).then_some(round.plan.number)
}
