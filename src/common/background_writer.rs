//! A thread for writes that may hang, such as to a dead mount or a full pipe, so that a rollback
//! never waits for them.

use std::io;
use std::sync::mpsc::{RecvTimeoutError, SyncSender};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const MAX_QUEUED_JOBS: usize = 4096;

type Job = Box<dyn FnOnce() + Send>;

pub struct BackgroundWriter {
    queue: SyncSender<Job>,
    /// When the current job began.
    busy_since: Arc<Mutex<Option<Instant>>>,
    /// A job that takes longer counts as hung.
    timeout: Duration,
}

fn hung_error() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "a write hangs")
}

impl BackgroundWriter {
    pub fn start(timeout: Duration) -> Self {
        let (queue, jobs) = mpsc::sync_channel::<Job>(MAX_QUEUED_JOBS);
        let busy_since = Arc::<Mutex<_>>::default();
        let shared = busy_since.clone();
        // Without a thread the queue is closed, and every job is refused.
        let _ = std::thread::Builder::new().spawn(move || {
            for job in jobs {
                *shared.lock() = Some(Instant::now());
                job();
                *shared.lock() = None;
            }
        });
        Self { queue, busy_since, timeout }
    }

    fn is_hung(&self) -> bool {
        let since = *self.busy_since.lock();
        since.is_some_and(|since| since.elapsed() > self.timeout)
    }

    /// Returns at once. Jobs run in order.
    pub fn submit(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        if self.is_hung() {
            return Err(hung_error());
        }
        self.queue.try_send(Box::new(job)).map_err(|_| hung_error())
    }

    /// Returns the job's result, or an error if this job or an earlier one hangs.
    pub fn submit_and_wait<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, result) = mpsc::channel();
        self.submit(move || drop(sender.send(job())))?;
        loop {
            match result.recv_timeout(self.timeout / 10) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if !self.is_hung() => {}
                Err(_) => return Err(hung_error()),
            }
        }
    }
}
