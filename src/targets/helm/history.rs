//! Keeps a release's history fit for Helm after one of our calls of Helm did not finish.
//!
//! A rollback removes what the latest revision has and the wanted one lacks. A rollback that fails leaves a
//! revision with the old manifest, so the next one would remove nothing. Deleting that revision is no cure:
//! Helm before 4.2 refuses a rollback over an object that exists and that the latest revision lacks. So the
//! revision stays, and is told what is still there of the upgrade.

use serde_json::Value;

use super::first_revision;
use super::leftovers::would_stay_upgraded;
use super::manifest::{Manifest, ObjectsById, has_keep_policy, object_reference};
use super::programs::has_rollback_conflict;
use super::revision::Revision;
use super::settings::HelmSettings;
use super::state::highest_own_revision;
use crate::cluster::effect::Write;
use crate::cluster::objects::{Collection, ObjectReference};
use crate::common::text::join_first;
use crate::journal::{CheckId, CheckResult, Event, LegNumber, ProgramOutcome, Round, Verdict};
use crate::targets::{ProgramRecords, RecordWrites, RecordsAsRead};

fn clean_release_check_id() -> CheckId {
    CheckId::Named("releaseLeftClean".to_owned())
}

fn clean_release_event(verdict: Verdict, message: &str) -> Event {
    let name = "[upheaval] Helm leaves nothing pending and nothing behind";
    Event::Checked(CheckResult::new(clean_release_check_id(), name, verdict, message))
}

fn describe_objects(objects: &[&Value]) -> String {
    join_first(objects.iter().map(|object| object_reference(object, "")), 10, ", ")
}

fn last_program_outcome(round: &Round) -> Option<ProgramOutcome> {
    round.last_request_leg()?.program.as_ref()?.outcome()
}

/// The revision that the round began from, and those that its calls of Helm have made.
struct RoundRevisions<'a> {
    helm: &'a HelmSettings,
    first: Option<Revision<'a>>,
    /// The upgrade comes first, and the tries of the rollback follow.
    own: Vec<Revision<'a>>,
    /// Whether a rollback that succeeded and a second upgrade are among them.
    has_retry: bool,
}

/// The objects of the release before the upgrade, and after it.
#[derive(Default)]
struct OldAndNewManifests {
    old: ObjectsById,
    new: ObjectsById,
}

impl<'a> RoundRevisions<'a> {
    fn new(helm: &'a HelmSettings, records: &'a [Value], round: &Round) -> Result<Self, String> {
        let number = first_revision(&round.plan).unwrap_or_default();
        let mut own = Vec::from_iter(records.iter().filter_map(Revision::from_secret));
        let first = own.iter().find(|revision| revision.number == number).copied();
        own.retain(|revision| revision.number > number);
        own.sort_by_key(|revision| revision.number);
        match own.last().filter(|latest| latest.number > highest_own_revision(round)) {
            Some(latest) => Err(format!("someone else made revision {}", latest.number)),
            None => {
                let has_retry =
                    round.last_request().is_some_and(|request| request.step >= LegNumber::RETRY);
                Ok(Self { helm, first, own, has_retry })
            }
        }
    }

    fn manifests(&self) -> Result<OldAndNewManifests, String> {
        let objects = |revision: Revision| -> Result<_, String> {
            let text: String = revision.unpack()?.field("manifest");
            Ok(Manifest::parse(&text)?.into_objects(&self.helm.namespace))
        };
        let Some(&upgrade) = self.own.first() else { return Ok(OldAndNewManifests::default()) };
        let first = self.first.ok_or("the revision that the round began from is gone")?;
        Ok(OldAndNewManifests { old: objects(first)?, new: objects(upgrade)? })
    }

