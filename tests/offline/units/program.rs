//! Tests of src/program.rs.

use std::future::pending;
use std::time::Duration;

use upheaval::program::run;

fn shell(script: &str) -> Vec<String> {
    ["sh", "-c", script].map(str::to_owned).into()
}

async fn is_gone(pid: &str) -> bool {
    for _ in 0..200 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
        if stat.ok().is_none_or(|stat| stat.contains(") Z ")) {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    false
}

#[tokio::test]
async fn the_time_limit_and_cancellation_end_the_whole_group_and_keep_the_output() {
    let (script, second) = (
        shell("trap 'echo tidied >&2; exit' TERM; (trap '' TERM; exec sleep 60) & echo $!; wait"),
        Duration::from_secs(1),
    );
    let limited = run(&script, second, pending()).await.unwrap();
    let cancelled = run(&script, 60 * second, tokio::time::sleep(second)).await.unwrap();
    assert_eq!(limited.status, "ended at its time limit of 1s");
    assert_eq!(cancelled.status, "ended on cancellation");
    for ended in [limited, cancelled] {
        let (child, rest) = ended.output.split_once('\n').unwrap();
        assert!(rest == "tidied\n" && is_gone(child).await, "{ended:?}");
    }
}

#[tokio::test]
async fn endless_output_is_cut_and_a_missing_program_is_named() {
    let ended =
        run(&shell("yes | head -c 1000000"), Duration::from_secs(30), pending()).await.unwrap();
    assert_eq!(ended.output.len(), 8 << 10);
    let missing = run(&["/no/such/program".to_owned()], Duration::from_secs(1), pending()).await;
    assert!(missing.unwrap_err().starts_with("/no/such/program could not be started"));
}
