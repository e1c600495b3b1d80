//! The legs of a round, and the states that each goes through.

use jiff::Timestamp;

use super::{
    LegNumber, PlannedLeg, ProgramOutcome, ProgramRun, RepeatedError, RequestAnnotation,
    RollbackCause, SettlePeriod, Timestamped,
};

#[derive(Debug, Clone)]
pub enum Leg {
    /// An upgrade, a rollback, a retry, or the withdrawal of an upgrade that was refused.
    Request(Box<RequestLeg>),
    /// The stay on the new version.
    Hold(TimedLeg),
    FaultsAlone(TimedLeg),
}

impl Leg {
    /// A withdrawal counts as a rollback, and so does the one that follows a retry that failed.
    pub fn role(&self) -> PlannedLeg {
        match self {
            Self::Request(leg) if leg.request.step == LegNumber::UPGRADE => PlannedLeg::Upgrade,
            Self::Request(leg) if leg.request.step == LegNumber::RETRY => PlannedLeg::Retry,
            Self::Request(_) => PlannedLeg::Rollback,
            Self::Hold(_) => PlannedLeg::Hold,
            Self::FaultsAlone(_) => PlannedLeg::FaultsAlone,
        }
    }

    pub fn began(&self) -> Timestamp {
        match self {
            Self::Request(leg) => leg.request.requested_at,
            Self::Hold(leg) | Self::FaultsAlone(leg) => leg.began,
        }
    }

    pub fn as_request(&self) -> Option<&RequestLeg> {
        match self {
            Self::Request(leg) => Some(leg),
            Self::Hold(_) | Self::FaultsAlone(_) => None,
        }
    }

    /// From this time on, faults may start.
    pub fn under_way_since(&self) -> Option<Timestamp> {
        match self {
            Self::Request(leg) => leg.accepted(),
            Self::Hold(leg) | Self::FaultsAlone(leg) => Some(leg.began),
        }
    }

    /// When it reached its target, or its time was up.
    pub fn completed_at(&self) -> Option<Timestamp> {
        match self {
            Self::Request(leg) => leg.reached(),
            Self::Hold(_) | Self::FaultsAlone(_) => self.settle_period().map(|period| period.began),
        }
    }

    pub fn settle_period(&self) -> Option<&SettlePeriod> {
        match self {
            Self::Request(leg) => leg.settle_period(),
            Self::Hold(leg) | Self::FaultsAlone(leg) => match &leg.state {
                TimedState::Over(period) => Some(period),
                TimedState::Running => None,
            },
        }
    }
}

/// A leg that asks nothing of the cluster, and lasts for a time.
#[derive(Debug, Clone)]
pub struct TimedLeg {
    pub began: Timestamp,
    pub state: TimedState,
}

#[derive(Debug, Clone)]
pub enum TimedState {
    Running,
    Over(SettlePeriod),
}

/// One request, and how far the cluster got with it.
#[derive(Debug, Clone, Default)]
pub struct RequestLeg {
    pub request: RequestAnnotation,
    pub state: RequestState,
    /// Between these two, something was in mid-change.
    pub change_began: Option<Timestamp>,
    pub change_ended: Option<Timestamp>,
    /// A rollback can fall due in any state.
    pub rollback_due: Option<Timestamped<RollbackCause>>,
    /// For a target that runs programs.
    pub program: Option<ProgramRun>,
    /// How the latest attempt that failed by itself ended.
    pub program_failure: Option<Timestamped<String>>,
    /// The error of the latest attempts, if they all failed by themselves in one way.
    pub repeated_failure: Option<RepeatedError>,
}

#[derive(Debug, Clone)]
pub enum RequestState {
    /// `refusal` says why the cluster objects, and since when.
    Sent {
        refusal: Option<Timestamped<String>>,
    },
    InProgress {
        accepted: Timestamp,
    },
    /// The target is reached, and the node pools may still have nodes to update.
    UpdatingPools {
        accepted: Timestamp,
        reached: Timestamp,
        pools: Option<PoolProgress>,
    },
    RolledOut {
        accepted: Timestamp,
        reached: Timestamp,
        settle: SettlePeriod,
    },
}

impl Default for RequestState {
    fn default() -> Self {
        Self::Sent { refusal: None }
    }
}

impl RequestLeg {
    pub fn accepted(&self) -> Option<Timestamp> {
        match self.state {
            RequestState::Sent { .. } => None,
            RequestState::InProgress { accepted }
            | RequestState::UpdatingPools { accepted, .. }
            | RequestState::RolledOut { accepted, .. } => Some(accepted),
        }
    }

    pub fn reached(&self) -> Option<Timestamp> {
        match self.state {
            RequestState::Sent { .. } | RequestState::InProgress { .. } => None,
            RequestState::UpdatingPools { reached, .. }
            | RequestState::RolledOut { reached, .. } => Some(reached),
        }
    }

    pub fn settle_period(&self) -> Option<&SettlePeriod> {
        match &self.state {
            RequestState::RolledOut { settle, .. } => Some(settle),
            _ => None,
        }
    }

    pub fn program_outcome(&self) -> Option<ProgramOutcome> {
        self.program.as_ref()?.outcome()
    }

    pub fn pools_done_at(&self) -> Option<Timestamp> {
        self.settle_period().map(|period| period.began)
    }

    pub fn settled_at(&self) -> Option<Timestamp> {
        self.settle_period()?.settled_at()
    }
}

/// Counts of the nodes that the pools have yet to update.
#[derive(Debug, Clone, Copy)]
pub struct PoolProgress {
    pub left: u32,
    most: u32,
    /// The lowest count since `most` was set. A count that goes up and down is not progress.
    fewest: u32,
    /// When `fewest` last fell.
    pub moved: Timestamp,
}

impl PoolProgress {
    pub(super) fn with_nodes_left(before: Option<Self>, left: u32, at: Timestamp) -> Self {
        let first = Self { left, most: left, fewest: left, moved: at };
        match before {
            Some(before) if left > before.most => Self { moved: before.moved, ..first },
            Some(before) if left >= before.fewest => Self { left, ..before },
            Some(before) => Self { most: before.most, ..first },
            None => first,
        }
    }
}
