//! The search of `upheaval shrink`, and the command on the built-in cluster.

use std::fs;
use std::path::Path;
use std::process::Output;

use rand::rngs::ChaCha8Rng;
use rand::seq::index::sample;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tempfile::tempdir;
use upheaval::cli::shrink::{Search, Try, TryResult};

use crate::place::{BINARY, isolated, stdout};

/// The tries of a whole search.
fn searched(faults: usize, mut fails: impl FnMut(&[usize]) -> bool) -> Vec<Try> {
    let mut tries = Vec::new();
    while let Some(next) = (Search { faults, repeats: 3, tries: &tries }).plan().into_iter().next()
    {
        let result = if fails(&next) { TryResult::Failed } else { TryResult::Passed };
        tries.push(Try { faults: next, result, millis: 0 });
    }
    tries
}

fn best(faults: usize, tries: &[Try]) -> Option<Vec<usize>> {
    Search { faults, repeats: 3, tries }.smallest_failing().map(<[_]>::to_vec)
}

#[test]
fn the_search_finds_just_the_faults_that_are_needed_also_when_they_fail_one_time_in_two() {
    for (rate, most_misses) in [(1.0, 0), (0.5, 4)] {
        let (mut misses, mut all_tries) = (0, 0);
        for seed in 0..200 {
            let mut dice = ChaCha8Rng::seed_from_u64(seed);
            let mut needed = sample(&mut dice, 10, seed as usize % 4).into_vec();
            needed.sort();
            let tries = searched(10, |it| {
                needed.iter().all(|fault| it.contains(fault)) && dice.random_bool(rate)
            });
            misses += usize::from(best(10, &tries) != Some(needed));
            all_tries += tries.len();
        }
        println!(
            "at a rate of {rate}: {misses} of 200 missed, in {} tries on average",
            all_tries / 200
        );
        assert!(misses <= most_misses, "{misses} at {rate}");
    }
}

#[test]
fn the_search_confirms_first_then_tries_no_faults_and_gives_up_on_a_failure_that_stays_away() {
    let tries = searched(4, |it| it.contains(&2));
    let first = Vec::from_iter(tries.iter().take(4).map(|it| it.faults.len()));
    assert_eq!(first, [4, 0, 0, 0]);
    assert_eq!(Search { faults: 4, repeats: 3, tries: &tries }.failures_and_tries(&[2]), (3, 3));
    let tries = searched(4, |_| false);
    assert_eq!((best(4, &tries), tries.len()), (None, 9));
}

#[test]
fn a_fault_that_hides_the_failure_does_not_keep_a_needless_one_in() {
    let tries = searched(6, |it| it.contains(&1) && (it.contains(&5) || !it.contains(&0)));
    assert_eq!(best(6, &tries), Some(vec![1]));
}

fn shell(folder: &Path, line: &str) -> Output {
    let words = shlex::split(line).unwrap();
    assert_eq!(words[0], "upheaval");
    isolated(BINARY).args(&words[1..]).current_dir(folder).output().unwrap()
}

#[track_caller]
fn exits(folder: &Path, code: i32, line: &str) -> String {
    let output = shell(folder, line);
    assert_eq!(
        output.status.code(),
        Some(code),
        "{}{}",
        String::from_utf8_lossy(&output.stderr),
        stdout(&output)
    );
    stdout(&output) + &String::from_utf8_lossy(&output.stderr)
}

fn entries(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap();
    text.lines()
        .filter_map(|it| Some(it.strip_prefix("  - {")?.split(", during").next()?.to_owned()))
        .collect()
}

#[test]
#[ignore = "needs a release build"]
fn the_commands_that_end_a_failure_replay_it_and_shrink_it_to_the_two_planted_faults() {
    for scenario in ["two-faults", "two-faults-sometimes"] {
        let folder = tempdir().unwrap();
        let here = folder.path();
        fs::write(here.join("my drill.yaml"), include_str!("../../config/two-faults.yaml"))
            .unwrap();
        let failed = shell(
            here,
            &format!("upheaval run 'my drill.yaml' --simulate={scenario} --out failed"),
        );
        assert_eq!(failed.status.code(), Some(1));
        let (summary, given) = (stdout(&failed), entries(&here.join("failed/schedule.yaml")));
        let [shrink, replay, ..] = Vec::from_iter(summary.lines().rev())[..] else {
            panic!("{summary}")
        };
        assert!(given.len() >= 8, "{given:?}");
        exits(here, 1, replay);
        assert_eq!(entries(&here.join("failed-replay/schedule.yaml")), given);

        let said = exits(here, 4, &format!("{shrink} --budget 300ms"));
        assert!(said.contains("--budget leaves no time"), "{said}");
        let said = exits(here, 0, shrink);
        let mut found = entries(&here.join("failed-shrink/schedule.yaml"));
        found.sort();
        assert_eq!(
            found,
            [
                "name: reboot, mode: force, node: master-1",
                "name: reboot, mode: graceful, node: master-2"
            ]
        );
        assert!(said.contains("The smallest: 2 of") && !said.contains("try 1:"), "{said}");
        let again = stdout(&shell(here, shrink));
        assert!(said.starts_with(&again), "{again}");
        exits(here, 1, again.lines().last().unwrap());
    }
}

