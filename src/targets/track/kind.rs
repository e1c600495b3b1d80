//! What the kinds of target that have the key `track` share.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::config::schema_of;
use crate::targets::{CheckNames, Target, TargetKind, read_target};

/// The kind of the target `T`, which `key` selects under `upgrade`.
pub const fn tracked_kind<T: Target + DeserializeOwned + JsonSchema>(
    key: &'static str,
) -> TargetKind {
    TargetKind {
        key,
        read: read_target::<T>,
        schema: schema_of::<T>,
        check_names: CheckNames {
            accepted: "[upheaval] The upgrade and its rollback begin",
            completed: "[upheaval] The upgrade and its rollback complete",
            timely: "[upheaval] The upgrade and its rollback complete in the expected time",
            pools: "[upheaval] Node pools complete their update",
            settled: "[upheaval] What is tracked stays healthy afterwards",
        },
        upgrades_platform: false,
        event_subject: None,
        annotated_anywhere: &[],
    }
}
