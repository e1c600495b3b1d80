//! The first SIGINT or SIGTERM asks the drill to stop. The second exits at once.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    flag,
};

use crate::supervisor::Stop;

const SIGNALS: [(i32, &str); 2] = [(SIGINT, "SIGINT"), (SIGTERM, "SIGTERM")];

/// Holds the number of the first signal, or 0.
#[derive(Clone)]
pub struct Caught(Arc<AtomicUsize>);

pub fn exit_code(stop: &Stop) -> u8 {
    if stop.signal() == Some("SIGTERM") { 143 } else { 130 }
}

impl Caught {
    pub fn install() -> io::Result<Self> {
        let (once, number) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
        for (signal, _) in SIGNALS {
            // Handlers run in this order, so only a second signal finds the flag set.
            flag::register_conditional_shutdown(signal, 128 + signal, once.clone())?;
            flag::register(signal, once.clone())?;
            flag::register_usize(signal, number.clone(), signal.unsigned_abs() as usize)?;
        }
        Ok(Self(number))
    }

    fn relay(&self, stop: &Stop) -> bool {
        let number = self.0.load(Ordering::SeqCst);
        let caught = SIGNALS.iter().find(|(signal, _)| signal.unsigned_abs() as usize == number);
        caught.inspect(|(_, name)| stop.request(name)).is_some()
    }

    pub fn forward(self, stop: Stop) -> io::Result<impl Future<Output = ()>> {
        let mut signals = signal_hook_tokio::Signals::new(SIGNALS.map(|(signal, _)| signal))?;
        Ok(async move {
            if !self.relay(&stop) {
                signals.next().await;
                self.relay(&stop);
            }
        })
    }

    /// For virtual time, where nothing may wait on the outside world.
    pub async fn poll(&self, stop: &Stop) {
        while !self.relay(stop) {
            tokio::time::sleep(Duration::from_secs(10)).await;
        }
    }

    pub fn wait_blocking(&self, stop: &Stop) {
        while !self.relay(stop) {
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
