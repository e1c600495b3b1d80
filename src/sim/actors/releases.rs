//! The releases that exist, and how the version operator decides on a request for one.

use serde_json::{Value, json};

use crate::sim::clock::digest;
use crate::sim::json::ObjectJsonExt;
use crate::sim::setup::Payloads;

pub const FIRST_VERSION: &str = "4.20.1";

#[derive(Clone)]
pub struct Release {
    pub version: String,
    pub image: String,
    /// Whether the update service offers this release.
    offered: bool,
}

impl Release {
    fn offered_version(version: &str) -> Self {
        let image = format!("registry.example/release@sha256:{}", digest(version, 64));
        Self { version: version.into(), image, offered: true }
    }

    pub fn first() -> Self {
        Self::offered_version(FIRST_VERSION)
    }

    pub fn json(&self) -> Value {
        json!({"version": self.version, "image": self.image})
    }
}

/// `Stay` means that the request is valid and changes nothing.
pub enum UpdateDecision {
    Stay,
    Accept(Release),
    Invalid(String),
    Refuse { reason: &'static str, message: String },
}

/// Oldest first.
pub struct ReleaseCatalog(Vec<Release>);

impl ReleaseCatalog {
    pub fn new(targets: &[String]) -> Self {
        let mut releases = Self(vec![Release::first()]);
        for target in targets {
            if target.contains(['/', ':', '@']) {
                releases.release_in_image(target, targets);
            } else if releases.position(&json!({"version": target})).is_none() {
                releases.0.push(Release::offered_version(target));
            }
        }
        releases
    }

    /// Finds a release by its image or, with no image, by its version.
    pub fn position(&self, wanted: &Value) -> Option<usize> {
        fn image_identity(image: &str) -> &str {
            image.rsplit_once('@').map_or(image, |(_, digest)| digest)
        }
        self.0.iter().position(|release| match wanted["image"].text() {
            "" => wanted["version"] == release.version,
            image => image_identity(image) == image_identity(&release.image),
        })
    }

    pub fn updates_from(&self, current: &Release) -> Vec<Release> {
        let later = self.0.iter().skip_while(|release| release.version != current.version).skip(1);
        later.filter(|release| release.offered).cloned().collect()
    }

    /// Returns the release in an image. An unknown image becomes the next free patch release.
    fn release_in_image(&mut self, image: &str, reserved: &[String]) -> Release {
        let known = self.position(&json!({"image": image})).and_then(|index| self.0.get(index));
        if let Some(known) = known {
            return Release { image: image.into(), ..known.clone() };
        }
        let minor = self.0.last().map_or("", |last| minor_version(&last.version));
        let free = |version: &String| {
            !reserved.contains(version) && self.0.iter().all(|other| other.version != *version)
        };
        let newest = self.0.last().and_then(|last| last.version.rsplit('.').next()?.parse().ok());
        let patches = u64::from(newest.unwrap_or(0_u32))..;
        let mut versions = patches.map(|patch| format!("{minor}.{patch}"));
        let version = versions.find(free).unwrap_or_default();
        let release = Release { version, image: image.into(), offered: false };
        self.0.push(release.clone());
        release
    }

    pub fn judge(
        &mut self,
        request: &Value,
        current: &Release,
        history: &[Value],
        payloads: Payloads,
    ) -> UpdateDecision {
        let version = request["version"].text();
        let force = request["force"] == true;
        let offer = self.updates_from(current).into_iter().find(|offer| offer.version == version);
        let release = match (request["image"].text(), offer) {
            ("", Some(offer)) => offer,
            ("", None)
                if version.is_empty()
                    || history.iter().any(|entry| entry["version"] == version) =>
            {
                return UpdateDecision::Stay;
            }
            ("", None) => {
                return UpdateDecision::Invalid(format!(
                    "The cluster version is invalid: spec.desiredUpdate.version: Invalid value: \
                     {version:?}: when image is empty the update must be an available update"
                ));
            }
            (image, _) => self.release_in_image(image, &[]),
        };
        let refuse = |reason, step: &str, failure: &str| {
            let image = &release.image;
            let message = format!("{step} version={version:?} image={image:?} failure={failure}");
            UpdateDecision::Refuse { reason, message }
        };
        let (from, to) = (&current.version, &release.version);
        let verifiable = payloads == Payloads::Signed && release.image.contains("@sha256:");
        let just_left = history.get(1).is_some_and(|previous| previous["version"] == *to);
        let lower = self.position(&release.json()) < self.position(&current.json());

        if to != from && payloads == Payloads::Unreachable && to != FIRST_VERSION {
            let failure = "Unable to download and prepare the update: manifest unknown";
            refuse("RetrievePayload", "Retrieving payload failed", failure)
        } else if to != from && !force && !verifiable {
            let failure = "The update cannot be verified: verification is not possible";
            refuse("RetrievePayload", "Retrieving payload failed", failure)
        } else if !version.is_empty() && version != to {
            let failure = format!(
                "release image version {to} does not match the expected upstream version {version}"
            );
            refuse("VerifyPayloadVersion", "Verifying payload failed", &failure)
        } else if lower && !force && !(just_left && minor_version(to) == minor_version(from)) {
            let failure = format!(
                "Precondition \"ClusterVersionRollback\" failed because of \"LowDesiredVersion\": \
                 {to} is less than the current target {from}"
            );
            refuse("PreconditionChecks", "Preconditions failed for payload loaded", &failure)
        } else if to == from {
            UpdateDecision::Stay
        } else {
            UpdateDecision::Accept(release)
        }
    }
}

fn minor_version(version: &str) -> &str {
    version.match_indices('.').nth(1).and_then(|(dot, _)| version.get(..dot)).unwrap_or(version)
}
