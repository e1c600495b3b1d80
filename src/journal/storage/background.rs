//! The output folder of a real run. Other threads write it, so a hung disk cannot stop the drill.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{DiskFolder, FILE, OutputFolder};
use crate::common::background_writer::BackgroundWriter;

const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct BackgroundFolder {
    shared: Arc<SharedFolder>,
    journal: BackgroundWriter,
    /// Other files have their own thread, so that reports are written even if the journal hangs.
    others: BackgroundWriter,
}

struct SharedFolder {
    folder: DiskFolder,
    /// The last failed write of the journal. Appends are refused until the file is rewritten.
    failure: Mutex<Option<(io::ErrorKind, String)>>,
}

impl SharedFolder {
    fn status(&self) -> io::Result<()> {
        let failure = self.failure.lock().clone();
        failure.map_or(Ok(()), |(kind, message)| Err(io::Error::new(kind, message)))
    }

    fn record(&self, result: io::Result<()>) {
        *self.failure.lock() = result.err().map(|error| (error.kind(), error.to_string()));
    }
}

impl BackgroundFolder {
    pub fn new(folder: DiskFolder) -> Self {
        let shared = Arc::new(SharedFolder { folder, failure: <_>::default() });
        let writer = || BackgroundWriter::start(WRITE_TIMEOUT);
        Self { shared, journal: writer(), others: writer() }
    }

    /// What another thread needs to reach a file.
    fn owned_file(&self, name: &str) -> (Arc<SharedFolder>, String) {
        (self.shared.clone(), name.to_owned())
    }

    /// Waits for the queued journal writes. Call this before the process exits.
    pub fn flush(&self) -> io::Result<()> {
        self.journal.run(|| Ok(()))
    }
}

/// A failed write of the journal is reported by the next call.
impl OutputFolder for BackgroundFolder {
    fn describe(&self) -> String {
        self.shared.folder.describe()
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let (shared, name) = self.owned_file(name);
        self.others.run(move || shared.folder.read(&name))
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (shared, name) = self.owned_file(name);
        let bytes = bytes.to_vec();
        self.shared.status()?;
        self.journal.submit(move || {
            shared.record(shared.status().and_then(|()| shared.folder.append(&name, &bytes)))
        })
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (shared, name) = self.owned_file(name);
        let bytes = bytes.to_vec();
        if name != FILE {
            return self.others.run(move || shared.folder.replace(&name, &bytes));
        }
        let earlier = self.shared.status();
        self.journal
            .submit(move || shared.record(shared.folder.replace(&name, &bytes)))
            .and(earlier)
    }

    fn replace_later(&self, name: &str, bytes: Vec<u8>) {
        let (shared, name) = self.owned_file(name);
        let _ = self.others.submit(move || drop(shared.folder.replace(&name, &bytes)));
    }

    fn sync<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<()>> {
        let (shared, name) = self.owned_file(name);
        let sync = move || shared.status().and_then(|()| shared.folder.sync_now(&name));
        Box::pin(async move {
            let (sender, synced) = oneshot::channel();
            self.journal.submit(move || drop(sender.send(sync())))?;
            synced.await.map_err(io::Error::other)?
        })
    }

    fn lock(&self) -> io::Result<bool> {
        self.shared.folder.lock()
    }
}
