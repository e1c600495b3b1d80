//! `report`: the files of a run again, from its journal alone.

use std::path::{Path, PathBuf};

use super::{Failure, print};
use crate::{
    drill::{state::Run, text::plain},
    input::name_of,
    journal::{self, Folder},
    report,
    supervisor::output,
};

pub fn report(folders: &[PathBuf]) -> Result<u8, Failure> {
    let read = |folder: &PathBuf| Ok((name_of(folder), replay(folder)?));
    let runs = folders.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    // First, so that a folder that cannot be written to still gets its answer.
    print(match runs.as_slice() {
        [(_, only)] => report::summary(only),
        several => report::compare(several),
    })?;
    for (folder, (_, run)) in folders.iter().zip(&runs) {
        output::write(&Folder::new(folder, false), output::reports(run)).map_err(Failure::usage)?;
    }
    Ok(0)
}

fn replay(folder: &Path) -> Result<Run, Failure> {
    let unusable = |why: String| {
        Failure::usage(plain(&format!("{} {why}", folder.join(journal::FILE).display())))
    };
    let advice = "name the output folder of a run";
    match journal::read(&Folder::new(folder, false)) {
        Ok(entries) if entries.is_empty() => {
            Err(unusable(format!("is missing or empty: {advice}")))
        }
        Ok(entries) => Ok(Run::replay(&entries)),
        Err(error @ journal::Error::Io(_)) => Err(unusable(format!("{error}: {advice}"))),
        Err(journal::Error::Damaged { line, cause }) => Err(unusable(format!(
            "is damaged at line {line} ({cause}): a copy without that line and the rest can be reported"
        ))),
        Err(error) => Err(unusable(error.to_string())),
    }
}
