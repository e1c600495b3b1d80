//! Outages, measured through real sockets.

use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use crate::lab::*;

const API_PROBES: [&str; 2] = ["kube-api-new-connections", "kube-api-reused-connections"];

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

/// By how many seconds each probe has misjudged a cut of about this length.
fn cut(relay: &Relay, drill: &mut Process, seconds: f64) -> [f64; 2] {
    // Keeps this outage apart from the last.
    sleep(Duration::from_millis(700));
    let (earlier, began) = (drill.entries("outageBegan").len(), Instant::now());
    relay.set(Mode::Cut);
    sleep(Duration::from_secs_f64(seconds));
    relay.set(Mode::Open);
    let length = began.elapsed().as_secs_f64();
    let over = |it: &Process| {
        let seen = it.entries("outageBegan").len();
        let missed = began.elapsed().as_secs_f64() > length + 5.0;
        (seen >= earlier + 2 || missed) && it.entries("outageEnded").len() == seen
    };
    drill.until("the outages are over", over);
    API_PROBES.map(|probe| {
        let times = |event, field: &'static str| {
            let new = drill.entries(event).into_iter().skip(earlier);
            new.filter(move |it| it["probe"] == probe).map(move |it| time(&it[field]))
        };
        let outages = times("outageBegan", "from").zip(times("outageEnded", "to"));
        outages.map(|(from, to)| to.duration_since(from).as_secs_f64()).sum::<f64>() - length
    })
}

/// A busy machine keeps requests in flight for longer, and a cut fails those too. That can only lengthen
/// an outage. So no cut may be measured too short, and the median error must be small.
#[test]
#[ignore = "needs a control plane"]
fn cuts_during_a_reboot_are_measured_to_a_quarter_of_a_second() {
    let cluster = Cluster::openshift();
    let relay = Relay::before(&cluster);
    cluster.drill(&[PLAIN_UPGRADE, AT_HALF, ONE_REBOOT]);
    // The reboot counts only if the upgrade has begun to change something.
    cluster.gate.hold(&[AT_24_PERCENT, NODES]);
    let mut drill = cluster.start(RELAYED);
    drill.until("the node reboots", |_| !cluster.actors().reboots().is_empty());
    let errors = [0.5, 0.5, 1.4, 1.4, 5.0].map(|seconds| cut(&relay, &mut drill, seconds));
    for probe in 0..API_PROBES.len() {
        let mut sorted = errors.map(|it| it[probe]);
        sorted.sort_by(f64::total_cmp);
        assert!(sorted[0] >= -0.25 && sorted[2] <= 0.25, "{errors:.3?}");
    }
    cluster.gate.hold_past_half();
    drill.records(2, "requested");
    cluster.gate.open();
    drill.exits(0);

    let round = drill.round();
    let (outages, node) = (items(&round["outages"]), text(&round["reboots"][0]["node"]));
    assert_eq!(outages.len(), drill.entries("outageBegan").len());
    for outage in outages {
        assert_eq!(outage["cause"], format!("our reboot of {node}"));
        let length = time(&outage["to"]).duration_since(time(&outage["from"])).as_secs_f64();
        assert!((outage["seconds"].as_f64().unwrap() - length).abs() < 0.06, "{outage}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_sites_probe_checks_certificate_status_and_body_and_its_budget_rolls_back() {
    const TOKEN: &str = "let-the-probe-in";
    let cluster = Cluster::openshift();
    let answer = Arc::new(Mutex::new((202, "the shop is open")));
    let current = answer.clone();
    let shop = Site::start(Some(&cluster.server), move |visit| {
        let known = visit.head.starts_with("GET /health?deep=1 ")
            && visit.head.contains(&format!("authorization: Bearer {TOKEN}\r\n"));
        if known { *current.lock().unwrap() } else { (401, "") }
    });
    let blog = Site::start(None, |_| (302, ""));
    cluster.write("ca.pem", cluster.server.read("pki/ca.crt"));
    let write_drill = |trust: &str| {
        let probes = format!(
            "rollback: {{onBudgetBreach: true}}\nprobes:\n\
             - {{name: blog, url: '{}', budget: 20s}}\n\
             - {{name: shop, url: '{}/health?deep=1', expectStatus: 202, expectBody: open, \
                 tokenFrom: TOKEN, budget: 6s, {trust}}}\n",
            blog.url, shop.url
        );
        cluster.drill(&[PLAIN_UPGRADE, &probes]);
    };
    let start = |token| cluster.start_with(RUN, &[("TOKEN", token)]);
    write_drill("");
    assert_says(&start(TOKEN).exits(3), &["probe shop is down", "certificate"]);
    write_drill("caFile: ca.pem");
    assert_says(&start("wrong").exits(3), &["probe shop is down", "status 401"]);
    assert_says(&cluster.exits(3, RUN), &["TOKEN, which is not set"]);

    cluster.gate.hold(&[AT_24_PERCENT]);
    let mut drill = start(TOKEN);
    drill.records(1, "accepted");
    let of_shop = |it: &Process, event| each(&it.entries(event), "/probe").contains(&"shop");
    *answer.lock().unwrap() = (200, "the shop is open");
    drill.until("the status is missed", |it| of_shop(it, "outageBegan"));
    *answer.lock().unwrap() = (202, "the shop is open");
    drill.until("the status is back", |it| of_shop(it, "outageEnded"));
    *answer.lock().unwrap() = (202, "the shop is shut");
    drill.records(2, "requested");
    cluster.gate.open();
    let said = drill.exits(1);
    assert_says(&drill.failures(), &["shop", "budget of 6s"]);
    assert_eq!(drill.failures().lines().count(), 1);
    assert_eq!(drill.round()["rollback"]["cause"], "budget");
    let errors = ["status 200", "the body lacks the expected text"];
    assert_says(&drill.round()["outages"].to_string(), &errors);
    assert!(blog.visits().iter().all(|visit| !visit.head.contains("authorization")));
    cluster.assert_keeps_secret(&said, TOKEN);
    cluster.assert_went_there_and_back();
}
