//! Ends what the programs of a round have left running.

use futures::future::join_all;

use super::session::Session;
use crate::journal::Event;

/// A leg's program may leave its work to a child, so this waits for the end of the round.
pub async fn stop(session: &Session) {
    let host = session.context.world.program_host();
    if let Some(programs) = session.drill().upgrade_programs() {
        let round = session.round_number();
        let started = session.read(|state| {
            let entries = state.journal.entries().iter().rev();
            let of_round = entries.take_while(|entry| entry.round == round);
            Vec::from_iter(of_round.filter_map(|entry| match &entry.event {
                Event::ProgramStarted { process, .. } => Some(process.clone()),
                _ => None,
            }))
        });
        join_all(started.iter().map(|process| host.stop(process, programs.stop_grace()))).await;
    }
    host.until_terminated().await;
}
