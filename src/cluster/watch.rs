//! Lists and watches one source until the future is dropped.

use std::iter::zip;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until};

use super::objects::{MetadataOnly, Object, Pod};
use super::read::ReadConsistency;
use super::snapshot::{SharedSource, Snapshot, Source, SourcePurpose};
use super::{Api, ApiError, ApiResult, Backoff, discovery, read};
use crate::common::redact::Redacted;

/// A dead connection looks like a quiet watch, until the server fails to end the watch on time. So
/// watches are short, and shortest for the sources that trigger a rollback. Each watch resumes
/// where the last one ended, so nothing is read twice.
fn watch_timeout_seconds(source: &Source) -> u32 {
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
const MIN_START_INTERVAL: Duration = Duration::from_millis(200);
/// After a longer break, a list that looks unchanged may still hide an object that came and went.
const MAX_BREAK_WITHOUT_GAP: Duration = Duration::from_secs(2);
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
                let owner = shared.member_index(object).and_then(|index| members.get(index));
                let holds_pod =
                    |member: &&Source| snapshot.get::<Pod>(member, &object.meta().name).is_some();
                // A pod may have been released from its workload, or adopted by another.
                let may_have_moved = members.len() > 1
                    && object.as_type::<Pod>().is_some()
                    && owner.filter(holds_pod).is_none();
                let former = may_have_moved.then(|| members.iter().find(holds_pod)).flatten();
                former.inspect(|former| snapshot.delete(former, object));
                match (owner, self) {
                    (Some(owner), Self::Put(object)) => {
                        let is_change = !snapshot.is_unchanged_node(owner, &object);
                        snapshot.put(owner, object);
                        return Ok(is_change);
                    }
                    (Some(owner), Self::Deleted(object)) => snapshot.delete(owner, &object),
                    _ => return Ok(former.is_some()),
                }
            }
            Self::Watching => {
                let failing = snapshot.read_errors().next().is_some();
                return Ok(failing
                    && members.iter().filter(|member| snapshot.clear_read_error(member)).count()
                        > 0);
            }
            Self::Failed(error) => {
                for member in members {
                    snapshot.set_read_error(member, read::to_read_error(&error, now));
                }
            }
        }
        Ok(true)
    }
}

enum NextRead {
    List,
    /// Watch from this resource version.
    Watch(String),
    /// There is none, because the cluster does not serve the resource.
    NotServed,
}

/// Passes every change to `sink`, which may refuse a list. Starts from the resource version
/// `position` if there is one. Returns only if the cluster does not serve the resource.
pub async fn follow(
    api: Api,
    source: SharedSource,
    position: Option<String>,
    mut sink: impl FnMut(SourceUpdate) -> ApiResult<()>,
) {
    let mut next = position.map_or(NextRead::List, NextRead::Watch);
    let mut backoff = Backoff::default();
    let mut failing_since = None::<Instant>;
    loop {
        let started = Instant::now();
        let result = match &mut next {
            NextRead::NotServed => return,
            NextRead::Watch(position) => {
                watch_once(&api, &source.request, position, &mut sink).await
            }
            NextRead::List => {
                let lists = read::list_shared(&api, &source, ReadConsistency::Consistent).await;
                lists.and_then(|lists| {
                    let served = lists.first().filter(|list| !list.resource_version.is_empty());
                    let version = served.map(|list| list.resource_version.clone());
                    sink(SourceUpdate::Listed(lists))?;
                    next = version.map_or(NextRead::NotServed, NextRead::Watch);
                    let gap =
                        failing_since.is_some_and(|since| since.elapsed() > MAX_BREAK_WITHOUT_GAP);
                    if gap { sink(SourceUpdate::Gap) } else { Ok(()) }
                })
            }
        };
        match result {
            Ok(()) => {
                backoff.reset();
                failing_since = None;
            }
            Err(error) => {
                failing_since.get_or_insert_with(Instant::now);
                // 410: the position is too old. 504: this API server has not reached it yet.
                if let ApiError::Status { code: 410 | 504, .. } | ApiError::Malformed(_) = error {
                    next = NextRead::List;
                }
                let delay = backoff.delay(&error);
                let _ = sink(SourceUpdate::Failed(error));
                sleep(delay).await;
            }
        }
        sleep_until(started + MIN_START_INTERVAL).await;
    }
}

async fn watch_once(
    api: &Api,
    source: &Source,
    position: &mut String,
    sink: &mut impl FnMut(SourceUpdate) -> ApiResult<()>,
) -> ApiResult<()> {
    let seconds = watch_timeout_seconds(source);
    let collection = discovery::resolve_plural(api, &source.collection).await?;
    let mut reply = api.open_checked(collection.watch(position, seconds)).await?;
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
