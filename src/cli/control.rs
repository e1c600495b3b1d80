//! `pause`, `unpause` and `abort`. They go through the API, and so through its RBAC.

use jiff::Timestamp;

use super::{Failure, PATIENCE, args::ClusterArgs, connect, print};
use crate::{
    cluster::{checkpoint, control, lease, patiently},
    drill::{observe::ABORT_KEY, text::plain, time::between},
};

pub async fn switch(cluster: &ClusterArgs, key: &str, on: bool) -> Result<u8, Failure> {
    let (api, server) = connect(cluster).await?;
    let found =
        patiently(PATIENCE, || checkpoint::read(&api)).await.map_err(Failure::of_call(&server))?;
    let run = found.map(|(checkpoint, _)| checkpoint.run()).filter(|run| run.ended.is_none());
    let run = run.ok_or_else(|| Failure::cluster(format!("no drill is under way on {server}")))?;
    let uid = on.then_some(run.header.uid.as_str());
    patiently(PATIENCE, || control::set(&api, key, uid))
        .await
        .map_err(Failure::of_call(&server))?;
    let effect = match (key, on) {
        (ABORT_KEY, _) => "is told to abort: it stops its reboots and rolls back",
        (_, true) => "is paused: it starts no reboot and no round until `upheaval unpause`",
        (_, false) => "is no longer paused",
    };
    let lease = lease::read(&api).await.ok().flatten();
    let idle =
        lease.and_then(|it| it.spec.renew_time.filter(|_| !it.spec.holder_identity.is_empty()));
    let idle = idle.is_none_or(|renewed| between(renewed, Timestamp::now()) > lease::DURATION);
    let caveat = if idle {
        "\nNo process seems to be running it, so this takes effect once it is resumed."
    } else {
        ""
    };
    print(format!("Drill {} {effect}.{caveat}\n", plain(&run.header.name))).map(|()| 0)
}
