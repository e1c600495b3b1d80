//! Hands each listed check to the code that observes in its way.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;

use super::objects::ObjectObserver;
use super::program::ProgramObserver;
use super::query::QueryObserver;
use super::registers::RegisterObserver;
use super::{objects, program, query, registers, watched};
use crate::checks::{ConfiguredCheck, Moment, Observation, listed_result};
use crate::cluster::Api;
use crate::cluster::snapshot::Snapshot;
use crate::journal::{CheckResult, Event, RoundPlan, Verdict};
use crate::supervisor::context::RunContext;
use crate::supervisor::session::{Session, SessionState};

/// Why each check that could never pass cannot.
pub async fn preflight(
    context: &RunContext,
    api: &Api,
    snapshot: &Snapshot,
    plan: &RoundPlan,
) -> Vec<String> {
    let mut problems = Vec::new();
    for listed in &context.drill.listed_checks {
        let tried = match listed.check.observation() {
            Observation::Registers => registers::preflight(api).await,
            Observation::Objects(scope) => objects::preflight(api, scope).await,
            Observation::Watched(check) => watched::baseline(check, snapshot, plan).map(drop),
            Observation::Program(check) => program::preflight(context, check, plan.number).await,
            Observation::Query(check) => query::before(context, &check).await.map(drop),
        };
        problems.extend(tried.err().map(|why| format!("check {} cannot pass: {why}", listed.id())));
    }
    problems
}

/// What the observers keep between the moments of a round.
#[derive(Default)]
pub struct Observers {
    registers: RegisterObserver,
    objects: ObjectObserver,
    programs: ProgramObserver,
    queries: QueryObserver,
}

/// The round's number, from its baselines until its checks have ended.
fn observed_round(state: &mut SessionState) -> Option<u64> {
    let round = state.run().current().filter(|it| it.check_baselines.is_some() && !it.checks_ended);
    round.map(|it| it.plan.number)
}

async fn until_round(session: &Session, is_wanted: impl Fn(Option<u64>) -> bool) -> Option<u64> {
    loop {
        let (changed, round) = (session.changed(), session.read(observed_round));
        if is_wanted(round) {
            return round;
        }
        changed.await;
    }
}

impl Observers {
    pub async fn observe(&self, session: &Session, moment: Moment) {
        let (mut events, mut baselines) = (Vec::new(), BTreeMap::new());
        for listed in &session.context.drill.listed_checks {
            if moment == Moment::After {
                events.extend(self.after(session, listed).await);
                continue;
            }
            match self.before(session, listed).await {
                Ok(baseline) => drop(baselines.insert(listed.id(), baseline)),
                Err(why) => events.extend(listed.check.ids().iter().map(|id| {
                    let message = format!("{id} could not pass before the upgrade: {why}");
                    Event::Checked(listed_result(id, Verdict::Inconclusive, message))
                })),
            }
        }
        // A check that has failed along the way is not said to have passed at the end.
        let has_failed = |it: &CheckResult| {
            session.read(|state| state.run().current().is_some_and(|round| round.failed(&it.kind)))
        };
        events.retain(
            |it| !matches!(it, Event::Checked(it) if it.result != Verdict::Fail && has_failed(it)),
        );
        events.push(if moment == Moment::After {
            Event::ChecksEnded
        } else {
            Event::ChecksBegan { baselines }
        });
        session.record(events);
    }

    async fn before(
        &self,
        session: &Session,
        listed: &ConfiguredCheck,
    ) -> Result<Vec<String>, String> {
        let context = &session.context;
        match listed.check.observation() {
            Observation::Registers => self.registers.before(session).await.map(|()| Vec::new()),
            Observation::Objects(scope) => {
                self.objects.before(session, scope).await.map(|()| Vec::new())
            }
            Observation::Watched(check) => session.read(|state| {
                let plan = state.run().current().map(|it| it.plan.clone()).unwrap_or_default();
                watched::baseline(check, &state.snapshot, &plan)
            }),
            Observation::Program(check) => self.programs.before(session, listed.id(), check).await,
            Observation::Query(check) => query::before(context, &check).await,
        }
    }

    /// A check with no baseline has been called inconclusive, and is not observed any further.
    fn baseline(session: &Session, listed: &ConfiguredCheck) -> Option<Vec<String>> {
        session.read(|state| {
            state.run().current()?.check_baselines.as_ref()?.value.get(&listed.id()).cloned()
        })
    }

    async fn after(&self, session: &Session, listed: &ConfiguredCheck) -> Vec<Event> {
        let (id, Some(baseline)) = (listed.id(), Self::baseline(session, listed)) else {
            return Vec::new();
        };
        match listed.check.observation() {
            Observation::Registers => self.registers.after(session).await,
            Observation::Objects(scope) => self.objects.after(session, scope).await,
            Observation::Watched(check) => watched::after(session, &id, check),
            Observation::Program(check) => self.programs.after(session, &id, check).await,
            Observation::Query(check) => self.queries.after(session, &check, &baseline).await,
        }
    }

    async fn during(&self, session: &Session, listed: &ConfiguredCheck) {
        let (id, Some(baseline)) = (listed.id(), Self::baseline(session, listed)) else { return };
        match listed.check.observation() {
            Observation::Registers => self.registers.during(session).await,
            Observation::Objects(_) => {}
            Observation::Watched(check) => watched::during(session, &id, check, &baseline).await,
            Observation::Program(check) => program::during(session, &id, check).await,
            Observation::Query(check) => self.queries.during(session, &check, &baseline).await,
        }
    }

    /// Observes all through each round.
    pub async fn run(self: Arc<Self>, session: Arc<Session>) {
        loop {
            let round = until_round(&session, |round| round.is_some()).await;
            let observe = async {
                let checks = session.context.drill.listed_checks.iter();
                join_all(checks.map(|listed| self.during(&session, listed))).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                _ = until_round(&session, |now| now != round) => {}
                () = observe => {}
            }
        }
    }
}
