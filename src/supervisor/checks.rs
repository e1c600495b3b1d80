//! Calls each check's observer: in the preflight, and before, during and at each stop of a round.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;

use super::api_loss::API_IS_LOST;
use super::session::{Session, SessionState};
use crate::checks::{Baseline, ConfiguredCheck, Observer, PreflightView, listed_result};
use crate::drill::Drill;
use crate::journal::{Event, Verdict};

/// Each of the drill's checks, with the observer that this process has for it.
pub struct CheckObservers(Vec<(ConfiguredCheck, Arc<dyn Observer>)>);

impl CheckObservers {
    pub fn new(drill: &Drill) -> Self {
        let observers = drill.checks.iter().map(|check| check.check.clone().new_observer());
        Self(drill.checks.iter().cloned().zip(observers).collect())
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

    pub async fn record_baselines(&self, session: &Session) {
        let mut events = Vec::new();
        let mut baselines = BTreeMap::new();
        for (check, observer) in &self.0 {
            let baseline = session.unless_api_is_lost(observer.before(session)).await;
            match baseline.unwrap_or_else(|| Err(API_IS_LOST.to_owned())) {
                Ok(baseline) => {
                    baselines.insert(check.id(), baseline);
                }
                Err(why) => events.extend(check.check.ids().iter().map(|id| {
                    let message = format!("{id} could not pass before the upgrade: {why}");
                    Event::Checked(listed_result(id, Verdict::Inconclusive, message))
                })),
            }
        }
        events.push(Event::ChecksBegan { baselines });
        session.record(events);
    }

    pub async fn observe_at_stop(&self, session: &Session) {
        let mut events = Vec::new();
        for (check, observer) in &self.0 {
            let Some(baseline) = recorded_baseline(session, check) else { continue };
            let observing = observer.at_stop(session, &baseline);
            let results = if check.kind.asks_outside_the_cluster {
                Some(observing.await)
            } else {
                session.unless_api_is_lost(observing).await
            };
            events.extend(results.unwrap_or_else(|| results_without_the_api(check)));
        }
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
        session.record(events);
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

fn results_without_the_api(check: &ConfiguredCheck) -> Vec<Event> {
    let result = |id: &String| {
        let message = format!("{id} could not be judged, as {API_IS_LOST}");
        Event::Checked(listed_result(id, Verdict::Inconclusive, message))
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

/// The round's number, from its baselines until its checks have ended.
fn round_being_checked(state: &SessionState) -> Option<u64> {
    let round = state.run().current_round()?;
    (round.check_baselines.is_some() && !round.checks_ended).then_some(round.plan.number)
}
