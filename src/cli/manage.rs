//! `pause`, `unpause`, `abort` and `cleanup`. They go through the API, and so through its RBAC.

use std::time::Duration;

use jiff::Timestamp;

use super::{Failure, args::ClusterArgs, connect, print};
use crate::{
    cluster::{
        Api, Error, HOME, checkpoint,
        cleanup::{self, Scope},
        control,
        lease::{self, Sign, Vigil},
        patiently, write,
    },
    drill::{objects::Lease, observe::ABORT_KEY, text::plain},
};

const PATIENCE: Duration = Duration::from_secs(6);

pub fn failure(server: &str) -> impl Fn(Error) -> Failure {
    move |error| match error {
        Error::Malformed(why) => Failure::cluster(why),
        _ if error.is_denial() => Failure::cluster(format!(
            "{server} denies the request ({error}): check your login and its roles"
        )),
        _ => Failure::cluster(format!(
            "cannot reach {server} ({error}): check the cluster, --kubeconfig and --context"
        )),
    }
}

pub async fn switch(cluster: &ClusterArgs, key: &str, on: bool) -> Result<u8, Failure> {
    let (api, server) = connect(cluster).await?;
    let found = patiently(PATIENCE, || checkpoint::read(&api)).await.map_err(failure(&server))?;
    let run = found.map(|(checkpoint, _)| checkpoint.run()).filter(|run| run.ended.is_none());
    let run = run.ok_or_else(|| Failure::cluster(format!("no drill is under way on {server}")))?;
    let uid = on.then_some(run.header.uid.as_str());
    patiently(PATIENCE, || control::set(&api, key, uid)).await.map_err(failure(&server))?;
    let effect = match (key, on) {
        (ABORT_KEY, _) => "is told to abort: it stops its reboots and rolls back",
        (_, true) => "is paused: it starts no reboot and no round until `upheaval unpause`",
        (_, false) => "is no longer paused",
    };
    let lease = lease::read(&api).await.ok().flatten();
    let idle =
        lease.and_then(|it| it.spec.renew_time.filter(|_| !it.spec.holder_identity.is_empty()));
    let idle = idle.is_none_or(|renewed| {
        crate::drill::time::between(renewed, Timestamp::now()) > lease::DURATION
    });
    let caveat = if idle {
        "\nNo process seems to be running it, so this takes effect once it is resumed."
    } else {
        ""
    };
    print(format!("Drill {} {effect}.{caveat}\n", plain(&run.header.name))).map(|()| 0)
}

/// Takes the lease once its holder is seen to be dead, so that no drill starts in mid-clean-up. Returns
/// the lease that was there.
async fn take_lease(api: &Api, holder: &str) -> Result<Result<Option<Lease>, String>, Error> {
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
                written => return written.map(|_| Ok(seen)),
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
    let failure = failure(&server);
    let holder = format!("upheaval-cleanup-{:08x}", rand::random::<u32>());
    let scope = patiently(PATIENCE, || Scope::of_cluster(&api)).await.map_err(&failure)?;
    let mut earlier_lease = None;
    if patiently(PATIENCE, || write::namespace_exists(&api, HOME)).await.map_err(&failure)? {
        let alive = |rival| {
            Failure::cluster(format!(
                "a drill is alive, held by {rival}: `upheaval abort` it, or stop its process first"
            ))
        };
        earlier_lease = take_lease(&api, &holder).await.map_err(&failure)?.map_err(alive)?;
    }
    let abandoned =
        checkpoint::read(&api).await.ok().flatten().map(|(checkpoint, _)| checkpoint.run());
    let mut outcome = tokio::select! {
        outcome = cleanup::sweep(&api, &scope, 5 * PATIENCE) => outcome,
        never = keep_lease(&api, &holder) => never,
    };
    match patiently(PATIENCE, || lease::give_up(&api, &holder, true, Timestamp::now())).await {
        Ok(()) => {
            outcome.removed.extend(earlier_lease.map(|_| lease::collection().describe(lease::NAME)))
        }
        Err(error) => outcome.failures.push(format!("the lease: {error}")),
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
    print(lines.iter().map(|line| plain(line) + "\n").collect::<String>())?;
    match outcome.failures.is_empty() {
        true => Ok(0),
        false => Err(Failure::cluster(format!(
            "not everything could be cleaned up: {}",
            outcome.failures.join("; ")
        ))),
    }
}
