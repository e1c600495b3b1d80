//! What a check has to remember across a resume.

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Where the checks' memories are kept.
#[async_trait]
pub trait CheckStore: Sync {
    /// Whether a later process could read what is saved.
    fn survives_restart(&self) -> bool;

    /// Returns at once. A rollback never waits for this.
    fn save(&self, name: &str, bytes: Vec<u8>);

    async fn load(&self, name: &str) -> Option<Vec<u8>>;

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
            self.store.save(&self.name, serde_json::to_vec(&stored).unwrap_or_default());
        }
    }

    /// `None` if nothing of this round was kept.
    pub async fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let bytes = self.store.load(&self.name).await?;
        // Reading both at once through `flatten` would hold a second copy of a large value.
        let round: RoundId = serde_json::from_slice(&bytes).ok()?;
        serde_json::from_slice(&bytes).ok().filter(|_| round == self.round)
    }
}
