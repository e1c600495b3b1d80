//! Runs the target's read-only programs, which say what its upgrade will do.

use std::time::Duration;

use futures::{StreamExt, stream};
use http::Method;
use serde_json::{Value, json};

use super::program::ProgramOutput;
use super::session::Session;
use super::{RunContext, helper_program};
use crate::cluster::objects::{RenderedUpgrade, SpecChange, WorkloadId};
use crate::cluster::{Api, ApiRequest, retry_for};

/// It may have to download a chart.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// For how long a dry run is repeated while the API does not answer.
const DRY_RUN_RETRY_LIMIT: Duration = Duration::from_secs(10);
const STRATEGIC_MERGE: &str = "application/strategic-merge-patch+json";
const DRY_RUNS_AT_ONCE: usize = 8;

/// `None` for a target that has no such programs.
pub async fn render_upgrade(
    context: &RunContext,
    round: u64,
) -> Option<Result<RenderedUpgrade, String>> {
    let programs =
        context.drill.upgrade_programs().filter(|programs| programs.next_command(&[]).is_some())?;
    programs.learn_secrets_from_files(&context.drill.folder);
    let mut answers = Vec::new();
    let mut failure = None;
    while let Some(arguments) = programs.next_command(&answers).filter(|_| failure.is_none()) {
        let mut invocation = context.invocation(&arguments, round);
        invocation.output = ProgramOutput::keeping_stdout();
        match helper_program::invoke(context, invocation, QUERY_TIMEOUT).await {
            Ok(answer) => answers.push(String::from_utf8_lossy(&answer).into_owned()),
            Err(end) => failure = Some(Err(end.detail)),
        }
    }
    let answers = answers.into_iter().map(Ok).chain(failure).collect();
    let mut rendered = programs.render(answers);
    if let Ok(upgrade) = &mut rendered {
        let api = Api::new(context.world.api());
        let dry_runs =
            upgrade.specs.iter_mut().map(|(id, specs)| add_stored_templates(&api, id, specs));
        stream::iter(Vec::from_iter(dry_runs)).buffered(DRY_RUNS_AT_ONCE).count().await;
    }
    Some(rendered)
}

/// Two spellings, such as `1000m` and `1`, may be one template to the server, and make no new pod.
/// If it refuses the dry runs, the text of the manifests decides.
async fn add_stored_templates(api: &Api, id: &WorkloadId, specs: &mut SpecChange) {
    if specs.old["template"] != specs.new["template"]
        && let Some(old) = template_as_stored(api, id, &specs.old["template"]).await
        && let Some(new) = template_as_stored(api, id, &specs.new["template"]).await
    {
        specs.stored_templates = Some((old, new));
    }
}

async fn template_as_stored(api: &Api, id: &WorkloadId, template: &Value) -> Option<Value> {
    let mut template = template.as_object()?.clone();
    template.insert("$patch".to_owned(), "replace".into());
    let patch = json!({"spec": {"template": template}});
    let collection = id.collection();
    let path = format!(
        "/apis/apps/v1/namespaces/{}/{}/{}?dryRun=All",
        id.namespace, collection.resource, id.name
    );
    let request = ApiRequest::with_body(Method::PATCH, &path, STRATEGIC_MERGE, &patch);
    let stored: Value = retry_for(DRY_RUN_RETRY_LIMIT, || api.call(request.clone())).await.ok()?;
    stored.pointer("/spec/template").cloned()
}

/// Renders the next round's upgrade, and reads the workloads that it names.
pub async fn render_next_round(session: &Session) {
    let rendered = render_upgrade(&session.context, session.round_number().saturating_add(1)).await;
    session.update(|state| state.snapshot.rendered = rendered);
    // The first read finds the workloads, and the second their pods.
    if !session.relist_all_sources(Vec::new()).await {
        session.relist_all_sources(Vec::new()).await;
    }
    session.update(|state| state.snapshot.rendered_at = Some(session.now()));
}
