//! Whether a folder's verdict has reached whoever started the run. Until it has, the same command
//! gives it. Afterwards that command would only pass an old verdict off as a new one.

use std::path::Path;

use super::admission::{UNDELIVERED, may_need_clean_up};
use crate::journal::storage::OutputFolder;
use crate::journal::{Run, storage};

/// Earlier formats leave no `UNDELIVERED`.
const FIRST_FORMAT: u32 = 3;

pub fn mark_verdict_delivered(folder: &Path) {
    if let Err(error) = std::fs::remove_file(folder.join(UNDELIVERED))
        && error.kind() != std::io::ErrorKind::NotFound
    {
        let effect = "so the same command will give this verdict again";
        tracing::warn!("cannot remove {UNDELIVERED} in {} ({error}), {effect}", folder.display());
    }
}

/// When the folder's run ended, if a process has exited with its verdict.
pub fn delivered_run_end_time(disk: &dyn OutputFolder) -> Option<jiff::Timestamp> {
    if matches!(disk.read(UNDELIVERED), Ok(Some(_))) {
        return None;
    }
    let run = Run::replay(&storage::read(disk).ok()?);
    let was_cut_short = run.header.format < FIRST_FORMAT && may_need_clean_up(disk);
    run.ended.filter(|_| !was_cut_short)
}
