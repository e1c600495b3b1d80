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

    let report: Value = serde_json::from_str(&first[0]).unwrap();
    let versions = report["rounds"][0]["versions"].as_array().unwrap();
    let operators = versions.iter().find(|it| it["name"] == "cluster operators").unwrap();
    assert!(operators["peak"]["4.20.2"].as_u64() > Some(0), "{operators}");
    assert_eq!(operators["before"], operators["after"]);
    assert_eq!(Vec::from_iter(operators["after"].as_object().unwrap().keys()), ["4.20.1"]);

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

/// A finished run of one round for each verdict, in folders of these names.
fn write_runs(parent: &Path, runs: &[(&str, Verdict)]) {
    for (place, verdict) in runs {
        let mut story = Story::new(None);
        story.eventful_round().end_round(*verdict).end();
        write(parent, &format!("{place}/journal.jsonl"), journal(&story));
    }
}

#[test]
fn twenty_clusters_are_a_short_row_each() {
    let folder = tempdir().unwrap();
    let names = Vec::from_iter((0..20).map(|number| format!("cluster-{number:02}")));
    write_runs(folder.path(), &Vec::from_iter(names.iter().map(|name| (&**name, Verdict::Pass))));
    write_runs(folder.path(), &[("cluster-07", Verdict::Fail)]);
    let output = upheaval(&["report", name(folder.path())]);
    assert!(output.status.success(), "{output:?}");
    let text = stdout(&output).replace(name(folder.path()), "");
    assert!(text.starts_with("20 runs: 1 fail, 19 pass\n"), "{text}");
    let rows = Vec::from_iter(text.lines().filter(|line| line.starts_with("/cluster-")));
    assert_eq!(rows.len(), 20);
    assert!(rows[7].starts_with("/cluster-07  fail     4.20.1 to 4.20.2"), "{text}");
    assert!(rows.iter().all(|row| row.len() <= 100), "{text}");
}

#[test]
fn a_long_upgrade_keeps_only_its_versions_in_a_row() {
    for (from, to, shown) in [
        ("shop-1.2.0 (revision 1)", "shop-1.3.0", "  1.2.0 to 1.3.0 "),
        ("example.com/shop:1.2.0-rc.1", "example.com/shop:1.3.0", " 1.2.0-rc.1 to 1.3.0 "),
        ("shop-1.2.0", "shop-1.3.0", " shop-1.2.0 to shop-1.3.0 "),
    ] {
        let mut run = Story::new(None).eventful_round().end_round(Verdict::Pass).end();
        run.rounds[0].plan.from.version = from.into();
        run.rounds[0].plan.to.version = to.into();
        let table = upheaval::report::comparison_table(&[("east".into(), run)]);
        assert!(table.contains(shown), "{table}");
    }
}

#[test]
fn the_exit_code_is_that_of_the_worst_run_and_no_cluster_is_overlooked() {
    let folder = tempdir().unwrap();
    let gate = || upheaval(&["report", "--exit-code", name(folder.path())]);
    write_runs(folder.path(), &[("east", Verdict::Pass)]);
    assert_eq!(gate().status.code(), Some(0));
    assert!(!folder.path().join("east/report.json").exists());

    let north = folder.path().join("north");
    fs::create_dir(&north).unwrap();
    assert_eq!(gate().status.code(), Some(2), "a drill that never began");
    let drill = "{apiVersion: upheaval/v1, kind: Drill, name: short, upgrade: {to: 4.20.1}}";
    let drill = write(folder.path(), "drill.yaml", drill);
    let refused = upheaval(&["run", name(&drill), "--simulate", "--out", name(&north)]);
    assert_eq!(refused.status.code(), Some(3), "{refused:?}");
    let output = gate();
    assert_eq!(output.status.code(), Some(4));
    assert!(stdout(&output).contains("already"), "{output:?}");

    write_runs(folder.path(), &[("west", Verdict::Fail)]);
    assert_eq!(gate().status.code(), Some(1));
}

#[test]
fn runs_of_one_round_are_pooled_on_each_side_of_a_baseline() {
    let folder = tempdir().unwrap();
    let write_side = |side: &str, nights: usize, verdict| {
        for night in 0..nights {
            write_runs(folder.path(), &[(&format!("{side}/{night}"), verdict)]);
        }
        folder.path().join(side)
    };
    let old = write_side("old", 8, Verdict::Pass);
    let compare =
        |new: &Path| upheaval(&["report", name(new), "--baseline", name(&old)]).status.code();
    assert_eq!(compare(&write_side("few", 7, Verdict::Pass)), Some(4));
    let new = write_side("new", 8, Verdict::Pass);
    assert_eq!(compare(&new), Some(0));
    write(&new, "cut-short/journal.jsonl", journal(&Story::new(None)));
    let output = upheaval(&["report", name(&new), "--baseline", name(&old)]);
    assert_eq!(output.status.code(), Some(4));
    assert!(stdout(&output).contains("cut-short"), "{output:?}");
    write_side("new", 1, Verdict::Fail);
    assert_eq!(compare(&new), Some(1));
}

#[test]
fn a_run_is_never_part_of_its_own_baseline() {
    let folder = tempdir().unwrap();
    for night in 0..16 {
        let verdict = if night == 15 { Verdict::Fail } else { Verdict::Pass };
        write_runs(folder.path(), &[(&night.to_string(), verdict)]);
    }
    let all = name(folder.path());
    let recent = Vec::from_iter((8..16).map(|night| format!("{all}/{night}")));
    let mut words = vec!["report", "--baseline", all];
    words.extend(recent.iter().map(String::as_str));
    assert_eq!(upheaval(&words).status.code(), Some(1));
    assert_eq!(upheaval(&["report", all, "--baseline", all]).status.code(), Some(2));
}

#[test]
fn a_failure_is_not_hidden_below_another_run_behind_a_dead_link_or_in_an_unfinished_run() {
    let folder = tempdir().unwrap();
    let gate = |place: &str| upheaval(&["report", "--exit-code", name(&folder.path().join(place))]);
    write_runs(folder.path(), &[("nested", Verdict::Pass), ("nested/below", Verdict::Fail)]);
    assert_eq!(gate("nested").status.code(), Some(1));

    write_runs(folder.path(), &[("linked/east", Verdict::Pass)]);
    std::os::unix::fs::symlink("missing", folder.path().join("linked/west")).unwrap();
    assert_eq!(gate("linked").status.code(), Some(2));

    let soak = journal(Story::new(None).eventful_round().end_round(Verdict::Fail));
    write(folder.path(), "fleet/soak/journal.jsonl", soak);
    let output = gate("fleet");
    assert_eq!(output.status.code(), Some(1));
    assert!(stdout(&output).contains("round 1 failed"), "{output:?}");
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
