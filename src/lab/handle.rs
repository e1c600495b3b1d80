//! A running lab, as the process that started it holds it.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use super::daemon::DAEMON_FLAG;
use super::folder::LabFolder;
use super::protocol::{Channel, Request, StartOrder, send_request};
use super::{LabResult, LabSpec, cannot};

/// The lab ends when this is dropped, and when this process dies.
pub struct Lab {
    pub folder: LabFolder,
    socket: UnixStream,
    /// `None` once it is detached.
    process: Option<Child>,
}

impl Lab {
    /// `program` is upheaval's binary. Nothing runs in the lab before `start`.
    pub fn spawn(program: &Path, folder: LabFolder) -> LabResult<Self> {
        let (socket, theirs) = UnixStream::pair().map_err(cannot("make a socket"))?;
        let mut command = Command::new(program);
        command
            .arg(DAEMON_FLAG)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let process = command.spawn().map_err(cannot("start the lab's process"))?;
        Ok(Self { folder, socket, process: Some(process) })
    }

    /// Returns once the cluster can be used. After an error the logs stay, until this is dropped.
    pub async fn start(&self, spec: LabSpec) -> LabResult {
        let socket = || {
            self.socket.set_nonblocking(true)?;
            tokio::net::UnixStream::from_std(self.socket.try_clone()?)
        };
        let order = StartOrder { spec, folder: self.folder.clone() };
        Channel::new(socket().map_err(cannot("reach the lab"))?).ask(&order, |_| {}).await
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    /// Returns once all its processes are gone.
    pub fn end(&mut self) {
        // Both fail only if the lab has ended already.
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        let _ = self.process.as_mut().map(Child::wait);
    }

    /// Leaves it running, until `Request::Stop`.
    pub async fn detach(mut self) -> LabResult {
        send_request(&self.folder, &Request::Detach, |_| {}).await?;
        self.process = None;
        Ok(())
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.end();
    }
}
