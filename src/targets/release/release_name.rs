//! A release as the drill file names it.

use crate::config::{
    InvalidValue, invalid, is_digits, parse_image, pattern_schema, quoted, text_value,
};
use crate::journal::Release;
use crate::platforms::openshift::ClusterVersion;

#[derive(Debug, Clone, PartialEq, Eq, strum::Display)]
pub enum ReleaseName {
    /// Without a leading `v`.
    #[strum(transparent)]
    Version(String),
    #[strum(transparent)]
    Image(String),
}

const PATTERN: &str = r"[vV]?[0-9]+\.[0-9]+\.[0-9]+([-+]\S+)?|[^\s,]+[/:@][^\s,]+";

text_value!(ReleaseText: ReleaseName, parse, ToString::to_string, pattern_schema(PATTERN));

fn parse(text: &str) -> Result<ReleaseName, InvalidValue> {
    let version = text.strip_prefix(['v', 'V']).unwrap_or(text);
    let (cause, fix) = if text.contains(',') {
        ("is not one release", "write a list, like [4.20.2, 4.20.3]".to_owned())
    } else if text.contains(['/', ':', '@']) {
        return parse_image(text).map(ReleaseName::Image);
    } else if semver::Version::parse(version).is_ok() {
        return Ok(ReleaseName::Version(version.into()));
    } else if version.split_once('.').is_some_and(|(x, y)| is_digits(x) && is_digits(y)) {
        ("is a number, not a full version", format!("give all three parts, like `{version}.0`"))
    } else {
        let fix = "write it like 4.20.2 or quay.io/openshift-release-dev/ocp-release:4.20.2-x86_64";
        ("is neither a version nor an image", fix.to_owned())
    };
    Err(invalid(format!("{} {cause}", quoted(text)), fix))
}

impl ReleaseName {
    /// The release, with whatever the cluster already knows of it.
    pub fn resolve(&self, ClusterVersion { status, .. }: &ClusterVersion) -> Release {
        let mut offered = status.available_updates.iter();
        match self {
            Self::Version(version) => {
                let known = offered.find(|update| update.version == *version).cloned();
                known.unwrap_or_else(|| Release::named(version))
            }
            Self::Image(image) => {
                let wanted = Release { version: String::new(), image: image.clone() };
                let mut known = offered.chain(status.history.iter().map(|entry| &entry.release));
                // Only a digest is matched, since a tag may have moved since the cluster saw it.
                let same =
                    known.find(|release| wanted.digest().is_some() && release.same_as(&wanted));
                let version = same.map(|release| release.version.clone()).unwrap_or_default();
                Release { version, ..wanted }
            }
        }
    }
}
