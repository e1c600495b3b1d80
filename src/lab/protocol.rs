//! What other processes ask of a running lab. Each message is a line of JSON on a Unix socket.

use std::fs::File;
use std::os::fd::AsRawFd;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::folder::LabFolder;
use super::{LabResult, LabSpec, cannot};
use crate::config::ControlPlaneProcess;

pub const CONTROL_SOCKET: &str = "control.sock";

/// The first message to the lab's process, on its standard input.
#[derive(Serialize, Deserialize)]
pub struct StartOrder {
    pub spec: LabSpec,
    pub folder: LabFolder,
}

/// A request is called off when its connection closes.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Runs `lab.setup`, and waits for the workloads.
    SetUp,
    Move {
        to_upgraded: bool,
    },
    /// Kills a process and keeps it down, or starts it again and waits for it to run.
    Disable {
        node: String,
        process: ControlPlaneProcess,
        is_disabled: bool,
    },
    StopKubelet {
        node: String,
    },
    /// From now on the lab outlives the process that started it.
    Detach,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Note(String),
    Done(LabResult),
}

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::new(socket))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> LabResult {
        let line = serde_json::to_string(message).map_err(cannot("describe the lab"))? + "\n";
        self.0.write_all(line.as_bytes()).await.map_err(cannot("reach the lab"))
    }

    /// `None` once the other side has closed.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = String::new();
        self.0.read_line(&mut line).await.ok()?;
        serde_json::from_str(&line).ok()
    }

    pub async fn ask(&mut self, message: &impl Serialize, say: impl Fn(String)) -> LabResult {
        self.send(message).await?;
        loop {
            match self.receive().await.ok_or("the lab's process has ended")? {
                Reply::Note(note) => say(note),
                Reply::Done(outcome) => return outcome,
            }
        }
    }
}

/// `say` gets the lab's notes on its progress.
pub async fn send_request(
    folder: &LabFolder,
    request: &Request,
    say: impl Fn(String),
) -> LabResult {
    let unreachable = cannot(format!("reach the lab in {}", folder.path().display()));
    // The folder's own path may be longer than a socket's can be.
    let private = File::open(folder.private()).map_err(&unreachable)?;
    let socket =
        UnixStream::connect(format!("/proc/self/fd/{}/{CONTROL_SOCKET}", private.as_raw_fd()));
    Channel::new(socket.await.map_err(&unreachable)?).ask(request, say).await
}
