//! Where in a round its faults happened, and how far a replay has got with its schedule.

use jiff::Timestamp;

use super::{
    Direction, FaultRecord, LegMilestones, LegNumber, Round, SchedulePoint, ScheduledFault,
    values_since,
};
use crate::common::time::between;

impl Round {
    /// `None` until faults may start in that leg.
    pub fn progress_milestones(&self, direction: Direction) -> Option<LegMilestones> {
        let mut legs = self.request_legs().skip_while(|leg| leg.request.direction != direction);
        let began = match direction {
            Direction::Upgrade => self.legs.first()?.under_way_since()?,
            _ => legs.clone().next()?.request.requested_at,
        };
        let ended = legs.nth(1).map_or(Timestamp::MAX, |next| next.request.requested_at);
        let start = if direction == Direction::Upgrade { 0 } else { 100 };
        let mut leg = LegMilestones { direction, reached: vec![(began, start)] };
        for step in values_since(&self.progress, began).take_while(|step| step.at <= ended) {
            let share = step.value.whole_percent().min(100) as u8;
            if leg.time_percent_was_reached(share).is_none() {
                leg.reached.push((step.at.max(began), share));
            }
        }
        Some(leg)
    }

    pub fn schedule_point_at(&self, time: Timestamp) -> SchedulePoint {
        let of_leg = |during| {
            let reached = self.progress_milestones(during)?.reached;
            let (since, at) = reached.into_iter().rfind(|(since, _)| *since <= time)?;
            let after_millis = u64::try_from(between(since, time).as_millis()).unwrap_or(u64::MAX);
            Some(SchedulePoint { during, at, after_millis })
        };
        of_leg(Direction::Rollback).or_else(|| of_leg(Direction::Upgrade)).unwrap_or_default()
    }

    /// The faults that acted, or may have.
    pub fn faults_that_happened(&self) -> impl Iterator<Item = &FaultRecord> {
        self.faults.iter().filter(|fault| !fault.never_acted())
    }

    /// The schedule's next fault, with its index. Those of the upgrade are passed over once that is over.
    pub fn next_scheduled_fault(&self) -> Option<(usize, &ScheduledFault)> {
        let last = self.faults.last().and_then(|fault| fault.intent.scheduled);
        let first = last.map_or(0, |index| index + 1);
        let is_past_the_upgrade =
            self.last_request().is_some_and(|request| request.step > LegNumber::UPGRADE);
        let mut left = self.plan.schedule.as_ref()?.iter().enumerate().skip(first);
        left.find(|(_, entry)| !is_past_the_upgrade || entry.point.during != Direction::Upgrade)
    }
}
