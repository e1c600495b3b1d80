//! An etcd and an API server that end with the test binary, however that ends.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
pub const CONTROL_PLANE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/control-plane.sh");

/// Its input closes when this process dies, even by SIGKILL.
const KEEPER: &str = r#"
dir=$(mktemp -d)
trap '"$0" stop "$dir"; rm -rf "$dir"' EXIT
"$0" start "$dir" "$@" >&2
echo "$dir"
exec >/dev/null 2>&1
cat
"#;

pub struct ControlPlane {
    pub dir: PathBuf,
    script: &'static str,
    keeper: Child,
}

impl ControlPlane {
    pub fn start(options: &[&str]) -> Self {
        Self::start_by(CONTROL_PLANE, options)
    }

    pub fn start_by(script: &'static str, options: &[&str]) -> Self {
        let mut keeper = Command::new("bash")
            .args(["-ec", KEEPER, script])
            .args(options)
            // Out of the reach of a Ctrl-C.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let dir = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
        Self { dir: dir.expect("the control plane did not start").unwrap().into(), script, keeper }
    }

    /// One of its script's commands, without the folder.
    pub fn control(&self, words: &str) {
        let mut words = words.split(' ');
        succeed(Command::new(self.script).args(words.next()).arg(&self.dir).args(words));
    }

    pub fn stop(&mut self) {
        // Closes its input first.
        self.keeper.wait().ok();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.dir.join(name)).unwrap().trim().to_owned()
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Returns what it printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}: {out}{err}");
    out.into_owned()
}
