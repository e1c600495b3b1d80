//! Tests of src/drill/rounds.rs.

use upheaval::drill::rounds::rollback_sweep_percents;

#[test]
fn a_sweep_has_one_point_for_each_count_of_updated_things() {
    assert_eq!(rollback_sweep_percents(4), [25, 50, 75, 100]);
    assert_eq!(rollback_sweep_percents(3), [33, 66, 100]);
    assert_eq!(rollback_sweep_percents(33).len(), 33);
    assert_eq!(rollback_sweep_percents(5000).len(), 100);
    assert_eq!(rollback_sweep_percents(0), [100]);
}
