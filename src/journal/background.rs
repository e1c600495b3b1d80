//! The output folder of a real run, written by other threads so that a disk that hangs stops nothing.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::future::BoxFuture;
use tokio::sync::oneshot;

use super::{Disk, FILE, Folder};
use crate::worker::Worker;

const PATIENCE: Duration = Duration::from_secs(5);

pub struct BackgroundFolder {
    shared: Arc<Shared>,
    journal: Worker,
    /// Apart from the journal, so that the reports can be written even if that file hangs.
    others: Worker,
}

struct Shared {
    folder: Folder,
    /// Why the journal lacks entries. Nothing is appended after a hole, until it is written anew.
    failure: Mutex<Option<(io::ErrorKind, String)>>,
}

impl Shared {
    fn failure(&self) -> MutexGuard<'_, Option<(io::ErrorKind, String)>> {
        self.failure.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn so_far(&self) -> io::Result<()> {
        self.failure().clone().map_or(Ok(()), |(kind, words)| Err(io::Error::new(kind, words)))
    }

    fn note(&self, result: io::Result<()>) {
        *self.failure() = result.err().map(|error| (error.kind(), error.to_string()));
    }
}

impl BackgroundFolder {
    pub fn new(folder: Folder) -> Self {
        let shared = Arc::new(Shared { folder, failure: <_>::default() });
        Self { shared, journal: Worker::start(PATIENCE), others: Worker::start(PATIENCE) }
    }

    /// Before the process ends.
    pub fn flush(&self) -> io::Result<()> {
        self.journal.run(|| Ok(()))
    }
}

/// A failed write of the journal is reported by the next call.
impl Disk for BackgroundFolder {
    fn describe(&self) -> String {
        self.shared.folder.describe()
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let (shared, name) = (self.shared.clone(), name.to_owned());
        self.others.run(move || shared.folder.read(&name))
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (shared, name, bytes) = (self.shared.clone(), name.to_owned(), bytes.to_vec());
        self.shared.so_far()?;
        self.journal.submit(move || {
            shared.note(shared.so_far().and_then(|()| shared.folder.append(&name, &bytes)))
        })
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (shared, name, bytes) = (self.shared.clone(), name.to_owned(), bytes.to_vec());
        if name != FILE {
            return self.others.run(move || shared.folder.replace(&name, &bytes));
        }
        let earlier = self.shared.so_far();
        self.journal.submit(move || shared.note(shared.folder.replace(&name, &bytes))).and(earlier)
    }

    fn sync<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<()>> {
        let (shared, name, (sender, synced)) =
            (self.shared.clone(), name.to_owned(), oneshot::channel());
        let job =
            move || drop(sender.send(shared.so_far().and_then(|()| shared.folder.sync_now(&name))));
        Box::pin(async move {
            self.journal.submit(job)?;
            synced.await.map_err(io::Error::other)?
        })
    }

    fn lock(&self) -> io::Result<bool> {
        self.shared.folder.lock()
    }
}
