//! `reboots.command`: a program of the user's, run without a shell in a process group of its own.

use std::{path::Path, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    time::timeout,
};

use crate::config::RebootMode;

/// Of each stream. The rest is read and dropped, so that the program never blocks on a full pipe.
const OUTPUT_KEPT: u64 = 8 << 10;
/// Between SIGTERM and SIGKILL. A signal to the drill itself cuts it shorter.
const GRACE: Duration = Duration::from_secs(5);
/// How long output is awaited from children that outlive the program.
const LINGER: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ended {
    pub status: String,
    pub output: String,
}

/// Ends whatever the program started, however its future ends.
struct Group(Option<Pid>);

impl Group {
    fn signal(&self, signal: Signal) {
        if let Some(group) = self.0 {
            // It fails only when nothing of the group is left.
            let _ = kill_process_group(group, signal);
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

pub fn arguments(template: &[String], node: &str, mode: RebootMode) -> Vec<String> {
    template
        .iter()
        .map(|argument| argument.replace("{mode}", &mode.to_string()).replace("{node}", node))
        .collect()
}

pub fn can_run(program: &str) -> bool {
    let executable = |path: &Path| {
        use std::os::unix::fs::PermissionsExt;
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if program.contains('/') {
        return executable(Path::new(program));
    }
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| executable(&folder.join(program)))
}

async fn keep(stream: Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) {
    let Some(mut stream) = stream else { return };
    // A broken pipe only ends the output early.
    let _ = (&mut stream).take(OUTPUT_KEPT).read_to_end(kept).await;
    let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
}

/// Fails only if the program never started, which is the one case in which it surely did nothing.
pub async fn run(
    arguments: &[String],
    limit: Duration,
    cancelled: impl Future<Output = ()>,
) -> Result<Ended, String> {
    let (program, rest) = arguments.split_first().ok_or("the command is empty")?;
    let mut command = Command::new(program);
    command
        .args(rest)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0);
    let mut child =
        command.spawn().map_err(|error| format!("{program} could not be started: {error}"))?;
    let group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let streams = (child.stdout.take(), child.stderr.take());
    let status = {
        let mut reading = std::pin::pin!(futures::future::maybe_done(async {
            tokio::join!(keep(streams.0, &mut out), keep(streams.1, &mut err));
        }));
        let status = tokio::select! {
            biased;
            () = cancelled => "ended on cancellation".to_owned(),
            exit = timeout(limit, child.wait()) => match exit {
                Ok(Ok(status)) => status.to_string(),
                Ok(Err(error)) => error.to_string(),
                Err(_) => format!("ended at its time limit of {}", humantime::format_duration(limit)),
            },
            never = async { reading.as_mut().await; std::future::pending::<String>().await } => never,
        };
        group.signal(Signal::TERM);
        let _ = timeout(GRACE, child.wait()).await;
        drop(group);
        let _ = timeout(LINGER, reading).await;
        status
    };
    out.extend(err);
    Ok(Ended { status, output: String::from_utf8_lossy(&out).into_owned() })
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    fn shell(script: &str) -> Vec<String> {
        ["sh", "-c", script].map(str::to_owned).into()
    }

    async fn is_gone(pid: &str) -> bool {
        for _ in 0..200 {
            let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
            if stat.ok().is_none_or(|stat| stat.contains(") Z ")) {
                return true;
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        false
    }

    #[tokio::test]
    async fn a_node_name_stays_one_argument() {
        let template = ["printf", "[%s]", "{node}", "--{mode}"].map(str::to_owned);
        let arguments = arguments(&template, "a b;$(c){mode}", RebootMode::Force);
        let ended = run(&arguments, Duration::from_secs(30), pending()).await.unwrap();
        assert_eq!(
            (ended.status.as_str(), ended.output.as_str()),
            ("exit status: 0", "[a b;$(c){mode}][--force]")
        );
    }

    #[tokio::test]
    async fn the_time_limit_and_cancellation_end_the_whole_group_and_keep_the_output() {
        let (script, second) = (
            shell(
                "trap 'echo tidied >&2; exit' TERM; (trap '' TERM; exec sleep 60) & echo $!; wait",
            ),
            Duration::from_secs(1),
        );
        let limited = run(&script, second, pending()).await.unwrap();
        let cancelled = run(&script, 60 * second, tokio::time::sleep(second)).await.unwrap();
        assert_eq!(limited.status, "ended at its time limit of 1s");
        assert_eq!(cancelled.status, "ended on cancellation");
        for ended in [limited, cancelled] {
            let (child, rest) = ended.output.split_once('\n').unwrap();
            assert!(rest == "tidied\n" && is_gone(child).await, "{ended:?}");
        }
    }

    #[tokio::test]
    async fn endless_output_is_cut_and_a_missing_program_is_named() {
        let ended =
            run(&shell("yes | head -c 1000000"), Duration::from_secs(30), pending()).await.unwrap();
        assert_eq!(ended.output.len(), 8 << 10);
        let missing =
            run(&["/no/such/program".to_owned()], Duration::from_secs(1), pending()).await;
        assert!(missing.unwrap_err().starts_with("/no/such/program could not be started"));
    }
}
