//! `kubectl logs`, for the masters' processes and the pods' programs.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use serde::Deserialize;

use super::mirror_pods;
use crate::lab::cluster::Cluster;
use crate::lab::folder::read_from;

/// As much as a kubelet keeps in one file.
const MAX_BYTES: u64 = 10 << 20;
const FOLLOW_EVERY: Duration = Duration::from_millis(250);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LogOptions {
    tail_lines: Option<usize>,
    limit_bytes: Option<usize>,
    follow: bool,
}

pub async fn serve(
    State(cluster): State<&'static Cluster>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    RawQuery(query): RawQuery,
) -> Body {
    let options: LogOptions =
        serde_urlencoded::from_str(&query.unwrap_or_default()).unwrap_or_default();
    let log = match mirror_pods::find(cluster, &namespace, &pod) {
        Some((node, process)) => cluster.folder.log(&[&node.name, process.name()]),
        None => cluster.folder.log(&[&namespace, &pod, &container]),
    };
    let Ok(length) = log.metadata().map(|file| file.len()) else {
        return "no program has run in this container: its image is not in `lab.programs`\n".into();
    };
    let start = length.saturating_sub(MAX_BYTES);
    let bytes = read_from(&log, start, length - start).unwrap_or_default();
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').rev();
    let wanted: usize = lines.take(options.tail_lines.unwrap_or(usize::MAX)).map(<[u8]>::len).sum();
    let mut tail = bytes[bytes.len() - wanted..].to_vec();
    tail.truncate(options.limit_bytes.unwrap_or(usize::MAX));
    if !options.follow {
        return tail.into();
    }
    let more = futures::stream::try_unfold((log, length), async |(log, length)| {
        tokio::time::sleep(FOLLOW_EVERY).await;
        let more = read_from(&log, length, MAX_BYTES)?;
        let length = length + more.len() as u64;
        io::Result::Ok(Some((more, (log, length))))
    });
    Body::from_stream(futures::StreamExt::chain(futures::stream::iter([Ok(tail)]), more))
}
