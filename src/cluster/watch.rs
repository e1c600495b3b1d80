//! Lists and watches one source until the future is dropped.

use std::iter::zip;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until};

use super::api::Api;
use super::discovery;
use super::error::{ApiError, ApiResult, Backoff};
use super::read::{self, ReadConsistency};
use crate::cluster::objects::{MetadataOnly, Object, Pod};
use crate::cluster::snapshot::{SharedSource, Snapshot, Source, SourcePurpose};
use crate::common::redact::Redacted;

/// A dead connection looks like a quiet watch, until the server fails to end the watch on time. So
/// watches are short, and shortest for the sources that trigger a rollback. Each watch resumes
/// where the last one ended, so nothing is read twice.
fn lifetime_seconds(source: &Source) -> u32 {
    match source.purpose {
        SourcePurpose::Progress
        | SourcePurpose::Tracked(_)
        | SourcePurpose::Workload(_)
        | SourcePurpose::WorkloadPods(_)
        | SourcePurpose::SharedByWorkloads => 5,
        _ => 30,
    }
}

const END_TOLERANCE: Duration = Duration::from_millis(1500);
/// The minimum time between two starts, to spare a server that ends every watch at once.
const MIN_SPACING: Duration = Duration::from_millis(200);
/// After a longer break, a list that looks unchanged may still hide an object that came and went.
const BRIEF_BREAK: Duration = Duration::from_secs(2);
const MAX_EVENT_BYTES: usize = 16 << 20;

pub enum SourceUpdate {
    /// A list for each member of the source.
    Listed(Vec<read::ObjectList<Object>>),
    Put(Object),
    Deleted(Object),
    Watching,
    /// The watch could not resume where it was.
    Gap,
    Failed(ApiError),
}

impl SourceUpdate {
    /// Returns whether the snapshot changed, or an error for a list that is older than the snapshot.
    pub fn apply(
        self,
        snapshot: &mut Snapshot,
        shared: &SharedSource,
        now: jiff::Timestamp,
    ) -> ApiResult<bool> {
        snapshot.now = now;
        let members = &shared.members[..];
        match self {
            Self::Gap => snapshot.missed.extend(members.iter().cloned()),
            Self::Listed(lists) => {
                let applied = zip(members, lists)
                    .map(|(source, list)| read::apply_list(snapshot, source, Ok(list), now));
                Vec::from_iter(applied).into_iter().collect::<ApiResult<()>>()?
            }
            Self::Put(ref object) | Self::Deleted(ref object) => {
                let owner = shared.member_of(object).and_then(|index| members.get(index));
                // A pod that has been released from its workload, or adopted by another.
                let is_former_owner = |it: &&Source| {
                    Some(*it) != owner && snapshot.get::<Pod>(it, &object.meta().name).is_some()
                };
                let is_known =
                    owner.is_some_and(|it| snapshot.get::<Pod>(it, &object.meta().name).is_some());
                let may_have_moved =
                    members.len() > 1 && !is_known && object.as_type::<Pod>().is_some();
                let former = may_have_moved.then(|| members.iter().find(is_former_owner)).flatten();
                former.inspect(|it| snapshot.delete(it, object));
                match (owner, self) {
                    (Some(owner), Self::Put(object)) => {
                        let is_news = !snapshot.is_no_news(owner, &object);
                        snapshot.put(owner, object);
                        return Ok(is_news);
                    }
                    (Some(owner), Self::Deleted(object)) => snapshot.delete(owner, &object),
                    _ => return Ok(former.is_some()),
                }
            }
            Self::Watching => {
                let failing = snapshot.read_errors().next().is_some();
                return Ok(failing
                    && members.iter().filter(|it| snapshot.clear_read_error(it)).count() > 0);
            }
            Self::Failed(error) => members
                .iter()
                .for_each(|it| snapshot.set_read_error(it, read::read_error(&error, now))),
        }
        Ok(true)
    }
}

