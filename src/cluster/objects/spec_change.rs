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
