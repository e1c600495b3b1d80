//! Lays out text for a terminal. Control characters never reach the output.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use comfy_table::Table;
use comfy_table::presets::NOTHING;
use serde::Serialize;

use crate::common::text::{sanitize, truncate_to};
use crate::journal::ComponentStatus;

const WIDTH: usize = 100;
static TERMINAL_WIDTH: AtomicUsize = AtomicUsize::new(usize::MAX);
/// A table truncates a longer message. The JSON has all of it.
const MAX_NOTE_CHARS: usize = 280;
/// A longer operator version, such as a nightly's, is left out. It is shown above the table.
const MAX_VERSION_CHARS: usize = 18;

/// Call it if standard output is a terminal.
pub fn set_terminal_width(columns: usize) {
    TERMINAL_WIDTH.store(columns.max(40), Ordering::Relaxed);
}

pub fn terminal_width() -> usize {
    TERMINAL_WIDTH.load(Ordering::Relaxed)
}

/// Lines after the first are indented past `lead`. A word is never split, so that it can be copied.
pub fn wrap_text(lead: &str, text: &str, width: usize) -> String {
    let indent = lead.chars().count();
    let mut lines = lead.to_owned();
    let mut column = indent;
    for word in sanitize(text).split_whitespace() {
        let length = word.chars().count();
        if column > indent && column + 1 + length > width {
            lines.push_str(&format!("\n{:indent$}", ""));
            column = indent;
        } else if column > indent {
            lines.push(' ');
            column += 1;
        }
        lines.push_str(word);
        column += length;
    }
    lines + "\n"
}

#[derive(Default)]
pub struct TextLayout(String);

impl TextLayout {
    pub fn section(&mut self, text: &str) {
        self.start_section();
        self.paragraph(text);
    }

    pub fn paragraph(&mut self, text: &str) {
        self.push_wrapped("", text);
    }

    pub fn note(&mut self, text: &str) {
        self.push_wrapped("    ", text);
    }

    pub fn fact(&mut self, label: &str, value: &str) {
        self.push_wrapped(&format!("  {label:<11} "), value);
    }

    /// Writes one value a line, with the label beside the first.
    pub fn facts(&mut self, label: &str, values: impl IntoIterator<Item = String>) {
        for (index, value) in values.into_iter().enumerate() {
            self.fact(if index == 0 { label } else { "" }, &value);
        }
    }

    /// Leaves a blank line, except at the top.
    fn start_section(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    fn push_wrapped(&mut self, lead: &str, text: &str) {
        self.0.push_str(&wrap_text(lead, text, WIDTH.min(terminal_width())));
    }

    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        self.table_with_notes(header, rows.into_iter().map(|row| (row, String::new())).collect());
    }

    /// A row's note goes under it, unless it is empty.
    pub fn table_with_notes(&mut self, header: &[&str], rows: Vec<(Vec<String>, String)>) {
        self.start_section();
        let mut table = Table::new();
        table.load_style(NOTHING).set_header(header.iter().map(|cell| sanitize(cell)));
        table.add_rows(rows.iter().map(|(cells, _)| cells.iter().map(|cell| sanitize(cell))));
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        let notes = std::iter::once("").chain(rows.iter().map(|(_, note)| note.as_str()));
        for (line, note) in table.lines().zip(notes) {
            self.0.push_str(line.trim_end());
            self.0.push('\n');
            if !note.is_empty() {
                self.note(&truncate_to(note, MAX_NOTE_CHARS));
            }
        }
    }

    /// `ages` marks the version of an operator that is updated, and of one that is not. A workload has
    /// its new image before it is done, so it is never marked.
    pub fn component_table(
        &mut self,
        noun: &str,
        ages: Option<[&str; 2]>,
        components: Vec<&ComponentStatus>,
    ) {
        let condition = |value: Option<bool>| {
            value.map_or("-", |is_true| if is_true { "True" } else { "False" }).to_owned()
        };
        let ages = ages.filter(|_| noun == "operator");
        let row = |component: &ComponentStatus| {
            let version = match (component.version.as_deref(), component.counted, ages) {
                (version, false, _) => format!("{} (not counted)", version.unwrap_or("-")),
                (None, ..) => "-".to_owned(),
                (Some(version), true, None) => version.to_owned(),
                (Some(version), true, Some([updated, other])) => {
                    let age = if component.updated { updated } else { other };
                    let fits = version.len() <= MAX_VERSION_CHARS;
                    if fits { format!("{version} ({age})") } else { age.to_owned() }
                }
            };
            let conditions = [component.available, component.progressing, component.degraded];
            let mut cells = vec![component.name.clone(), version];
            cells.extend(conditions.map(condition));
            (cells, component.message.clone())
        };
        let [available, progressing, degraded] = if terminal_width() < WIDTH {
            ["AVAIL", "PROGR", "DEGR"]
        } else {
            ["AVAILABLE", "PROGRESSING", "DEGRADED"]
        };
        let header = [&noun.to_uppercase(), "VERSION", available, progressing, degraded];
        self.table_with_notes(&header, components.into_iter().map(row).collect());
    }

    pub fn finish(self) -> String {
        self.0
    }
}

/// Escapes the characters that could control a terminal. serde_json writes only whole ones.
struct EscapingJsonWriter<'a>(&'a mut dyn Write);

impl Write for EscapingJsonWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|byte| *byte <= b'~') {
            return self.0.write(bytes);
        }
        let is_control = |c: char| c > '~' && !sanitize(c.encode_utf8(&mut [0; 4])).starts_with(c);
        self.0.write_all(escape_chars(&String::from_utf8_lossy(bytes), is_control).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Indented JSON that is safe to print.
pub fn write_json(value: &impl Serialize, to: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(EscapingJsonWriter(to), value)?;
    to.write_all(b"\n")
}

pub fn json(value: &impl Serialize) -> String {
    write_to_string(|to| write_json(value, to))
}

pub fn write_to_string(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
    let mut bytes = Vec::new();
    // Writing to memory fails only on a map whose keys are not strings, and reports have none.
    write(&mut bytes).ok().and_then(|()| String::from_utf8(bytes).ok()).unwrap_or_default()
}

/// Writes the `chosen` characters as `\u` escapes. They must occur only inside the JSON's strings.
pub fn escape_chars(json: &str, chosen: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if chosen(c) {
            safe.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            safe.push(c);
        }
    }
    safe
}
