//! Which way a leg goes.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    #[default]
    Upgrade,
    Rollback,
    /// Takes back an upgrade that was never accepted.
    Withdrawal,
}