/// Passes every change to `sink`, which may refuse a list. Starts from the resource version
/// `position` if there is one. Returns only if the cluster does not serve the resource.
pub async fn follow(
    api: Api,
    source: SharedSource,
    mut position: Option<String>,
    mut sink: impl FnMut(SourceUpdate) -> ApiResult<()>,
) {
    let (mut backoff, mut failing_since) = (Backoff::default(), None::<Instant>);
    loop {
        let started = Instant::now();
        let result = match &mut position {
            Some(position) if position.is_empty() => return,
            Some(position) => watch(&api, &source.request, position, &mut sink).await,
            None => read::list_shared(&api, &source, ReadConsistency::Consistent).await.and_then(
                |lists| {
                    let listed =
                        lists.first().map(|it| it.resource_version.clone()).unwrap_or_default();
                    sink(SourceUpdate::Listed(lists))?;
                    position = Some(listed);
                    let gap = failing_since.is_some_and(|since| since.elapsed() > BRIEF_BREAK);
                    if gap { sink(SourceUpdate::Gap) } else { Ok(()) }
                },
            ),
        };
        match result {
            Ok(()) => (backoff, failing_since) = <_>::default(),
            Err(error) => {
                failing_since.get_or_insert_with(Instant::now);
                // 410: the position is too old. 504: this API server has not reached it yet.
                if let ApiError::Status { code: 410 | 504, .. } | ApiError::Malformed(_) = error {
                    position = None;
                }
                let delay = backoff.delay(&error);
                let _ = sink(SourceUpdate::Failed(error));
                sleep(delay).await;
            }
        }
        sleep_until(started + MIN_SPACING).await;
    }
}

async fn watch(
    api: &Api,
    source: &Source,
    position: &mut String,
    sink: &mut impl FnMut(SourceUpdate) -> ApiResult<()>,
) -> ApiResult<()> {
    let seconds = lifetime_seconds(source);
    let collection = discovery::resolve(api, &source.collection).await?;
    let mut reply = api.open(collection.watch(position, seconds)).await?;
    let overdue = Instant::now() + Duration::from_secs(seconds.into()) + END_TOLERANCE;
    let pool = reply.pool.clone();
    sink(SourceUpdate::Watching)?;
    let mut pending = Vec::new();
    loop {
        let chunk = tokio::select! {
            biased;
            chunk = reply.chunk(overdue.saturating_duration_since(Instant::now())) => chunk?,
            () = pool.cancelled() => return Ok(()),
        };
        let Some(chunk) = chunk else { return Ok(()) };
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                decode(source, &pending, position)?.map_or(Ok(()), &mut *sink)?;
                pending.clear();
            }
        }
        if pending.len() > MAX_EVENT_BYTES {
            return Err(ApiError::Malformed(format!("an event of {source} has no end")));
        }
    }
}

fn decode(source: &Source, line: &[u8], position: &mut String) -> ApiResult<Option<SourceUpdate>> {
    #[derive(Deserialize)]
    struct WatchEvent<'a> {
        #[serde(rename = "type")]
        kind: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    #[derive(Deserialize)]
    struct Status {
        code: u16,
        #[serde(default)]
        message: Redacted,
    }
    let malformed = |error| ApiError::unparsable(format!("an event of {source}"), error);
    let WatchEvent { kind, object } = serde_json::from_slice(line).map_err(malformed)?;
    match kind {
        "ERROR" => {
            let Status { code, message } = serde_json::from_str(object.get()).map_err(malformed)?;
            Err(ApiError::Status { code, message, retry_after: None })
        }
        "BOOKMARK" => {
            let bookmark: MetadataOnly = serde_json::from_str(object.get()).map_err(malformed)?;
            *position = bookmark.metadata.resource_version;
            Ok(None)
        }
        _ => {
            let object = source.parse(object.get()).map_err(malformed)?;
            position.clone_from(&object.meta().resource_version);
            let update = if kind == "DELETED" { SourceUpdate::Deleted } else { SourceUpdate::Put };
            Ok(Some(update(object)))
        }
    }
}