    fn live_object<'b>(&self, read: &'b RecordsAsRead, object: &Value) -> Option<&'b Value> {
        let wanted = object_reference(object, &self.helm.namespace);
        let (_, live) = read.objects.iter().find(|(found, _)| *found == wanted)?;
        live["metadata"]["deletionTimestamp"].is_null().then_some(live)
    }

    /// Each object that the upgrade added, if the release still has it and it is `wanted` as it is now.
    fn added_objects<'b>(
        &self,
        manifests: &'b OldAndNewManifests,
        read: &RecordsAsRead,
        wanted: fn(&Value) -> bool,
    ) -> Vec<&'b Value> {
        let added = manifests.new.iter().filter(|(id, _)| !manifests.old.contains_key(*id));
        let counts = |live: &Value| {
            let annotations = &live["metadata"]["annotations"];
            annotations["meta.helm.sh/release-name"] == self.helm.release
                && annotations["meta.helm.sh/release-namespace"] == self.helm.namespace
                && wanted(live)
        };
        let objects = added.map(|(_, object)| object);
        objects.filter(|object| self.live_object(read, object).is_some_and(counts)).collect()
    }

    /// Helm never reads a failed rollback again once a later revision exists.
    fn failed_rollback_deletions(&self) -> Vec<Write> {
        let [_upgrade, failed @ .., _latest] = &self.own[..] else { return Vec::new() };
        let delete = |revision: &Revision| Write::Delete {
            source: self.helm.revision_source(),
            name: revision.metadata_field("name"),
            uid: revision.metadata_field("uid"),
        };
        failed.iter().filter(|_| !self.has_retry).map(delete).collect()
    }

    /// A revision that is left pending makes Helm refuse every later upgrade.
    fn review_pending_revision(&self, round: &Round) -> Result<RecordWrites, String> {
        let pending = self.own.last().filter(|latest| latest.status.starts_with("pending-"));
        let Some(&pending) = pending else {
            let events = vec![clean_release_event(Verdict::Pass, "no revision is left pending")];
            return Ok(RecordWrites { events, ..RecordWrites::default() });
        };
        let left = format!("Helm left revision {} {}", pending.number, pending.status);
        if last_program_outcome(round) == Some(ProgramOutcome::Lost) {
            return Err(format!("{left}, and may still be running"));
        }
        let mut contents = pending.unpack()?;
        contents.set_failed(&format!("Helm ended while this was {}", pending.status));
        let message = format!("{left}. upheaval marked it failed, so that `helm upgrade` works");
        Ok(RecordWrites {
            write: Some(pending.secret_patch(self.helm, &contents, "failed")?),
            events: vec![clean_release_event(Verdict::Pass, &message), Event::Noted { message }],
            pruning: Vec::new(),
        })
    }

    fn check_rollback_leftovers(&self, read: &RecordsAsRead) -> Result<RecordWrites, String> {
        let manifests = self.manifests()?;
        let left =
            describe_objects(&self.added_objects(&manifests, read, |live| !has_keep_policy(live)));
        let kept = describe_objects(&self.added_objects(&manifests, read, has_keep_policy));
        let mut events = vec![if left.is_empty() {
            clean_release_event(Verdict::Pass, "the rollback removed what the upgrade had added")
        } else {
            let message = format!("helm rollback left what the upgrade added: delete {left}");
            clean_release_event(Verdict::Fail, &message)
        }];
        if !kept.is_empty() {
            let message =
                format!("Helm keeps what the upgrade added with `resource-policy: keep`: {kept}");
            events.push(Event::Noted { message });
        }
        Ok(RecordWrites { write: None, events, pruning: self.failed_rollback_deletions() })
    }
}

impl ProgramRecords for HelmSettings {
    fn record_collection(&self) -> Collection {
        self.revision_source().collection
    }

    fn to_read(&self, records: &[Value], round: &Round) -> Result<Vec<ObjectReference>, String> {
        if round.rollback().is_none() {
            return Ok(Vec::new());
        }
        let OldAndNewManifests { old, new } =
            RoundRevisions::new(self, records, round)?.manifests()?;
        let is_back = last_program_outcome(round) == Some(ProgramOutcome::Succeeded);
        let wanted = new.iter().filter(|(id, object)| match old.get(*id) {
            Some(before) => !is_back && before != *object,
            None => true,
        });
        Ok(wanted.map(|(_, object)| object_reference(object, &self.namespace)).collect())
    }

    fn before_retry(&self, read: &RecordsAsRead, round: &Round) -> Result<RecordWrites, String> {
        let history = RoundRevisions::new(self, &read.records, round)?;
        let failed = match history.own[..] {
            [_upgrade, .., latest] if matches!(latest.status, "failed" | "pending-rollback") => {
                latest
            }
            _ => return Ok(RecordWrites::default()),
        };
        let manifests = history.manifests()?;
        let mut contents = failed.unpack()?;
        let added = history.added_objects(&manifests, read, |live| !has_keep_policy(live));
        let mut left = added.clone();
        let mut listed = Vec::new();
        // Server-side apply removes a field by its owner, and needs no manifest for that.
        let patches = !contents.is_applied_server_side();
        for (id, old) in &manifests.old {
            let upgraded = manifests.new.get(id).filter(|new| {
                let live = history.live_object(read, new);
                patches && live.is_some_and(|live| would_stay_upgraded(old, new, live))
            });
            left.extend(upgraded);
            listed.push(upgraded.unwrap_or(old));
        }
        let mut plan = RecordWrites {
            pruning: history.failed_rollback_deletions(),
            ..RecordWrites::default()
        };
        let unrecorded = |help: &str| CheckResult::help_failure_if_unrecorded(help, &round.checks);
        if has_rollback_conflict(round) {
            let help = "helm rollback conflicts with another field manager, so upheaval adds --force-conflicts";
            plan.events.extend(unrecorded(help).map(Event::Checked));
        }
        if !left.is_empty() {
            contents.set_manifest(listed.into_iter().chain(added));
            plan.write = Some(failed.secret_patch(self, &contents, failed.status)?);
            let help = format!(
                "helm rollback did not finish, and a second one alone would leave what the upgrade did to {}, \
                 so upheaval lists that in the unfinished revision for Helm to undo",
                describe_objects(&left)
            );
            plan.events.extend(unrecorded(&help).map(Event::Checked));
        }
        Ok(plan)
    }

    fn review_leftovers(
        &self,
        read: &RecordsAsRead,
        round: &Round,
    ) -> Result<RecordWrites, String> {
        let history = RoundRevisions::new(self, &read.records, round)?;
        if round.is_going_back() && last_program_outcome(round) == Some(ProgramOutcome::Succeeded) {
            history.check_rollback_leftovers(read)
        } else {
            history.review_pending_revision(round)
        }
    }

    fn review_failed(&self, why: &str) -> Event {
        let Self { release, namespace, .. } = self;
        let message = format!(
            "release {release} may be left pending, or with objects of the upgrade ({why}): \
             see `helm history {release} -n {namespace}`"
        );
        clean_release_event(Verdict::Inconclusive, &message)
    }

    fn is_reviewed(&self, round: &Round) -> bool {
        round.checks_of_leg.contains(&clean_release_check_id())
    }
}
