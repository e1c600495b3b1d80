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

pub struct BackgroundOutputFolder {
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
    fn write_result(&self) -> io::Result<()> {
        let failure = self.failure.lock().clone();
        failure.map_or(Ok(()), |(kind, message)| Err(io::Error::new(kind, message)))
    }

    fn note_result(&self, result: io::Result<()>) {
        *self.failure.lock() = result.err().map(|error| (error.kind(), error.to_string()));
    }
}

impl BackgroundOutputFolder {
    pub fn new(folder: DiskFolder) -> Self {
        let shared = Arc::new(SharedFolder { folder, failure: <_>::default() });
        let writer = || BackgroundWriter::start(WRITE_TIMEOUT);
        Self { shared, journal: writer(), others: writer() }
    }

    /// What another thread needs to reach a file.
    fn clone_folder_and_name(&self, name: &str) -> (Arc<SharedFolder>, String) {
        (self.shared.clone(), name.to_owned())
    }

    /// Waits for the queued journal writes. Call this before the process exits.
    pub fn flush(&self) -> io::Result<()> {
        self.journal.submit_and_wait(|| Ok(()))
    }
}

/// A failed write of the journal is reported by the next call.
impl OutputFolder for BackgroundOutputFolder {
    fn describe(&self) -> String {
        self.shared.folder.describe()
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let (shared, name) = self.clone_folder_and_name(name);
        self.others.submit_and_wait(move || shared.folder.read(&name))
    }

    fn append(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (shared, name) = self.clone_folder_and_name(name);
        let bytes = bytes.to_vec();
        self.shared.write_result()?;
        self.journal.submit(move || {
            shared.note_result(
                shared.write_result().and_then(|()| shared.folder.append(&name, &bytes)),
            )
        })
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let (shared, name) = self.clone_folder_and_name(name);
        let bytes = bytes.to_vec();
        if name != FILE {
            return self.others.submit_and_wait(move || shared.folder.replace(&name, &bytes));
        }
        let earlier = self.shared.write_result();
        self.journal
            .submit(move || shared.note_result(shared.folder.replace(&name, &bytes)))
            .and(earlier)
    }

    fn replace_in_background(&self, name: &str, bytes: Vec<u8>) {
        let (shared, name) = self.clone_folder_and_name(name);
        let _ = self.others.submit(move || drop(shared.folder.replace(&name, &bytes)));
    }

    fn sync<'a>(&'a self, name: &'a str) -> BoxFuture<'a, io::Result<()>> {
        let (shared, name) = self.clone_folder_and_name(name);
        let sync = move || shared.write_result().and_then(|()| shared.folder.fsync_file(&name));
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
