//! Which round comes next, when, and with what plan.

use std::time::Duration;

use jiff::{Timestamp, ToSpan};
use rand::RngExt;

use super::{
    chance::Chance,
    preflight,
    reboot::past::past_reboots,
    snapshot::Snapshot,
    state::{CheckKind, IdleReason, Plan, Run, Trigger, Verdict},
    target::Target,
    time::{after, between, stamp},
};
use crate::config::{Drill, RollbackAt, Window};

/// How long the cluster may take to be fit for a later hop, when `repeat` does not say.
const WAIT_FOR_HOP: Duration = Duration::from_secs(30 * 60);

pub fn hop_of(round: u64, hops: usize) -> usize {
    let hops = u64::try_from(hops).unwrap_or(u64::MAX).max(1);
    usize::try_from(round.saturating_sub(1) % hops).unwrap_or_default()
}

pub fn wait_limit(drill: &Drill) -> Duration {
    drill.repeat.as_ref().map_or(WAIT_FOR_HOP, |repeat| repeat.wait_timeout)
}

#[derive(Debug, Clone, PartialEq)]
pub enum Next {
    End,
    Wait {
        reason: IdleReason,
        message: String,
        until: Option<Timestamp>,
    },
    /// If the preflight allows it.
    Start(u64),
}

/// What follows when no round is under way. Windows go by the `wall` clock.
pub fn next(drill: &Drill, hops: usize, run: &Run, now: Timestamp, wall: Timestamp) -> Next {
    let last = run.rounds.last();
    let number = last
        .map_or(run.header.only_round.unwrap_or(1), |round| round.plan.number.saturating_add(1));
    let passes = drill.repeat.as_ref().map_or(Some(1), |repeat| repeat.times);
    let planned =
        passes.map(|passes| passes.saturating_mul(u64::try_from(hops).unwrap_or(u64::MAX)));
    let stops = last.is_some_and(|round| match &drill.repeat {
        _ if round.lost_node().is_some() || round.failed(&CheckKind::TargetKept) => true,
        // The next hop would start from the wrong release.
        _ if hop_of(number, hops) > 0
            && round.leg().is_some_and(|it| it.mark.rollback.is_some()) =>
        {
            true
        }
        Some(repeat) => repeat.stop_on_failure && round.verdict() == Verdict::Fail,
        None => !round.converged(),
    });
    let stops = stops || run.went_backwards.is_some();
    if run.aborted || stops || run.header.only_round.or(planned).is_some_and(|last| number > last) {
        return Next::End;
    }
    if run.paused {
        return Next::Wait {
            reason: IdleReason::Paused,
            message: "`upheaval unpause`".to_owned(),
            until: None,
        };
    }
    let Some(repeat) = &drill.repeat else { return Next::Start(number) };
    let rested = last.and_then(|round| round.ended).map(|ended| run.limit(ended, repeat.pause));
    if let Some(until) = rested.filter(|until| now < *until && hop_of(number, hops) == 0) {
        let message = format!("the pause to end at {}", stamp(until));
        return Next::Wait { reason: IdleReason::Pause, message, until: Some(until) };
    }
    match next_opening(&repeat.windows, wall) {
        Some(opening) => {
            let message = format!("a window to open at {}", stamp(opening));
            let until = after(now, between(wall, opening));
            Next::Wait { reason: IdleReason::Window, message, until: Some(until) }
        }
        None => Next::Start(number),
    }
}

/// When the next window opens, or nothing if one is open or there are none.
pub fn next_opening(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    let spans = windows.iter().flat_map(|window| {
        let today = now.to_zoned(window.zone.clone()).date();
        (-1..=8).filter_map(move |offset: i32| {
            let day = today
                .checked_add(offset.days())
                .ok()
                .filter(|day| window.days.contains(&day.weekday()))?;
            let last_day = if window.to > window.from { day } else { day.tomorrow().ok()? };
            let instant =
                |day: jiff::civil::Date, time| window.zone.to_timestamp(day.to_datetime(time)).ok();
            Some((instant(day, window.from)?, instant(last_day, window.to)?))
        })
    });
    let earliest = spans.filter(|(from, to)| from < to && now < *to).map(|(from, _)| from).min()?;
    (earliest > now).then_some(earliest)
}

