//! Helm's command lines, and what its answers say about the upgrade.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::first_revision;
use super::manifest::Manifest;
use super::numbers::LargeNumber;
use super::secrets::{ReleaseSecret, learn_release_secrets};
use super::settings::HelmSettings;
use crate::cluster::objects::{Collection, RenderedManifests, RenderedUpgrade};
use crate::cluster::snapshot::{Snapshot, Source, SourcePurpose};
use crate::common::text::truncate_to;
use crate::config::DrillSettings;
use crate::journal::{Direction, Round, RoundPlan};
use crate::targets::{ProgramRecords, UpgradePrograms};

/// The first with `--reset-then-reuse-values`.
const OLDEST_HELM: semver::Version = semver::Version::new(3, 14, 0);

fn to_strings<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

/// Helm 4 applies on the server, which refuses to take a field from another manager, such as an autoscaler.
pub fn has_rollback_conflict(round: &Round) -> bool {
    let leg = round.last_request_leg().filter(|_| round.is_going_back());
    let failure = leg.and_then(|leg| leg.program_failure.as_ref());
    let signs = ["conflict occurred while applying", "Apply failed with"];
    failure.is_some_and(|failure| signs.iter().any(|sign| failure.value.contains(sign)))
}

/// The large numbers that the upgrade reuses from the release, and that are no floats in it now.
fn reused_whole_numbers(manifest: &str, dry_run: &Value, values: &Value) -> Vec<LargeNumber> {
    let mut numbers = LargeNumber::find_in_both(values, &dry_run["config"]);
    numbers.retain(|number| !number.is_printed_as_float_in(manifest));
    numbers
}

fn runs_pre_upgrade_hook(release: &Value) -> bool {
    release["hooks"].as_array().into_iter().flatten().any(|hook| {
        let mut events = hook["events"].as_array().into_iter().flatten();
        matches!(hook["kind"].as_str(), Some("Job" | "Pod" | "CustomResourceDefinition"))
            && events.any(|event| event == "pre-upgrade")
    })
}

/// Helm may say what it has pulled before its JSON.
fn parse_answer(answer: &str) -> Result<Value, String> {
    let line = answer.lines().find(|line| line.starts_with('{')).unwrap_or_default();
    serde_json::from_str(line).map_err(|error| format!("cannot read Helm's answer: {error}"))
}

impl HelmSettings {
    pub fn revision_source(&self) -> Source {
        let secrets = Collection::SECRETS
            .within(&self.namespace)
            .labelled(&format!("owner=helm,name={}", self.release));
        let label = "the release's Secrets in {namespace}";
        Source::new::<ReleaseSecret>(SourcePurpose::Progress, secrets, label)
    }

    /// The number and the status of the latest revision.
    pub fn latest_revision<'a>(&self, snapshot: &'a Snapshot) -> Option<(u64, &'a str)> {
        let secrets = snapshot.metadata(&self.revision_source());
        let revisions = secrets.filter_map(|secret| {
            Some((secret.label("version")?.parse().ok()?, secret.label("status")?))
        });
        revisions.max_by_key(|(number, _)| *number)
    }

    fn helm_command<const N: usize>(&self, first: [&str; N]) -> Vec<String> {
        [to_strings(["helm"]), to_strings(first), to_strings(["--namespace", &self.namespace])]
            .concat()
    }

    fn upgrade_command(&self, ours: Vec<String>) -> Vec<String> {
        let mut all = self.helm_command(["upgrade", &self.release, &self.chart]);
        if !self.has_flag("--reset-values") && !self.has_flag("--reuse-values") {
            all.push("--reset-then-reuse-values".to_owned());
        }
        all.extend(self.version.iter().map(|version| format!("--version={version}")));
        all.extend(self.values.iter().map(|file| format!("--values={file}")));
        // The user's flags come last, since the last of two wins.
        [all, self.set_flags.clone(), ours, self.args.clone()].concat()
    }

    fn dry_run_command(&self, flags: Vec<String>) -> Vec<String> {
        [self.upgrade_command(to_strings(["--dry-run=server", "--output=json"])), flags].concat()
    }
}

impl UpgradePrograms for HelmSettings {
    fn executables(&self) -> Vec<(&'static str, &str)> {
        vec![("upgrade.helm", "helm")]
    }

    fn leg_command_line(
        &self,
        direction: Direction,
        settings: &DrillSettings,
        plan: &RoundPlan,
    ) -> Option<Vec<String>> {
        let timeout = format!("--timeout={}s", settings.upgrade.timeout.as_secs().max(1));
        if direction == Direction::Upgrade {
            return Some(self.upgrade_command(vec![timeout]));
        }
        let revision = first_revision(plan)?.to_string();
        // With a limit, repeated attempts would push that revision out of the history.
        let mut all =
            self.helm_command(["rollback", &self.release, &revision, "--history-max=0", &timeout]);
        let shared = ["--no-hooks", "--force-conflicts"];
        all.extend(self.args.iter().filter(|flag| shared.contains(&flag.as_str())).cloned());
        Some(all)
    }

    fn undo_retry_flags(&self, round: &Round) -> Vec<String> {
        Vec::from_iter(has_rollback_conflict(round).then(|| "--force-conflicts".to_owned()))
    }

    fn display_name(&self, direction: Direction) -> String {
        if direction == Direction::Upgrade { "helm upgrade" } else { "helm rollback" }.to_owned()
    }

