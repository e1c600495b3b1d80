//! The Lease that allows one drill per cluster. Other machines' clocks are not trusted: a lease has
//! expired only once we have watched it go unrenewed for its whole duration.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::Preconditions;
use serde_json::json;
use tokio::time::Instant;

use super::objects::{Collection, Lease, OWN_NAMESPACE, our_metadata};
use super::{Api, ApiError, ApiResult};

pub const NAME: &str = "upheaval";
pub const DURATION: Duration = Duration::from_secs(20);
pub const RENEW_EVERY: Duration = Duration::from_secs(4);
/// A fault may start this long after a renewal was sent, so its call ends before the lease expires.
pub const TRUSTED_FOR: Duration = Duration::from_secs(12);
pub const LOOK_EVERY: Duration = Duration::from_secs(1);
const SEQ_ANNOTATION: &str = "upheaval.dev/seq";

pub fn collection() -> Collection {
    Collection::LEASES.within(OWN_NAMESPACE)
}

pub async fn read(api: &Api) -> ApiResult<Option<Lease>> {
    api.find(collection().get(NAME)).await
}

/// Updates the lease if it is still as `seen`, or creates it. An empty `holder` releases it.
/// `seq` tells a successor the last journal entry that a resume needs, and is 0 if there is none.
pub async fn write(
    api: &Api,
    seen: Option<&Lease>,
    holder: &str,
    now: Timestamp,
    seq: u64,
) -> ApiResult<Lease> {
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": format!("{now:.6}")});
    let mut lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": our_metadata(NAME), "spec": spec});
    lease["metadata"]["annotations"] = json!({SEQ_ANNOTATION: seq.to_string()});
    let Some(seen) = seen else { return api.call(collection().create(&lease)).await };
    lease["metadata"]["resourceVersion"] = seen.metadata.resource_version.as_str().into();
    // Without the UID, an update would recreate a lease that has been deleted.
    lease["metadata"]["uid"] = seen.metadata.uid.as_str().into();
    api.call(collection().replace(NAME, &lease)).await
}

pub fn journal_seq(lease: &Lease) -> u64 {
    lease.metadata.annotation(SEQ_ANNOTATION).and_then(|seq| seq.parse().ok()).unwrap_or(0)
}

/// Releases or deletes the lease, if it still has the holder that it was `known` to have.
pub async fn give_up(api: &Api, known: &Lease, delete: bool, now: Timestamp) -> ApiResult<()> {
    // A lagging API server may return an older lease. The write below is conditional either way.
    let known_version = &known.metadata.resource_version;
    let newer = read(api).await?.filter(|lease| !lease.metadata.no_newer_than(known_version));
    let lease = newer.as_ref().unwrap_or(known);
    if lease.spec.holder_identity != known.spec.holder_identity {
        return Ok(());
    }
    let resource_version = Some(lease.metadata.resource_version.clone());
    let unchanged = Preconditions { uid: None, resource_version };
    let result = if delete {
        api.call_if_exists(collection().delete_if(NAME, unchanged)).await.map(drop)
    } else {
        write(api, Some(lease), "", now, 0).await.map(drop)
    };
    // A conflict means that a renewal of ours was still in flight, so the caller should retry.
    result.map_err(ApiError::retry_conflict)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeaseStatus {
    /// Released, or watched for its whole duration without a renewal.
    Free,
    /// Renewed since the previous read.
    Alive,
    Unsure,
}

/// Decides whether another holder's lease has expired, from a read about once a second.
#[derive(Debug, Default)]
pub struct LeaseExpiryTracker {
    last: Option<(String, Instant)>,
    /// The time between the last two reads.
    pace: Duration,
    unrenewed: Duration,
}

impl LeaseExpiryTracker {
    pub fn observe(&mut self, lease: &Lease) -> LeaseStatus {
        let version = &lease.metadata.resource_version;
        let now = Instant::now();
        let previous = self.last.replace((version.clone(), now));
        let gap = previous.as_ref().map_or(Duration::ZERO, |(_, then)| now - *then);
        // An API that is always slow must not keep a dead holder's lease alive.
        let longest_usual = (2 * std::mem::replace(&mut self.pace, gap)).max(DURATION / 2);
        match previous {
            _ if lease.spec.holder_identity.is_empty() => return LeaseStatus::Free,
            Some((before, _)) if before != *version => {
                self.unrenewed = Duration::ZERO;
                return LeaseStatus::Alive;
            }
            // The holder could not renew during an API outage either, so give it time to recover.
            _ if gap > longest_usual => self.unrenewed = self.unrenewed.min(DURATION / 2),
            // A second outage looks like a slow answer. The cap stops it from expiring the lease.
            _ => self.unrenewed += gap.min(DURATION / 4),
        }
        let seconds = lease.spec.lease_duration_seconds;
        let duration = seconds.map_or(DURATION, |seconds| Duration::from_secs(seconds.into()));
        if self.unrenewed >= duration { LeaseStatus::Free } else { LeaseStatus::Unsure }
    }
}
