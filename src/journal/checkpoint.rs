//! A run's state in the cluster: a checkpoint while the run lasts, and a small record afterwards.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::{ZlibDecoder, ZlibEncoder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{FORMAT, JournalEntry, Run, Verdict, storage};
use crate::cluster::events::{OUR_LEASE, event_json};
use crate::cluster::objects::{
    CHECKPOINT_MAP, Collection, ConfigMap, MetadataOnly, OWN_NAMESPACE, our_config_map,
};
use crate::cluster::{Api, ApiError, ApiResult};

const KEY: &str = "checkpoint.json";
const RECORD_ANNOTATION: &str = "upheaval.dev/record";
/// A longer checkpoint is compressed. An annotation holds 256 KiB, and a ConfigMap 1 MiB.
const MAX_PLAIN_BYTES: usize = 250_000;
const MAX_INFLATED_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
struct GzippedCheckpoint {
    format: u32,
    /// The checkpoint's JSON, as zlib in base64.
    zlib: String,
}

impl GzippedCheckpoint {
    fn inflate(self) -> Option<String> {
        let bytes = STANDARD.decode(self.zlib).ok()?;
        io::read_to_string(ZlibDecoder::new(&bytes[..]).take(MAX_INFLATED_BYTES)).ok()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub format: u32,
    /// The lease holder that wrote it.
    pub writer: String,
    /// The `seq` of the last entry that a resume needs.
    pub seq: u64,
    pub entries: Vec<JournalEntry>,
}

impl Checkpoint {
    pub fn new(writer: &str, seq: u64, entries: Vec<JournalEntry>) -> Self {
        Self { format: FORMAT, writer: writer.to_owned(), seq, entries }
    }

    pub fn parse(text: &str) -> ApiResult<Self> {
        let subject = format!("the checkpoint in namespace {OWN_NAMESPACE}");
        let unreadable = |why: &dyn Display| ApiError::Malformed(format!("{subject} {why}"));
        storage::refuse_newer_format(text.as_bytes()).map_err(|error| unreadable(&error))?;
        let damaged = |error| unreadable(&format!("is damaged ({error}): run `upheaval cleanup`"));
        let inflated = serde_json::from_str(text).ok().and_then(GzippedCheckpoint::inflate);
        let checkpoint: Self =
            serde_json::from_str(inflated.as_deref().unwrap_or(text)).map_err(damaged)?;
        storage::refuse_unknown_entries(&checkpoint.entries).map_err(|error| unreadable(&error))?;
        Ok(checkpoint)
    }

    pub fn from_config_map(map: &ConfigMap) -> ApiResult<Self> {
        Self::parse(map.data.get(KEY).map_or("", String::as_str))
    }

    pub fn run(&self) -> Run {
        Run::replay(&self.entries)
    }

    /// Whether the journal lacks this checkpoint's last entry. Comparing `writer` or `seq` is not
    /// enough, because a longer journal may still lack what a standby did.
    pub fn is_ahead_of(&self, journal: &[JournalEntry]) -> bool {
        self.entries.last().is_none_or(|last| !journal.contains(last))
    }

    fn to_stored_text(&self) -> ApiResult<String> {
        let malformed = |error: serde_json::Error| ApiError::Malformed(error.to_string());
        let plain = serde_json::to_string(self).map_err(malformed)?;
        if plain.len() <= MAX_PLAIN_BYTES {
            return Ok(plain);
        }
        let mut packed = Vec::new();
        let read = ZlibEncoder::new(plain.as_bytes(), Compression::new(4)).read_to_end(&mut packed);
        read.map_err(|error| ApiError::Malformed(error.to_string()))?;
        let zlib = STANDARD.encode(packed);
        serde_json::to_string(&GzippedCheckpoint { format: self.format, zlib }).map_err(malformed)
    }
}

pub fn collection() -> Collection {
    Collection::CONFIG_MAPS.within(OWN_NAMESPACE)
}

async fn read_from_config_map(api: &Api, name: &str) -> ApiResult<Option<(Checkpoint, String)>> {
    let Some(map) = api.find::<ConfigMap>(collection().get(name)).await? else { return Ok(None) };
    Ok(Some((Checkpoint::from_config_map(&map)?, map.metadata.resource_version)))
}

/// The checkpoint of the run under way, with its resource version.
pub async fn read(api: &Api) -> ApiResult<Option<(Checkpoint, String)>> {
    read_from_config_map(api, CHECKPOINT_MAP).await
}

/// Overwrites only the resource version `seen`, so a former lease holder's write conflicts.
pub async fn write(api: &Api, checkpoint: &Checkpoint, seen: Option<&str>) -> ApiResult<String> {
    let mut map = our_config_map(CHECKPOINT_MAP, json!({KEY: checkpoint.to_stored_text()?}));
    let call = match seen {
        None => collection().create(&map),
        Some(version) => {
            map["metadata"]["resourceVersion"] = version.into();
            collection().replace(CHECKPOINT_MAP, &map)
        }
    };
    Ok(api.call::<MetadataOnly>(call).await?.metadata.resource_version)
}

fn final_record_name(run_id: &str) -> String {
    format!("upheaval-run-{:.16x}", Sha256::digest(run_id))
}

fn verdict_event_name(uid: &str) -> String {
    format!("upheaval-{uid}.verdict")
}

pub async fn read_final_record_by_id(api: &Api, run_id: &str) -> ApiResult<Option<Checkpoint>> {
    Ok(read_from_config_map(api, &final_record_name(run_id)).await?.map(|(record, _)| record))
}

/// The record of a recently finished run, from which a standby learns the verdict. The record is
/// stored in an Event, so that the cluster removes it by itself.
pub async fn read_final_record_by_uid(api: &Api, uid: &str) -> ApiResult<Option<Checkpoint>> {
    let get = Collection::EVENTS.within(OWN_NAMESPACE).get(&verdict_event_name(uid));
    let Some(MetadataOnly { metadata }) = api.find(get).await? else { return Ok(None) };
    metadata.annotation(RECORD_ANNOTATION).map(Checkpoint::parse).transpose()
}

/// `id` is this process's `--run-id`, which may differ from the one that the run began under.
pub async fn store_final_record(
    api: &Api,
    record: &Checkpoint,
    id: Option<&String>,
) -> ApiResult<()> {
    let run = record.run();
    let text = record.to_stored_text()?;
    for run_id in BTreeSet::from_iter(run.header.run_id.iter().chain(id)) {
        let map = our_config_map(&final_record_name(run_id), json!({KEY: text}));
        api.create_if_absent(collection().create(&map)).await?;
    }
    let name = verdict_event_name(&run.header.uid);
    let message = format!("drill {}: {}: {}", run.header.name, run.verdict(), run.verdict_reason());
    let is_warning = run.verdict() != Verdict::Pass;
    let mut event =
        event_json(OUR_LEASE, &name, "DrillEnded", is_warning, &message, run.last_entry);
    event["metadata"]["annotations"] = json!({RECORD_ANNOTATION: text});
    api.create_if_absent(Collection::EVENTS.within(OWN_NAMESPACE).create(&event)).await.map(drop)
}