    fn stop_grace(&self) -> Duration {
        Duration::from_secs(15)
    }

    /// A rollback hook that fails is what the drill is there to find.
    fn requires_first_undo_to_work(&self) -> bool {
        true
    }

    fn cluster_records(&self) -> Option<&dyn ProgramRecords> {
        Some(self)
    }

    fn sources_for_redaction(&self) -> Vec<Source> {
        // The Secrets that charts have made in the namespace may have been changed since.
        let secrets = Collection::SECRETS.within(&self.namespace);
        let made_by_helm = secrets.labelled("app.kubernetes.io/managed-by=Helm");
        let label = "the charts' Secrets in {namespace}";
        let of_charts =
            Source::new::<ReleaseSecret>(SourcePurpose::Explanation, made_by_helm, label);
        vec![self.revision_source(), of_charts]
    }

    fn learn_secrets_from_files(&self, folder: &Path) {
        self.learn_values_file_secrets(folder);
    }

    /// Only a release with large numbers among its values needs the last two queries.
    fn next_command(&self, answers: &[String]) -> Option<Vec<String>> {
        match answers {
            [] => Some(to_strings(["helm", "version", "--short"])),
            [_] => Some(self.helm_command(["get", "metadata", &self.release, "--output=json"])),
            [_, _] => Some(self.helm_command(["get", "manifest", &self.release])),
            [_, _, _] => Some(self.dry_run_command(Vec::new())),
            [_, _, manifest, dry_run] => {
                let dry_run = parse_answer(dry_run).ok()?;
                let has_any =
                    !reused_whole_numbers(manifest, &dry_run, &dry_run["config"]).is_empty();
                has_any
                    .then(|| self.helm_command(["get", "values", &self.release, "--output=json"]))
            }
            [_, _, manifest, dry_run, values] => {
                let dry_run = parse_answer(dry_run).ok()?;
                let numbers = reused_whole_numbers(manifest, &dry_run, &parse_answer(values).ok()?);
                let flags = Vec::from_iter(numbers.iter().filter_map(LargeNumber::set_flag));
                (!flags.is_empty()).then(|| self.dry_run_command(flags))
            }
            _ => None,
        }
    }

    fn render(&self, answers: Vec<Result<String, String>>) -> Result<RenderedUpgrade, String> {
        let Self { release, namespace, .. } = self;
        let has_values = answers.len() > 4;
        let mut answers = answers.into_iter();
        let mut next = |what: &str, fix: &str| {
            let answer = answers.next().unwrap_or_else(|| Err("was not run".to_owned()));
            answer.map_err(|why| format!("{what} {why}: {fix}"))
        };
        let version = next("helm version", "check your Helm")?;
        let number = semver::Version::parse(version.trim().trim_start_matches('v'));
        if number.is_ok_and(|number| number < OLDEST_HELM) {
            let version = truncate_to(version.trim(), 40);
            return Err(format!(
                "Helm {version} cannot keep the release's values: install {OLDEST_HELM} or later"
            ));
        }
        let current = parse_answer(&next("helm get metadata", "check `release` and `namespace`")?)?;
        let text = |value: &Value| truncate_to(value.as_str().unwrap_or_default(), 100);
        if current["status"] != "deployed" {
            let status = text(&current["status"]);
            let fix = format!("see `helm history {release} -n {namespace}`, and roll it back");
            return Err(format!("release {release} is {status}, and not deployed: {fix}"));
        }
        let manifest = next("helm get manifest", "check the release")?;
        let dry_run = "a dry run of helm upgrade";
        let fix = "fix the chart or its values";
        let mut upgraded = parse_answer(&next(dry_run, fix)?)?;
        learn_release_secrets(|field| upgraded[field].clone());
        let mut numbers = Vec::new();
        if has_values {
            // A release that was given no values prints `null`.
            let values =
                parse_answer(&next("helm get values", "check the release")?).unwrap_or_default();
            numbers = reused_whole_numbers(&manifest, &upgraded, &values);
        }
        let flags = Vec::from_iter(numbers.iter().filter_map(LargeNumber::set_flag));
        if !flags.is_empty() {
            upgraded = parse_answer(&next(dry_run, fix)?)?;
        }
        let new_manifest = upgraded["manifest"].as_str().unwrap_or_default();
        let is_spoiled = |number: &&LargeNumber| {
            number.set_flag().is_none() && number.is_printed_as_float_in(new_manifest)
        };
        if let Some(number) = numbers.iter().find(is_spoiled) {
            let path = truncate_to(&number.path, 100);
            return Err(format!(
                "Helm would reuse the release's value {path} as a float, and print it with an exponent: \
                 give it, and the rest of any list that it is in, by --set in `args`"
            ));
        }
        let before = Manifest::parse(&manifest)?;
        let after = Manifest::parse(new_manifest)?;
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
            workloads: before.workload_changes(&after, namespace),
            specs: before.spec_changes(&after, namespace),
            flags,
            manifests: Arc::new(RenderedManifests {
                new: new_manifest.to_owned(),
                old: manifest,
                // On its first server-side apply, Helm first takes over the fields of its patches.
                is_server_side: upgraded["apply_method"] == "ssa"
                    && current["applyMethod"] == "ssa",
                runs_hook_first: runs_pre_upgrade_hook(&upgraded),
            }),
        })
    }
}
