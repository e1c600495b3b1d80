//! The built binary, run as a user runs it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{BINARY, Cluster, items, json_lines, text, until};

pub const RUN: &str = "run drill.yaml --yes --out out";
pub const DRY_RUN: &str = "run drill.yaml --dry-run --out out";

pub const PLAIN_UPGRADE: &str = "name: test\nupgrade: {to: 4.20.2, settle: 1s}\n";
pub const AT_HALF: &str = "rollback: {at: 50%}\n";
pub const ALL_CHECKS: &str = "skipChecks: []\n";
pub const ONE_REBOOT: &str = "reboots: {delay: 0s, max: 1}\n";

pub struct Process {
    child: Child,
    /// Without its ending.
    streams: PathBuf,
    pub out: PathBuf,
}

impl Cluster {
    /// Writes drill.yaml. It skips `writable`, which takes seconds, unless it has `skipChecks` of its own.
    pub fn drill(&self, parts: &[&str]) {
        let drill = parts.concat();
        let skip = if drill.contains("skipChecks") { "" } else { "\nskipChecks: [writable]\n" };
        self.write("drill.yaml", drill + skip);
    }

    /// Its words are split at spaces, and paths start in the test's folder.
    pub fn start(&self, words: &str) -> Process {
        self.start_with(words, &[])
    }

    pub fn start_with(&self, words: &str, variables: &[(&str, &str)]) -> Process {
        self.spawn(&[], words, variables)
    }

    /// `wrapper` is a command that runs its arguments in its own place.
    pub fn start_through(&self, wrapper: &[&str], words: &str) -> Process {
        self.spawn(wrapper, words, &[])
    }

    fn spawn(&self, wrapper: &[&str], words: &str, variables: &[(&str, &str)]) -> Process {
        let kubeconfig = self.server.dir.join("kubeconfig");
        let variables = [&[("KUBECONFIG", kubeconfig.to_str().unwrap())], variables].concat();
        Process::spawn(self.folder.path(), wrapper, words, &variables)
    }

    /// Returns all that it said.
    #[track_caller]
    pub fn exits(&self, code: i32, words: &str) -> String {
        self.start(words).exits(code)
    }
}

impl Process {
    pub fn spawn(folder: &Path, wrapper: &[&str], words: &str, variables: &[(&str, &str)]) -> Self {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let streams = folder.join(format!("process-{}", STARTED.fetch_add(1, Ordering::Relaxed)));
        let child = Command::new("setpriv")
            .args(["--pdeathsig", "KILL"])
            .args(wrapper)
            .arg(BINARY)
            .args(words.split(' '))
            .current_dir(folder)
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("RUST_LOG", "debug")
            .envs(variables.iter().copied())
            .stdin(Stdio::null())
            .stdout(File::create(streams.with_extension("stdout")).unwrap())
            .stderr(File::create(streams.with_extension("stderr")).unwrap())
            .spawn()
            .unwrap();
        let out = words.split(' ').skip_while(|word| *word != "--out").nth(1);
        Self { child, streams, out: folder.join(out.unwrap_or("out")) }
    }

    pub fn said(&self) -> String {
        let read = |ending| fs::read_to_string(self.streams.with_extension(ending)).unwrap();
        read("stderr") + &read("stdout")
    }

    #[track_caller]
    pub fn ends(&mut self) {
        until("the process ends", || self.child.try_wait().unwrap().is_some());
    }

    #[track_caller]
    pub fn exits(&mut self, code: i32) -> String {
        self.ends();
        assert_eq!(self.child.wait().unwrap().code(), Some(code));
        self.said()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn file(&self, name: &str) -> String {
        fs::read_to_string(self.out.join(name)).unwrap()
    }

    pub fn report(&self) -> Value {
        serde_json::from_str(&self.file("report.json")).unwrap()
    }

    pub fn round(&self) -> Value {
        self.report()["rounds"][0].take()
    }

    /// The messages of the checks that failed.
    pub fn failures(&self) -> String {
        let round = self.round();
        let failed = items(&round["checks"]).iter().filter(|check| check["result"] == "fail");
        failed.map(|check| format!("{}\n", text(&check["message"]))).collect()
    }

    /// Each as `ID: RESULT`, in order.
    pub fn checks_not_passed(&self) -> Vec<String> {
        let round = self.round();
        let checks = items(&round["checks"]).iter().filter(|check| check["result"] != "pass");
        let mut checks = Vec::from_iter(
            checks.map(|it| format!("{}: {}", text(&it["id"]), text(&it["result"]))),
        );
        checks.sort();
        checks
    }

    /// The journal's entries of one kind, or of one step of a fault, such as `reboot ended`.
    pub fn entries(&self, event: &str) -> Vec<Value> {
        let mut entries = json_lines(&fs::read(self.out.join("journal.jsonl")).unwrap_or_default());
        entries.retain(|entry| match event.split_once(' ') {
            Some((fault, step)) => entry["name"] == fault && entry["step"] == step,
            None => entry["event"] == event,
        });
        entries
    }

    /// Fails at once if the process ends first.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        let mut held = false;
        until(what, || {
            let ended = self.child.try_wait().unwrap().is_some();
            held = holds(self);
            held || ended
        });
        assert!(held, "the process ended before {what}");
    }

    /// Waits for the `nth` entry of this kind, counted from 1.
    #[track_caller]
    pub fn records(&mut self, nth: usize, event: &str) -> Value {
        self.until(&format!("{event} no. {nth}"), |it| it.entries(event).len() >= nth);
        self.entries(event).swap_remove(nth - 1)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        // The test harness shows this only for a test that failed.
        println!("--- {}\n{}", self.streams.display(), self.said());
    }
}
