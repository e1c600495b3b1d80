//! A thread for writes that may hang, such as to a dead mount or a full pipe. A rollback never waits on it.

use std::{
    io,
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, RecvTimeoutError, SyncSender},
    },
    time::{Duration, Instant},
};

const QUEUE: usize = 4096;

type Job = Box<dyn FnOnce() + Send>;

pub struct Worker {
    queue: SyncSender<Job>,
    /// When the job in hand began.
    busy_since: Arc<Mutex<Option<Instant>>>,
    /// A job that takes longer counts as hung.
    patience: Duration,
}

fn hung() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "a write hangs")
}

impl Worker {
    pub fn start(patience: Duration) -> Self {
        let (queue, jobs) = mpsc::sync_channel::<Job>(QUEUE);
        let busy_since = Arc::<Mutex<_>>::default();
        let shared = busy_since.clone();
        // Without a thread the queue is closed, and every job is refused.
        let _ = std::thread::Builder::new().spawn(move || {
            let note = |since| *shared.lock().unwrap_or_else(PoisonError::into_inner) = since;
            for job in jobs {
                note(Some(Instant::now()));
                job();
                note(None);
            }
        });
        Self { queue, busy_since, patience }
    }

    fn is_hung(&self) -> bool {
        let since = *self.busy_since.lock().unwrap_or_else(PoisonError::into_inner);
        since.is_some_and(|since| since.elapsed() > self.patience)
    }

    /// Returns at once. Jobs run in order.
    pub fn submit(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        match self.is_hung() {
            true => Err(hung()),
            false => self.queue.try_send(Box::new(job)).map_err(|_| hung()),
        }
    }

    /// Waits for the job, and so for all before it, unless one of them hangs.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (sender, result) = mpsc::channel();
        self.submit(move || drop(sender.send(job())))?;
        loop {
            match result.recv_timeout(self.patience / 10) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) if !self.is_hung() => {}
                Err(_) => return Err(hung()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_hangs_fails_the_others_until_it_ends() {
        let (worker, (release, released)) =
            (Worker::start(Duration::from_millis(200)), mpsc::channel());
        worker.submit(move || released.recv().unwrap()).unwrap();
        assert_eq!(worker.run(|| Ok(1)).unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert!(worker.submit(|| ()).is_err());
        release.send(()).unwrap();
        while worker.is_hung() {
            std::thread::yield_now();
        }
        assert_eq!(worker.run(|| Ok(2)).unwrap(), 2);
    }
}
