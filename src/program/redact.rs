//! Takes credentials out of a program's output before it is stored or shown.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

const MARK: &str = "[redacted]";
/// A shorter value would match ordinary words.
const MIN_SECRET_BYTES: usize = 6;
const SECRET_NAME: &str = r"(?:passw(?:or)?d|token|secret|credentials?|(?:api|access|private|certificate)[-_]?key|key-data)";

/// In each, what lies between the first group and the second, if there is one, is replaced.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\z)",
        r"(?i)(\bbearer +|\bauthorization: *basic +)\S+",
        r"(://[^/\s@:]*:)[^/\s@]+(@)",
        r"()\beyJ[\w-]+\.[\w-]+\.[\w-]+",
        r"(?i)(certificate key:\s*)\S+",
        &format!(r#"(?i)({SECRET_NAME}(?:[-_]?key)?\\?["']? *[:=] *)(?:"[^"\n]*"|'[^'\n]*'|\S+)"#),
        &format!(r"(?i)(--[\w-]*{SECRET_NAME} +)\S+"),
    ];
    patterns.iter().filter_map(|it| Regex::new(it).ok()).collect()
});

fn names_a_secret(name: &str) -> bool {
    static NAME: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(&format!("(?i){SECRET_NAME}")).ok());
    NAME.as_ref().is_some_and(|it| it.is_match(name))
}

/// The values under a secret's name in the kubeconfig, the environment and the arguments.
pub(super) fn known_secrets(kubeconfig: &Value, arguments: &[String]) -> Vec<String> {
    let mut named = Vec::new();
    let user = &kubeconfig["users"][0]["user"];
    for fields in [user, &user["auth-provider"]["config"]].into_iter().filter_map(Value::as_object)
    {
        named
            .extend(fields.iter().filter_map(|(key, it)| Some((key.clone(), it.as_str()?.into()))));
    }
    let text = |it: std::ffi::OsString| it.to_string_lossy().into_owned();
    named.extend(std::env::vars_os().map(|(name, value)| (text(name), text(value))));
    for (argument, next) in arguments.iter().zip(arguments.iter().skip(1).map(Some).chain([None])) {
        // Each `=` ends a name, as in --set=a=1,password=2.
        let pairs = argument
            .split(',')
            .flat_map(|part| part.match_indices('=').map(|(at, _)| (&part[..at], &part[at + 1..])));
        let of_flag = next.filter(|_| argument.starts_with('-') && !argument.contains('='));
        let pairs = pairs.chain(of_flag.map(|it| (&**argument, &**it)));
        named.extend(pairs.map(|(name, value)| (name.into(), value.trim_matches('"').into())));
    }
    let secrets = named.into_iter().filter(|(name, _)| names_a_secret(name));
    secrets.map(|(_, value)| value).filter(|value| value.len() >= MIN_SECRET_BYTES).collect()
}

pub fn redact(text: &str, known_secrets: &[String]) -> String {
    let text = known_secrets
        .iter()
        .fold(crate::text::without_tokens(text).into_owned(), |text, it| text.replace(it, MARK));
    let replacement = format!("${{1}}{MARK}${{2}}");
    PATTERNS.iter().fold(text, |text, it| it.replace_all(&text, &replacement).into_owned())
}
