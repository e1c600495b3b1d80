//! The ways in which the API can let a client down.

use std::time::Duration;

use super::{api::Verb, clock::Dice};

/// What can happen to one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The connection is reset before the server sees the request.
    Reset,
    /// The request is swallowed, and the connection never speaks again.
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

impl Fault {
    pub(super) fn can_strike(self, verb: Verb) -> bool {
        match self {
            Self::LostReply | Self::LateWrite => verb.writes(),
            Self::Conflict => matches!(verb, Verb::Update | Verb::Patch),
            Self::Gone => verb == Verb::Watch,
            Self::Reset | Self::Silence | Self::Throttle | Self::ServerError => true,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Faults {
    /// The chance of each fault, for each request that it can strike. Reads of the namespace
    /// `default` are spared: they are how availability is measured, and an outage in `Truth` is a
    /// span of time, not a lone request.
    pub rates: Vec<(Fault, f64)>,
    /// The mean time between spells, of 5 to 30 s, in which a stale replica answers.
    pub stale_every: Option<Duration>,
    /// The chance that the stale replica also answers a read that asked for the latest data.
    pub stale_reads: f64,
    /// How long the credentials of one `Sim::client` last.
    pub credential_lifetime: Option<Duration>,
    /// The mean time between outages, half of them silent.
    pub outage_every: Option<Duration>,
    pub longest_outage: Duration,
}

impl Faults {
    /// A nuisance throughout, but nothing that should fail a drill.
    pub fn flaky() -> Self {
        Self {
            rates: vec![
                (Fault::Reset, 0.02),
                (Fault::Silence, 0.005),
                (Fault::LostReply, 0.05),
                (Fault::Conflict, 0.05),
                (Fault::Gone, 0.02),
                (Fault::Throttle, 0.02),
                (Fault::ServerError, 0.02),
            ],
            stale_every: Some(Duration::from_mins(20)),
            stale_reads: 0.05,
            credential_lifetime: Some(Duration::from_mins(45)),
            outage_every: Some(Duration::from_mins(40)),
            longest_outage: Duration::from_secs(45),
        }
    }

    pub(super) fn draw(&self, verb: Verb, dice: &mut Dice) -> Option<Fault> {
        let mut possible = self.rates.iter().filter(|(fault, _)| fault.can_strike(verb));
        possible.find(|(_, rate)| dice.chance(*rate)).map(|(fault, _)| *fault)
    }
}
