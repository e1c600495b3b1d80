//! The lab's child processes. None outlives the lab.

use std::ffi::{OsStr, OsString};
use std::fs::OpenOptions;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{self, Pid, Signal, WaitOptions};
use tokio::process::{Child, Command};
use tokio::time::timeout;

/// The first argument of a child, before the lab's process ID and the program.
pub const CHILD_FLAG: &str = "--lab-child";
/// The exit code of a process that was sent SIGKILL.
pub const KILLED: i32 = 128 + 9;

/// A command that the kernel kills when the lab's process ends, even by SIGKILL. Only the child can ask
/// for that, so it begins as this program. The kernel ties it to a thread: start it from the main one.
pub fn tied_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg(CHILD_FLAG).arg(std::process::id().to_string()).arg(program);
    command.stdin(Stdio::null()).process_group(0).kill_on_drop(true);
    command
}

/// The child's side of `tied_command`. It returns only if the program did not start.
pub fn exec_tied(lab: &OsStr, program: &OsStr, arguments: &[OsString]) -> io::Error {
    if let Err(error) = process::set_parent_process_death_signal(Some(Signal::KILL)) {
        return error.into();
    }
    if *lab != *std::os::unix::process::parent_id().to_string() {
        return io::Error::other("the lab has ended");
    }
    std::process::Command::new(program).args(arguments).exec()
}

/// Its whole process group is killed when this is dropped.
pub struct Process {
    child: Child,
    pub pid: Pid,
}

impl Process {
    /// Its output is added to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> io::Result<Self> {
        let log = OpenOptions::new().create(true).append(true).open(log)?;
        let child = command.stdout(log.try_clone()?).stderr(log).spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { child, pid: pid.ok_or(io::ErrorKind::NotFound)? })
    }

    /// Returns the exit code, as a shell gives it.
    pub async fn wait(&mut self) -> i32 {
        let Ok(status) = self.child.wait().await else { return KILLED };
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(KILLED)
    }

    /// Sends SIGTERM, and SIGKILL after `grace`.
    pub async fn terminate(&mut self, grace: Duration) -> i32 {
        signal(self.pid, Signal::TERM);
        match timeout(grace, self.wait()).await {
            Ok(code) => code,
            Err(_) => self.kill().await,
        }
    }

    pub async fn kill(&mut self) -> i32 {
        // This fails only for a process that has ended.
        let _ = self.child.start_kill();
        self.wait().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The group is usually empty by now.
        if process::kill_process_group(self.pid, Signal::KILL).is_ok() {
            tokio::spawn(reap_group(self.pid));
        }
    }
}

/// The lab has adopted what the group's leader left behind.
async fn reap_group(group: Pid) {
    while process::waitpgid(group, WaitOptions::NOHANG).is_ok() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// For a child that has not been waited for, so that its ID is still its own.
pub fn signal(pid: Pid, signal: Signal) {
    // This fails only for a process that has ended.
    let _ = process::kill_process(pid, signal);
}

pub fn is_stopped(pid: Pid) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid()));
    status.is_ok_and(|status| status.contains("\nState:\tT"))
}
