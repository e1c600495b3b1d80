//! A second upheaval process, which leads the session and the process group of each of the user's programs.
//!
//! It starts the program only when the drill sends it the kubeconfig, so the group can be recorded
//! first. It keeps reading the program's output if the drill dies, so SIGPIPE does not end an
//! upgrade half-way. It holds the program to its limits, also with the drill dead. And it lives as long
//! as its session, so a resumed drill can safely signal that.

use std::ffi::OsString;
use std::fs;
use std::fs::OpenOptions;
use std::io;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM};
use signal_hook::iterator::Signals;

use super::ProgramLimits;
use crate::common::process_table;
use crate::journal::{ProgramEnd, ProgramOutcome};

/// The first argument, before the program and its arguments.
pub const FLAG: &str = "--wrap-program";

/// A process that is stuck in the kernel must not keep the rollback back for longer.
pub(super) const KILL_WAIT: Duration = Duration::from_secs(5);
/// A daemon that left the session may hold the pipes open for ever, so this wait is short.
const OUTPUT_WAIT: Duration = Duration::from_millis(200);
const LOOK_FOR_CHILDREN_EVERY: Duration = Duration::from_millis(250);

/// The line that the drill sends when the program may start.
#[derive(Serialize, Deserialize)]
pub(super) struct StartMessage {
    pub kubeconfig: serde_json::Value,
    pub limits: ProgramLimits,
}

/// The files of the wrapper with this ID and start time.
pub(super) struct WrapperFiles {
    pub kubeconfig: PathBuf,
    /// How the program ended, if the drill was not there to be told.
    pub end: PathBuf,
}

impl WrapperFiles {
    pub fn for_process(pid: i32, start_time: u64) -> Self {
        let path = |kind| std::env::temp_dir().join(format!("upheaval-{pid}-{start_time}.{kind}"));
        Self { kubeconfig: path("kubeconfig"), end: path("end") }
    }
}

enum Wakeup {
    /// The whole session has been sent SIGTERM.
    Terminated,
    Exited(ExitStatus),
}

struct Wrapper {
    session: i32,
    limits: ProgramLimits,
    files: WrapperFiles,
    drill: UnixStream,
    wakeups: Receiver<Wakeup>,
    relays: Vec<JoinHandle<()>>,
    was_terminated: bool,
}

/// Standard input is a socket. The order arrives on it as one line, and the end goes back.
pub fn main(arguments: &[OsString]) -> io::Result<()> {
    // A session also holds the children that make a group of their own, as `timeout` does.
    let session = rustix::process::setsid()?.as_raw_pid();
    let mut signals = Signals::new([SIGTERM])?;
    let drill = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut line = String::new();
    BufReader::new(&drill).read_line(&mut line)?;
    if !line.ends_with('\n') || signals.pending().next().is_some() {
        return Ok(());
    }
    let StartMessage { kubeconfig, limits } = serde_json::from_str(&line)?;
    let (sender, wakeups) = mpsc::channel();
    let on_signal = sender.clone();
    thread::spawn(move || signals.forever().try_for_each(|_| on_signal.send(Wakeup::Terminated)));

    let own = process_table::status(session).ok_or(io::ErrorKind::NotFound)?;
    let files = WrapperFiles::for_process(session, own.start_time);
    let relays = Vec::new();
    let mut wrapper =
        Wrapper { session, limits, files, drill, wakeups, relays, was_terminated: false };
    let end = match wrapper.start_program(arguments, &kubeconfig.to_string(), sender) {
        Ok(()) => wrapper.wait_for_program(),
        Err(end) => end,
    };
    if limits.time.is_some() {
        // Nothing of such a program is left by the time that the drill hears of its end.
        wrapper.kill_session();
        wrapper.flush_and_remove_kubeconfig();
        wrapper.report_program_end(end)
    } else {
        wrapper.report_program_end(end)?;
        wrapper.wait_for_children();
        wrapper.flush_and_remove_kubeconfig();
        Ok(())
    }
}

impl Wrapper {
    fn start_program(
        &mut self,
        arguments: &[OsString],
        kubeconfig: &str,
        sender: Sender<Wakeup>,
    ) -> Result<(), ProgramEnd> {
        let file = &self.files.kubeconfig;
        write_private(file, kubeconfig.as_bytes()).map_err(|error| {
            let why = format!("{} cannot be written ({error}): set TMPDIR", file.display());
            ProgramEnd::not_started(ProgramOutcome::Stopped, &why)
        })?;
        let spawn = || {
            let (program, rest) = arguments.split_first().ok_or(io::ErrorKind::InvalidInput)?;
            let mut command = Command::new(program);
            command.args(rest).env("KUBECONFIG", file);
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
        };
        let mut child = spawn().map_err(|error: io::Error| {
            ProgramEnd::not_started(self.outcome_of_a_crash(), &error.to_string())
        })?;
        let stdout = child.stdout.take().map(|from| thread::spawn(|| relay(from, io::stdout())));
        let stderr = child.stderr.take().map(|from| thread::spawn(|| relay(from, io::stderr())));
        self.relays.extend(stdout.into_iter().chain(stderr));
        thread::spawn(move || child.wait().map(|status| sender.send(Wakeup::Exited(status))));
        Ok(())
    }

