//! `upheaval cleanup`.

use jiff::Timestamp;

use super::{Failure, PATIENCE, args::ClusterArgs, connect, print};
use crate::{
    cluster::{
        Api, Error, HOME, checkpoint,
        cleanup::{self, Scope},
        lease::{self, Sign, Vigil},
        patiently, write,
    },
    drill::{objects::Lease, text::plain},
};

/// Takes the lease once its holder is seen to be dead, so that no drill starts in mid-clean-up. Returns
/// it and whether it had been there, or else the living holder.
async fn take_lease(api: &Api, holder: &str) -> Result<Result<(Lease, bool), String>, Error> {
    let (mut vigil, mut told) = (Vigil::default(), false);
    loop {
        let seen = patiently(PATIENCE, || lease::read(api)).await?;
        match seen.as_ref().map(|lease| (vigil.look(lease), &lease.spec.holder_identity)) {
            Some((Sign::Alive, rival)) => return Ok(Err(rival.clone())),
            Some((Sign::Unsure, rival)) => {
                if !std::mem::replace(&mut told, true) {
                    super::terminal::remark(&format!(
                        "watching for up to 20 s whether {} is alive",
                        plain(rival)
                    ));
                }
                tokio::time::sleep(lease::LOOK_EVERY).await;
            }
            _ => match lease::write(api, seen.as_ref(), holder, Timestamp::now()).await {
                Err(error) if error.is_conflict() => tokio::time::sleep(lease::LOOK_EVERY).await,
                written => return written.map(|lease| Ok((lease, seen.is_some()))),
            },
        }
    }
}

async fn keep_lease(api: &Api, holder: &str) -> ! {
    loop {
        tokio::time::sleep(lease::RENEW_EVERY).await;
        if let Ok(Some(lease)) = lease::read(api).await
            && lease.spec.holder_identity == holder
        {
            // The next renewal makes up for one that fails.
            let _ = lease::write(api, Some(&lease), holder, Timestamp::now()).await;
        }
    }
}

pub async fn cleanup(cluster: &ClusterArgs) -> Result<u8, Failure> {
    let (api, server) = connect(cluster).await?;
    let failure = Failure::of_call(&server);
    let holder = format!("upheaval-cleanup-{:08x}", rand::random::<u32>());
    let scope = patiently(PATIENCE, || Scope::of_cluster(&api)).await.map_err(&failure)?;
    let mut taken = None;
    if patiently(PATIENCE, || write::namespace_exists(&api, HOME)).await.map_err(&failure)? {
        let alive = |rival| {
            Failure::cluster(format!(
                "a drill is alive, held by {rival}: `upheaval abort` it, or stop its process first"
            ))
        };
        taken = Some(take_lease(&api, &holder).await.map_err(&failure)?.map_err(alive)?);
    }
    let abandoned =
        checkpoint::read(&api).await.ok().flatten().map(|(checkpoint, _)| checkpoint.run());
    let mut outcome = tokio::select! {
        outcome = cleanup::sweep(&api, &scope, 5 * PATIENCE) => outcome,
        never = keep_lease(&api, &holder) => never,
    };
    if let Some((held, was_left)) = &taken {
        match patiently(PATIENCE, || lease::give_up(&api, held, true, Timestamp::now())).await {
            Ok(()) if *was_left => outcome.removed.push(lease::collection().describe(lease::NAME)),
            Ok(()) => {}
            Err(error) => outcome.failures.push(format!("the lease: {error}")),
        }
    }
    let mut lines: Vec<_> = outcome.removed.iter().map(|what| format!("removed {what}")).collect();
    if lines.is_empty() && outcome.failures.is_empty() {
        lines.push("nothing to remove".to_owned());
    }
    if let Some((run, round)) = abandoned.as_ref().and_then(|run| Some((run, run.current()?))) {
        let (name, from) = (&run.header.name, &round.plan.from);
        let original = format!("{} {}", from.version, from.image);
        lines.push(format!(
            "drill {name} was given up while {}; nothing was rolled back, and it had begun at {}",
            run.phase(),
            original.trim()
        ));
    }
    outcome
        .warnings
        .first()
        .inspect(|it| super::terminal::remark(&format!("warning: {}", plain(it))));
    print(lines.iter().map(|line| plain(line) + "\n").collect::<String>())?;
    match outcome.failures.is_empty() {
        true => Ok(0),
        false => Err(Failure::cluster(format!(
            "not everything could be cleaned up: {}",
            outcome.failures.join("; ")
        ))),
    }
}