#[test]
fn shrink_refuses_what_it_cannot_use_blames_an_upgrade_that_fails_alone_and_says_when_nothing_fails()
 {
    let folder = tempdir().unwrap();
    let here = folder.path();
    let drill = format!(
        "name: a\n{}rollback: {{at: 100%}}\nreboots: {{delay: 0s, max: 1}}",
        crate::shorthand::APP.replace("3m", "8m")
    );
    fs::write(here.join("drill.yaml"), drill).unwrap();
    exits(here, 0, "upheaval run drill.yaml --simulate --seed 1 --out good");
    exits(here, 1, "upheaval run drill.yaml --simulate=stuck-rollback --seed 1 --out bad");
    let schedule = fs::read_to_string(here.join("bad/schedule.yaml")).unwrap() + "# edited\n";
    fs::write(here.join("bad/schedule.yaml"), &schedule).unwrap();
    exits(here, 0, "upheaval report bad");
    for (code, flags, words) in [
        (2, "--simulate --from good --out a", "no round in good failed"),
        (2, "--yes --from bad --out a", "add --simulate"),
        (2, "--simulate --from bad --out bad", "holds the files of something else"),
        (2, "--simulate --from bad --out a --budget 2", "has no unit"),
        (0, "--simulate --from bad --out a --tries 1", "The upgrade alone is to blame"),
        (2, "--simulate=healthy --from bad --out a", "holds a search for another failure"),
        (
            4,
            "--simulate=healthy --from bad --out b --tries 1",
            "could not be reproduced: the check `completed` failed in 0 of 3",
        ),
    ] {
        let said = exits(here, code, &format!("upheaval shrink drill.yaml {flags}"));
        assert!(said.contains(words), "{flags}: {said}");
    }
    assert!(fs::read_to_string(here.join("a/schedule.yaml")).unwrap().ends_with("faults: []\n"));
    assert_eq!(fs::read_to_string(here.join("bad/schedule.yaml")).unwrap(), schedule);
}

#[test]
fn a_seed_and_a_round_give_that_round_of_a_simulated_soak_again() {
    let folder = tempdir().unwrap();
    let here = folder.path();
    let upgrade = crate::shorthand::APP.replace("3m", "20m");
    let drill = format!(
        "name: a\n{upgrade}rollback: {{at: random}}\nreboots: {{mode: mixed, delay: 0s..9s}}\nrepeat: {{times: 4, keep: 2}}"
    );
    fs::write(here.join("drill.yaml"), drill).unwrap();
    exits(here, 0, "upheaval run drill.yaml --simulate --seed 5 --out soak");
    exits(here, 0, "upheaval run drill.yaml --simulate --seed 5 --round 3 --out one");
    let json = |words: &str| {
        serde_json::from_str::<Value>(&exits(here, 0, &format!("upheaval report {words} -o json")))
            .unwrap()
    };
    let (soak, one) = (json("soak"), json("one"));
    assert_eq!(one["rounds"], Value::from(vec![json("soak --round 3")]));
    assert_eq!(
        (&one["history"], &one["totals"]["prunedRounds"]),
        (&Value::from(vec![soak["history"][2].clone()]), &0.into())
    );
    assert_eq!(json("soak --round 1"), soak["history"][0]);
    assert!(
        exits(here, 0, "upheaval report soak --round 1").contains("Only these figures are kept")
    );
    assert!(exits(here, 2, "upheaval report soak --round 5").contains("it has rounds from 1 to 4"));
    assert!(
        exits(here, 4, "upheaval report soak --baseline one").starts_with("Too few rounds to tell")
    );
}
