//! Where in a round its faults happened, and how far a replay has got with its schedule.

use jiff::Timestamp;

use super::{
    FaultRecord, Leg, LegMilestones, PlannedLeg, Round, SchedulePoint, ScheduledFault, values_since,
};
use crate::common::time::between;

fn name_in_schedule(leg: &Leg) -> PlannedLeg {
    match leg.role() {
        PlannedLeg::FaultsAlone => PlannedLeg::Upgrade,
        role => role,
    }
}

impl Round {
    /// The first leg that a schedule calls so, and when the next one began.
    pub fn scheduled_leg(&self, during: PlannedLeg) -> Option<(&Leg, Timestamp)> {
        let mut legs = self.legs.iter().skip_while(|leg| name_in_schedule(leg) != during);
        Some((legs.next()?, legs.next().map_or(Timestamp::MAX, Leg::began)))
    }

    /// `None` until faults may start in that leg.
    pub fn progress_milestones(&self, during: PlannedLeg) -> Option<LegMilestones> {
        let (leg, ended) = self.scheduled_leg(during)?;
        let began =
            if during == PlannedLeg::Rollback { leg.began() } else { leg.under_way_since()? };
        let mut leg = LegMilestones { leg: during, reached: vec![(began, during.first_percent())] };
        for step in values_since(&self.progress, began).take_while(|step| step.at <= ended) {
            let share = step.value.whole_percent().min(100) as u8;
            if leg.time_percent_was_reached(share).is_none() {
                leg.reached.push((step.at.max(began), share));
            }
        }
        Some(leg)
    }

    pub fn schedule_point_at(&self, time: Timestamp) -> SchedulePoint {
        if let Some(next) = self.fault_goes_first.as_ref().filter(|next| next.at <= time) {
            let during = next.value;
            return SchedulePoint {
                during,
                at: during.first_percent(),
                after_millis: 0,
                first: true,
            };
        }
        let of_leg = |during| {
            let reached = self.progress_milestones(during)?.reached;
            let (since, at) = reached.into_iter().rfind(|(since, _)| *since <= time)?;
            let after_millis = u64::try_from(between(since, time).as_millis()).unwrap_or(u64::MAX);
            Some(SchedulePoint { during, at, after_millis, first: false })
        };
        self.legs.iter().rev().map(name_in_schedule).find_map(of_leg).unwrap_or_default()
    }

    /// The faults that acted, or may have.
    pub fn faults_that_happened(&self) -> impl Iterator<Item = &FaultRecord> {
        self.faults.iter().filter(|fault| !fault.never_acted())
    }

    /// The schedule's next fault, with its index. Those of a leg that is over are passed over.
    pub fn next_scheduled_fault(&self) -> Option<(usize, &ScheduledFault)> {
        let last = self.faults.last().and_then(|fault| fault.intent.scheduled);
        let first = last.map_or(0, |index| index + 1);
        let next = self.fault_goes_first.as_ref().map(|leg| leg.value);
        let current = next.or(self.legs.last().map(name_in_schedule));
        let mut left = self.plan.schedule.as_ref()?.iter().enumerate().skip(first);
        left.find(|(_, entry)| Some(entry.point.during) >= current)
    }
}
