//! What the cluster remembers of a run: a checkpoint while it lasts, and a small record after it.

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Api, Collection, Error, HOME, events, our_metadata};
use crate::{
    drill::{
        objects::{ConfigMap, Named},
        state::{Entry, FORMAT, Run},
    },
    journal,
};

pub const NAME: &str = "upheaval-checkpoint";
const KEY: &str = "checkpoint.json";
const RECORD_ANNOTATION: &str = "upheaval.dev/record";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub format: u32,
    /// The lease holder that wrote it.
    pub writer: String,
    /// Of the last entry that a resume needs.
    pub seq: u64,
    pub entries: Vec<Entry>,
}

impl Checkpoint {
    pub fn new(writer: &str, seq: u64, entries: Vec<Entry>) -> Self {
        Self { format: FORMAT, writer: writer.to_owned(), seq, entries }
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        let unreadable =
            |why| Error::Malformed(format!("the checkpoint in namespace {HOME} {why}"));
        journal::check_format(text.as_bytes()).map_err(|error| unreadable(error.to_string()))?;
        let damaged = |error| unreadable(format!("is damaged ({error}): run `upheaval cleanup`"));
        serde_json::from_str(text).map_err(damaged)
    }

    pub fn stored_in(map: &ConfigMap) -> Result<Self, Error> {
        Self::parse(map.data.get(KEY).map_or("", String::as_str))
    }

    pub fn run(&self) -> Run {
        Run::replay(&self.entries)
    }

    /// Neither the writer nor the numbers tell: a journal can be long, and yet lack what a standby did.
    pub fn is_ahead_of(&self, journal: &[Entry]) -> bool {
        self.entries.last().is_none_or(|last| !journal.contains(last))
    }

    fn text(&self) -> Result<String, Error> {
        serde_json::to_string(self).map_err(|error| Error::Malformed(error.to_string()))
    }

    fn config_map(&self, name: &str) -> Result<Value, Error> {
        Ok(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": our_metadata(name), "data": {KEY: self.text()?}}),
        )
    }
}

pub fn collection() -> Collection {
    Collection::CONFIG_MAPS.within(HOME)
}

/// With its resource version.
async fn read_from(api: &Api, name: &str) -> Result<Option<(Checkpoint, String)>, Error> {
    let Some(map) = api.find::<ConfigMap>(collection().get(name)).await? else { return Ok(None) };
    let checkpoint = Checkpoint::stored_in(&map)?;
    Ok(Some((checkpoint, map.metadata.resource_version)))
}

/// The checkpoint of the run under way, with its resource version.
pub async fn read(api: &Api) -> Result<Option<(Checkpoint, String)>, Error> {
    read_from(api, NAME).await
}

/// Writes over exactly the version that was seen, so that a holder that was replaced cannot.
pub async fn write(
    api: &Api,
    checkpoint: &Checkpoint,
    seen: Option<&str>,
) -> Result<String, Error> {
    let mut map = checkpoint.config_map(NAME)?;
    let call = match seen {
        None => collection().create(&map),
        Some(version) => {
            map["metadata"]["resourceVersion"] = version.into();
            collection().replace(NAME, &map)
        }
    };
    Ok(api.call::<Named>(call).await?.metadata.resource_version)
}

fn record_name(run_id: &str) -> String {
    format!("upheaval-run-{:.16x}", Sha256::digest(run_id))
}

fn verdict_event_name(uid: &str) -> String {
    format!("upheaval-{uid}.verdict")
}

/// The record of a finished `--run-id`.
pub async fn record_of_id(api: &Api, run_id: &str) -> Result<Option<Checkpoint>, Error> {
    Ok(read_from(api, &record_name(run_id)).await?.map(|(record, _)| record))
}

/// The record of any run that finished lately. It is for standbys, and is kept in an Event so that the
/// cluster removes it by itself.
pub async fn record_of_uid(api: &Api, uid: &str) -> Result<Option<Checkpoint>, Error> {
    let event =
        api.find::<Named>(Collection::EVENTS.within(HOME).get(&verdict_event_name(uid))).await?;
    event
        .as_ref()
        .and_then(|event| event.metadata.annotation(RECORD_ANNOTATION))
        .map(Checkpoint::parse)
        .transpose()
}

/// `own_id` is this process's `--run-id`, which need not be the one that the run began under.
pub async fn leave_record(
    api: &Api,
    record: &Checkpoint,
    own_id: Option<&String>,
) -> Result<(), Error> {
    let run = record.run();
    let mut calls = Vec::new();
    for run_id in run.header.run_id.iter().chain(own_id).collect::<std::collections::BTreeSet<_>>()
    {
        calls.push(collection().create(&record.config_map(&record_name(run_id))?));
    }
    let mut event = events::verdict(&verdict_event_name(&run.header.uid), &run);
    event["metadata"]["annotations"] = json!({RECORD_ANNOTATION: record.text()?});
    calls.push(Collection::EVENTS.within(HOME).create(&event));
    for call in calls {
        match api.call::<IgnoredAny>(call).await {
            Err(error) if !error.is_conflict() => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
