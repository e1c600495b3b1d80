//! The largest files are read within the memory that the manual gives.

use std::process::Output;

use crate::large_files;
use crate::place::{BINARY, Place, isolated};

/// The limit is on what is allocated, which is never less than what is resident on the heap.
fn run_within(place: &Place, bytes: usize, line: &str) -> Output {
    let mut command = isolated("prlimit");
    command.arg(format!("--data={bytes}")).arg(BINARY).args(line.split(' '));
    command.current_dir(&place.0).output().unwrap()
}

#[test]
#[ignore = "needs a release build"]
fn slow_a_long_journal_is_reported_in_twice_its_size() {
    let place = Place::with("");
    assert_eq!(place.run("run --simulate --out out").0, 0);
    for (shape, journal) in large_files::journals(&place.text("out/journal.jsonl")).unwrap() {
        place.write("out/journal.jsonl", &journal);
        let output = run_within(&place, 2 * journal.len(), "report out");
        assert!(output.status.success(), "{shape}: {output:?}");
    }
}

#[test]
#[ignore = "needs a release build"]
fn slow_a_dump_of_tiny_values_is_read_or_refused_in_a_gibibyte() {
    let place = Place::with("");
    for (shape, text) in large_files::dumps() {
        place.write("dump", &text);
        let output = run_within(&place, 1 << 30, "status --from dump");
        assert!(matches!(output.status.code(), Some(0 | 2)), "{shape}: {output:?}");
    }
}
