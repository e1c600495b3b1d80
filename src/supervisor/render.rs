//! Runs the target's read-only programs, which say what its upgrade will do.

use std::time::Duration;

use super::program::ProgramOutput;
use super::session::Session;
use super::{RunContext, helper_program};
use crate::cluster::objects::RenderedUpgrade;

/// It may have to download a chart.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5 * 60);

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
    Some(programs.render(answers))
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
