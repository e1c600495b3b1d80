//! Whether the name of a variable, a flag or a field says that its value is a secret.

/// These count anywhere in a name, as in `PGPASSWORD`.
const PARTS: [&str; 13] = [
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
const LAST_WORDS: [&str; 10] =
    ["pass", "sshpass", "pwd", "pw", "creds", "auth", "authorization", "cookie", "dsn", "jwt"];
/// A name that ends in `key` is a secret's, unless one of these comes before that.
const PLAIN_KEYS: [&str; 8] =
    ["public", "topology", "label", "selector", "annotation", "taint", "cache", "partition"];
/// A name that ends in one of these says where a secret is, or what it is like.
#[rustfmt::skip]
const ABOUT_A_SECRET: [&str; 16] = [
    "name", "names", "namespace", "ref", "refs", "file", "path", "dir", "type", "enabled", "length",
    "ttl", "seconds", "expiry", "policy", "stdin",
];

/// Every secret's name has one of these in it, so most texts need no closer look.
#[rustfmt::skip]
pub const HINTS: [&str; 12] = [
    "pass", "pw", "secret", "token", "cred", "key", "auth", "cookie", "dsn", "jwt", "connection",
    "dockerconfig",
];

/// In lower case: `DB_PASSWORD`, `dbPassword` and `db.password` have the same two.
fn words(name: &str) -> Vec<String> {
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

pub fn names_a_secret(name: &str) -> bool {
    let words = words(name);
    let joined = words.concat();
    match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        [.., last] if ABOUT_A_SECRET.contains(last) => false,
        // Charts use these for the name of a Secret.
        ["existing", .., "secret"] | [.., "pull", "secrets"] => false,
        _ if PARTS.iter().any(|part| joined.contains(part)) => true,
        [.., before, "key"] => !PLAIN_KEYS.contains(before),
        [.., last] => LAST_WORDS.contains(last),
        [] => false,
    }
}

/// Whether all that is nested under this name is secret. Charts put user names under `auth` too.
pub fn holds_secrets(name: &str) -> bool {
    names_a_secret(name) && words(name).last().is_some_and(|last| last != "auth")
}
