//! The file in the output folder with what the target's programs printed.

use parking_lot::Mutex;

use super::program::ProgramOutput;
use crate::journal::storage::OutputFolder;

const FILE: &str = "programs.log";
/// Of earlier programs' output. The oldest goes first.
const MAX_EARLIER_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct ProgramLog(Mutex<LogState>);

#[derive(Default)]
struct LogState {
    /// `None` until what an earlier process left in the file has been read.
    earlier: Option<String>,
    /// The programs that are not part of `earlier` yet, each under its heading.
    recent: Vec<(String, ProgramOutput)>,
    /// How much the last of them had printed at the last save.
    saved: Option<usize>,
}

impl ProgramLog {
    /// Does not touch the disk, which must not delay a rollback.
    pub fn begin_section(&self, heading: String, output: ProgramOutput) {
        let mut state = self.0.lock();
        state.recent.push((heading, output));
        state.saved = None;
    }

    /// Writes the file, if there is anything new.
    pub fn save(&self, disk: &dyn OutputFolder) {
        let LogState { earlier, recent, saved } = &mut *self.0.lock();
        let printed = recent.last().map(|(_, output)| output.bytes_printed());
        if printed == *saved {
            return;
        }
        let read = || disk.read(FILE).ok().flatten().unwrap_or_default();
        let section = |(heading, output): &(String, ProgramOutput)| {
            format!("== {heading}\n{}\n", output.tail().trim_end())
        };
        let earlier = earlier.get_or_insert_with(|| String::from_utf8_lossy(&read()).into_owned());
        let finished = recent.drain(..recent.len().saturating_sub(1));
        earlier.extend(finished.map(|program| section(&program)));
        let excess = earlier.len().saturating_sub(MAX_EARLIER_BYTES);
        earlier.drain(..earlier.ceil_char_boundary(excess));
        let text = earlier.clone() + &String::from_iter(recent.iter().map(section));
        // The journal reports a disk that cannot be written.
        let _ = disk.replace(FILE, text.as_bytes());
        *saved = printed;
    }
}
