//! `report`: the files of a run again, from its journal alone.

use std::path::{Path, PathBuf};

use super::command::{CommandError, CommandResult, print};
use crate::input::name_of;
use crate::journal::DiskFolder;
use crate::state::Run;
use crate::supervisor::output;
use crate::text::sanitize;
use crate::{journal, report};

pub fn report(folders: &[PathBuf]) -> CommandResult {
    let read = |folder: &PathBuf| Ok((name_of(folder), replay(folder)?));
    let runs = folders.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    // First, so that a folder that cannot be written to still gets its answer.
    print(match runs.as_slice() {
        [(_, only)] => report::summary(only),
        several => report::compare(several),
    })?;
    for (folder, (_, run)) in folders.iter().zip(&runs) {
        output::write(&DiskFolder::new(folder, false), output::reports(run))
            .map_err(CommandError::usage)?;
    }
    Ok(0)
}

fn replay(folder: &Path) -> CommandResult<Run> {
    let advice = "name the output folder of a run";
    let why = match journal::read(&DiskFolder::new(folder, false)) {
        Ok(entries) if entries.is_empty() => format!("is missing or empty: {advice}"),
        Ok(entries) => return Ok(Run::replay(&entries)),
        Err(error @ journal::JournalError::Io(_)) => format!("{error}: {advice}"),
        Err(journal::JournalError::Damaged { line, cause }) => format!(
            "is damaged at line {line} ({cause}): a copy without that line and the rest can be reported"
        ),
        Err(error) => error.to_string(),
    };
    Err(CommandError::usage(sanitize(&format!("{} {why}", folder.join(journal::FILE).display()))))
}
