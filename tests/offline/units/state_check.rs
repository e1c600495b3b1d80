//! Tests of src/state/check.rs.

use upheaval::checks::listed_result;
use upheaval::journal::{Verdict, deciding};

#[test]
fn a_lost_write_explains_a_stale_read_or_watch_and_no_other_failure() {
    use Verdict::{Fail, Pass};
    for (first, writes, cause) in [
        ("reads-are-fresh", Fail, "writes-survive"),
        ("watches-are-complete", Fail, "writes-survive"),
        ("reads-are-fresh", Pass, "reads-are-fresh"),
        ("state-is-restored", Fail, "state-is-restored"),
    ] {
        let checks = [listed_result(first, Fail, ""), listed_result("writes-survive", writes, "")];
        assert_eq!(deciding(&checks, Fail).unwrap().kind.id(), cause);
    }
}
