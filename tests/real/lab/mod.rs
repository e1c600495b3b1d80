//! What the tests are made of. They steer by state: where the world must wait for a test, the test
//! holds it at the gate.

mod account;
mod cluster;
mod control_plane;
mod gate;
mod helm;
mod masters;
mod process;
mod prometheus;
mod relay;
mod site;
mod tampering;
mod workload;

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::runtime::{Builder, Handle};

pub use self::account::*;
pub use self::cluster::*;
pub use self::control_plane::*;
pub use self::gate::*;
pub use self::helm::*;
pub use self::masters::*;
pub use self::process::*;
pub use self::prometheus::*;
pub use self::relay::*;
pub use self::site::*;
pub use self::tampering::*;
pub use self::workload::*;

/// Far longer than anything takes on a busy machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// Runs on the actors' runtime, which has a thread of its own.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        handle
    });
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, future).await.unwrap() })
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(40));
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The text at `pointer` in each of the objects.
pub fn each<'a>(objects: &'a [Value], pointer: &str) -> Vec<&'a str> {
    objects.iter().map(|object| object.pointer(pointer).map_or("", text)).collect()
}

#[track_caller]
pub fn assert_says(said: &str, parts: &[&str]) {
    for part in parts {
        assert!(said.contains(part), "{part:?} is not in:\n{said}");
    }
}

/// A last line that is still being written is left out.
fn json_lines(bytes: &[u8]) -> Vec<Value> {
    let whole = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    whole.filter_map(|line| serde_json::from_slice(line).ok()).collect()
}
