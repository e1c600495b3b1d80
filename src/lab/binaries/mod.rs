//! Finds or installs the programs of a release of Kubernetes, etcd or Helm.

mod cache;
mod conda;
mod download;
mod project;

pub use self::cache::find_or_install;
pub use self::download::{ARCHITECTURE, MIRROR_VARIABLE};
pub use self::project::Project;
