//! Tests of src/journal/gaps.rs.

use std::time::Duration;

use jiff::Timestamp;
use upheaval::journal::{Run, UnobservedPeriod};

#[test]
fn a_jump_of_the_clock_moves_a_limit_and_a_restart_does_not() {
    let at = |second| Timestamp::from_second(second).unwrap();
    let gap = |from, to, clock_jump| UnobservedPeriod { from: at(from), to: at(to), clock_jump };
    let gaps = vec![gap(10, 20, false), gap(30, 1030, true), gap(1100, 5000, true)];
    let (run, minute) = (Run { gaps, ..Run::default() }, Duration::from_secs(60));
    assert_eq!(run.deadline_after(at(0), minute), at(1060));
    assert_eq!(run.deadline_after(at(1030), minute), at(1090));
    assert_eq!(run.elapsed(at(0), at(1060)), minute);
    assert_eq!(run.observed_time(at(0), at(1070)), minute);
}
