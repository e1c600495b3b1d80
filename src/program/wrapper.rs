//! A second upheaval process, which leads the session and the process group of an upgrade's program.
//!
//! It starts the program only when the drill sends it the kubeconfig, so the group can be recorded
//! first. It keeps reading the program's output if the drill dies, so SIGPIPE does not end an
//! upgrade half-way. And it lives as long as its session, so a resumed drill can safely signal that.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::process_table;
use crate::state::{ProgramEnd, ProgramOutcome};

/// The first argument, before the program and its arguments.
pub const FLAG: &str = "--wrap-program";

/// The files of the wrapper with this ID and start time.
pub(super) struct WrapperFiles {
    pub kubeconfig: PathBuf,
    /// How the program ended, if the drill was not there to be told.
    pub end: PathBuf,
}

impl WrapperFiles {
    pub fn of(pid: i32, start_time: u64) -> Self {
        let path = |kind| std::env::temp_dir().join(format!("upheaval-{pid}-{start_time}.{kind}"));
        Self { kubeconfig: path("kubeconfig"), end: path("end") }
    }
}

fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?.write_all(bytes)
}

/// Standard input is a socket. The kubeconfig arrives on it as one line, and the end goes back.
pub fn main(arguments: &[OsString]) -> io::Result<()> {
    // A session also holds the children that make a group of their own, as `timeout` does.
    rustix::process::setsid()?;
    let terminated = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGTERM, terminated.clone())?;
    let mut drill = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut kubeconfig = String::new();
    BufReader::new(&drill).read_line(&mut kubeconfig)?;
    if !kubeconfig.ends_with('\n') || terminated.load(Ordering::SeqCst) {
        return Ok(());
    }
    let pid = rustix::process::getpid().as_raw_pid();
    let own = process_table::status(pid).ok_or(io::ErrorKind::NotFound)?;
    let files = WrapperFiles::of(pid, own.start_time);
    let mut relays = Vec::new();
    let status = write_private(&files.kubeconfig, kubeconfig.as_bytes())
        .map(|()| run(arguments, &files.kubeconfig, &mut relays));
    let end = |we_were_stopped| {
        let end = match &status {
            Ok(Ok(status)) => end_of(*status, we_were_stopped),
            Ok(Err(error)) => {
                ProgramOutcome::Failed.because(format!("could not be started: {error}"))
            }
            Err(error) => ProgramOutcome::Stopped.because(format!(
                "was not started, as {} cannot be written ({error}): set TMPDIR",
                files.kubeconfig.display()
            )),
        };
        serde_json::to_string(&end).map(|line| line + "\n")
    };
    let terminated = terminated.load(Ordering::SeqCst);
    if drill.write_all(end(terminated)?.as_bytes()).is_err() && !terminated {
        // Without the file, a resumed drill treats the program as lost.
        let _ = write_private(&files.end, end(true)?.as_bytes());
    }
    while !process_table::groups_in(pid).is_empty() {
        thread::sleep(Duration::from_millis(250));
    }
    // A daemon that left the session may hold the pipes open for ever, so this wait is short.
    for _ in 0..50 {
        if !relays.iter().all(JoinHandle::is_finished) {
            thread::sleep(Duration::from_millis(10));
        }
    }
    fs::remove_file(files.kubeconfig)
}

fn run(
    arguments: &[OsString],
    kubeconfig: &Path,
    relays: &mut Vec<JoinHandle<()>>,
) -> io::Result<ExitStatus> {
    let (program, rest) = arguments.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(rest).env("KUBECONFIG", kubeconfig);
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    relays.extend(child.stdout.take().map(|from| thread::spawn(|| relay(from, io::stdout()))));
    relays.extend(child.stderr.take().map(|from| thread::spawn(|| relay(from, io::stderr()))));
    child.wait()
}

fn relay(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        // This fails once the drill is gone, and the program must not notice.
        let _ = to.write_all(&buffer[..length]).and_then(|()| to.flush());
    }
}

/// A signal that hit the program alone, as from the OOM killer, is the program's failure.
fn end_of(status: ExitStatus, we_were_stopped: bool) -> ProgramEnd {
    let outcome = match status.signal() {
        _ if status.success() => ProgramOutcome::Succeeded,
        Some(SIGHUP | SIGINT | SIGKILL | SIGTERM) if we_were_stopped => ProgramOutcome::Stopped,
        _ => ProgramOutcome::Failed,
    };
    outcome.because(format!("ended with {status}"))
}
