//! Text for a terminal. Whatever passes through here comes out plain.

use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

use crate::drill::{
    state::Component,
    text::{clip_to, plain},
};

const WIDTH: usize = 100;
/// The most of a message that a table shows; the JSON has all of it.
const LONGEST_NOTE: usize = 280;
/// A nightly's name does not fit beside an operator's, and the lines above the table have it.
const LONGEST_VERSION: usize = 18;

#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn blank(&mut self) {
        self.0.push('\n');
    }

    pub fn paragraph(&mut self, text: &str) {
        self.wrapped("", text);
    }

    pub fn note(&mut self, text: &str) {
        self.wrapped("    ", text);
    }

    /// A value beside its label. Further values for one label pass an empty one.
    pub fn fact(&mut self, label: &str, value: &str) {
        self.wrapped(&format!("  {label:<11} "), value);
    }

    pub fn facts(&mut self, label: &str, values: impl IntoIterator<Item = String>) {
        for (index, value) in values.into_iter().enumerate() {
            self.fact(if index == 0 { label } else { "" }, &value);
        }
    }

    /// A word is never split, so that an image or a name can be copied.
    fn wrapped(&mut self, lead: &str, text: &str) {
        let indent = lead.chars().count();
        let mut column = indent;
        self.0.push_str(lead);
        for word in plain(text).split_whitespace() {
            let length = word.chars().count();
            if column > indent && column + 1 + length > WIDTH {
                self.0.push_str(&format!("\n{:indent$}", ""));
                column = indent;
            } else if column > indent {
                self.0.push(' ');
                column += 1;
            }
            self.0.push_str(word);
            column += length;
        }
        self.0.push('\n');
    }

    /// Each row comes with a note, which goes under it unless it is empty.
    pub fn table(&mut self, header: &[&str], rows: Vec<(Vec<String>, String)>) {
        let mut table = Table::new();
        table.load_style(NOTHING).set_header(header.iter().map(|cell| plain(cell)));
        table.add_rows(rows.iter().map(|(cells, _)| cells.iter().map(|cell| plain(cell))));
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        let notes = std::iter::once("").chain(rows.iter().map(|(_, note)| note.as_str()));
        for (line, note) in table.lines().zip(notes) {
            self.0.push_str(line.trim_end());
            self.0.push('\n');
            if !note.is_empty() {
                self.note(&clip_to(note, LONGEST_NOTE));
            }
        }
    }

    /// `aged` says whether each is on the old or the new version.
    pub fn components<'a>(
        &mut self,
        noun: &str,
        aged: bool,
        components: impl Iterator<Item = &'a Component>,
    ) {
        let condition = |value| match value {
            Some(true) => "True".to_owned(),
            Some(false) => "False".to_owned(),
            None => "-".to_owned(),
        };
        let row = |it: &Component| {
            let version = match (it.version.as_deref(), it.counted, aged) {
                (version, false, _) => format!("{} (not counted)", version.unwrap_or("-")),
                (None, ..) => "-".to_owned(),
                (Some(version), true, false) => version.to_owned(),
                (Some(version), true, true) => {
                    let age = if it.updated { "new" } else { "old" };
                    let room = noun != "operator" || version.len() <= LONGEST_VERSION;
                    if room { format!("{version} ({age})") } else { age.to_owned() }
                }
            };
            let conditions = [it.available, it.progressing, it.degraded].map(condition);
            ([it.name.clone(), version].into_iter().chain(conditions).collect(), it.message.clone())
        };
        let header = [&noun.to_uppercase(), "VERSION", "AVAILABLE", "PROGRESSING", "DEGRADED"];
        self.table(&header, components.map(row).collect());
    }

    pub fn finish(self) -> String {
        self.0
    }
}

/// Indented JSON that is safe to print: what could steer a terminal is escaped, and nothing is lost.
pub fn json(value: &impl Serialize) -> String {
    // Serialising fails only on a map whose keys are not strings, and reports have none.
    let text = serde_json::to_string_pretty(value).unwrap_or_default();
    escaped(&text, |c| c > '~' && !plain(c.encode_utf8(&mut [0; 4])).starts_with(c)) + "\n"
}

/// JSON with the chosen characters, which must occur only inside its strings, written as escapes.
pub fn escaped(json: &str, chosen: impl Fn(char) -> bool) -> String {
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
