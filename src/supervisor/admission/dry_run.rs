//! Sends the first round's requests with `dryRun=All`, so that one that can never work refuses the drill.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;

use crate::cluster::effect::Write;
use crate::cluster::objects::ObjectReference;
use crate::cluster::snapshot::Snapshot;
use crate::cluster::{Api, ApiError, ApiRequest, ApiResult, discovery, retry_for};
use crate::common::redact::Redacted;
use crate::common::text::{and_more, join_first};
use crate::config::OnFailure;
use crate::drill::Drill;
use crate::journal::{Direction, FORMAT, LegNumber, RequestAnnotation, RoundPlan};
use crate::supervisor::{RunContext, write};
use crate::targets::{DryRun, DryRunMethod, DryRunRequest};

const CONCURRENT_REQUESTS: usize = 8;
const SHOWN_PROBLEMS: usize = 5;

/// Why the server would refuse the upgrade or its rollback. An error means that it could not be asked.
pub async fn refused_requests(
    context: &RunContext,
    api: &Api,
    snapshot: &Snapshot,
    plan: &RoundPlan,
    retry_limit: Duration,
) -> ApiResult<Vec<String>> {
    let drill: &Drill = &context.drill;
    let Some(target) = &drill.target else { return Ok(Vec::new()) };
    let upgrade = RequestAnnotation {
        format: FORMAT,
        run: "dry-run".to_owned(),
        round: plan.number,
        step: LegNumber::UPGRADE,
        direction: Direction::Upgrade,
        requested_at: context.clock.now(),
        from: plan.from.clone(),
        to: plan.to.clone(),
        ..RequestAnnotation::default()
    };
    let rollback = RequestAnnotation {
        step: upgrade.step.next(),
        direction: Direction::Rollback,
        ..upgrade.clone()
    };
    let mut dry_runs = target.dry_runs(drill, snapshot, plan, [upgrade, rollback]);
    let may_roll_back = drill.rollback.is_some() || drill.on_failure() == OnFailure::Rollback;
    dry_runs.retain(|dry_run| may_roll_back || dry_run.direction == Direction::Upgrade);
    let tries =
        Vec::from_iter(dry_runs.iter().map(|dry_run| find_problem(api, dry_run, retry_limit)));
    let mut answers = stream::iter(tries).buffered(CONCURRENT_REQUESTS);
    let mut problems = Vec::new();
    while let Some(answer) = answers.next().await {
        problems.extend(answer?);
    }
    let more = and_more(problems.len(), SHOWN_PROBLEMS);
    problems.truncate(SHOWN_PROBLEMS);
    problems.extend(more.map(|more| format!("{more} requests would be refused")));
    Ok(problems)
}

async fn find_problem(
    api: &Api,
    dry_run: &DryRun,
    retry_limit: Duration,
) -> ApiResult<Option<String>> {
    let name = match &dry_run.request {
        DryRunRequest::Write(write) => {
            let (source, name) = write.object();
            let kind = source.collection.kind.to_string();
            let namespace = source.collection.namespace.clone().unwrap_or_default();
            ObjectReference { kind, namespace, name: name.to_owned(), ..<_>::default() }.to_string()
        }
        DryRunRequest::Foreign { object, .. } => object.to_string(),
    };
    let leg = if dry_run.direction == Direction::Upgrade { "upgrade" } else { "rollback" };
    let attempt = || async {
        match send(api, &dry_run.request).await {
            Err(ApiError::Status { code, message, .. })
                if is_refusal(&dry_run.request, code, &message) =>
            {
                Ok(Err(message))
            }
            Err(error) if error.is_transient() => Err(error),
            // It says nothing of the real request, such as a namespace that is still to be made.
            Err(_) => Ok(Ok(None)),
            Ok(answer) => Ok(Ok(answer)),
        }
    };
    let refusal = match retry_for(retry_limit, attempt).await {
        Ok(Ok(None)) => return Ok(None),
        Ok(Ok(Some(answer))) => return Ok(describe_lost_change(dry_run, &name, &answer)),
        Ok(Err(message)) => message,
        // The server answers, and cannot reach a webhook that it has to ask.
        Err(ApiError::Status { message, .. }) if message.contains("webhook") => message,
        Err(error) => return Err(error),
    };
    let fix = "correct the upgrade, or what refuses it";
    Ok(Some(format!("the API server would refuse the {leg} of {name} ({refusal}): {fix}")))
}

fn is_refusal(request: &DryRunRequest, code: u16, message: &str) -> bool {
    match request {
        _ if message.contains("does not support dry run") => false,
        DryRunRequest::Write(_) => {
            matches!(code, 400 | 403 | 405 | 413 | 415 | 422)
                || message.contains("denied the request")
        }
        DryRunRequest::Foreign { final_if, unless, .. } => {
            let has_any = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
            has_any(final_if) && !has_any(unless)
        }
    }
}

/// The object as it would be stored, and the server's warnings.
struct DryRunAnswer {
    stored: Value,
    warnings: Vec<Redacted>,
}

fn describe_lost_change(dry_run: &DryRun, name: &str, answer: &DryRunAnswer) -> Option<String> {
    let check_stored = dry_run.check_stored.as_ref()?;
    // `fieldValidation=Strict` would quote the whole object in its refusal.
    let unknown = answer.warnings.iter().filter(|warning| warning.starts_with("unknown field"));
    match join_first(unknown, 3, ", ") {
        fields if fields.is_empty() => check_stored(&answer.stored),
        fields => Some(format!(
            "the API server would drop a part of the upgrade of {name} ({fields}): check its spelling"
        )),
    }
}

/// `None` if the object's kind is not served yet.
async fn send(api: &Api, request: &DryRunRequest) -> ApiResult<Option<DryRunAnswer>> {
    let mut answer = match request {
        DryRunRequest::Write(Write::Delete { .. }) => return Ok(None),
        DryRunRequest::Write(write) => write::send_dry_run(api, write).await?,
        DryRunRequest::Foreign { object, method, body, .. } => {
            let Some(request) = foreign_request(api, object, *method, body).await? else {
                return Ok(None);
            };
            api.open_checked(request.into_dry_run()).await?
        }
    };
    let warnings = answer.warnings();
    let stored = serde_json::from_slice(&answer.read_body().await?);
    let stored = stored.map_err(|error| ApiError::unparsable("the answer", error))?;
    Ok(Some(DryRunAnswer { stored, warnings }))
}

async fn foreign_request(
    api: &Api,
    object: &ObjectReference,
    method: DryRunMethod,
    body: &Value,
) -> ApiResult<Option<ApiRequest>> {
    let kinds = discovery::kinds(api, &object.api_version).await?;
    let Some(kind) = kinds.into_iter().find(|kind| kind.collection.kind == object.kind) else {
        return Ok(None);
    };
    let collection = kind.collection.within(if kind.namespaced { &object.namespace } else { "" });
    Ok(Some(match method {
        DryRunMethod::Create => collection.create(body),
        DryRunMethod::Merge => collection.merge(&object.name, body),
        DryRunMethod::Apply { manager, force } => {
            collection.apply_as(manager, force, &object.name, body)
        }
    }))
}
