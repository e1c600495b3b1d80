//! The output folder: its lock, the run that it holds, and its name in the lease.

use tokio::time::sleep;

use super::same_drill::describe_drill_changes;
use crate::cluster::lease;
use crate::journal::storage::OutputFolder;
use crate::journal::{JournalEntry, Run, storage};
use crate::supervisor::{Consent, RunContext, StartRefusal};

/// The file with this folder's ID. A lease with that ID is a dead process's, since we hold the lock.
/// It is emptied once the run has left nothing in the cluster.
const FOLDER_ID: &str = ".holder";

/// Exists from the start of a run until a process exits with its verdict. That way round, a full disk
/// or a copy without hidden files cannot make a verdict look new.
pub const UNDELIVERED: &str = ".undelivered";

fn mark_verdict_undelivered(disk: &dyn OutputFolder) {
    // Without it a restart is refused, with the verdict in the refusal.
    let _ = disk.replace(UNDELIVERED, b"");
}

fn read_folder_id(disk: &dyn OutputFolder) -> Option<String> {
    String::from_utf8(disk.read(FOLDER_ID).ok()??).ok().filter(|id| !id.is_empty())
}

pub fn may_need_clean_up(disk: &dyn OutputFolder) -> bool {
    read_folder_id(disk).is_some()
}

pub fn mark_cleaned_up(disk: &dyn OutputFolder) {
    if may_need_clean_up(disk) {
        // If this fails, the next process only looks at the cluster again.
        let _ = disk.replace(FOLDER_ID, b"");
    }
}

pub async fn lock_and_load(context: &RunContext) -> Result<Vec<JournalEntry>, StartRefusal> {
    let folder = context.disk.describe();
    loop {
        let unusable = |error| format!("cannot open {folder}: {error}; give another --out");
        let locked = context.disk.lock().map_err(unusable).map_err(StartRefusal::Usage)?;
        let unreadable = |error| StartRefusal::Usage(format!("{folder}/{} {error}", storage::FILE));
        let entries = storage::read(&*context.disk).map_err(unreadable)?;
        let Run { header, ended, .. } = Run::replay(&entries);
        let is_other_id = |id: &&String| ended.is_some() && header.run_id.as_ref() != Some(id);
        let other_id = context.run_id.as_ref().filter(is_other_id);
        let other_id = other_id.map(|id| format!("its --run-id was not {id}"));
        let difference = describe_drill_changes(context, &header).or(other_id);
        if let Some(difference) = difference.filter(|_| !entries.is_empty()) {
            let (state, fix) = match ended {
                Some(_) => ("a finished", "give another --out"),
                None => ("an unfinished", "resume it with its own settings, or give another --out"),
            };
            let found = format!("{folder} holds {state} run of drill {}", header.name);
            let refusal = format!("{found}, which differs ({difference}): {fix}");
            return Err(StartRefusal::from_problem(refusal));
        }
        if locked {
            if !entries.is_empty() && ended.is_none() {
                mark_verdict_undelivered(&*context.disk);
            }
            return Ok(entries);
        }
        context.view.announce_standby(&format!("another process with the folder {folder}"));
        sleep(lease::LOOK_EVERY).await;
    }
}

/// Asks the user, creates the folder, and returns its ID. A run that is `under_way` goes on without one.
pub async fn confirm_and_create(
    context: &RunContext,
    plan: String,
    has_ended: bool,
    under_way: bool,
) -> Result<String, StartRefusal> {
    if let Consent::Ask(ask) = context.consent
        && !has_ended
    {
        if !ask(plan).await {
            return Err(StartRefusal::not_confirmed(&context.drill));
        }
    } else {
        plan.lines().for_each(|line| tracing::debug!("{line}"));
    }
    let disk = &*context.disk;
    let id = read_folder_id(disk).unwrap_or_else(|| context.nonce.clone());
    if let Err(error) = disk.replace(FOLDER_ID, id.as_bytes())
        && !under_way
    {
        let problem = format!("cannot write to {}: {error}; give another --out", disk.describe());
        return Err(StartRefusal::Usage(problem));
    }
    if !has_ended {
        mark_verdict_undelivered(disk);
    }
    Ok(id)
}
