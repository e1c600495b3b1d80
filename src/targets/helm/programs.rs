//! Helm's command lines, and what its answers say about the upgrade.

use std::time::Duration;

use serde_json::Value;

use super::manifest::Manifest;
use super::settings::HelmSettings;
use crate::config::DrillSettings;
use crate::effect::Write;
use crate::objects::{Collection, Metadata, MetadataOnly, RenderedUpgrade};
use crate::snapshot::{Snapshot, Source, SourcePurpose};
use crate::state::{Direction, RoundPlan};
use crate::targets::programs::UpgradePrograms;
use crate::text::truncate_to;

/// The first with `--reset-then-reuse-values`.
const OLDEST_HELM: semver::Version = semver::Version::new(3, 14, 0);

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

/// The revision that the round began from.
pub fn first_revision(plan: &RoundPlan) -> Option<u64> {
    plan.earlier.as_ref()?.as_u64()
}

/// Helm may say what it has pulled before its JSON.
fn json(answer: &str) -> Result<Value, String> {
    let line = answer.lines().find(|line| line.starts_with('{')).unwrap_or_default();
    serde_json::from_str(line).map_err(|error| format!("cannot read Helm's answer: {error}"))
}

impl HelmSettings {
    pub fn revisions(&self) -> Source {
        let secrets = Collection::SECRETS
            .within(&self.namespace)
            .labelled(&format!("owner=helm,name={}", self.release));
        Source::new::<MetadataOnly>(
            SourcePurpose::Progress,
            secrets,
            "the release's Secrets in {namespace}",
        )
    }

    /// The number, the status and the Secret of the latest revision.
    pub fn latest<'a>(&self, snapshot: &'a Snapshot) -> Option<(u64, &'a str, &'a Metadata)> {
        let secrets = snapshot.metadata(&self.revisions());
        let revisions = secrets
            .filter_map(|it| Some((it.label("version")?.parse().ok()?, it.label("status")?, it)));
        revisions.max_by_key(|(number, ..)| *number)
    }
    fn command<const N: usize>(&self, first: [&str; N]) -> Vec<String> {
        [words(["helm"]), words(first), words(["--namespace", &self.namespace])].concat()
    }

    fn upgrade(&self, ours: Vec<String>) -> Vec<String> {
        let mut all = self.command(["upgrade", &self.release, &self.chart]);
        if !self.has_flag("--reset-values") && !self.has_flag("--reuse-values") {
            all.push("--reset-then-reuse-values".to_owned());
        }
        all.extend(self.version.iter().map(|version| format!("--version={version}")));
        all.extend(self.values.iter().map(|file| format!("--values={file}")));
        // The user's flags come last, since the last of two wins.
        [all, self.set_flags.clone(), ours, self.args.clone()].concat()
    }
}

impl UpgradePrograms for HelmSettings {
    fn executables(&self) -> Vec<(&'static str, &str)> {
        vec![("upgrade.helm", "helm")]
    }

    fn arguments(
        &self,
        direction: Direction,
        settings: &DrillSettings,
        plan: &RoundPlan,
    ) -> Option<Vec<String>> {
        let timeout = format!("--timeout={}s", settings.upgrade.timeout.as_secs().max(1));
        if direction == Direction::Upgrade {
            return Some(self.upgrade(vec![timeout]));
        }
        let revision = first_revision(plan)?.to_string();
        // With a limit, repeated attempts would push that revision out of the history.
        let mut all =
            self.command(["rollback", &self.release, &revision, "--history-max=0", &timeout]);
        let shared = ["--no-hooks", "--force-conflicts"];
        all.extend(self.args.iter().filter(|it| shared.contains(&it.as_str())).cloned());
        Some(all)
    }

    fn name(&self, direction: Direction) -> String {
        if direction == Direction::Upgrade { "helm upgrade" } else { "helm rollback" }.to_owned()
    }

    fn stop_grace(&self) -> Duration {
        Duration::from_secs(15)
    }

    /// A rollback hook that fails is what the drill is there to find.
    fn undo_must_work_at_once(&self) -> bool {
        true
    }

    fn undo_records(&self) -> Option<Source> {
        Some(self.revisions())
    }

    /// Helm removes what the latest revision has and the wanted one lacks. After a rollback that did not
    /// finish, both have the same manifest, and all that the upgrade added would stay.
    fn clear_failed_undo(&self, fresh: &Snapshot, plan: &RoundPlan) -> Option<Write> {
        let (revision, status, Metadata { name, uid, .. }) = self.latest(fresh)?;
        let is_a_rollback = revision > first_revision(plan)?.saturating_add(1);
        (is_a_rollback && matches!(status, "failed" | "pending-rollback")).then(|| Write::Delete {
            source: self.revisions(),
            name: name.clone(),
            uid: uid.clone(),
        })
    }

    fn queries(&self) -> Vec<Vec<String>> {
        vec![
            words(["helm", "version", "--short"]),
            self.command(["get", "metadata", &self.release, "--output=json"]),
            self.command(["get", "manifest", &self.release]),
            self.upgrade(words(["--dry-run=server", "--output=json"])),
        ]
    }

    fn render(&self, answers: Vec<Result<String, String>>) -> Result<RenderedUpgrade, String> {
        let (Self { release, namespace, .. }, mut answers) = (self, answers.into_iter());
        let mut next = |what: &str, fix: &str| {
            let answer = answers.next().unwrap_or_else(|| Err("was not run".to_owned()));
            answer.map_err(|why| format!("{what} {why}: {fix}"))
        };
        let version = next("helm version", "check your Helm")?;
        let number = semver::Version::parse(version.trim().trim_start_matches('v'));
        if number.is_ok_and(|it| it < OLDEST_HELM) {
            let version = truncate_to(version.trim(), 40);
            return Err(format!(
                "Helm {version} cannot keep the release's values: install {OLDEST_HELM} or later"
            ));
        }
        let current = json(&next("helm get metadata", "check `release` and `namespace`")?)?;
        let text = |value: &Value| truncate_to(value.as_str().unwrap_or_default(), 100);
        if current["status"] != "deployed" {
            let (status, fix) = (
                text(&current["status"]),
                format!("see `helm history {release} -n {namespace}`, and roll it back"),
            );
            return Err(format!("release {release} is {status}, and not deployed: {fix}"));
        }
        let before = Manifest::parse(&next("helm get manifest", "check the release")?)?;
        let upgraded = json(&next("a dry run of helm upgrade", "fix the chart or its values")?)?;
        let after = Manifest::parse(upgraded["manifest"].as_str().unwrap_or_default())?;
        if before == after {
            return Err(format!(
                "the upgrade changes nothing in release {release}: give another chart, version or values"
            ));
        }
        let revision =
            current["revision"].as_u64().ok_or("Helm gave no revision for the release")?;
        let chart = &upgraded["chart"]["metadata"];
        Ok(RenderedUpgrade {
            revision,
            from: format!(
                "{}-{} (revision {revision})",
                text(&current["chart"]),
                text(&current["version"])
            ),
            to: format!("{}-{}", text(&chart["name"]), text(&chart["version"])),
            workloads: before.changes(&after, namespace),
            removed: before.names().difference(&after.names()).cloned().collect(),
        })
    }
}
