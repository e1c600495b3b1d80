//! Calls each check's observer: in the preflight, and before, during and at each stop of a round.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;

use super::session::{Session, SessionState};
use crate::checks::{Baseline, ConfiguredCheck, Observer, Preflight, listed_result};
use crate::drill::Drill;
use crate::journal::{Event, Verdict};

/// Each of the drill's checks, with the observer that this process has for it.
pub struct CheckObservers(Vec<(ConfiguredCheck, Arc<dyn Observer>)>);

impl CheckObservers {
    pub fn new(drill: &Drill) -> Self {
        let with_observer =
            |check: &ConfiguredCheck| (check.clone(), check.check.clone().new_observer());
        Self(drill.checks.iter().map(with_observer).collect())
    }

    /// Why each check that could never pass cannot.
    pub async fn preflight(&self, cluster: Preflight<'_>) -> Vec<String> {
        let mut problems = Vec::new();
        for (check, observer) in &self.0 {
            if let Err(why) = observer.preflight(cluster).await {
                problems.push(format!("check {} cannot pass: {why}", check.id()));
            }
        }
        problems
    }

    pub async fn begin(&self, session: &Session) {
        let mut events = Vec::new();
        let mut baselines = BTreeMap::new();
        for (check, observer) in &self.0 {
            match observer.before(session).await {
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

    pub async fn end(&self, session: &Session) {
        let mut events = Vec::new();
        for (check, observer) in &self.0 {
            if let Some(baseline) = baseline(session, check) {
                events.extend(observer.at_stop(session, &baseline).await);
            }
        }
        // A check that has failed along the way is not said to have passed at the end.
        session.read(|state| {
            events.retain(|event| match (event, state.run().current()) {
                (Event::Checked(check), Some(round)) => {
                    check.result == Verdict::Fail || !round.failed(&check.kind)
                }
                _ => true,
            })
        });
        events.push(Event::ChecksEnded);
        session.record(events);
    }

    /// Observes all through each round.
    pub async fn run(self: Arc<Self>, session: Arc<Session>) {
        let session = &*session;
        loop {
            let round = wait_for_observed_round(session, |round| round.is_some()).await;
            let observe = async {
                join_all(self.0.iter().map(|(check, observer)| async move {
                    if let Some(baseline) = baseline(session, check) {
                        observer.during(session, &baseline).await;
                    }
                }))
                .await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                _ = wait_for_observed_round(session, |now| now != round) => {}
                () = observe => {}
            }
        }
    }
}

/// `None` for a listed check that could not pass before the upgrade. Others need no baseline.
fn baseline(session: &Session, check: &ConfiguredCheck) -> Option<Baseline> {
    let noted = session.read(|state| {
        state.run().current()?.check_baselines.as_ref()?.value.get(&check.id()).cloned()
    });
    noted.or((!check.kind.is_listed).then(Baseline::new))
}

/// The round's number, from its baselines until its checks have ended.
fn observed_round(state: &SessionState) -> Option<u64> {
    let round = state.run().current()?;
    (round.check_baselines.is_some() && !round.checks_ended).then_some(round.plan.number)
}

async fn wait_for_observed_round(
    session: &Session,
    is_wanted: impl Fn(Option<u64>) -> bool,
) -> Option<u64> {
    loop {
        let changed = session.changed();
        let round = session.read(observed_round);
        if is_wanted(round) {
            return round;
        }
        changed.await;
    }
}
