//! `upheaval cleanup`.

use jiff::Timestamp;

use super::cluster_args::{ClusterArgs, RETRY_LIMIT};
use super::command::{CommandError, CommandResult, print};
use super::terminal;
use crate::cluster::lease::{LeaseExpiryTracker, LeaseStatus};
use crate::cluster::objects::{Lease, OWN_NAMESPACE};
use crate::cluster::{Api, lease, retry_for};
use crate::common::text::sanitize;
use crate::journal::checkpoint;
use crate::supervisor::cleanup::CleanupScope;
use crate::supervisor::{cleanup, write};

/// Takes the lease once its holder is seen to be dead, so that no drill starts during the clean-up.
/// Also returns whether a run had left it behind.
async fn take_lease(api: &Api, server: &str, holder: &str) -> CommandResult<(Lease, bool)> {
    let failure = CommandError::from_api_error(server);
    let mut watcher = LeaseExpiryTracker::default();
    let mut told = false;
    loop {
        let seen = retry_for(RETRY_LIMIT, || lease::read(api)).await.map_err(&failure)?;
        match seen.as_ref().map(|lease| (watcher.observe(lease), &lease.spec.holder_identity)) {
            Some((LeaseStatus::Alive, other)) => {
                let advice = "`upheaval abort` it, or stop its process first";
                let refusal = format!("a drill is alive, held by {other}: {advice}");
                return Err(CommandError::cluster(refusal));
            }
            Some((LeaseStatus::Unsure, other)) => {
                if !std::mem::replace(&mut told, true) {
                    let other = sanitize(other);
                    terminal::note(&format!("watching for up to 20 s whether {other} is alive"));
                }
                tokio::time::sleep(lease::LOOK_EVERY).await;
            }
            _ => match lease::write(api, seen.as_ref(), holder, Timestamp::now(), 0).await {
                Err(error) if error.is_conflict() => tokio::time::sleep(lease::LOOK_EVERY).await,
                written => return Ok((written.map_err(failure)?, seen.is_some())),
            },
        }
    }
}

async fn keep_renewing_lease(api: &Api, holder: &str) -> ! {
    loop {
        tokio::time::sleep(lease::RENEW_EVERY).await;
        if let Ok(Some(lease)) = lease::read(api).await
            && lease.spec.holder_identity == holder
        {
            // The next renewal makes up for one that fails.
            let _ = lease::write(api, Some(&lease), holder, Timestamp::now(), 0).await;
        }
    }
}

pub async fn cleanup(cluster: &ClusterArgs) -> CommandResult {
    let (api, server) = cluster.connect_api()?;
    let failure = CommandError::from_api_error(&server);
    let holder = format!("upheaval-cleanup-{:08x}", rand::random::<u32>());
    let scope = retry_for(RETRY_LIMIT, || CleanupScope::for_cluster(&api)).await;
    let scope = scope.map_err(&failure)?;
    let has_namespace = retry_for(RETRY_LIMIT, || write::namespace_exists(&api, OWN_NAMESPACE));
    let mut taken = None;
    if has_namespace.await.map_err(&failure)? {
        taken = Some(take_lease(&api, &server, &holder).await?);
    }
    let abandoned = checkpoint::read(&api).await.ok().flatten().map(|(found, _)| found.run());
    let mut outcome = tokio::select! {
        outcome = cleanup::clean_up(&api, &scope, 5 * RETRY_LIMIT) => outcome,
        never = keep_renewing_lease(&api, &holder) => never,
    };
    if let Some((held, was_left)) = &taken {
        match retry_for(RETRY_LIMIT, || lease::give_up(&api, held, true, Timestamp::now())).await {
            Ok(()) if *was_left => outcome.removed.push(lease::collection().describe(lease::NAME)),
            Ok(()) => {}
            Err(error) => outcome.failures.push(format!("the lease: {error}")),
        }
    }
    let mut lines: Vec<_> = outcome.removed.iter().map(|what| format!("removed {what}")).collect();
    if lines.is_empty() && outcome.failures.is_empty() {
        lines.push("nothing to remove".to_owned());
    }
    if let Some((run, round)) = abandoned.as_ref().and_then(|run| Some((run, run.current_round()?)))
    {
        let from = format!("{} {}", round.plan.from.version, round.plan.from.image);
        let given_up = format!("drill {} was given up while {}", run.header.name, run.phase());
        let effect = format!("nothing was rolled back, and it had begun at {}", from.trim());
        lines.push(if round.plan.faults_alone {
            given_up
        } else {
            format!("{given_up}; {effect}")
        });
        // What the cluster says is never run, so an owed `heal` is left to the user.
        for fault in &round.faults {
            let remedy = if fault.owes_a_heal() { ": run it yourself" } else { "" };
            lines.extend(fault.describe_stop_risk().map(|outlook| outlook + remedy));
        }
    }
    outcome.warnings.iter().for_each(|warning| terminal::warn(warning));
    print(lines.iter().map(|line| sanitize(line) + "\n").collect::<String>())?;
    if outcome.failures.is_empty() {
        return Ok(0);
    }
    let failures = outcome.failures.join("; ");
    Err(CommandError::cluster(format!("not everything could be cleaned up: {failures}")))
}
