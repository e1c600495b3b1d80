//! A folder in which the built binary is run.

use std::fs;
use std::process::{Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const SHORT: &str = "name: short\nseed: 5\nupgrade: {to: 4.20.2, settle: 10s, timeout: 50m}\nrollback: {at: 1%}\nreboots: {max: 1, recoveryTimeout: 5m}\n";

pub struct Place(pub TempDir);

impl Place {
    pub fn with(drill: &str) -> Self {
        let place = Self(TempDir::new().unwrap());
        place.write("drill.yaml", drill);
        place
    }

    pub fn write(&self, name: &str, text: &str) {
        crate::config_input::write(self.0.path(), name, text);
    }

    /// With a kubeconfig that cannot be loaded, so that nothing can reach a cluster.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_upheaval"));
        command
            .args(line.split(' '))
            .current_dir(&self.0)
            .env("KUBECONFIG", "drill.yaml")
            .env_remove("RUST_LOG")
            .stdin(Stdio::null());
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
