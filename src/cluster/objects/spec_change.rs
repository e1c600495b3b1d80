//! A workload's spec on both sides of an upgrade that was rendered beforehand.

use serde_json::Value;

/// It may hold secrets, so it is never stored.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SpecChange {
    /// As the old and the new manifest spell it.
    pub old: Value,
    pub new: Value,
    /// The old and the new pod template as the API server would store them, if it has said.
    pub stored_templates: Option<(Value, Value)>,
}

impl SpecChange {
    /// The replicas that the new manifest gives, if the old one gave others or none.
    pub fn new_replicas(&self) -> Option<u64> {
        self.new["replicas"].as_u64().filter(|new| self.old["replicas"].as_u64() != Some(*new))
    }
}
