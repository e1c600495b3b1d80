//! Finds secrets by their own shape, or by the words around them.

use std::ops::Range;
use std::sync::OnceLock;

use regex::Regex;

/// Lower-case hints, and a pattern whose first group is the secret. A text that has none of the hints
/// is not searched, which saves nearly every search.
#[rustfmt::skip]
const SHAPES: [(&[&str], &str); 18] = [
    (&["private key"], r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\z))"),
    // A log's tail may begin inside a key.
    (&["private key"], r"\A([A-Za-z0-9+/=\s]*-----END [A-Z ]*PRIVATE KEY-----)"),
    (&["bearer"], r#"(?i)\bbearer(?: +|%20)([^\s"'\\]{8,})"#),
    (&["authorization"], r#"(?i)authorization[\\"'\]\[:= ]+(?:basic|token|negotiate|digest) +([^\s"'\\]+)"#),
    // The password may hold `@`. It may hold `/` too, unless it starts like a port.
    (&["://"], r"://[^/\s@:]*:([^/\s]+|[0-9]*[^0-9/\s][^\s@]*)@"),
    (&["://"], r"://([A-Za-z0-9_-]{20,})@"),
    // As Go's MySQL driver spells it.
    (&["@tcp(", "@unix("], r"[A-Za-z0-9_]:(\S+)@(?:tcp|unix)\("),
    (&["curl"], r#"curl .*?(?:-u|--user)[ =]+["']?[^\s:]+:([^\s"']+)"#),
    (&["ipmi", "sshpass", "mysql", "mariadb", "login", "redis-cli"],
        r#"(?:(?:ipmi\w*|sshpass|mysql\w*|mariadb|(?:oc|docker|podman|skopeo|helm registry) login)(?: +\S+)*? +-[pP] *|redis-cli(?: +\S+)*? +-a +)("[^"]*"|'[^']*'|\S+)"#),
    // A line of .netrc.
    (&["login "], r"\blogin +\S+\s+password +(\S+)"),
    // A signed URL.
    (&["sig=", "signature="], r"(?i)[?&][a-z-]*(?:sig|signature)=([^\s&]+)"),
    (&["eyj"], r"(eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+\.[A-Za-z0-9_-]+)"),
    // OpenShift's access tokens.
    (&["sha256~"], r"(sha256~[A-Za-z0-9_-]+)"),
    (&["ghp_", "ghs_", "gho_", "github_pat_", "glpat-", "xox", "hvs.", "akia"],
        r"\b((?:gh[pso]_|github_pat_|glpat-|xox[abps]-|hvs\.|AKIA)[A-Za-z0-9_-]{16,})"),
    (&["hooks.slack.com"], r"hooks\.slack\.com/services/([A-Za-z0-9/]+)"),
    // What kubeadm prints.
    (&["token"], r"\b([a-z0-9]{6}\.[a-z0-9]{16})\b"),
    (&["certificate key"], r"(?i)certificate key:\s*(\S+)"),
    (&["identified"], r"(?i)identified by '([^']+)'"),
];

static COMPILED: [OnceLock<Option<Regex>>; SHAPES.len()] = [const { OnceLock::new() }; _];

pub fn find_spans(text: &str, lowercase: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for ((hints, pattern), compiled) in SHAPES.iter().zip(&COMPILED) {
        if hints.iter().any(|hint| lowercase.contains(hint))
            && let Some(regex) = compiled.get_or_init(|| Regex::new(pattern).ok())
        {
            let matches = regex.captures_iter(text);
            found.extend(matches.filter_map(|groups| Some(groups.get(1)?.range())));
        }
    }
    found
}
