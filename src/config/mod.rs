//! The settings that every drill has, and the means by which targets, faults and checks declare theirs.
//!
//! A section of the drill file is one serde type. Its parsing, its JSON Schema and its stored form all
//! derive from that type.

mod command;
mod control_plane;
mod drill_settings;
mod error;
mod evidence;
mod field;
mod hold;
mod kind_settings;
mod lab;
mod names;
mod notify;
mod probes;
mod prometheus;
mod repeat;
mod reset;
mod rollback;
mod schema;
mod selector;
mod time;
mod upgrade;
mod value_type;
mod values;
mod yaml_tree;

pub use self::command::*;
pub use self::control_plane::*;
pub use self::drill_settings::*;
pub use self::error::*;
pub use self::evidence::*;
pub use self::field::*;
pub use self::hold::*;
pub use self::kind_settings::*;
pub use self::lab::*;
pub use self::names::*;
pub use self::notify::*;
pub use self::probes::*;
pub use self::prometheus::*;
pub use self::repeat::*;
pub use self::reset::*;
pub use self::rollback::*;
pub use self::schema::*;
pub use self::selector::*;
pub use self::time::*;
pub use self::upgrade::*;
pub use self::value_type::*;
pub use self::values::*;
pub use self::yaml_tree::*;
