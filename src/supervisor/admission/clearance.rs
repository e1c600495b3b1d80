//! What a new run needs before it may take the lease: the preflight, consent and its namespaces.

use super::{Admission, Applicant, Setback};
use crate::{
    cluster::{HOME, identity::Identity, patiently, write},
    report,
    supervisor::{Consent, Refusal, preflight},
};

impl Applicant<'_> {
    pub(super) async fn preflight(
        &mut self,
        identity: &Identity,
    ) -> Result<Option<Admission>, Setback> {
        let (launch, api) = (self.launch, self.api);
        let seed = launch.drill.seed.unwrap_or(launch.drawn_seed);
        let preflight::Preflight { mut findings, plan, unrehearsed } =
            preflight::run(launch, api, identity, seed).await?;
        if !findings.problems.is_empty() {
            return Err(Refusal::Preflight(findings.problems).into());
        }
        let by_pod = launch.drill.reboots.as_ref().filter(|settings| settings.command.is_none());
        let dry_run = matches!(launch.consent, Consent::DryRun);
        if let Some(settings) = by_pod.filter(|_| dry_run && unrehearsed.is_some()) {
            findings.notes.push(format!(
                "the reboot pod went untested, as namespace {} does not exist yet",
                settings.namespace
            ));
        }
        if let Some(round) = launch.only_round {
            let hint = match launch.drill.seed {
                Some(_) => "",
                None => ", with a new seed: give --seed to repeat an earlier run's",
            };
            findings.notes.push(format!("only round {round} is made{hint}"));
        }
        let place = report::Place {
            server: &launch.server,
            id: identity.id(),
            simulated: launch.simulated.as_deref(),
        };
        let plan = report::plan(&launch.drill, place, seed, &plan, &findings.notes);
        if dry_run {
            return Ok(Some(Admission::Planned(plan)));
        }
        if !self.consented {
            self.consent(plan, false).await?;
        }
        for namespace in
            [HOME].into_iter().chain(by_pod.map(|settings| settings.namespace.as_str()))
        {
            patiently(preflight::PATIENCE, || write::ensure_namespace(api, namespace)).await?;
        }
        if let Some((settings, node)) = by_pod.zip(unrehearsed)
            && let Some(problem) =
                preflight::rehearse(api, settings, identity.openshift(), &node).await?
        {
            return Err(Refusal::because(format!(
                "{problem}. The namespace {} was created for this test, and stays",
                settings.namespace
            ))
            .into());
        }
        (self.cleared, self.notes) = (true, findings.notes);
        Ok(None)
    }
}
