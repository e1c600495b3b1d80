//! SIGINT, SIGTERM and SIGHUP ask the drill to stop. A second SIGINT or SIGTERM exits at once.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

use crate::supervisor::StopSignal;

const SIGNALS: [(i32, &str); 3] = [(SIGINT, "SIGINT"), (SIGTERM, "SIGTERM"), (SIGHUP, "SIGHUP")];

#[derive(Clone)]
pub struct SignalHandlers {
    /// The number of the latest signal, or 0.
    number: Arc<AtomicUsize>,
    signals: Vec<i32>,
}

pub fn exit_code(stop: &StopSignal) -> u8 {
    match stop.signal() {
        Some("SIGTERM") => 143,
        Some("SIGHUP") => 129,
        _ => 130,
    }
}

/// Under `nohup` SIGHUP is ignored from the start, and a handler would undo that.
fn sighup_is_not_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) == 0)
}

impl SignalHandlers {
    pub fn install() -> io::Result<Self> {
        // With any handler, a write past the file-size limit fails as one to a full disk does.
        flag::register(SIGXFSZ, Arc::default())?;
        let once = Arc::new(AtomicBool::new(false));
        let number = Arc::new(AtomicUsize::new(0));
        let mut signals = vec![SIGINT, SIGTERM];
        for signal in signals.clone() {
            // Handlers run in this order, so only a second signal finds the flag set.
            flag::register_conditional_shutdown(signal, 128 + signal, once.clone())?;
            flag::register(signal, once.clone())?;
        }
        // A closing terminal sends SIGHUP twice, so a second one must not cut the clean-up short.
        signals.extend(sighup_is_not_ignored().then_some(SIGHUP));
        for signal in &signals {
            flag::register_usize(*signal, number.clone(), signal.unsigned_abs() as usize)?;
        }
        Ok(Self { number, signals })
    }

    fn stop_if_signalled(&self, stop: &StopSignal) -> bool {
        let number = self.number.load(Ordering::SeqCst);
        let caught = SIGNALS.iter().find(|(signal, _)| signal.unsigned_abs() as usize == number);
        caught.inspect(|(_, name)| stop.request(name)).is_some()
    }

    pub fn forward_first_signal(self, stop: StopSignal) -> io::Result<impl Future<Output = ()>> {
        let mut signals = signal_hook_tokio::Signals::new(&self.signals)?;
        Ok(async move {
            if !self.stop_if_signalled(&stop) {
                signals.next().await;
                self.stop_if_signalled(&stop);
            }
        })
    }

    /// Polls, because under virtual time no task may wait on the outside world.
    pub async fn poll_until_signalled(&self, stop: &StopSignal) {
        while !self.stop_if_signalled(stop) {
            tokio::time::sleep(Duration::from_secs(10)).await;
        }
    }

    pub fn block_until_signalled(&self, stop: &StopSignal) {
        while !self.stop_if_signalled(stop) {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