/// The percentages at which a different number of `size` things has been updated.
pub fn sweep_points(size: u32) -> Vec<u8> {
    let needed = |percent: u8| (u64::from(percent) * u64::from(size)).div_ceil(100);
    (1..=100).filter(|percent| *percent == 100 || needed(*percent) != needed(percent + 1)).collect()
}

pub fn plan(
    drill: &Drill,
    target: &dyn Target,
    snapshot: &Snapshot,
    run: &Run,
    number: u64,
) -> Plan {
    let seed = run.header.seed;
    let hop = hop_of(number, target.hops());
    let at = drill.rollback.as_ref().and_then(|rollback| rollback.at.as_ref());
    let rollback_at = at.and_then(|at| match at {
        RollbackAt::Percent(percent) => Some(Trigger::Percent(*percent)),
        RollbackAt::Operator(name) => Some(Trigger::Component(name.clone())),
        RollbackAt::Random => Some(Trigger::Percent(
            Chance { seed, round: number }.stream("rollback", 0).random_range(1..=100),
        )),
        RollbackAt::Sweep => {
            let points = sweep_points(target.size(snapshot));
            points.get(hop_of(number, points.len())).copied().map(Trigger::Percent)
        }
    });
    Plan {
        number,
        redo: rollback_at.is_some() && hop + 1 < target.hops(),
        rollback_at,
        sweep: at == Some(&RollbackAt::Sweep),
        inventory: Some(preflight::inventory_for(drill, snapshot, run.rounds.last())),
        past_reboots: drill
            .reboots
            .iter()
            .flat_map(|it| past_reboots(it, run, snapshot.now))
            .collect(),
        ..target.plan(snapshot, hop)
    }
}

#[cfg(test)]
mod tests {
    use jiff::{
        civil::{Weekday, time},
        tz::TimeZone,
    };

    use super::*;

    fn opening(days: &[Weekday], from: i8, to: i8, now: &str) -> Option<String> {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let window =
            Window { days: days.to_vec(), from: time(from, 0, 0, 0), to: time(to, 0, 0, 0), zone };
        next_opening(&[window], now.parse().unwrap()).map(stamp)
    }

    #[test]
    fn a_window_follows_daylight_saving() {
        let monday = [Weekday::Monday];
        assert_eq!(
            opening(&monday, 9, 16, "2026-03-21T12:00:00Z").unwrap(),
            "2026-03-23T08:00:00Z"
        );
        assert_eq!(
            opening(&monday, 9, 16, "2026-03-28T12:00:00Z").unwrap(),
            "2026-03-30T07:00:00Z"
        );
        assert_eq!(opening(&monday, 9, 16, "2026-03-30T13:59:59Z"), None);
        assert_eq!(
            opening(&monday, 9, 16, "2026-03-30T14:00:00Z").unwrap(),
            "2026-04-06T07:00:00Z"
        );
    }

    #[test]
    fn a_window_across_midnight_belongs_to_the_day_that_it_opens_on() {
        let friday = [Weekday::Friday];
        assert_eq!(opening(&friday, 22, 6, "2026-01-10T03:00:00Z"), None);
        assert_eq!(
            opening(&friday, 22, 6, "2026-01-09T03:00:00Z").unwrap(),
            "2026-01-09T21:00:00Z"
        );
    }

    #[test]
    fn a_sweep_has_one_point_for_each_count_of_updated_things() {
        assert_eq!(sweep_points(4), [25, 50, 75, 100]);
        assert_eq!(sweep_points(3), [33, 66, 100]);
        assert_eq!(sweep_points(33).len(), 33);
        assert_eq!(sweep_points(5000).len(), 100);
        assert_eq!(sweep_points(0), [100]);
    }
}
