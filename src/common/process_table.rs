//! What /proc says about processes.

use std::fs;
use std::io;

pub struct ProcessStatus {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// In clock ticks since the boot. It tells a process from a later one with the same ID.
    pub start_time: u64,
}

/// `None` for a process that is gone, or is a zombie.
pub fn status(pid: i32) -> Option<ProcessStatus> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name in parentheses may hold anything.
    let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' '));
    let parent = fields.get(1)?.parse().ok()?;
    let group = fields.get(2)?.parse().ok()?;
    let start_time = fields.get(19)?.parse().ok()?;
    let session = fields.get(3)?.parse().ok()?;
    (fields.first() != Some(&"Z")).then_some(ProcessStatus {
        pid,
        parent,
        group,
        session,
        start_time,
    })
}

fn all() -> impl Iterator<Item = ProcessStatus> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| status(entry.file_name().to_str()?.parse().ok()?))
}

/// The session's processes, other than its leader.
pub fn others_in(session: i32) -> Vec<ProcessStatus> {
    all().filter(|process| process.session == session && process.pid != session).collect()
}

pub fn children_of(parent: i32) -> impl Iterator<Item = ProcessStatus> {
    all().filter(move |process| process.parent == parent)
}

/// A process ID means something only in one boot and one PID namespace.
pub fn boot_and_pid_namespace() -> io::Result<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(format!("{}/{}", boot.trim(), fs::read_link("/proc/self/ns/pid")?.display()))
}
