//! Where a lab keeps its files.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{LabResult, cannot};
use crate::common::cause;
use crate::common::redact::Redacted;

/// The lab's process holds a lock on this file. It also marks a folder as a lab's.
const LOCK: &str = "lab.lock";
/// Names the folder, for the programs that a drill runs.
pub const FOLDER_VARIABLE: &str = "UPHEAVAL_LAB";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LabFolder {
    path: PathBuf,
    /// Whether it is removed when the lab ends.
    is_temporary: bool,
}

impl LabFolder {
    pub fn at(path: &Path) -> LabResult<Self> {
        let path = std::path::absolute(path).map_err(cannot("use the lab's folder"))?;
        Ok(Self { path, is_temporary: false })
    }

    pub fn temporary() -> LabResult<Self> {
        let name = format!("upheaval-lab-{:016x}", rand::random::<u64>());
        Ok(Self { is_temporary: true, ..Self::at(&std::env::temp_dir().join(name))? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path.join("kubeconfig")
    }

    /// Everything but the kubeconfig is in here, and only its owner may enter.
    pub fn private(&self) -> PathBuf {
        self.path.join("cluster")
    }

    pub fn logs(&self) -> PathBuf {
        self.private().join("logs")
    }

    /// The parts may come from the cluster, and stay within one file's name.
    pub fn log(&self, parts: &[&str]) -> PathBuf {
        self.logs().join(format!("{:.240}.log", parts.join("_").replace('/', "_")))
    }

    pub fn node(&self, name: &str) -> PathBuf {
        self.private().join("nodes").join(name)
    }

    pub fn pki(&self, name: &str) -> PathBuf {
        self.private().join("pki").join(name)
    }

    /// Holds `lab.helm`.
    pub fn bin(&self) -> PathBuf {
        self.private().join("bin")
    }

    /// PATH for the user's programs.
    pub fn search_path(&self) -> std::ffi::OsString {
        let own = std::env::var_os("PATH").unwrap_or_default();
        let folders = [self.bin()].into_iter().chain(std::env::split_paths(&own));
        std::env::join_paths(folders).unwrap_or(own)
    }

    /// What a drill's programs get beside their kubeconfig.
    pub fn variables(&self) -> Vec<(&'static str, std::ffi::OsString)> {
        vec![("PATH", self.search_path()), (FOLDER_VARIABLE, self.path.clone().into())]
    }

    pub fn has_held_a_lab(&self) -> bool {
        self.private().join(LOCK).exists()
    }

    pub fn is_running(&self) -> bool {
        let lock = File::open(self.private().join(LOCK));
        lock.is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    /// Why a lab may not start here.
    pub fn refusal(&self) -> Option<String> {
        let folder = self.path.display();
        if self.is_running() {
            return Some(format!(
                "a lab is running in {folder}: run `upheaval lab stop --dir {folder}`, or give another --dir"
            ));
        }
        let mut taken = [self.kubeconfig(), self.private()].into_iter();
        let taken = taken.find(|path| path.symlink_metadata().is_ok() && !self.has_held_a_lab())?;
        Some(format!("{} exists, and is not a lab's: give another --dir", taken.display()))
    }

    /// Replaces the files of an earlier lab. The folder is ours for as long as the result is open.
    pub(super) fn claim(&self) -> LabResult<File> {
        if let Some(refusal) = self.refusal() {
            return Err(refusal);
        }
        let prepare = || {
            fs::create_dir_all(&self.path)?;
            if self.has_held_a_lab() {
                fs::remove_dir_all(self.private())?;
            }
            // This fails for the second of two labs that start at once.
            DirBuilder::new().mode(0o700).create(self.private())?;
            let lock = File::create(self.private().join(LOCK))?;
            lock.lock()?;
            fs::create_dir(self.logs())?;
            io::Result::Ok(lock)
        };
        prepare().map_err(cannot(format!("prepare {}", self.path.display())))
    }

    pub(super) fn remove_if_temporary(&self) {
        if self.is_temporary {
            // Nobody is left to tell.
            let _ = fs::remove_dir_all(&self.path);
        }
    }

    /// Copies the end of each log to `folder`, without secrets.
    pub fn copy_logs_to(&self, folder: &Path) -> io::Result<()> {
        let logs = fs::read_dir(self.logs())?;
        fs::create_dir_all(folder)?;
        for log in logs {
            let log = log?;
            fs::write(folder.join(log.file_name()), log_tail(&log.path(), 1 << 20).as_str())?;
        }
        Ok(())
    }
}

/// Writes a file that only its owner can read, and that no reader sees half-written.
pub(super) fn write_private(path: &Path, content: impl AsRef<[u8]>) -> LabResult {
    let write = || {
        let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(folder)?;
        let partial = folder.join(format!(".{:016x}", rand::random::<u64>()));
        let mut file =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(&partial)?;
        file.write_all(content.as_ref())?;
        fs::rename(partial, path)
    };
    write().map_err(cannot(format!("write {}", path.display())))
}

pub(super) fn read_from(path: &Path, start: u64, at_most: u64) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(at_most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whole lines from the last `bytes` of a log. It is empty for a log that cannot be read.
fn log_tail(path: &Path, bytes: u64) -> Redacted {
    let read = || {
        let start = path.metadata()?.len().saturating_sub(bytes);
        let tail = read_from(path, start, bytes)?;
        let tail = String::from_utf8_lossy(&tail);
        let whole = if start == 0 { &*tail } else { tail.split_once('\n').unwrap_or_default().1 };
        io::Result::Ok(Redacted::new(whole))
    };
    read().unwrap_or_default()
}

/// Why a program ended, by its log.
pub(super) fn last_words(log: &Path) -> String {
    let tail = log_tail(log, 64 << 10);
    // A Go program prints its usage or its stack after the cause.
    let is_cause = |line: &&str| {
        ["flag provided but", "panic: "].iter().any(|start| line.starts_with(start))
            || line.contains(" C | ")
    };
    tail.lines().rfind(is_cause).map_or_else(|| cause::error_lines(&tail), cause::condense)
}
