//! Where the user's programs run, behind a trait that a simulation can implement.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::ProgramOutput;
use crate::cluster::effect::FaultProgramRole;
use crate::journal::{Direction, ProcessIdentity, ProgramEnd};

/// The time between SIGTERM and SIGKILL, for a program that has no setting for it.
pub const STOP_GRACE: Duration = Duration::from_secs(1);

pub struct Invocation<'a> {
    pub arguments: &'a [String],
    /// `None` for a program that is no leg of an upgrade.
    pub direction: Option<Direction>,
    /// What the program is to a fault, and that fault's node. A simulation does this in its place.
    pub fault: Option<(FaultProgramRole, &'a str)>,
    /// The drill file's folder, in which the program runs.
    pub folder: &'a Path,
    pub out: String,
    pub round: u64,
    pub host_name: &'a str,
    pub output: ProgramOutput,
    pub limits: ProgramLimits,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct ProgramLimits {
    /// `None` for a leg of an upgrade, whose children may go on after it. Those of any other end with it.
    pub time: Option<Duration>,
    /// The time between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// Whether a resumed drill may ask how it ended.
    pub may_be_followed: bool,
}

/// A process that can be recorded before its program has done anything.
pub struct UnstartedProgram {
    pub process: ProcessIdentity,
    /// The program starts when this is first polled, and never if it is dropped before.
    pub run: BoxFuture<'static, ProgramEnd>,
}

#[async_trait]
pub trait ProgramHost: Send + Sync {
    /// Why the program cannot be run from this folder, with the fix.
    fn why_not_runnable(&self, program: &str, folder: &Path) -> Option<String>;

    fn prepare(&self, invocation: Invocation) -> Result<UnstartedProgram, String>;

    /// Waits for a program that an earlier process started. One on another host is lost at once.
    async fn wait_for(&self, process: &ProcessIdentity) -> ProgramEnd;

    /// Sends SIGTERM to the program and all that it has started. SIGKILL follows after its grace, also if
    /// this process has exited by then.
    fn terminate(&self, process: &ProcessIdentity);

    /// Returns when all that was given to `terminate` is gone.
    async fn until_terminated(&self) {}

    /// Sends SIGTERM, and SIGKILL after `grace`. Returns when they are gone.
    async fn stop(&self, process: &ProcessIdentity, grace: Duration);
}
