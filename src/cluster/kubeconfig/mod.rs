//! Finds the cluster and the credentials as kubectl does. No error here quotes a credential.

mod errors;
mod files;
mod for_programs;
mod load;
mod plugin;
mod proxy;
mod server_certificate;
mod transport;

pub use self::errors::LoadError;
pub use self::for_programs::{for_programs, has_files, overriding_variables};
pub use self::load::*;
pub use self::plugin::CredentialPlugin;
pub use self::proxy::{PROCESS_ENV, proxy_from_env};
pub use self::transport::{client, install_tls_provider, tls_provider};
