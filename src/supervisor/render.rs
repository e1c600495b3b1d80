//! Runs the target's read-only programs, which say what its upgrade will do.

use std::time::Duration;

use tokio::time::timeout;

use super::context::RunContext;
use super::session::Session;
use crate::objects::RenderedUpgrade;
use crate::program::ProgramOutput;
use crate::state::ProgramOutcome;

/// It may have to download a chart.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5 * 60);

async fn query(context: &RunContext, arguments: &[String], round: u64) -> Result<String, String> {
    let (host, output) = (context.world.program_host(), ProgramOutput::with_answer());
    let held = host.prepare(context.invocation(arguments, None, round, output.clone()));
    let held = held.map_err(|why| format!("could not be started ({why})"))?;
    match timeout(QUERY_TIMEOUT, held.run).await {
        Ok(end) if end.outcome == ProgramOutcome::Succeeded => output.answer(),
        Ok(end) => Err(format!("{} ({})", end.detail, output.last_lines())),
        Err(_) => {
            host.stop(&held.process, Duration::from_secs(1)).await;
            Err("gave no answer within 5m".to_owned())
        }
    }
}

/// `None` for a target that has no such programs.
pub async fn ask(context: &RunContext, round: u64) -> Option<Result<RenderedUpgrade, String>> {
    let programs = context.drill.target.programs().filter(|it| !it.queries().is_empty())?;
    let mut answers = Vec::new();
    for arguments in programs.queries() {
        if answers.iter().all(Result::is_ok) {
            answers.push(query(context, &arguments, round).await);
        }
    }
    Some(programs.render(answers))
}

/// Renders the next round's upgrade, and reads the workloads that it names.
pub async fn refresh(session: &Session) {
    let last = session.read(|state| state.run().rounds.last().map_or(0, |it| it.plan.number));
    let rendered = ask(&session.context, last.saturating_add(1)).await;
    session.update(|state| state.snapshot.rendered = rendered);
    // The first read finds the workloads, and the second their pods.
    if !session.verify(Vec::new()).await {
        session.verify(Vec::new()).await;
    }
    session.update(|state| state.snapshot.rendered_at = Some(session.now()));
}
