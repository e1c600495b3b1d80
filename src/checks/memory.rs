//! What a check has to remember across a resume.

use std::io::{BufReader, BufWriter, Read};

use async_trait::async_trait;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::journal::Event;

const MAX_UNPACKED_BYTES: u64 = 2 << 30;

/// Where the checks' memories are kept.
#[async_trait]
pub trait CheckStore: Sync {
    /// Whether a later process could read what is saved.
    fn survives_restart(&self) -> bool;

    /// Returns at once. A rollback never waits for this.
    fn save_file(&self, file: &str, bytes: Vec<u8>);

    fn load_file(&self, file: &str) -> Option<Vec<u8>>;

    /// For a resume without the folder.
    async fn save_in_cluster(&self, name: &str, bytes: &[u8]) -> Result<(), String>;

    async fn load_from_cluster(&self, name: &str) -> Option<Vec<u8>>;

    /// Whether another process has had the round, and saved somewhere else.
    fn may_be_stale(&self) -> bool;
}

/// The round that a memory belongs to. It is stored beside the memory's own fields.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoundId {
    pub run: String,
    pub round: u64,
}

#[derive(Serialize)]
struct StoredMemory<'a, T> {
    #[serde(flatten)]
    round: &'a RoundId,
    #[serde(flatten)]
    value: &'a T,
}

/// One check's memory of one round. Its value is a struct.
pub struct CheckMemory<'a> {
    pub store: &'a dyn CheckStore,
    pub name: String,
    pub round: RoundId,
}

impl CheckMemory<'_> {
    pub fn save(&self, value: &impl Serialize) {
        if self.store.survives_restart() {
            let stored = StoredMemory { round: &self.round, value };
            self.store.save_file(
                &format!("{}.json", self.name),
                serde_json::to_vec(&stored).unwrap_or_default(),
            );
        }
    }

    /// `None` if nothing of this round was kept.
    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let bytes = self.store.load_file(&format!("{}.json", self.name))?;
        // Reading both at once through `flatten` would hold a second copy of a large value.
        let round: RoundId = serde_json::from_slice(&bytes).ok()?;
        serde_json::from_slice(&bytes).ok().filter(|_| round == self.round)
    }

    /// Keeps a record in the folder and in the cluster. Returns a note if the cluster does not have it.
    pub async fn save_durable(&self, value: &(impl Serialize + Sync)) -> Option<Event> {
        let packed = self.store.survives_restart().then(|| self.pack(value))?;
        let saved = self.store.save_in_cluster(&self.name, &packed).await;
        self.store.save_file(&format!("{}.json.gz", self.name), packed);
        let lost = format!("a resume without the folder would lose the record of `{}`", self.name);
        saved.err().map(|why| Event::Noted {
            message: format!("{lost}, as it is not in the cluster: {why}"),
        })
    }

    /// From the folder, or else from the cluster.
    pub async fn load_durable<T: DeserializeOwned>(&self) -> Option<T> {
        let file = self.store.load_file(&format!("{}.json.gz", self.name));
        if let Some(value) = file.and_then(|packed| self.unpack(&packed)) {
            return Some(value);
        }
        self.load_from_cluster().await
    }

    pub async fn load_from_cluster<T: DeserializeOwned>(&self) -> Option<T> {
        self.unpack(&self.store.load_from_cluster(&self.name).await?)
    }

    fn pack(&self, value: &impl Serialize) -> Vec<u8> {
        let mut writer = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        let written = serde_json::to_writer(&mut writer, &(&self.round, value)).ok();
        written.and_then(|()| writer.into_inner().ok()?.finish().ok()).unwrap_or_default()
    }

    fn unpack<T: DeserializeOwned>(&self, packed: &[u8]) -> Option<T> {
        let reader = BufReader::new(GzDecoder::new(packed).take(MAX_UNPACKED_BYTES));
        let (round, value): (RoundId, T) = serde_json::from_reader(reader).ok()?;
        (round == self.round).then_some(value)
    }
}
