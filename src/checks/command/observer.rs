//! Runs a check's program.

use async_trait::async_trait;
use tokio::time::sleep;

use super::check::{CommandCheck, CommandObserver, RunMoment};
use super::judge::CheckOutput;
use crate::checks::{
    Baseline, LiveRound, Observer, PreflightView, RoundHost, UserTools, listed_result,
};
use crate::common::redact::keyed_hash;
use crate::config::program_name;
use crate::journal::{Event, ProgramOutcome, Verdict};

/// The result that a run of the program gives its check, and why.
type NotPassed = (Verdict, String);

impl CommandObserver {
    /// Returns its standard output.
    async fn run_once(&self, tools: &dyn UserTools) -> Result<Vec<u8>, NotPassed> {
        let CommandCheck { run, timeout, .. } = &*self.check;
        tools.run_program(run, *timeout).await.map_err(|end| {
            let has_failed = end.outcome == ProgramOutcome::Failed;
            let result = if has_failed { Verdict::Fail } else { Verdict::Inconclusive };
            (result, format!("{} {}", program_name(run), end.detail))
        })
    }

    /// Returns the output only if it is to be compared.
    async fn run_if_due(
        &self,
        host: &dyn RoundHost,
        moment: RunMoment,
    ) -> Result<Option<CheckOutput>, NotPassed> {
        if !self.check.runs_at(moment) {
            return Ok(None);
        }
        let stdout = self.run_once(&*host.tools()).await?;
        if !self.check.same_output {
            return Ok(None);
        }
        let key = host.hash_key().await.map_err(|why| (Verdict::Inconclusive, why))?;
        Ok(Some(CheckOutput { stdout, key }))
    }
}

#[async_trait]
impl Observer for CommandObserver {
    async fn preflight(&self, cluster: PreflightView<'_>) -> Result<(), String> {
        let words = &self.check.run;
        let problem = words.first().and_then(|program| cluster.tools.problem_with_program(program));
        if let Some(problem) = problem {
            return Err(format!("it needs {}, {problem}", program_name(words)));
        }
        if self.check.runs_in_preflight() {
            self.run_once(cluster.tools).await.map_err(|(_, why)| why)?;
        }
        Ok(())
    }

    async fn before(&self, host: &dyn RoundHost) -> Result<Baseline, String> {
        let output = self.run_if_due(host, RunMoment::Before).await.map_err(|(_, why)| why)?;
        let Some(CheckOutput { stdout, key }) = output else { return Ok(Baseline::new()) };
        let baseline = vec![keyed_hash::hash_with_key_id(&key, &stdout)];
        *self.printed_before.lock() = Some(stdout);
        Ok(baseline)
    }

    /// Ends at the first run that fails. One that gave no answer is recorded once, and a later one may still fail.
    async fn during(&self, host: &dyn RoundHost, _: &[String]) {
        let id = &self.check.name;
        let mut worst = Verdict::Pass;
        while self.check.runs_at(RunMoment::During) && worst < Verdict::Fail {
            if let Err((result, why)) = self.run_once(&*host.tools()).await
                && result > worst
            {
                worst = result;
                let message = format!("{id}, during the drill: {why}");
                host.record(vec![Event::Checked(listed_result(id, result, message))]);
            }
            sleep(self.check.every).await;
        }
    }

    async fn at_stop(&self, host: &dyn RoundHost, baseline: &[String]) -> Vec<Event> {
        let id = &self.check.name;
        let stop = host.read(|LiveRound { round, .. }| {
            (round.is_in_hold(), round.has_settled() && round.is_last_leg_an_upgrade())
        });
        let (is_in_hold, is_upgraded) = stop.unwrap_or_default();
        let runs_after = self.check.runs_at(RunMoment::After) && !is_in_hold;
        let mut events = Vec::new();
        if is_upgraded && self.check.runs_at(RunMoment::Upgraded) && !runs_after {
            let (result, message) = match self.run_once(&*host.tools()).await {
                Ok(_) => (Verdict::Pass, "it succeeded on the new version".to_owned()),
                Err((result, why)) => (result, format!("{id}, on the new version: {why}")),
            };
            events.push(Event::Checked(listed_result(id, result, message)));
        }
        if is_in_hold || !runs_after && !self.check.runs_at(RunMoment::During) {
            return events;
        }
        let result = match self.run_if_due(host, RunMoment::After).await {
            Ok(after) => host.read(|live| {
                self.check.judge(live.round, baseline, self.printed_before.lock().as_deref(), after)
            }),
            Err((result, why)) => {
                Some(listed_result(id, result, format!("{id}, afterwards: {why}")))
            }
        };
        events.extend(result.map(Event::Checked));
        events
    }
}
