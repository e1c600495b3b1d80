//! Reads a file or standard input as text, within a limit.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::documents::MIB;
use super::{FileKind, SyntaxError};
use crate::common::text::sanitize;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("{name} is larger than the limit of {mebibytes} MiB; check that it is the right file")]
    TooLarge { name: String, mebibytes: usize },
    #[error(
        "{name}:{line}: this is not UTF-8 text; save the file as UTF-8, or unpack it if it is an archive"
    )]
    NotText { name: String, line: usize },
    #[error("{name}:{cause}")]
    Syntax { name: String, cause: SyntaxError },
    #[error("{name} holds no Kubernetes objects; save them with `-o yaml` or `-o json`")]
    NoObjects { name: String },
    #[error("{name}: {problem}")]
    Unusable { name: String, problem: String },
    #[error("{one} and {other} are from different clusters; give the files of one")]
    TwoClusters { one: String, other: String },
}

/// Reads a file within the size limit of a drill file. `-` is standard input.
pub fn read(path: &Path) -> Result<String, InputError> {
    read_text(path, FileKind::Drill)
}

pub fn display_name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { sanitize(&path.to_string_lossy()) }
}

pub fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn read_text(path: &Path, kind: FileKind) -> Result<String, InputError> {
    let name = display_name(path);
    let limit = kind.max_bytes();
    let unreadable = |cause| InputError::Unreadable { name: display_name(path), cause };
    let too_large = || InputError::TooLarge { name: display_name(path), mebibytes: limit / MIB };
    if !is_stdin(path) && path.metadata().is_ok_and(|file| file.len() > limit as u64) {
        return Err(too_large());
    }
    let source: Box<dyn Read> = if is_stdin(path) {
        Box::new(io::stdin().lock())
    } else {
        Box::new(File::open(path).map_err(unreadable)?)
    };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > limit {
        return Err(too_large());
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(if malformed { '\u{fffd}' } else { '\0' }) {
        Some(at) => Err(InputError::NotText { name, line: text[..at].matches('\n').count() + 1 }),
        None => Ok(text.into_owned()),
    }
}
