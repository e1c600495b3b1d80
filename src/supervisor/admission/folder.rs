//! The output folder: its lock, the run that it holds, and its name in the lease.

use tokio::time::sleep;

use super::Applicant;
use crate::{
    cluster::lease,
    drill::state::Run,
    journal::{self, Disk},
    supervisor::{Consent, Refusal, sameness::difference},
};

/// Tells this folder's earlier process, which the folder's lock shows to be dead, from a live rival.
/// It is emptied once the run has left nothing in the cluster.
const FOLDER_ID: &str = ".holder";

fn stored_id(disk: &dyn Disk) -> Option<String> {
    String::from_utf8(disk.read(FOLDER_ID).ok()??).ok().filter(|id| !id.is_empty())
}

pub fn may_owe_a_clean_up(disk: &dyn Disk) -> bool {
    stored_id(disk).is_some()
}

pub fn note_clean_up(disk: &dyn Disk) {
    if may_owe_a_clean_up(disk) {
        // If this fails, the next process only looks at the cluster again.
        let _ = disk.replace(FOLDER_ID, b"");
    }
}

impl Applicant<'_> {
    /// Waits for the folder's lock, and reads its journal.
    pub(super) async fn take_folder(&mut self) -> Result<(), Refusal> {
        let (launch, folder) = (self.launch, self.launch.disk.describe());
        loop {
            let locked = launch.disk.lock().map_err(|error| {
                Refusal::Usage(format!("cannot open {folder}: {error}; give another --out"))
            })?;
            let unreadable = |error| Refusal::Usage(format!("{folder}/{} {error}", journal::FILE));
            self.journal = journal::read(&*launch.disk).map_err(unreadable)?;
            self.own = (!self.journal.is_empty()).then(|| Run::replay(&self.journal));
            if let Some(Run { header, ended, .. }) = &self.own {
                let other_id = launch
                    .run_id
                    .as_ref()
                    .filter(|id| ended.is_some() && header.run_id.as_ref() != Some(id));
                if let Some(difference) = difference(launch, header)
                    .or(other_id.map(|id| format!("its --run-id was not {id}")))
                {
                    let (state, fix) = match ended {
                        Some(_) => ("a finished", "give another --out"),
                        None => (
                            "an unfinished",
                            "resume it with its own settings, or give another --out",
                        ),
                    };
                    return Err(Refusal::because(format!(
                        "{folder} holds {state} run of drill {}, which differs ({difference}): {fix}",
                        header.name
                    )));
                }
            }
            if locked {
                return Ok(());
            }
            self.stand_by(&format!("another process with the folder {folder}"));
            sleep(lease::LOOK_EVERY).await;
        }
    }

    /// Asks, and then makes the folder. A run under way goes on even without one.
    pub(super) async fn consent(&mut self, plan: String, under_way: bool) -> Result<(), Refusal> {
        let (launch, disk) = (self.launch, &self.launch.disk);
        match launch.consent {
            Consent::Ask(ask) if !self.finished() => {
                if !ask(plan).await {
                    return Err(Refusal::Usage("not confirmed, so nothing was touched".to_owned()));
                }
            }
            _ => plan.lines().for_each(|line| tracing::info!("{line}")),
        }
        self.folder_id = stored_id(&**disk).unwrap_or_else(|| launch.nonce.clone());
        if let Err(error) = disk.replace(FOLDER_ID, self.folder_id.as_bytes())
            && !under_way
        {
            return Err(Refusal::Usage(format!(
                "cannot write to {}: {error}; give another --out",
                disk.describe()
            )));
        }
        self.consented = true;
        self.take_folder().await
    }

    pub(super) fn is_of_this_folder(&self, holder: &str) -> bool {
        holder.rsplit('/').nth(1) == Some(&self.folder_id)
    }
}
