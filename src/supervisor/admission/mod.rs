//! From a fresh process to one of: the holder of a new or resumed run, an earlier verdict, or a refusal.
//! A standby is a process that stays here.

mod admit;
mod candidate;
mod dry_run;
mod error;
mod folder;
mod hidden_settings;
mod known_run;
mod look;
mod owed_heal;
mod preflight;
mod same_drill;

pub use self::admit::*;
pub use self::folder::{UNDELIVERED, mark_cleaned_up, may_need_clean_up};
pub use self::look::remove_look_pods;
pub use self::owed_heal::describe_owed_heals;
