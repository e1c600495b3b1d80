//! Names that end up in paths, URLs and requests.

use serde_json::{Value, json};

use super::{InvalidValue, any_of, invalid, invalid_text, pattern_schema, text_schema, text_value};

text_value!(OwnName: String, parse_drill_or_probe_name, Clone::clone, drill_or_probe_name_schema());
text_value!(DnsLabel: String, dns_label, Clone::clone, text_schema());
text_value!(ObjectName: String, parse_object_name, Clone::clone, text_schema());
text_value!(ClusterId: String, parse_cluster_id, Clone::clone, text_schema());
text_value!(VariableName: String, variable_name, Clone::clone, pattern_schema("[A-Za-z_][A-Za-z0-9_]*"));
text_value!(ImageReference: String, parse_image, Clone::clone, text_schema());
text_value!(ApiVersionName: String, parse_api_version, Clone::clone, text_schema());
text_value!(KindName: String, parse_kind_name, Clone::clone, text_schema());
text_value!(AnyObjectName: String, parse_any_object_name, Clone::clone, text_schema());

fn accept_if(valid: bool, text: &str, why_not: &str, fix: &str) -> Result<String, InvalidValue> {
    if valid { Ok(text.into()) } else { Err(invalid_text(text, why_not, fix)) }
}

fn parse_api_version(text: &str) -> Result<String, InvalidValue> {
    let (group, version) = text.split_once('/').unwrap_or(("core", text));
    let valid = is_subdomain(group) && is_word(version, "", 63) && is_subdomain(version);
    accept_if(valid, text, "is not an API version", "write it like v1 or example.com/v1")
}

fn parse_kind_name(text: &str) -> Result<String, InvalidValue> {
    let valid = is_word(text, "-", 63) && text.starts_with(char::is_uppercase);
    accept_if(valid, text, "is not a kind", "write it as in the object's manifest, like Deployment")
}

/// Some kinds allow more in their names than workloads do.
fn parse_any_object_name(text: &str) -> Result<String, InvalidValue> {
    let rule = "give one name, of letters, digits, `-`, `.`, `_` and `:`";
    kubernetes_name(text, |text| is_word(text, "-._:", 253), rule)
}

fn drill_or_probe_name_schema() -> Value {
    let name = pattern_schema("[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?");
    any_of([name, json!({"type": ["number", "boolean"]})])
}

/// Whether `text` is at most `longest` long, has only letters, digits and `inner`, and has a
/// letter or digit at both ends.
pub fn is_word(text: &str, inner: &str, longest: usize) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}

pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(char::is_uppercase)
        && text.split('.').all(|part| is_word(part, "-", 253))
}

/// The name of a drill or a probe: safe as a folder's name and as a label's value.
fn parse_drill_or_probe_name(text: &str) -> Result<String, InvalidValue> {
    let fix =
        "use up to 63 ASCII letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
    accept_if(is_word(text, "-_.", 63), text, "cannot be used as a name", fix)
}

/// The name of a namespace or a container.
pub fn dns_label(text: &str) -> Result<String, InvalidValue> {
    let valid = |text: &str| is_word(text, "-", 63) && is_subdomain(text);
    kubernetes_name(text, valid, "use up to 63 lower-case letters, digits and `-`")
}

/// The name of a workload or an operator.
pub fn parse_object_name(text: &str) -> Result<String, InvalidValue> {
    kubernetes_name(text, is_subdomain, "give one name, of lower-case letters, digits, `-` and `.`")
}

fn kubernetes_name(
    text: &str,
    valid: fn(&str) -> bool,
    rule: &str,
) -> Result<String, InvalidValue> {
    let lower = text.to_lowercase();
    let fix = if valid(&lower) { format!("did you mean `{lower}`?") } else { rule.into() };
    accept_if(valid(text), text, "is not a name that Kubernetes allows", &fix)
}

fn parse_cluster_id(text: &str) -> Result<String, InvalidValue> {
    let fix = "use what `kubectl get namespace kube-system -o jsonpath={.metadata.uid}` prints";
    accept_if(is_word(text, "-", 63), text, "is not a cluster's ID", fix)
        .map(|id| id.to_lowercase())
}

/// Does not quote the text: the usual mistake is to put the secret itself here.
fn variable_name(text: &str) -> Result<String, InvalidValue> {
    let valid = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let cause = "this is not the name of an environment variable";
    let fix = "put the value in a variable, and write only its name here, without `$`";
    if valid { Ok(text.into()) } else { Err(invalid(cause, fix)) }
}

pub fn parse_image(text: &str) -> Result<String, InvalidValue> {
    let fix =
        "write it like registry.example/team/app:1.2 or registry.example/team/app@sha256:DIGEST";
    accept_if(is_image_reference(text), text, "is not an image reference", fix)
}

fn is_image_reference(text: &str) -> bool {
    let (named, digest) = text.split_once('@').map_or((text, None), |(n, d)| (n, Some(d)));
    let (repository, tag) = match named.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
        _ => (named, None),
    };
    let is_registry = |part: &str| {
        !part.is_empty()
            && !part.ends_with(':')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c))
    };
    let is_path = |part: &str| is_word(part, "-_.", 255) && !part.contains(char::is_uppercase);
    let is_tag = |tag: &str| {
        (1..=128).contains(&tag.len())
            && tag.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let is_digest = |digest: &str| {
        let parts = digest.split_once(':');
        parts.is_some_and(|(kind, sum)| is_word(kind, "", 16) && is_word(sum, "", 128))
    };
    let path = match repository.split_once('/') {
        Some((registry, path)) if is_registry(registry) => path,
        _ => repository,
    };
    // A digest alone would otherwise pass as a tag of the repository `sha256`.
    repository != "sha256"
        && path.split('/').all(is_path)
        && tag.is_none_or(is_tag)
        && digest.is_none_or(is_digest)
}
