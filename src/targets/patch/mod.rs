//! `upgrade.patch`: a merge patch on one object of any kind.

mod dry_run;
mod labels;
mod object;
mod old_values;
mod owners;
mod paths;
mod record;
mod settings;
mod state;
mod target;

pub use self::object::PatchedObject;
pub use self::old_values::{OldValues, OldValuesSecret};
pub use self::owners::{entries_owning, is_ours, restore_field_owners};
pub use self::record::our_manager_name;
pub use self::settings::ObjectPatch;
pub use self::state::{format_2_owners, patched_object};
pub use self::target::*;
