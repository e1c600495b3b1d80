//! One drill to a cluster. No clock but our own is trusted: a lease has expired once we have watched it
//! go unrenewed for its whole duration.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::Instant;

use super::{Api, Collection, Error, HOME, our_metadata};
use crate::drill::objects::Lease;

pub const NAME: &str = "upheaval";
pub const DURATION: Duration = Duration::from_secs(20);
pub const RENEW_EVERY: Duration = Duration::from_secs(4);
/// How long after a renewal was sent a fault may start: a call begun then ends before `DURATION` does.
pub const TRUSTED_FOR: Duration = Duration::from_secs(12);
pub const LOOK_EVERY: Duration = Duration::from_secs(1);
const SEQ_ANNOTATION: &str = "upheaval.dev/seq";

pub fn collection() -> Collection {
    Collection::LEASES.within(HOME)
}

pub async fn read(api: &Api) -> Result<Option<Lease>, Error> {
    api.find(collection().get(NAME)).await
}

/// Writes `holder` over exactly the lease that was seen, or creates it. An empty holder releases it.
pub async fn write(
    api: &Api,
    seen: Option<&Lease>,
    holder: &str,
    now: Timestamp,
) -> Result<Lease, Error> {
    renew(api, seen, holder, now, 0).await
}

/// A `write` that also tells a successor the `seq` of the last journal entry that a resume needs.
pub async fn renew(
    api: &Api,
    seen: Option<&Lease>,
    holder: &str,
    now: Timestamp,
    seq: u64,
) -> Result<Lease, Error> {
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": format!("{now:.6}")});
    let mut lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": our_metadata(NAME), "spec": spec});
    lease["metadata"]["annotations"] = json!({SEQ_ANNOTATION: seq.to_string()});
    let Some(seen) = seen else { return api.call(collection().create(&lease)).await };
    lease["metadata"]["resourceVersion"] = seen.metadata.resource_version.as_str().into();
    // A lease is created by an update as well, unless the uid says which one is meant.
    lease["metadata"]["uid"] = seen.metadata.uid.as_str().into();
    api.call(collection().replace(NAME, &lease)).await
}

pub fn journal_seq(lease: &Lease) -> u64 {
    lease.metadata.annotation(SEQ_ANNOTATION).and_then(|seq| seq.parse().ok()).unwrap_or(0)
}

/// Releases or deletes the lease, if it still has the holder that it was `known` to have.
pub async fn give_up(api: &Api, known: &Lease, delete: bool, now: Timestamp) -> Result<(), Error> {
    // A replica may not have seen it taken yet. The write below is conditional either way.
    let newer =
        read(api).await?.filter(|it| !it.metadata.no_newer_than(&known.metadata.resource_version));
    let lease = newer.as_ref().unwrap_or(known);
    if lease.spec.holder_identity != known.spec.holder_identity {
        return Ok(());
    }
    let given = match delete {
        true => {
            api.find::<IgnoredAny>(collection().delete_unchanged(&lease.metadata)).await.map(drop)
        }
        false => write(api, Some(lease), "", now).await.map(drop),
    };
    // A renewal of ours that was still on its way has landed.
    given.map_err(
        |error| if error.is_conflict() { Error::NoAnswer(error.to_string()) } else { error },
    )
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    /// Released, or watched for its whole duration without a renewal.
    Free,
    /// Renewed since the last look.
    Alive,
    Unsure,
}

/// A look at someone else's lease every second or so.
#[derive(Debug, Default)]
pub struct Vigil {
    last: Option<(String, Instant)>,
    /// Between the last two looks.
    pace: Duration,
    unrenewed: Duration,
}

impl Vigil {
    pub fn look(&mut self, lease: &Lease) -> Sign {
        let (version, now) = (&lease.metadata.resource_version, Instant::now());
        let previous = self.last.replace((version.clone(), now));
        let gap = previous.as_ref().map_or(Duration::ZERO, |(_, then)| now - *then);
        // An API that is always slow must not keep a dead holder's lease alive.
        let longest_usual = (2 * std::mem::replace(&mut self.pace, gap)).max(DURATION / 2);
        match previous {
            _ if lease.spec.holder_identity.is_empty() => return Sign::Free,
            Some((before, _)) if before != *version => {
                self.unrenewed = Duration::ZERO;
                return Sign::Alive;
            }
            // While the API was away, the holder could not renew either. It gets time to notice its return.
            _ if gap > longest_usual => self.unrenewed = self.unrenewed.min(DURATION / 2),
            // Nor may a second outage, which looks like a slow answer, run the lease out by itself.
            _ => self.unrenewed += gap.min(DURATION / 4),
        }
        let duration = lease
            .spec
            .lease_duration_seconds
            .map_or(DURATION, |seconds| Duration::from_secs(seconds.into()));
        if self.unrenewed >= duration { Sign::Free } else { Sign::Unsure }
    }
}
