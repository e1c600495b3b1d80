//! The lab as users start it: by `run --lab`, a drill's `lab` section, or `lab start`.

mod drills;
mod fault_timing;
mod findings;
mod hold;
mod lifetime;
mod manual;
mod pod_faults;
mod programs;
mod rehearse;
mod stand_ins;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::lab::*;

/// A folder in which the binary is run. Labs keep their files below it.
struct Desk {
    folder: TempDir,
    tools: PathBuf,
}

impl Desk {
    fn new() -> Self {
        let desk = Self { folder: TempDir::new().unwrap(), tools: tools_with("helm") };
        fs::create_dir(desk.path("tmp")).unwrap();
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn start(&self, words: &str) -> Process {
        // The rest of the environment is for micromamba and the cache.
        let mut variables = std::collections::BTreeMap::from_iter(std::env::vars());
        variables.insert("PATH".into(), format!("{}:{}", self.tools.display(), variables["PATH"]));
        variables.insert("TMPDIR".into(), self.path("tmp").display().to_string());
        variables.insert("KUBECONFIG".into(), "/nonexistent".into());
        let variables = Vec::from_iter(variables.iter().map(|(name, value)| (&**name, &**value)));
        Process::spawn(self.folder.path(), &[], words, &variables)
    }

    /// The command lines of the processes that work below this folder.
    fn processes(&self) -> Vec<(i32, String)> {
        let describe = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            fs::read_link(entry.path().join("cwd"))
                .ok()
                .filter(|cwd| cwd.starts_with(&self.folder))?;
            Some((pid, fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ")))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
    }

    #[track_caller]
    fn assert_no_lab_is_left(&self) {
        assert_eq!(self.processes(), []);
        let names = fs::read_dir(self.path("tmp")).unwrap().map(|entry| entry.unwrap().file_name());
        let labs =
            Vec::from_iter(names.filter(|name| name.to_string_lossy().starts_with("upheaval-lab")));
        assert!(labs.is_empty(), "{labs:?}");
    }
}

/// A lab from `lab start`, in the folder `lab`. It is stopped when this is dropped.
#[derive(derive_more::Deref)]
struct Started(Desk);

impl Started {
    fn at(desk: Desk, section: &str) -> Self {
        desk.write("lab.yaml", format!("lab:\n{section}"));
        let started = Self(desk);
        assert_says(
            &started.start("lab start lab.yaml --dir lab").exits(0),
            &["are not called", "lab stop --dir lab"],
        );
        started
    }

    fn command(&self, words: &str) -> Command {
        let mut words = words.split(' ');
        let mut command = Command::new(self.tools.join(words.next().unwrap()));
        command
            .env_clear()
            .env("HOME", self.folder.path())
            .env("KUBECONFIG", self.path("lab/kubeconfig"));
        command.current_dir(&self.folder).args(words);
        command
    }

    /// Starts the drill that has this name and these other keys. Its output folder has the same name.
    fn start_drill(&self, name: &str, keys: &str) -> Process {
        self.write(&format!("{name}.yaml"), format!("name: {name}\n{keys}"));
        self.start(&format!("run {name}.yaml --yes --kubeconfig lab/kubeconfig --out {name}"))
    }

    #[track_caller]
    fn drill(&self, name: &str, keys: &str, code: i32) -> Process {
        let mut drill = self.start_drill(name, keys);
        drill.exits(code);
        drill
    }

    fn apply(&self, object: &Value) {
        self.write("object.json", object.to_string());
        self.run("kubectl apply -f object.json");
    }

    /// kubectl or helm.
    #[track_caller]
    fn run(&self, words: &str) -> String {
        succeed(&mut self.command(words))
    }

    #[track_caller]
    fn get(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("kubectl get -o json {words}"))).unwrap()
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        self.start("lab stop --dir lab").ends();
    }
}

fn file_names(folder: &Path) -> String {
    let names = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    Vec::from_iter(names).join(" ")
}
