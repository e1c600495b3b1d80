//! Runs the built binary, and writes the files that it reads.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const SHORT: &str = "name: short\nseed: 5\nupgrade: {to: 4.20.2, settle: 10s, timeout: 50m}\nrollback: {at: 1%}\nreboots: {max: 1, recoveryTimeout: 5m}\n";

pub const BINARY: &str = env!("CARGO_BIN_EXE_upheaval");

/// With a kubeconfig that does not exist, so that no cluster can be reached by mistake.
pub fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("KUBECONFIG", "/nonexistent").stdin(Stdio::null());
    command
}

pub fn upheaval(arguments: &[&str]) -> Output {
    isolated(BINARY).args(arguments).output().unwrap()
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8(output.stdout.clone()).unwrap()
}

pub fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

/// A folder in which the binary is run.
pub struct Place(pub TempDir);

impl Place {
    pub fn with(drill: &str) -> Self {
        let place = Self(TempDir::new().unwrap());
        place.write("drill.yaml", drill);
        place
    }

    pub fn write(&self, name: &str, text: &str) {
        write(self.0.path(), name, text);
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = isolated(BINARY);
        command.args(line.split(' ')).current_dir(&self.0);
        command
    }

    pub fn run(&self, line: &str) -> (i32, String, String) {
        let Output { status, stdout, stderr } = self.command(line).output().unwrap();
        (
            status.code().unwrap(),
            String::from_utf8(stdout).unwrap(),
            String::from_utf8(stderr).unwrap(),
        )
    }

    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.0.path().join(path)).unwrap()
    }

    pub fn report(&self, folder: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{folder}/report.json"))).unwrap()
    }
}
