//! `pause`, `unpause` and `abort`. They go through the API, and so through its RBAC.

use jiff::Timestamp;

use super::cluster_args::{ClusterArgs, RETRY_LIMIT};
use super::command::{CommandError, CommandResult, print};
use crate::cluster::objects::ABORT_KEY;
use crate::cluster::{control, lease, retry_for};
use crate::common::text::sanitize;
use crate::common::time::between;
use crate::journal::checkpoint;

pub async fn set_control_key(cluster: &ClusterArgs, key: &str, on: bool) -> CommandResult {
    let (api, server) = cluster.connect_api()?;
    let to_error = CommandError::from_api_error(&server);
    let found = retry_for(RETRY_LIMIT, || checkpoint::read(&api)).await.map_err(&to_error)?;
    let run = found.map(|(checkpoint, _)| checkpoint.run()).filter(|run| run.ended.is_none());
    let run = run.ok_or(CommandError::cluster(format!("no drill is under way on {server}")))?;
    let uid = on.then_some(run.header.uid.as_str());
    retry_for(RETRY_LIMIT, || control::set_control_key(&api, key, uid)).await.map_err(&to_error)?;
    let effect = match (key, on) {
        (ABORT_KEY, _) => "was told to abort: it will stop its faults and roll back",
        (_, true) => "is paused: it starts no fault and no round until `upheaval unpause`",
        (_, false) => "is no longer paused",
    };
    let lease = lease::read(&api).await.ok().flatten();
    let held = lease.filter(|lease| !lease.spec.holder_identity.is_empty());
    let renewed = held.and_then(|lease| lease.spec.renew_time);
    let idle = renewed.is_none_or(|at| between(at, Timestamp::now()) > lease::DURATION);
    let caveat = "\nNo process seems to be running it, so this takes effect once it is resumed.";
    let caveat = if idle { caveat } else { "" };
    let outlook = run
        .current_round()
        .and_then(|round| round.fault_in_flight()?.describe_stop_risk())
        .filter(|_| on);
    let outlook =
        outlook.map(|outlook| format!("\nThe {}.", sanitize(&outlook))).unwrap_or_default();
    print(format!("Drill {} {effect}.{caveat}{outlook}\n", sanitize(&run.header.name))).map(|_| 0)
}
