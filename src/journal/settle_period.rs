//! The wait for an unbroken healthy period, which follows a leg.

use jiff::Timestamp;

use super::Timestamped;

#[derive(Debug, Clone)]
pub struct SettlePeriod {
    pub began: Timestamp,
    pub state: SettleState,
}

#[derive(Debug, Clone)]
pub enum SettleState {
    /// This process has not looked yet, or has a gap since it did.
    NotSeen,
    Watching {
        health: Timestamped<Health>,
        /// The last problem that this process saw, and when it ended.
        last_problem: Option<Timestamped<String>>,
    },
    Settled(Timestamp),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Unhealthy(String),
    /// We cannot observe the cluster, for this reason.
    Unknown(String),
}

impl Health {
    pub fn problem(&self) -> Option<&String> {
        match self {
            Self::Healthy => None,
            Self::Unhealthy(why) | Self::Unknown(why) => Some(why),
        }
    }
}

impl SettlePeriod {
    pub(super) fn new(began: Timestamp) -> Self {
        Self { began, state: SettleState::NotSeen }
    }

    pub fn health(&self) -> Option<&Timestamped<Health>> {
        match &self.state {
            SettleState::Watching { health, .. } => Some(health),
            SettleState::NotSeen | SettleState::Settled(_) => None,
        }
    }

    pub fn last_problem(&self) -> Option<&Timestamped<String>> {
        match &self.state {
            SettleState::Watching { last_problem, .. } => last_problem.as_ref(),
            SettleState::NotSeen | SettleState::Settled(_) => None,
        }
    }

    pub fn settled_at(&self) -> Option<Timestamp> {
        match self.state {
            SettleState::Settled(at) => Some(at),
            SettleState::NotSeen | SettleState::Watching { .. } => None,
        }
    }

    pub(super) fn set_health(&mut self, at: Timestamp, health: Health) {
        if self.settled_at().is_some() {
            return;
        }
        let last_problem = match self.health().map(|before| &before.value) {
            Some(Health::Unhealthy(why)) => Some(Timestamped { at, value: why.clone() }),
            _ => self.last_problem().cloned(),
        };
        let health = Timestamped { at, value: health };
        self.state = SettleState::Watching { health, last_problem };
    }

    pub(super) fn forget_health(&mut self) {
        if self.settled_at().is_none() {
            self.state = SettleState::NotSeen;
        }
    }
}
