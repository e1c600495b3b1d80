//! The routes of `--listen`, on a loopback socket.

use std::io::Write;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use upheaval::journal::{Run, Verdict};
use upheaval::supervisor::serve::{ServedRun, serve};

use crate::report_story::Story;

struct Fixed(Option<Run>);

impl ServedRun for Fixed {
    fn run(&self) -> Option<Run> {
        self.0.clone()
    }

    fn is_ready(&self) -> bool {
        self.0.is_some()
    }
}

async fn serving(run: Option<Run>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(serve(listener, Arc::new(Fixed(run))));
    address
}

async fn ask(address: SocketAddr, request: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(format!("{request} HTTP/1.1\r\nhost: test\r\n\r\n").as_bytes()).await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn second_round() -> Run {
    let mut story = Story::new(Some("healthy"));
    story.eventful_round().end_round(Verdict::Pass).begin(50, false).progress(33).run()
}

#[tokio::test]
async fn a_standby_is_healthy_and_has_every_series_at_zero() {
    let (standby, leader) = (serving(None).await, serving(Some(second_round())).await);
    for (request, status) in
        [("GET /healthz", 200), ("GET /readyz", 503), ("GET /", 200), ("GET /report.json", 503)]
    {
        assert_eq!(ask(standby, request).await.0, status);
        assert_eq!(ask(leader, request).await.0, 200);
    }
    let (idle, busy) = (ask(standby, "GET /metrics").await.1, ask(leader, "GET /metrics").await.1);
    // The IDs of checks are known only from their results.
    let busy =
        Vec::from_iter(busy.lines().filter(|line| !line.starts_with("upheaval_checks_total{")));
    assert_eq!(idle.lines().count(), busy.len());
    for series in busy.iter().filter(|line| !line.starts_with('#')) {
        let name = series.rsplit_once(' ').unwrap().0;
        let zero = |line| line == format!("{name} 0") || line == format!("{name} 0.0");
        assert!(idle.lines().any(zero), "{name} in {idle}");
    }
}

#[tokio::test]
async fn metrics_follow_from_the_run() {
    let (_, metrics) = ask(serving(Some(second_round())).await, "GET /metrics").await;
    for series in [
        "leader 1.0",
        "simulated 1.0",
        "paused 0.0",
        "progress_ratio 1.0",
        r#"phase{phase="upgrading"} 1.0"#,
        r#"phase{phase="idle"} 0.0"#,
        r#"rounds_total{verdict="pass"} 1.0"#,
        r#"reboots_total{mode="force",outcome="confirmed"} 1.0"#,
        r#"holds_total{reason="etcd-budget"} 1.0"#,
        r#"outage_seconds_total{probe="kube-api-new-connections"} 1.4"#,
        r#"reboot_recovery_seconds_bucket{le="60.0"} 0"#,
        r#"reboot_recovery_seconds_bucket{le="120.0"} 1"#,
        r#"reboot_recovery_seconds_bucket{le="+Inf"} 1"#,
        "reboot_recovery_seconds_sum 90.0",
    ] {
        assert!(metrics.contains(&format!("\nupheaval_{series}\n")), "{series} in {metrics}");
    }
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/tools.sh");
    let installed = Command::new(script).output().unwrap();
    assert!(installed.status.success(), "{installed:?}");
    let promtool = format!("{}/promtool", String::from_utf8(installed.stdout).unwrap().trim());
    for run in [None, Some(second_round())] {
        let (_, metrics) = ask(serving(run).await, "GET /metrics").await;
        let mut check = Command::new(&promtool)
            .args(["check", "metrics"])
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        check.stdin.take().unwrap().write_all(metrics.as_bytes()).unwrap();
        assert!(check.wait().unwrap().success(), "{metrics}");
    }
}

#[tokio::test]
async fn the_page_refreshes_only_until_the_run_ends() {
    let (_, live) = ask(serving(Some(second_round())).await, "GET /").await;
    assert!(live.contains(">RUNNING<") && live.contains(" data-refreshes>"));
    let ended = Story::new(None).eventful_round().end_round(Verdict::Pass).end();
    let address = serving(Some(ended.clone())).await;
    assert_eq!(ask(address, "GET /report.json").await.1, upheaval::report::json(&ended));
    let (_, page) = ask(address, "GET /").await;
    assert!(page.contains(">PASS<") && !page.contains(" data-refreshes>"));
}

#[tokio::test]
async fn no_route_takes_a_write() {
    let address = serving(None).await;
    for path in ["/", "/healthz", "/readyz", "/metrics", "/report.json"] {
        for method in ["POST", "PUT", "PATCH", "DELETE"] {
            assert_eq!(ask(address, &format!("{method} {path}")).await.0, 405);
        }
    }
    assert_eq!(ask(address, "GET /journal.jsonl").await.0, 404);
}

#[tokio::test]
async fn silent_clients_make_room_for_a_liveness_probe() {
    let address = serving(None).await;
    let mut silent = Vec::new();
    for _ in 0..100 {
        silent.push(TcpStream::connect(address).await.unwrap());
    }
    assert_eq!(ask(address, "GET /healthz").await.0, 200);
    // Well before a connection's own time is up.
    let oldest = timeout(Duration::from_secs(10), silent[0].read(&mut [0])).await;
    assert_eq!(oldest.unwrap().unwrap(), 0);
}
