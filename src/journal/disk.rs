//! The output folder.

use std::{
    fs::{self, File, OpenOptions, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use futures::future::BoxFuture;

/// A trait so that tests can lose the disk, or fill it.
pub trait Disk: Send + Sync {
    fn describe(&self) -> String;
    /// Nothing when there is no such file.
    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>>;
    /// To a file that exists.
    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    /// All or nothing.
    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    /// Returns once the file would survive a power cut.
    fn sync<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<()>>;
    /// Takes the folder for as long as the process lives. False if another process has it, and true
    /// for one that does not exist yet.
    fn lock(&self) -> io::Result<bool>;
}

pub struct Folder {
    path: PathBuf,
    /// A simulation has nothing to resume.
    durable: bool,
    lock: OnceLock<File>,
}

impl Folder {
    pub fn new(path: impl Into<PathBuf>, durable: bool) -> Self {
        Self { path: path.into(), durable, lock: OnceLock::new() }
    }

    pub(super) fn sync_now(&self, name: &str) -> io::Result<()> {
        match self.durable {
            true => sync_path(&self.path.join(name)).and_then(|()| sync_path(&self.path)),
            false => Ok(()),
        }
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn sync_path(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

impl Disk for Folder {
    fn describe(&self) -> String {
        self.path.display().to_string()
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        unless_missing(fs::read(self.path.join(name)))
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        OpenOptions::new().append(true).open(self.path.join(name))?.write_all(bytes)
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (path, draft) = (self.path.join(name), self.path.join(format!("{name}.tmp")));
        fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
        let written = fs::write(&draft, bytes)
            .and_then(
                |()| if self.durable && name == super::FILE { sync_path(&draft) } else { Ok(()) },
            )
            .and_then(|()| fs::rename(&draft, path));
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn sync<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<()>> {
        Box::pin(async { self.sync_now(name) })
    }

    fn lock(&self) -> io::Result<bool> {
        if self.lock.get().is_some() {
            return Ok(true);
        }
        let Some(folder) = unless_missing(File::open(&self.path))? else { return Ok(true) };
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(false),
            // Some network file systems have no locks. The lease still keeps two drills apart.
            Ok(()) | Err(TryLockError::Error(_)) => {
                let _ = self.lock.set(folder);
                Ok(true)
            }
        }
    }
}
