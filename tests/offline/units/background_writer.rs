//! Tests of src/common/background_writer.rs.

use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use upheaval::common::background_writer::BackgroundWriter;

#[test]
fn a_job_that_hangs_fails_the_others_until_it_ends() {
    let (worker, (release, released)) =
        (BackgroundWriter::start(Duration::from_millis(200)), mpsc::channel());
    worker.submit(move || released.recv().unwrap()).unwrap();
    assert_eq!(worker.submit_and_wait(|| Ok(1)).unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert!(worker.submit(|| ()).is_err());
    release.send(()).unwrap();
    let released = Instant::now();
    while worker.submit(|| ()).is_err() {
        assert!(released.elapsed() < Duration::from_secs(60), "it never took a job again");
        std::thread::yield_now();
    }
    assert_eq!(worker.submit_and_wait(|| Ok(2)).unwrap(), 2);
}
