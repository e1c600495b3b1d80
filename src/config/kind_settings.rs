//! What the settings of every target, fault and check can do.

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Any serde type has this.
pub trait KindSettings: Any + Debug + Send + Sync {
    /// The settings in one spelling and without credentials, to tell a resumed drill from a changed one.
    fn stored(&self) -> Value;
}

impl<T: Serialize + Any + Debug + Send + Sync> KindSettings for T {
    fn stored(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }
}

/// Stores a list whose order means nothing.
pub fn unordered<S: Serializer>(items: &[impl ToString], to: S) -> Result<S::Ok, S::Error> {
    BTreeSet::from_iter(items.iter().map(ToString::to_string)).serialize(to)
}

/// Stands for a text that may hold a credential. A weak one can be guessed from this, so it stays in memory.
pub fn digest(secret: &str) -> String {
    format!("sha256:{:.12}", format!("{:x}", Sha256::digest(secret)))
}

/// A setting as it may be stored and shown.
pub fn without_digests(setting: &str) -> Cow<'_, str> {
    // An image's digest is longer, and stays.
    static DIGEST: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"sha256:[0-9a-f]{12}\b").ok());
    match DIGEST.as_ref().filter(|_| setting.contains("sha256:")) {
        Some(digest) => digest.replace_all(setting, "[hidden]"),
        None => setting.into(),
    }
}
