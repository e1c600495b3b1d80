//! Hooks through which tests observe and disturb the simulator. The shipped binary uses `NoHooks`.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::api::call::Call;
use super::api::reply::CallResult;
use super::api::status_error::StatusError;
use super::request_failures::RequestFailure;

pub trait SimHooks: Send + Sync {
    fn observe(&self, _at: Timestamp, _event: SimEvent) {}

    /// Wraps the serving of one of the product's calls.
    fn serve(&self, call: &Call, _: Origin, serve: &dyn Fn(&Call) -> CallResult) -> CallResult {
        serve(call)
    }

    /// Whether the clients of this name get no answer at all.
    fn is_isolated(&self, _client_name: &str) -> bool {
        false
    }

    /// Returns the number that identifies a new client's credentials.
    fn issue_credentials(&self) -> u64 {
        0
    }

    /// The answer to every request with these credentials, if they are refused.
    fn credentials_error(&self, _credentials: u64) -> Option<StatusError> {
        None
    }

    /// Returns a fault to inject into this call, in place of a random one.
    fn fault_for(&self, _call: &Call) -> Option<RequestFailure> {
        None
    }
}

pub struct NoHooks;

impl SimHooks for NoHooks {}

/// What really happened. `Quorum` and `Site` have a cause when an outage begins, none when it ends.
pub enum SimEvent<'a> {
    RebootCommand { origin: Origin, node: &'a str, graceful: bool },
    ProgramStarted { origin: Origin, upgrades: bool },
    FaultCommand { origin: Origin, node: &'a str },
    FaultBegan { node: &'a str, part: Impaired, limit: Option<Duration> },
    FaultEnded { node: &'a str },
    ShutdownBegan { node: &'a str, cause: RebootCause, graceful: bool, boot_id: &'a str },
    PoweredOff { node: &'a str },
    Booted { node: &'a str, boot_id: &'a str },
    ApiOutage { length: Duration, cause: OutageCause },
    Quorum(Option<OutageCause>),
    Site(Option<OutageCause>),
}

/// Who sent a write, and when. The network may deliver the write much later.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// The client's name.
    pub by: Arc<str>,
    pub sent: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RebootCause {
    Pod,
    Command,
    Upgrade,
    Accident,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutageCause {
    /// A node that was needed went down.
    Reboot { node: String, cause: RebootCause },
    /// A fault other than a reboot took what was needed from this node.
    Fault { node: String },
    /// A workload had no available pod, although its nodes were up.
    Rollout,
    /// From `RequestFailures` or a test.
    Injected,
}

/// What a fault has taken from a machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impaired {
    Etcd,
    ApiServer,
    /// The controller manager or the scheduler.
    Controller,
    PeerNetwork,
    Kubelet,
    /// As when its cable is pulled. This alone survives a boot.
    Everything,
}
