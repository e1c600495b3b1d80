//! Makes the namespace and one canary of each manifest before the round, and learns what is normal for each.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::client::{CanaryClient, own_namespace};
use super::fields::differences;
use super::judge::ID;
use super::ledger::{Copies, FirstCanary, Ledger, Role};
use super::manifest::Manifest;
use super::progress::{Sign, signs_shown, usual_sign};
use crate::checks::{call_patiently, not_checked};
use crate::cluster::discovery::is_built_in_group;
use crate::cluster::objects::{CANARY_NAMESPACE, Collection, MetadataOnly, our_metadata};
use crate::cluster::{ApiRequest, ApiResult, Backoff, read, retry_for};
use crate::common::text::join_first;
use crate::common::time::format_duration;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_LIMIT: Duration = Duration::from_secs(60);
/// For what a cluster may not do at all, such as giving a custom resource a Ready condition.
const SHORT_WAIT: Duration = Duration::from_secs(5);

/// That of an earlier round has to be gone first.
pub async fn make_namespace(client: &CanaryClient<'_>, timeout: Duration) -> Result<(), String> {
    let CanaryClient { host, api, .. } = client;
    let failed = |error| format!("the namespace {CANARY_NAMESPACE} cannot be made ({error})");
    let ours = own_namespace().managed_by_us();
    let began = Instant::now();
    let list = || retry_for(RETRY_LIMIT, || read::list_all::<MetadataOnly>(api, &ours));
    while let Some(MetadataOnly { metadata }) = list().await.map_err(failed)?.pop() {
        if began.elapsed() > timeout {
            return Err(format!(
                "the namespace {CANARY_NAMESPACE} of an earlier round is still being deleted"
            ));
        }
        if metadata.deletion_timestamp.is_none() {
            let deletion = Collection::NAMESPACES.delete(CANARY_NAMESPACE);
            call_patiently::<Value>(*host, api, deletion).await.map_err(failed)?;
        }
        sleep(POLL_INTERVAL).await;
    }
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": our_metadata(CANARY_NAMESPACE)});
    match call_patiently::<Value>(*host, api, Collection::NAMESPACES.create(&namespace)).await {
        // A try that got no answer may have made it.
        Err(error) if !error.is_conflict() || list().await.map_err(failed)?.is_empty() => {
            return Err(failed(error));
        }
        _ => {}
    }
    // A pod is refused until its service account is there.
    let account =
        ApiRequest::get(format!("/api/v1/namespaces/{CANARY_NAMESPACE}/serviceaccounts/default"));
    let began = Instant::now();
    while began.elapsed() < SHORT_WAIT && api.call_if_exists(account.clone()).await != Ok(true) {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// The copies have no canary if this version does not take the manifest.
async fn make_first(client: &mut CanaryClient<'_>, manifest: &Manifest) -> ApiResult<Copies> {
    let mut copies = Copies::default();
    let Some(collection) = client.collection(manifest).await? else { return Ok(copies) };
    let stored = match client.create(&collection, manifest, &mut copies, Role::Unchanged).await {
        Err(error) if !error.is_transient() => return Ok(copies),
        created => created?,
    };
    let sent = manifest.copy_named(stored["metadata"]["name"].as_str().unwrap_or_default());
    let dropped = differences(&sent, &stored).into_iter().filter(|field| field.is_missing);
    copies.first =
        Some(FirstCanary { dropped: dropped.map(|field| field.path).collect(), ..<_>::default() });
    Ok(copies)
}

/// Returns how long it is worth waiting for more.
async fn learn(
    client: &mut CanaryClient<'_>,
    manifest: &Manifest,
    copies: &mut Copies,
    timeout: Duration,
) -> ApiResult<Duration> {
    let (Some(first), Some(canary)) = (&mut copies.first, copies.canaries.first()) else {
        return Ok(Duration::ZERO);
    };
    let Some(collection) = client.collection(manifest).await? else { return Ok(Duration::ZERO) };
    let live = client.api.call::<Value>(collection.get(&canary.name)).await?;
    let changed =
        differences(&manifest.copy_named(&canary.name), &live).into_iter().map(|field| field.path);
    first.volatile.extend(changed.filter(|path| !canary.altered.contains(path)));
    first.signs = signs_shown(manifest, &live);
    Ok(match usual_sign(manifest) {
        Some(sign) if !first.signs.contains(&sign) => timeout,
        None if !is_built_in_group(manifest.group()) && !first.signs.contains(&Sign::Ready) => {
            SHORT_WAIT
        }
        _ => Duration::ZERO,
    })
}

pub async fn make_first_canaries(
    client: &mut CanaryClient<'_>,
    manifests: &[Manifest],
    timeout: Duration,
) -> Result<Ledger, String> {
    let mut ledger = Ledger::default();
    let mut left_out = Vec::new();
    let began = Instant::now();
    for manifest in manifests {
        let mut backoff = Backoff::default();
        let copies = loop {
            match make_first(client, manifest).await {
                Err(error) if began.elapsed() < RETRY_LIMIT => sleep(backoff.delay(&error)).await,
                made => {
                    break made.map_err(|error| {
                        format!("{} cannot be made ({error})", manifest.label())
                    })?;
                }
            }
        };
        if manifest.is_built_in
            && !copies.first.as_ref().is_some_and(|first| first.dropped.is_empty())
        {
            left_out.push(manifest.label());
        } else {
            ledger.manifests.insert(manifest.label(), copies);
        }
    }
    if ledger.manifests.is_empty() {
        return Err("the cluster accepts none of the built-in manifests".to_owned());
    }

    let began = Instant::now();
    let mut open = Vec::from_iter(manifests);
    while !open.is_empty() {
        sleep(POLL_INTERVAL).await;
        for manifest in std::mem::take(&mut open) {
            let Some(copies) = ledger.manifests.get_mut(&manifest.label()) else { continue };
            let wait = learn(client, manifest, copies, timeout).await.unwrap_or(SHORT_WAIT);
            open.extend((began.elapsed() < wait).then_some(manifest));
        }
    }

    let is_unfinished = |manifest: &&Manifest| {
        let first =
            ledger.manifests.get(&manifest.label()).and_then(|copies| copies.first.as_ref());
        first.zip(usual_sign(manifest)).is_some_and(|(first, sign)| !first.signs.contains(&sign))
    };
    let unfinished = Vec::from_iter(manifests.iter().filter(is_unfinished).map(Manifest::label));
    let [refused, slow] = [&left_out, &unfinished].map(|labels| join_first(labels, 8, ", "));
    let timeout = format_duration(timeout);
    let unchecked = [
        (!left_out.is_empty())
            .then(|| format!("{refused}, which the starting version does not accept")),
        (!unfinished.is_empty()).then(|| {
            format!("whether {slow} finish, as they did not within {timeout} before the upgrade")
        }),
    ];
    client.host.record(unchecked.into_iter().flatten().map(|what| not_checked(ID, what)).collect());
    Ok(ledger)
}
