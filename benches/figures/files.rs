//! Peak memory of `report` on a long journal, and of reading a dump at its limits.

use std::fs;
use std::path::Path;

use crate::lab::{BINARY, Result, mebibytes};
use crate::large_files;
use crate::usage;

async fn journals(folder: &Path) -> Result {
    usage::of(folder, Path::new(BINARY), &["run", "--simulate", "--out", "out"], &[]).await?;
    let path = folder.join("out/journal.jsonl");
    let whole = fs::read_to_string(&path)?;
    for (shape, journal) in large_files::journals(&whole).ok_or("the journal is unreadable")? {
        fs::write(&path, &journal)?;
        let used = usage::of(folder, Path::new(BINARY), &["report", "out"], &[]).await?;
        println!(
            "a journal of {:.0} MiB of {shape}: {:.0} MiB, in {:.1} s",
            mebibytes(journal.len() as u64),
            used.peak_mebibytes,
            used.seconds
        );
    }
    Ok(())
}

async fn dumps(folder: &Path) -> Result {
    for (shape, text) in large_files::dumps() {
        fs::write(folder.join("dump"), text)?;
        let used =
            usage::of(folder, Path::new(BINARY), &["status", "--from", "dump"], &[2]).await?;
        let (size, said) = (
            mebibytes(fs::metadata(folder.join("dump"))?.len()),
            used.output.lines().next().unwrap_or_default(),
        );
        println!(
            "a dump of {size:.0} MiB of {shape}: {:.0} MiB, in {:.1} s ({said})",
            used.peak_mebibytes, used.seconds
        );
    }
    Ok(())
}

pub async fn measure() -> Result {
    let folder = tempfile::tempdir()?;
    journals(folder.path()).await?;
    dumps(folder.path()).await
}
