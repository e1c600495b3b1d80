//! The output folder.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::OnceLock;

use futures::future::BoxFuture;

/// The journal's file name in the output folder.
pub const FILE: &str = "journal.jsonl";

/// These hold what the cluster and the programs said. A secret that we cannot recognize may be among that.
const PRIVATE: [&str; 3] = ["evidence/", ".checks/", "programs.log"];

/// This is a trait so that tests can simulate a lost or full disk.
pub trait OutputFolder: Send + Sync {
    fn describe(&self) -> String;
    /// Returns `None` when there is no such file.
    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>>;
    /// Fails if the file does not exist.
    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    /// Creates or replaces the file atomically.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    /// Like `replace`, for a file that nothing waits for. The journal reports a disk that fails.
    fn replace_in_background(&self, name: &str, bytes: Vec<u8>) {
        let _ = self.replace(name, &bytes);
    }

    /// Whether a later process may take up the run from here.
    fn is_resumable(&self) -> bool {
        true
    }

    /// Returns once the file would survive a power cut.
    fn sync<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<()>>;
    /// Locks the folder until the process exits. Returns false if another process holds the lock,
    /// and true if the folder does not exist yet.
    fn lock(&self) -> io::Result<bool>;
}

pub struct DiskFolder {
    path: PathBuf,
    /// Whether to fsync. A simulation does not, since it is never resumed.
    durable: bool,
    lock: OnceLock<File>,
}

impl DiskFolder {
    pub fn new(path: impl Into<PathBuf>, durable: bool) -> Self {
        Self { path: path.into(), durable, lock: OnceLock::new() }
    }

    /// Creates or replaces the file atomically, with what `write` writes.
    pub fn replace_with(
        &self,
        name: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = self.path.join(name);
        let draft = self.path.join(format!("{name}.tmp"));
        let folder = path.parent().unwrap_or(&self.path);
        fs::create_dir_all(folder)?;
        let private = PRIVATE.iter().find(|start| name.starts_with(*start));
        if let Some(top) = private.filter(|start| start.ends_with('/')) {
            // This also covers what a collector writes there. Some volumes have no modes to set.
            let _ = fs::set_permissions(self.path.join(top), Permissions::from_mode(0o700));
        }
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true);
        options.mode(if private.is_some() { 0o600 } else { 0o666 });
        let written = options.open(&draft).map(BufWriter::new).and_then(|mut file| {
            write(&mut file)?;
            file.flush()?;
            if self.durable && name == FILE {
                file.get_ref().sync_all()?;
            }
            fs::rename(&draft, path)
        });
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    pub(super) fn fsync_file(&self, name: &str) -> io::Result<()> {
        if self.durable {
            File::open(self.path.join(name))?.sync_all()?;
            File::open(&self.path)?.sync_all()?;
        }
        Ok(())
    }
}

pub(super) fn none_if_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

impl OutputFolder for DiskFolder {
    fn describe(&self) -> String {
        self.path.display().to_string()
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        none_if_not_found(fs::read(self.path.join(name)))
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        OpenOptions::new().append(true).open(self.path.join(name))?.write_all(bytes)
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.replace_with(name, |to| to.write_all(bytes))
    }

    fn sync<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<()>> {
        Box::pin(async { self.fsync_file(name) })
    }

    fn is_resumable(&self) -> bool {
        self.durable
    }

    fn lock(&self) -> io::Result<bool> {
        if self.lock.get().is_some() {
            return Ok(true);
        }
        let Some(folder) = none_if_not_found(File::open(&self.path))? else { return Ok(true) };
        // Other errors are ignored: some network file systems have no locks, and the lease still
        // keeps two drills apart.
        if let Err(TryLockError::WouldBlock) = folder.try_lock() {
            return Ok(false);
        }
        let _ = self.lock.set(folder);
        Ok(true)
    }
}
