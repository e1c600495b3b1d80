//! The drill file: parsed, then validated into types that cannot hold a bad value.

mod drill;
mod error;
mod field;
mod flags;
mod keys;
mod model;
mod names;
mod probes;
mod reboots;
mod repeat;
mod schema;
mod selector;
mod settings;
mod time;
mod tree;
mod upgrade;
mod values;

use std::path::Path;

pub use error::Error;
pub use flags::Overrides;
pub use model::*;
pub use schema::schema;

#[derive(Debug, Clone, Copy)]
pub struct DrillText<'a> {
    /// What messages call the file.
    pub name: &'a str,
    pub text: &'a str,
    /// What `caFile` is relative to.
    pub folder: &'a Path,
}

/// The drill that a file and the flags describe together. Either is enough alone.
pub fn load(file: Option<DrillText>, flags: &Overrides) -> Result<Drill, Error> {
    let file =
        file.map(|file| DrillText { text: file.text.trim_start_matches('\u{feff}'), ..file });
    let read = || {
        let mut root = match file {
            Some(file) => tree::parse(file.text)?,
            None => flags.stand_in_for_file()?,
        };
        flags.apply(&mut root)?;
        drill::read(&root, file.map_or(Path::new(""), |file| file.folder))
    };
    read().map_err(|problem| Error::new(problem, file))
}

/// [`load`] for a text alone.
pub fn parse(text: &str) -> Result<Drill, Error> {
    load(Some(DrillText { name: "drill", text, folder: Path::new("") }), &Overrides::default())
}
