//! Tests of src/journal/check.rs.

use upheaval::checks::consistency::{Anomaly, Guarantee};
use upheaval::checks::listed_result;
use upheaval::journal::{Round, Verdict, deciding_check};

#[test]
fn a_lost_write_explains_a_stale_read_or_watch_and_no_other_failure() {
    use Verdict::{Fail, Pass};
    for (first, writes, cause) in [
        ("reads-are-fresh", Fail, "writes-survive"),
        ("watches-are-complete", Fail, "writes-survive"),
        ("reads-are-fresh", Pass, "reads-are-fresh"),
        ("state-is-restored", Fail, "state-is-restored"),
    ] {
        let since = jiff::Timestamp::UNIX_EPOCH;
        let first = match Guarantee::ALL.into_iter().find(|promise| promise.id() == first) {
            Some(broken) => Anomaly { broken, proof: String::new(), since }
                .failed_check_result(&Round::default(), since),
            None => listed_result(first, Fail, ""),
        };
        let checks = [first, listed_result("writes-survive", writes, "")];
        assert_eq!(deciding_check(&checks, Fail).unwrap().kind.id(), cause);
    }
}
