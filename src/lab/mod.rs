//! Real control planes as local processes. It knows nothing of a drill.
//!
//! A lab is a process of its own, which `Lab` starts. Its children are etcd, Kubernetes' servers and the
//! pods' programs. Everything else that a cluster needs has a stand-in inside that process.

mod addresses;
mod api;
mod background_write;
pub mod binaries;
mod binder;
mod certificates;
mod cloud;
mod cluster;
mod command_line;
mod control;
mod daemon;
mod folder;
mod handle;
mod kubelet;
mod leaders;
mod load;
mod network;
mod node;
mod process;
mod protocol;
mod registry;
mod setup;
mod spec;
mod startup;
mod static_pods;
mod unserved;
mod upgrade;

pub use self::daemon::{MOVE_FLAG, run_internal_command};
pub use self::folder::LabFolder;
pub use self::handle::Lab;
pub use self::load::{is_made_by_lab, load};
pub use self::protocol::{Request, send_request};
pub use self::spec::*;
