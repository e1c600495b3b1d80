//! The failures that can be injected into API requests.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::kinds::Verb;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum RequestFailure {
    /// The connection is reset before the server sees the request.
    Reset,
    /// The request is dropped, and the connection hangs for ever.
    Silence,
    /// The write takes effect, and then the connection is reset.
    LostReply,
    /// The connection goes silent, and the write arrives up to a minute later.
    LateWrite,
    /// 409, although nothing changed.
    Conflict,
    /// A watch gets 410, although its version is recent.
    Gone,
    /// 429 with `Retry-After`.
    Throttle,
    /// 500, 503 or 504.
    ServerError,
}

impl RequestFailure {
    pub fn applies_to(self, verb: Verb) -> bool {
        match self {
            Self::LostReply | Self::LateWrite => verb.is_write(),
            Self::Conflict => matches!(verb, Verb::Update | Verb::Patch),
            Self::Gone => verb == Verb::Watch,
            Self::Reset | Self::Silence | Self::Throttle | Self::ServerError => true,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct RequestFailures {
    /// The probability of each fault, for each request that it applies to. Reads of the namespace
    /// `default` are exempt: they measure availability, and one failed request is not an outage.
    pub rates: Vec<(RequestFailure, f64)>,
    /// The mean time between periods, of 5 to 30 s, in which a stale replica answers.
    pub stale_every: Option<Duration>,
    /// The probability that the stale replica also answers a read that asked for the latest data.
    pub stale_reads: f64,
    /// How long the credentials of one `Simulator::client` last.
    pub credential_lifetime: Option<Duration>,
    /// The mean time between outages, half of them silent.
    pub outage_every: Option<Duration>,
    pub longest_outage: Duration,
}

impl RequestFailures {
    /// Frequent failures, none of them bad enough to fail a drill.
    pub fn flaky() -> Self {
        Self {
            rates: vec![
                (RequestFailure::Reset, 0.02),
                (RequestFailure::Silence, 0.005),
                (RequestFailure::LostReply, 0.05),
                (RequestFailure::Conflict, 0.05),
                (RequestFailure::Gone, 0.02),
                (RequestFailure::Throttle, 0.02),
                (RequestFailure::ServerError, 0.02),
            ],
            stale_every: Some(Duration::from_mins(20)),
            // Kubernetes promises such a read the latest data. An API that is only flaky keeps that promise.
            stale_reads: 0.0,
            credential_lifetime: Some(Duration::from_mins(45)),
            outage_every: Some(Duration::from_mins(40)),
            longest_outage: Duration::from_secs(45),
        }
    }
}
