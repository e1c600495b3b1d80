//! One source, followed by a watch for as long as the future lives.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Api, Backoff, Collection, Error,
    read::{self, Freshness},
};
use crate::drill::{
    objects::Named,
    snapshot::{Object, Snapshot, Source},
};

/// A dead connection looks like a quiet watch, and the only sign of life that a server can be made to
/// give is to end one on time. So watches are short, and shortest where a rollback hangs on them. Each
/// resumes where the last one ended, so nothing is read twice.
fn lifetime(source: &Source) -> Duration {
    match source {
        Source::Version | Source::Operators | Source::Workload(_) | Source::Pods(..) => {
            Duration::from_secs(5)
        }
        _ => Duration::from_secs(30),
    }
}

const LATE: Duration = Duration::from_millis(1500);
/// Between two starts, so that a server that ends every watch at once is not hammered.
const SPACING: Duration = Duration::from_millis(200);
/// After a longer break, a list that looks unchanged may still hide an object that came and went.
const BRIEF_BREAK: Duration = Duration::from_secs(2);
const LARGEST_EVENT: usize = 16 << 20;

pub enum Change {
    Listed(read::Listing<Object>),
    Put(Object),
    Deleted(Object),
    Watching,
    /// The watch could not resume where it was.
    Gap,
    Failed(Error),
}

impl Change {
    /// Whether it changed anything, or why it was not believed.
    pub fn apply(
        self,
        snapshot: &mut Snapshot,
        source: &Source,
        now: jiff::Timestamp,
    ) -> Result<bool, Error> {
        snapshot.now = now;
        match self {
            Self::Gap => drop(snapshot.missed.insert(source.clone())),
            Self::Listed(listing) => read::absorb(snapshot, source, Ok(listing), now)?,
            Self::Put(object) => snapshot.put(source, object),
            Self::Deleted(object) => snapshot.delete(source, &object),
            Self::Watching => return Ok(snapshot.clear_trouble(source)),
            Self::Failed(error) => snapshot.set_trouble(source, read::trouble(&error, now)),
        }
        Ok(true)
    }
}

/// Hands every change to `sink`, which may refuse a list. It starts from `position` if there is one, and
/// returns only for a resource that the cluster does not serve.
pub async fn follow(
    api: Api,
    source: Source,
    mut position: Option<String>,
    mut sink: impl FnMut(Change) -> Result<(), Error>,
) {
    let (mut backoff, mut failing_since) = (Backoff::default(), None::<Instant>);
    loop {
        let started = Instant::now();
        let result = match &mut position {
            Some(position) if position.is_empty() => return,
            Some(position) => watch(&api, &source, position, &mut sink).await,
            None => read::list(&api, &source, Freshness::Consistent).await.and_then(|listing| {
                let listed = listing.resource_version.clone();
                sink(Change::Listed(listing))?;
                position = Some(listed);
                let gap = failing_since.is_some_and(|since| since.elapsed() > BRIEF_BREAK);
                if gap { sink(Change::Gap) } else { Ok(()) }
            }),
        };
        match result {
            Ok(()) => (backoff, failing_since) = <_>::default(),
            Err(error) => {
                failing_since.get_or_insert_with(Instant::now);
                // 410: the position is too old. 504: a replica has not got that far.
                if matches!(error.code(), Some(410 | 504)) || matches!(error, Error::Malformed(_)) {
                    position = None;
                }
                let delay = backoff.delay(&error);
                let _ = sink(Change::Failed(error));
                sleep(delay).await;
            }
        }
        sleep_until(started + SPACING).await;
    }
}

async fn watch(
    api: &Api,
    source: &Source,
    position: &mut String,
    sink: &mut impl FnMut(Change) -> Result<(), Error>,
) -> Result<(), Error> {
    let lifetime = lifetime(source);
    let seconds = lifetime.as_secs().to_string();
    let parameters = [
        ("watch", "1"),
        ("allowWatchBookmarks", "true"),
        ("timeoutSeconds", &seconds),
        ("resourceVersion", position),
    ];
    let mut reply = api.open(Collection::of(source).select(&parameters)).await?;
    let (overdue, pool) = (Instant::now() + lifetime + LATE, reply.pool());
    sink(Change::Watching)?;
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
        if pending.len() > LARGEST_EVENT {
            return Err(Error::Malformed(format!("an event of {source} has no end")));
        }
    }
}

fn decode(source: &Source, line: &[u8], position: &mut String) -> Result<Option<Change>, Error> {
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
        message: String,
    }
    let malformed = |error| Error::Malformed(format!("cannot read an event of {source}: {error}"));
    let WatchEvent { kind, object } = serde_json::from_slice(line).map_err(malformed)?;
    match kind {
        "ERROR" => {
            let Status { code, message } = serde_json::from_str(object.get()).map_err(malformed)?;
            Err(Error::Status { code, message, retry_after: None })
        }
        "BOOKMARK" => {
            *position = serde_json::from_str::<Named>(object.get())
                .map_err(malformed)?
                .metadata
                .resource_version;
            Ok(None)
        }
        _ => {
            let object = read::parse(source, object).map_err(malformed)?;
            position.clone_from(&object.meta().resource_version);
            Ok(Some(if kind == "DELETED" { Change::Deleted(object) } else { Change::Put(object) }))
        }
    }
}
