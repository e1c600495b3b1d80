//! Runs a fault's program, without a shell and in a process group that ends with it.

use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::timeout;

/// Bytes kept of each stream. The rest is discarded, so the program never blocks on a full pipe.
const MAX_OUTPUT_BYTES: u64 = 8 << 10;
/// The time between SIGTERM and SIGKILL. A signal to the drill itself shortens it.
const KILL_GRACE: Duration = Duration::from_secs(5);
/// How long output is awaited from children that outlive the program.
const OUTPUT_WAIT: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProgramResult {
    pub status: String,
    pub output: String,
}

/// Kills the program and its children when dropped, even if the future is cancelled.
struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    fn signal(&self, signal: Signal) {
        if let Some(group) = self.0 {
            // This fails only when every process of the group has exited.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

async fn capture(stream: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut stream) = stream else { return };
    // A broken pipe only ends the output early.
    let _ = (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(kept).await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
}

/// Fails only if the program never started, which is the one case in which it surely did nothing.
pub async fn run(
    arguments: &[String],
    limit: Duration,
    cancelled: impl Future<Output = ()>,
) -> Result<ProgramResult, String> {
    let (program, rest) = arguments.split_first().ok_or("the command is empty")?;
    let mut command = Command::new(program);
    command.args(rest).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child =
        command.spawn().map_err(|error| format!("{program} could not be started: {error}"))?;
    let group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let streams = (child.stdout.take(), child.stderr.take());
    let status = {
        let mut reading = std::pin::pin!(futures::future::maybe_done(async {
            tokio::join!(capture(streams.0, &mut out), capture(streams.1, &mut err));
        }));
        let status = tokio::select! {
            biased;
            () = cancelled => "ended on cancellation".to_owned(),
            exit = timeout(limit, child.wait()) => match exit {
                Ok(Ok(status)) => status.to_string(),
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("ended at its time limit of {}", crate::time::format_exact(limit)),
            },
            never = async { reading.as_mut().await; std::future::pending::<String>().await } => never,
        };
        group.signal(Signal::TERM);
        let _ = timeout(KILL_GRACE, child.wait()).await;
        drop(group);
        let _ = timeout(OUTPUT_WAIT, reading).await;
        status
    };
    out.extend(err);
    Ok(ProgramResult { status, output: String::from_utf8_lossy(&out).into_owned() })
}