    /// A leg of an upgrade that crashes or cannot start has failed. Any other program has then said
    /// neither yes nor no.
    fn outcome_of_a_crash(&self) -> ProgramOutcome {
        if self.limits.time.is_some() { ProgramOutcome::Stopped } else { ProgramOutcome::Failed }
    }

    fn wait_for_program(&mut self) -> ProgramEnd {
        let limit = self.limits.time.unwrap_or(Duration::MAX);
        loop {
            let wait = if self.was_terminated { OUTPUT_WAIT } else { limit };
            match self.wakeups.recv_timeout(wait) {
                Ok(Wakeup::Exited(status)) => return self.end_from_status(status),
                Ok(Wakeup::Terminated) => {
                    self.was_terminated = true;
                    self.kill_session();
                }
                Err(_) if self.was_terminated => {
                    return ProgramOutcome::Stopped.with_detail("was stopped");
                }
                Err(_) => return ProgramEnd::timed_out(limit),
            }
        }
    }

    fn end_from_status(&self, status: ExitStatus) -> ProgramEnd {
        // A shell exits with 128 and the signal that ended its command.
        let signal = status.signal().or(status.code().map(|code| code - 128));
        let was_killed = matches!(signal, Some(SIGHUP | SIGINT | SIGKILL | SIGTERM));
        // A handler of SIGTERM may exit with any status, which is then no answer.
        let was_stopped = self.was_terminated && self.limits.time.is_some();
        let outcome = match status.code() {
            _ if was_killed || was_stopped => ProgramOutcome::Stopped,
            Some(0) => ProgramOutcome::Succeeded,
            Some(_) => ProgramOutcome::Failed,
            None => self.outcome_of_a_crash(),
        };
        let end = outcome.with_detail(format!("ended with {status}"));
        let was_killed = was_killed && !self.was_terminated;
        ProgramEnd { was_killed, exit_code: status.code(), ..end }
    }

    fn report_program_end(&mut self, end: ProgramEnd) -> io::Result<()> {
        let line = serde_json::to_string(&end)? + "\n";
        let is_heard = self.drill.write_all(line.as_bytes()).is_ok();
        if !is_heard && !self.was_terminated && self.limits.may_be_followed {
            // Without the file, a resumed drill treats the program as lost.
            let _ = write_private(&self.files.end, line.as_bytes());
        }
        Ok(())
    }

    /// An upgrade's program may leave its work to a child, until the drill ends that.
    fn wait_for_children(&mut self) {
        while !self.was_terminated && !self.is_alone_in_session() {
            let wakeup = self.wakeups.recv_timeout(LOOK_FOR_CHILDREN_EVERY);
            self.was_terminated = matches!(wakeup, Ok(Wakeup::Terminated));
        }
        self.kill_session();
    }

    fn is_alone_in_session(&self) -> bool {
        process_table::others_in(self.session).is_empty()
    }

    /// Returns whether there was nobody to signal.
    fn signal_others(&self, signal: Signal) -> bool {
        let others = process_table::others_in(self.session);
        for pid in others.iter().filter_map(|process| Pid::from_raw(process.pid)) {
            // This fails when the process has just ended.
            let _ = kill_process(pid, signal);
        }
        others.is_empty()
    }

    /// Gives what is left of the session its grace after one SIGTERM, and then kills it.
    fn kill_session(&self) {
        if !self.was_terminated && self.signal_others(Signal::TERM) {
            return;
        }
        if !wait_until(self.limits.grace, || self.is_alone_in_session()) {
            // Again and again, since a process may fork while the others are listed.
            wait_until(KILL_WAIT, || self.signal_others(Signal::KILL));
        }
    }

    fn flush_and_remove_kubeconfig(&self) {
        wait_until(OUTPUT_WAIT, || self.relays.iter().all(JoinHandle::is_finished));
        // It is not there if it could not be written.
        let _ = fs::remove_file(&self.files.kubeconfig);
    }
}

/// Returns whether it came to hold in time.
fn wait_until(limit: Duration, holds: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    let mut pause = Duration::from_millis(1);
    while !holds() {
        if began.elapsed() >= limit {
            return false;
        }
        thread::sleep(pause);
        pause = (2 * pause).min(Duration::from_millis(20));
    }
    true
}

fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?.write_all(bytes)
}

fn relay(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        // This fails once the drill is gone, and the program must not notice.
        let _ = to.write_all(&buffer[..length]).and_then(|()| to.flush());
    }
}
