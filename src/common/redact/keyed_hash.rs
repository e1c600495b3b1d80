//! Hashes a value that has to be compared later, and that may be a weak password.
//!
//! A plain hash would let anyone try guesses. The key is in a Secret, which goes when the run ends.

use sha2::{Digest, Sha256};

fn hash(key: &str, value: &[u8]) -> String {
    let digest = Sha256::new().chain_update(key).chain_update(Sha256::digest(value)).finalize();
    format!("{digest:.32x}")
}

fn key_id(key: &str) -> String {
    format!("{:.8x}", Sha256::digest(key))
}

/// The hash begins with the key's ID, so that a lost key is not mistaken for a changed value.
pub fn hash_with_key_id(key: &str, value: &[u8]) -> String {
    format!("{}:{}", key_id(key), hash(key, value))
}

/// `None` if `stored` was made with another key.
pub fn matches(stored: &str, key: &str, value: &[u8]) -> Option<bool> {
    let (name, stored_hash) = stored.split_once(':')?;
    (name == key_id(key)).then(|| stored_hash == hash(key, value))
}
