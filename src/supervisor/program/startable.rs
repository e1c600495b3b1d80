//! Why an executable file would still not start. An `undo` that cannot would leave the cluster upgraded.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// Linux reads no more of a script's first line.
const FIRST_LINE_BYTES: u64 = 256;

pub fn problem_with_script(file: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(file).ok()?.take(FIRST_LINE_BYTES).read_to_end(&mut start).ok()?;
    if start.contains(&0) {
        return None;
    }
    let start = String::from_utf8_lossy(&start);
    let Some(line) = start.split('\n').next()?.strip_prefix("#!") else {
        let problem = "which names no interpreter: begin it with a line such as #!/bin/sh";
        return Some(problem.to_owned());
    };
    if line.ends_with('\r') {
        return Some("which has Windows line ends: save it with LF".to_owned());
    }
    let interpreter = line.split_whitespace().next().filter(|path| path.starts_with('/'))?;
    (!Path::new(interpreter).exists())
        .then(|| format!("whose interpreter {interpreter} is missing: install it"))
}

pub fn problem_with_tmpdir() -> Option<String> {
    let folder = std::env::temp_dir();
    let trial = folder.join(format!("upheaval-{:x}.trial", rand::random::<u64>()));
    let error = File::create_new(&trial).and_then(|_| fs::remove_file(&trial)).err()?;
    let folder = folder.display();
    Some(format!("whose kubeconfig cannot be written in {folder} ({error}): set TMPDIR"))
}
