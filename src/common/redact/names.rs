//! Whether the name of a variable, a flag or a field says that its value is a secret.

/// These count anywhere in a name, as in `PGPASSWORD`.
const SECRET_PARTS: [&str; 13] = [
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
    "keydata",
    "connectionstring",
    "dockerconfig",
];
/// These count only as a name's last word, since `passed` and `author` are no secrets.
const SECRET_LAST_WORDS: [&str; 7] =
    ["pw", "creds", "auth", "authorization", "cookie", "dsn", "jwt"];
/// A name that ends in `key` is a secret's, unless one of these comes before that. Charts use
/// `passwordKey` for the name of a key in a Secret.
#[rustfmt::skip]
const HARMLESS_KEY_PREFIXES: [&str; 12] = [
    "public", "topology", "label", "selector", "annotation", "taint", "cache", "partition", "password",
    "token", "hot", "mon",
];
/// A name that ends in one of these says where a secret is or what it is like, or names what handles secrets.
#[rustfmt::skip]
const METADATA_LAST_WORDS: [&str; 32] = [
    "name", "names", "namespace", "ref", "refs", "file", "path", "dir", "type", "enabled", "length",
    "ttl", "seconds", "expiry", "policy", "stdin", "count", "status", "phase", "version", "image", "tag",
    "service", "server", "controller", "operator", "manager", "store", "provider", "issuer", "review",
    "endpoint",
];

/// Every secret's name has one of these in it, so most texts need no closer look.
#[rustfmt::skip]
pub const HINTS: [&str; 13] = [
    "pass", "pw", "secret", "token", "cred", "key", "auth", "cookie", "dsn", "jwt", "connection",
    "dockerconfig", "webhook",
];

/// Splits a name into lower-case words. `DB_PASSWORD`, `dbPassword` and `db.password` give the same two.
fn split_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn are_metadata_words(words: &[String]) -> bool {
    let joined = words.concat();
    match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        // Charts use these for the name of a Secret.
        ["existing", .., "secret"] | [.., "tls", "secret"] | [.., "pull", "secrets"] => true,
        [.., last] if METADATA_LAST_WORDS.contains(last) => true,
        _ => HARMLESS_KEY_PREFIXES.iter().any(|word| joined.ends_with(&format!("{word}key"))),
    }
}

/// Whether the name, such as `secretName` or `tokenFile`, describes a secret and does not hold one.
pub fn is_secret_metadata(name: &str) -> bool {
    are_metadata_words(&split_words(name))
}

pub fn names_a_secret(name: &str) -> bool {
    let words = split_words(name);
    let joined = words.concat();
    // As in `DBPASS`, `ADMINPWD` and `MASTERKEY`.
    let has_the_ending = joined.ends_with("pass") && !joined.ends_with("bypass")
        || joined.ends_with("pwd")
        || joined.ends_with("key") && joined != "key"
        || joined.ends_with("webhookurl");
    let has_the_word = SECRET_PARTS.iter().any(|part| joined.contains(part))
        || words.last().is_some_and(|last| SECRET_LAST_WORDS.contains(&last.as_str()));
    (has_the_ending || has_the_word) && !are_metadata_words(&words)
}

/// A password can look like anything. A token or a key is never a version or a small number.
pub fn names_a_password(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.contains("pass") || name.contains("pw")
}

/// Whether all that is nested under this name is secret. Charts put user names under `auth` too.
pub fn holds_secrets(name: &str) -> bool {
    names_a_secret(name) && split_words(name).last().is_some_and(|last| last != "auth")
}
