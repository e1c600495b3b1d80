//! What a drill leaves on a terminal.

use crate::place::{BINARY, Place, isolated};

const ROWS: u16 = 200;
const COLUMNS: u16 = 80;

#[test]
fn the_live_display_is_erased_and_every_other_line_fits_eighty_columns() {
    let place = Place::with("");
    let line = format!(r#"stty cols {COLUMNS} rows {ROWS}; "$UPHEAVAL" run --simulate"#);
    let mut script = isolated("script");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]).current_dir(&place.0);
    let output = script.env("TERM", "xterm").env("UPHEAVAL", BINARY).output().unwrap();
    let written = String::from_utf8(output.stdout).unwrap();
    let display = "(simulated), round 1: ";
    assert!(output.status.success() && written.contains(display), "{written}");

    let [rows, columns] = [ROWS, COLUMNS].map(|it| it.try_into().unwrap());
    let mut terminal = vt100::Parser::new(rows, columns, 0);
    terminal.process(written.as_bytes());
    let left = terminal.screen().rows(0, COLUMNS).collect::<Vec<_>>().join("\n");
    assert!(left.contains("\nPASS: ") && !left.contains(display) && !left.contains("[#"), "{left}");
    for line in left.lines().filter(|it| !it.is_empty()) {
        assert!(written.contains(&format!("{line}\r\n")), "this line was cut: {line}");
    }
}
