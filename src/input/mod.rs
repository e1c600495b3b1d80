//! The one place that turns a path into text, and text into documents.

mod documents;
pub mod dump;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

pub use documents::{Kind, SyntaxError, documents};

const MIB: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("{name} is larger than the limit of {mebibytes} MiB; check that it is the right file")]
    TooLarge { name: String, mebibytes: usize },
    #[error("{name}:{line}: this is not UTF-8 text; save the file as UTF-8")]
    NotText { name: String, line: usize },
    #[error("{name}:{cause}")]
    Syntax { name: String, cause: SyntaxError },
    #[error("{name} holds no Kubernetes objects; save them with `-o yaml` or `-o json`")]
    NoObjects { name: String },
    #[error("{one} and {other} are from different clusters; give the files of one")]
    TwoClusters { one: String, other: String },
}

/// Reads a drill file or one of its size. `-` is standard input.
pub fn read(path: &Path) -> Result<String, Error> {
    read_text(path, Kind::Drill)
}

/// Reads and parses a file. `-` is standard input.
pub fn read_documents<T: serde::de::DeserializeOwned>(
    path: &Path,
    kind: Kind,
) -> Result<Vec<T>, Error> {
    documents(&read_text(path, kind)?, kind)
        .map_err(|cause| Error::Syntax { name: name_of(path), cause })
}

/// What messages call this path.
pub fn name_of(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { printable(&path.to_string_lossy()) }
}

/// Keeps text from a file from acting on the terminal.
pub fn printable(text: &str) -> String {
    text.replace('\t', " ").replace(char::is_control, "\u{fffd}")
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn read_text(path: &Path, kind: Kind) -> Result<String, Error> {
    let name = name_of(path);
    let limit = kind.max_bytes();
    let too_large = || Error::TooLarge { name: name_of(path), mebibytes: limit / MIB };
    if !is_stdin(path) && path.metadata().is_ok_and(|file| file.len() > limit as u64) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(limit as u64 + 1).read_to_end(&mut bytes);
    let filled = if is_stdin(path) {
        fill(&mut io::stdin().lock())
    } else {
        File::open(path).and_then(|mut file| fill(&mut file))
    };
    if let Err(cause) = filled {
        return Err(Error::Unreadable { name, cause });
    }
    if bytes.len() > limit {
        return Err(too_large());
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(if malformed { '\u{fffd}' } else { '\0' }) {
        Some(at) => Err(Error::NotText { name, line: text[..at].matches('\n').count() + 1 }),
        None => Ok(text.into_owned()),
    }
}
