//! The folder of a rehearsal. A ConfigMap or a pod may hold a secret, so only its owner can read it.

use std::fs::{self, DirBuilder, OpenOptions, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::copy::ClusterCopy;
use crate::cli::command::{CommandError, CommandResult};
use crate::common::input::display_name;

pub const DRILL_FILE: &str = "drill.yaml";
pub const DIFFERENCES_FILE: &str = "left-out.txt";

pub fn choose_folder(named: Option<&Path>) -> CommandResult<PathBuf> {
    let Some(folder) = named else {
        let mut numbered =
            (1..=u32::MAX).map(|number| PathBuf::from(format!("upheaval-out/rehearsal-{number}")));
        return Ok(numbered.find(|folder| !folder.exists()).unwrap_or_default());
    };
    let name = display_name(folder);
    match fs::read_dir(folder).map(|mut entries| entries.next().is_some()) {
        Ok(true) => {
            Err(CommandError::usage(format!("{name} is not empty: give a new folder with --out")))
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(CommandError::usage(format!(
            "cannot use {name}: {error}; give a new folder with --out"
        ))),
        _ => Ok(folder.to_owned()),
    }
}

fn write_private<'a>(path: &Path, parts: impl IntoIterator<Item = &'a str>) -> io::Result<()> {
    let mut file =
        BufWriter::new(OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?);
    parts.into_iter().try_for_each(|part| file.write_all(part.as_bytes()))?;
    file.flush()
}

pub fn write_folder(folder: &Path, drill: &str, copy: &ClusterCopy) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    let objects = folder.join("copy");
    DirBuilder::new().mode(0o700).create(&objects)?;
    for (number, (kind, of_kind)) in copy.objects.iter().enumerate() {
        // A kind's name is the cluster's text, and must not choose the path.
        let name = String::from_iter(kind.chars().take_while(char::is_ascii_alphanumeric).take(60));
        let separators = std::iter::once("[\n").chain(std::iter::repeat(",\n"));
        let items =
            separators.zip(of_kind.values()).flat_map(|(separator, json)| [separator, json]);
        write_private(&objects.join(format!("{name}-{number}.json")), items.chain(["\n]\n"]))?;
    }
    write_private(&folder.join(DIFFERENCES_FILE), [&*copy.describe(usize::MAX, "\n  ")])?;
    write_private(&folder.join(DRILL_FILE), [drill])
}
