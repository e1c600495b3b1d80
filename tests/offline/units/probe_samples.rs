//! Tests of src/health/probes/samples.rs.

use upheaval::health::probes::samples::{ProbeSample, SampleQueue};

#[test]
fn a_good_sample_waits_for_a_hung_one_unless_that_is_within_an_outage() {
    let (mut queue, bad) = (SampleQueue::default(), ProbeSample::Bad("no answer".to_owned()));
    let [first, second, third] = ["first", "second", "third"].map(|name| queue.start(name));
    queue.finish(third, ProbeSample::Good);
    assert_eq!(queue.pop_finished(), None);
    queue.finish(first, bad.clone());
    assert_eq!(queue.pop_finished(), Some(("first", bad.clone())));
    assert_eq!(queue.pop_finished(), Some(("third", ProbeSample::Good)));
    queue.finish(second, bad);
    assert_eq!(queue.pop_finished(), None);
}
