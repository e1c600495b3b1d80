//! Runs the user's programs on this machine, each under a `wrapper`.

use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::wrapper::{KILL_WAIT, StartMessage, WrapperFiles};
use super::{Invocation, ProgramHost, ProgramOutput, UnstartedProgram, startable, wrapper};
use crate::cluster::kubeconfig::overriding_variables;
use crate::common::{process_table, redact};
use crate::journal::{ProcessIdentity, ProgramEnd, ProgramOutcome};

/// How long output is awaited from children that outlive the program.
const OUTPUT_WAIT: Duration = Duration::from_secs(1);

/// Every program gets these.
pub type ProgramVariables = Vec<(&'static str, std::ffi::OsString)>;

pub struct LocalHost {
    /// Returns a kubeconfig with only the drill's context, as JSON.
    kubeconfig: Box<dyn Fn() -> serde_json::Value + Send + Sync>,
    variables: ProgramVariables,
    /// What has been sent SIGTERM, and may still be there.
    terminated: Mutex<Vec<ProcessIdentity>>,
}

fn working_folder(folder: &Path) -> io::Result<PathBuf> {
    std::path::absolute(Path::new(".").join(folder))
}

fn is_on_this_host(process: &ProcessIdentity) -> bool {
    process_table::boot_and_pid_namespace().is_ok_and(|scope| scope == process.pid_scope)
}

fn is_running(process: &ProcessIdentity) -> bool {
    let is_same = |status: process_table::ProcessStatus| status.start_time == process.start_time;
    process_table::status(process.group).is_some_and(is_same) && is_on_this_host(process)
}

/// Signals each group of a session that is known to be the wrapper's. Returns whether there was any.
fn signal_session(session: i32, signal: Signal) -> bool {
    let mut groups =
        BTreeSet::from_iter(process_table::others_in(session).iter().map(|process| process.group));
    let has_members = !groups.is_empty();
    groups.insert(session);
    // Group 1 would mean every process.
    for group in groups.into_iter().filter(|group| *group > 1).filter_map(Pid::from_raw) {
        // This fails when the group has just ended.
        let _ = kill_process_group(group, signal);
    }
    has_members
}

async fn poll_until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(Duration::from_millis(20)).await;
    }
}

async fn capture(stream: Option<impl AsyncRead + Unpin>, output: &ProgramOutput, is_stdout: bool) {
    let Some(mut stream) = stream else { return };
    let mut buffer = vec![0; 8192];
    while let Ok(length @ 1..) = stream.read(&mut buffer).await {
        output.push(&buffer[..length], is_stdout);
    }
}

/// Lets the wrapper start the program, and waits for it to say how that ended.
async fn start_and_wait(
    mut child: Child,
    mut socket: UnixStream,
    order: String,
    output: ProgramOutput,
) -> ProgramEnd {
    let stdout = child.stdout.take();
    let stderr = child.stderr.take();
    let mut reading = std::pin::pin!(futures::future::maybe_done(async {
        tokio::join!(capture(stdout, &output, true), capture(stderr, &output, false));
    }));
    let ending = async {
        socket.write_all(order.as_bytes()).await.ok()?;
        serde_json::from_str(&BufReader::new(socket).lines().next_line().await.ok()??).ok()
    };
    let end = tokio::select! {
        end = ending => end,
        never = async { reading.as_mut().await; std::future::pending().await } => never,
    };
    let _ = timeout(OUTPUT_WAIT, reading).await;
    end.unwrap_or_else(|| ProgramOutcome::Lost.with_detail("was killed with its process group"))
}

impl LocalHost {
    pub fn new(
        kubeconfig: impl Fn() -> serde_json::Value + Send + Sync + 'static,
        variables: ProgramVariables,
    ) -> Self {
        Self { kubeconfig: Box::new(kubeconfig), variables, terminated: Mutex::default() }
    }

