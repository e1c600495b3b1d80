//! The record of a patch is the name of its field manager. Some operators copy their resource's
//! annotations to their pods, and none copies `managedFields`. The name is part of the stored format:
//!
//! `upheaval:RUN:ROUND:STEP:MILLIS:RESOURCE_VERSION:GENERATION:WHY[:UPDATED:TOTAL:FLAGS]`

use jiff::Timestamp;
use serde_json::{Value, json};

use super::owners::our_fields;
use super::{PatchedObject, is_ours};
use crate::cluster::objects::{FIELD_MANAGER, parse_resource_version};
use crate::journal::{
    CheckId, CheckResult, Direction, FORMAT, LegNumber, PlannedLeg, Progress, RequestAnnotation,
    RollbackDetails, Round, TargetState, Verdict,
};

/// The server drops a manager that owns nothing, as after a patch that only removes fields, or once
/// others have taken its fields over. So ours also claims this annotation, which is never set.
const PLACEHOLDER: &str = "f:upheaval.dev/record";

const UPGRADE: &str = "upgrade";
const WITHDRAWAL: &str = "withdrawal";
/// Flags of a rollback: the upgrade had completed, and a check had failed.
const COMPLETED: char = 'c';
const FAILED: char = 'f';

/// The API allows 128 characters. This fits while the round and the generation have at most 10 digits.
fn encode_record(object: &PatchedObject, request: &RequestAnnotation) -> String {
    let RequestAnnotation { run, round, step, requested_at, .. } = request;
    let based_on = parse_resource_version(&object.metadata.resource_version).unwrap_or(0);
    let why = match &request.rollback {
        None if request.direction == Direction::Upgrade => UPGRADE.to_owned(),
        None => WITHDRAWAL.to_owned(),
        Some(rollback) => {
            let progress = rollback.progress.map(|at| format!("{}:{}", at.updated, at.total));
            let completed = rollback.after_completion.then_some(COMPLETED);
            let failed = (!rollback.failures.is_empty()).then_some(FAILED);
            format!(
                "{}:{}:{}",
                json!(rollback.cause).as_str().unwrap_or_default(),
                progress.as_deref().unwrap_or(":"),
                String::from_iter(completed.into_iter().chain(failed))
            )
        }
    };
    let millis = requested_at.as_millisecond();
    let generation = object.metadata.generation;
    format!("{FIELD_MANAGER}:{run}:{round}:{}:{millis}:{based_on}:{generation}:{why}", json!(step))
}

/// The object's `managedFields`, with one entry of ours that is named after `request`. It takes the
/// place of our earlier ones, as the server merges the oldest managers once there are ten.
pub fn managed_fields_with_record(
    object: &PatchedObject,
    api_version: &str,
    request: &RequestAnnotation,
) -> Value {
    let mut fields = our_fields(object.managed_fields());
    json_patch::merge(&mut fields, &json!({"f:metadata": {"f:annotations": {PLACEHOLDER: {}}}}));
    let ours = json!({
        "manager": encode_record(object, request), "operation": "Update", "apiVersion": api_version,
        "time": format!("{:.0}", request.requested_at), "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    let others = object.managed_fields().iter().filter(|entry| !is_ours(entry));
    others.cloned().chain([ours]).collect()
}

pub fn our_manager_name(patch: &Value) -> Option<&str> {
    let entries = patch["metadata"]["managedFields"].as_array()?;
    entries.iter().find(|entry| is_ours(entry))?["manager"].as_str()
}

/// Our latest request on the object. Format 2 had it in an annotation.
pub fn stored_request(object: &PatchedObject) -> Option<RequestAnnotation> {
    let named = our_manager_name(&object.json).and_then(|name| parse_manager_name(name, object));
    named.or_else(|| RequestAnnotation::from_object(&object.metadata))
}

fn parse_manager_name(name: &str, object: &PatchedObject) -> Option<RequestAnnotation> {
    let parts = Vec::from_iter(name.split(':'));
    let [_, run, round, step, millis, based_on, generation, ref why @ ..] = parts[..] else {
        return None;
    };
    let (direction, rollback) = match *why {
        [UPGRADE] => (Direction::Upgrade, None),
        [WITHDRAWAL] => (Direction::Withdrawal, None),
        [cause, updated, total, flags] => {
            let counts = updated.parse().ok().zip(total.parse().ok());
            let details = RollbackDetails {
                cause: serde_json::from_value(cause.into()).ok()?,
                progress: counts.map(|(updated, total)| Progress { updated, total }),
                after_completion: flags.contains(COMPLETED),
                failures: Vec::from_iter(flags.contains(FAILED).then(placeholder_failed_check)),
            };
            (Direction::Rollback, Some(details))
        }
        _ => return None,
    };
    let generation: i64 = generation.parse().ok()?;
    Some(RequestAnnotation {
        format: FORMAT,
        run: run.to_owned(),
        round: round.parse().ok()?,
        step: serde_json::from_str(step).ok()?,
        direction,
        requested_at: Timestamp::from_millisecond(millis.parse().ok()?).ok()?,
        object_uid: object.metadata.uid.clone(),
        based_on: based_on.to_owned(),
        // Not every kind has a generation, and labels do not move it.
        generation: (object.metadata.generation > generation).then_some(generation),
        rollback,
        refusal: (direction == Direction::Withdrawal)
            .then(|| "the cluster did not accept the patch".to_owned()),
        ..RequestAnnotation::default()
    })
}

/// A rollback waits for no checkpoint, so its record may be all that a successor knows of a failure.
fn placeholder_failed_check() -> CheckResult {
    CheckResult::new(
        CheckId::Named("failedBeforeRollback".to_owned()),
        "[upheaval] No check fails before the rollback",
        Verdict::Fail,
        "a check had failed when the rollback was requested, and that process ended before it could \
         store which: see its log",
    )
}

pub fn has_failed_check(round: &Round) -> bool {
    round.checks.iter().any(|check| check.result == Verdict::Fail)
}

/// The record of the rollback that is due, for a server that stores no field managers.
pub fn due_rollback_request(round: &Round, now: Timestamp) -> Option<RequestAnnotation> {
    let leg = round.last_request_leg()?;
    let details = RollbackDetails {
        cause: leg.rollback_due.as_ref()?.value,
        progress: round.progress.last().map(|progress| progress.value),
        after_completion: leg.reached().is_some(),
        failures: Vec::new(),
    };
    Some(RequestAnnotation {
        step: leg.request.step.next(),
        direction: Direction::Rollback,
        requested_at: now,
        generation: None,
        target_state: TargetState::default(),
        rollback: Some(details),
        ..leg.request.clone()
    })
}

/// The same for the retry, once the rollback has been judged.
pub fn due_retry_request(round: &Round, now: Timestamp) -> Option<RequestAnnotation> {
    let upgrade = &round.request_legs().next()?.request;
    let is_due = round.checks_ended && round.next_planned_leg() == Some(PlannedLeg::Retry);
    is_due.then(|| RequestAnnotation {
        step: LegNumber::RETRY,
        requested_at: now,
        generation: None,
        ..upgrade.clone()
    })
}
