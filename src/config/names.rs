//! Names that end up in paths, URLs and requests.

use super::{
    Hop,
    error::{Slip, slip},
    values::{is_digits, quoted},
};

/// Whether `text` is at most `longest` long, has only letters, digits and `inner`, and has a
/// letter or digit at both ends.
pub(super) fn is_word(text: &str, inner: &str, longest: usize) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || inner.contains(c))
}

pub(super) fn is_subdomain(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(char::is_uppercase)
        && text.split('.').all(|part| is_word(part, "-", 253))
}

/// The name of a drill or a probe: safe as a folder's name and as a label's value.
pub(super) fn own_name(text: &str) -> Result<String, Slip> {
    if is_word(text, "-_.", 63) {
        return Ok(text.into());
    }
    Err(slip(
        format!("{} cannot be used as a name", quoted(text)),
        "use up to 63 ASCII letters, digits, `-`, `_` and `.`, with a letter or digit at each end",
    ))
}

/// The name of a namespace or a container.
pub(super) fn dns_label(text: &str) -> Result<String, Slip> {
    let valid = |text: &str| is_word(text, "-", 63) && is_subdomain(text);
    kubernetes_name(text, valid, "use up to 63 lower-case letters, digits and `-`")
}

/// The name of a workload or an operator.
pub(super) fn object_name(text: &str) -> Result<String, Slip> {
    kubernetes_name(text, is_subdomain, "give one name, of lower-case letters, digits, `-` and `.`")
}

fn kubernetes_name(text: &str, valid: fn(&str) -> bool, rule: &str) -> Result<String, Slip> {
    if valid(text) {
        return Ok(text.into());
    }
    let lower = text.to_lowercase();
    let fix = if valid(&lower) { format!("did you mean `{lower}`?") } else { rule.into() };
    Err(slip(format!("{} is not a name that Kubernetes allows", quoted(text)), fix))
}

pub(super) fn cluster_id(text: &str) -> Result<String, Slip> {
    if is_word(text, "-", 63) {
        return Ok(text.to_lowercase());
    }
    Err(slip(
        format!("{} is not a cluster's ID", quoted(text)),
        "use what `kubectl get namespace kube-system -o jsonpath={.metadata.uid}` prints",
    ))
}

/// Does not quote the text: the usual slip is to put the secret itself here.
pub(super) fn variable(text: &str) -> Result<String, Slip> {
    let valid = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if valid {
        return Ok(text.into());
    }
    Err(slip(
        "this is not the name of an environment variable",
        "put the value in a variable, and write only its name here, without `$`",
    ))
}

pub(super) fn image(text: &str) -> Result<String, Slip> {
    if is_image(text) {
        return Ok(text.into());
    }
    Err(slip(
        format!("{} is not an image reference", quoted(text)),
        "write it like registry.example/team/app:1.2 or registry.example/team/app@sha256:DIGEST",
    ))
}

fn is_image(text: &str) -> bool {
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
        digest
            .split_once(':')
            .is_some_and(|(kind, sum)| is_word(kind, "", 16) && is_word(sum, "", 128))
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

pub(super) fn hop(text: &str) -> Result<Hop, Slip> {
    if text.contains(',') {
        let fix = "write a list, like [4.20.2, 4.20.3]";
        return Err(slip(format!("{} is not one release", quoted(text)), fix));
    }
    if text.contains(['/', ':', '@']) {
        return image(text).map(Hop::Image);
    }
    let version = text.strip_prefix(['v', 'V']).unwrap_or(text);
    if semver::Version::parse(version).is_ok() {
        return Ok(Hop::Version(version.into()));
    }
    if version.split_once('.').is_some_and(|(major, minor)| is_digits(major) && is_digits(minor)) {
        return Err(slip(
            format!("{} is a number, not a full version", quoted(text)),
            format!("give all three parts, like `{version}.0`"),
        ));
    }
    Err(slip(
        format!("{} is neither a version nor an image", quoted(text)),
        "write it like 4.20.2 or quay.io/openshift-release-dev/ocp-release:4.20.2-x86_64",
    ))
}