    /// Without those that are gone.
    fn still_terminating(&self) -> MutexGuard<'_, Vec<ProcessIdentity>> {
        let mut terminated = self.terminated.lock();
        terminated.retain(is_running);
        terminated
    }

    fn spawn_wrapper(&self, invocation: Invocation) -> io::Result<UnstartedProgram> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // This path still works after the binary on disk has been replaced.
        let mut command = Command::new("/proc/self/exe");
        command.arg(wrapper::FLAG).args(invocation.arguments);
        command.current_dir(working_folder(invocation.folder)?);
        command.env("UPHEAVAL_OUT", std::path::absolute(&invocation.out)?);
        if env::var_os("TMPDIR").is_some() {
            // The program has another working folder.
            command.env("TMPDIR", std::path::absolute(env::temp_dir())?);
        }
        command.env("UPHEAVAL_ROUND", invocation.round.to_string());
        for name in overriding_variables() {
            command.env_remove(name);
        }
        command.envs(self.variables.clone());
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn()?;
        let group = child.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
        let process = ProcessIdentity {
            host: invocation.host_name.to_owned(),
            pid_scope: process_table::boot_and_pid_namespace()?,
            group,
            start_time: process_table::status(group).ok_or(io::ErrorKind::NotFound)?.start_time,
        };
        let order = StartMessage { kubeconfig: (self.kubeconfig)(), limits: invocation.limits };
        let order = serde_json::to_string(&order)? + "\n";
        redact::remember_arguments(invocation.arguments);
        let run = start_and_wait(child, UnixStream::from_std(ours)?, order, invocation.output);
        Ok(UnstartedProgram { process, run: Box::pin(run) })
    }
}

#[async_trait]
impl ProgramHost for LocalHost {
    fn why_not_runnable(&self, program: &str, folder: &Path) -> Option<String> {
        if let Err(error) = process_table::boot_and_pid_namespace() {
            return Some(format!("which can be supervised only with Linux's /proc ({error})"));
        }
        let folder = working_folder(folder).unwrap_or_default();
        let fix = if program.contains('/') {
            "check its path, which is relative to the drill file, and its mode"
        } else {
            "install it, or put it on PATH"
        };
        let path = self.variables.iter().find(|(name, _)| *name == "PATH");
        let path = path.map(|(_, path)| path.clone()).or_else(|| env::var_os("PATH"));
        let Ok(file) = which::which_in(program, path, folder) else {
            return Some(format!("which is not an executable file: {fix}"));
        };
        startable::problem_with_script(&file).or_else(startable::problem_with_tmpdir)
    }

    fn prepare(&self, invocation: Invocation) -> Result<UnstartedProgram, String> {
        self.spawn_wrapper(invocation).map_err(|error| error.to_string())
    }

    async fn wait_for(&self, process: &ProcessIdentity) -> ProgramEnd {
        if !is_on_this_host(process) {
            return process.end_as_lost();
        }
        let files = WrapperFiles::for_process(process.group, process.start_time);
        let has_reported = || fs::metadata(&files.end).is_ok_and(|file| file.len() > 0);
        poll_until(|| !is_running(process) || has_reported()).await;
        let end = fs::read(&files.end).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        remove_wrapper_files(process);
        end.unwrap_or_else(|| {
            ProgramOutcome::Lost.with_detail("ended while upheaval was not running")
        })
    }

    fn terminate(&self, process: &ProcessIdentity) {
        if is_running(process) {
            signal_session(process.group, Signal::TERM);
            self.still_terminating().push(process.clone());
        }
    }

    async fn until_terminated(&self) {
        let _ = timeout(KILL_WAIT, poll_until(|| self.still_terminating().is_empty())).await;
    }

    async fn stop(&self, process: &ProcessIdentity, grace: Duration) {
        if !is_running(process) {
            return;
        }
        self.terminate(process);
        if timeout(grace, poll_until(|| !is_running(process))).await.is_err() {
            // Again and again, since a process may fork while the others are listed.
            let is_gone = || !signal_session(process.group, Signal::KILL) && !is_running(process);
            let _ = timeout(KILL_WAIT, poll_until(is_gone)).await;
        }
        remove_wrapper_files(process);
    }
}

/// A wrapper that was killed has not removed its kubeconfig.
fn remove_wrapper_files(process: &ProcessIdentity) {
    let files = WrapperFiles::for_process(process.group, process.start_time);
    // Usually neither file is there.
    let _ = fs::remove_file(files.end);
    if !is_running(process) {
        let _ = fs::remove_file(files.kubeconfig);
    }
}
