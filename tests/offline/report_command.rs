//! `upheaval report`.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::tempdir;
use upheaval::journal::Verdict;

use crate::place::{stdout, upheaval, write};
use crate::report_story::Story;

const FILES: [&str; 5] =
    ["report.json", "junit.xml", "report.html", "e2e-events.json", "backend-disruption.json"];

fn journal(story: &Story) -> String {
    story.entries.iter().map(|entry| serde_json::to_string(entry).unwrap() + "\n").collect()
}

fn name(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn every_file_of_a_run_is_made_again_byte_for_byte() {
    let folder = tempdir().unwrap();
    let drill = "{apiVersion: upheaval/v1, kind: Drill, name: short, upgrade: {to: 4.20.2, settle: 5s}, \
        rollback: {at: 1%}, reboots: {max: 1, delay: 0s..1s}}";
    let elsewhere = tempdir().unwrap();
    let drill = write(elsewhere.path(), "drill.yaml", drill);
    let run =
        upheaval(&["run", name(&drill), "--simulate", "--seed", "1", "--out", name(folder.path())]);
    assert!(run.status.success(), "{run:?}");
    let read = || FILES.map(|file| fs::read_to_string(folder.path().join(file)).unwrap());
    let first = read();
    FILES.iter().for_each(|file| fs::remove_file(folder.path().join(file)).unwrap());
    assert!(upheaval(&["report", name(folder.path())]).status.success());
    assert_eq!(read(), first);

    let status = upheaval(&["status", "--from", name(&folder.path().join("snapshot"))]);
    assert!(stdout(&status).starts_with("At 4.20.1"), "{status:?}");
}

#[test]
fn a_journal_with_a_torn_last_line_is_reported_as_unfinished_and_left_as_it_is() {
    let folder = tempdir().unwrap();
    let whole = journal(Story::new(None).eventful_round().end_round(Verdict::Pass));
    let torn = &whole[..whole.len() - 9];
    let path = write(folder.path(), "journal.jsonl", torn);
    let output = upheaval(&["report", name(folder.path())]);
    assert!(output.status.success(), "{output:?}");
    assert!(stdout(&output).starts_with("INTERRUPTED"), "{output:?}");
    let report = fs::read(folder.path().join("report.json")).unwrap();
    let report: Value = serde_json::from_slice(&report).unwrap();
    assert_eq!(report["rounds"][0]["rollback"]["actualPercent"], 51.5);
    assert_eq!(fs::read_to_string(path).unwrap(), torn);
}

#[test]
fn several_folders_are_compared_side_by_side() {
    let folder = tempdir().unwrap();
    let (mut east, mut west) = (Story::new(None), Story::new(None));
    east.eventful_round().end_round(Verdict::Pass).end();
    west.begin(9, false).roll_back(3).end_round(Verdict::Fail).end();
    let folders = [("east", east), ("west", west)].map(|(place, story)| {
        write(folder.path(), &format!("{place}/journal.jsonl"), journal(&story));
        folder.path().join(place)
    });
    let output = upheaval(&["report", name(&folders[0]), name(&folders[1])]);
    assert!(output.status.success(), "{output:?}");
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<_> = stdout(&output).lines().map(squeeze).collect();
    for row in [
        "Verdict pass fail",
        "Rollback requested at 51.5% 9.1%",
        "kube-api-new-connections 1.4s 0.0s",
        "etcd 0s 0s",
    ] {
        assert!(lines.iter().any(|line| line == row), "{row} in {lines:#?}");
    }
}

#[test]
fn a_folder_without_a_sound_journal_is_an_error_and_gets_no_files() {
    let header = journal(&Story::new(None));
    for (content, cause) in [
        (None, "journal.jsonl"),
        (Some(format!("{header}not json\n")), "line 2"),
        (Some(header.replace("\"format\":3", "\"format\":99")), "version 99"),
    ] {
        let folder = tempdir().unwrap();
        content.map(|content| write(folder.path(), "journal.jsonl", content));
        let output = upheaval(&["report", name(folder.path())]);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
        assert!(!folder.path().join("report.json").exists());
    }
}
