//! Tests of src/drill/rounds.rs.

use upheaval::drill::rounds::sweep_points;

#[test]
fn a_sweep_has_one_point_for_each_count_of_updated_things() {
    assert_eq!(sweep_points(4), [25, 50, 75, 100]);
    assert_eq!(sweep_points(3), [33, 66, 100]);
    assert_eq!(sweep_points(33).len(), 33);
    assert_eq!(sweep_points(5000).len(), 100);
    assert_eq!(sweep_points(0), [100]);
}
