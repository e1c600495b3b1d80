//! The pods that only look at a node, before anything is changed.

use serde_json::Value;
use upheaval::journal::Verdict;
use upheaval::sim::setup::Flavour;
use upheaval::supervisor::{Consent, RunOutcome};

use crate::harness::{Bench, Memory};
use crate::shorthand::*;

fn created_pods(bench: &Bench) -> Vec<Value> {
    let writes = bench.sim.truth().writes.into_iter();
    writes.filter(|write| write.path.ends_with("/pods")).map(|write| write.body).collect()
}

fn only_looks(pod: &Value) -> bool {
    pod["metadata"]["labels"]["upheaval.dev/look"].is_string()
}

#[tokio::test(start_paused = true)]
async fn a_fault_that_the_nodes_refuse_stops_the_drill_before_its_upgrade() {
    for (fault, reason) in [
        (
            "kind: stop-kubelet",
            "fault stop-kubelet cannot fire on master-0: the node has no active kubelet.service",
        ),
        ("kind: freeze, process: etcd", "no such process runs"),
    ] {
        let body = format!("{APP}faults: [{{{fault}}}]");
        let bench = Bench::with(&body, |setup| setup.flavour = Flavour::K3s).await;
        let refusal = bench.start(&Memory::default()).refusal().await;
        assert!(refusal.contains(reason), "{refusal}");
        assert_eq!((requests(&bench.sim), leftovers(&bench.sim)), (vec![], vec![]));
        assert_eq!(created_pods(&bench).len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn each_mode_is_looked_at_once_with_no_boot_id_and_never_in_a_dry_run() {
    let bench = Bench::new(&format!("{QUICK}reboots: {{mode: mixed, delay: 1s, max: 1}}")).await;
    let dry_run = bench.start_with(&Memory::default(), |context| context.consent = Consent::DryRun);
    assert!(matches!(dry_run.outcome().await, Ok(RunOutcome::Planned(_))));
    assert_eq!(created_pods(&bench).len(), 0);

    assert_ended(&*bench.start(&Memory::default()).run().await, Verdict::Pass, "");
    let has_boot_id =
        |pod: &Value| pod["spec"]["containers"][0]["env"].to_string().contains("BOOT_ID");
    let pods = created_pods(&bench).into_iter().map(|pod| (only_looks(&pod), has_boot_id(&pod)));
    assert_eq!(Vec::from_iter(pods), [(true, false), (true, false), (false, true)]);
    assert_eq!(leftovers(&bench.sim), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_says_nothing_is_a_note() {
    for (keys, why) in
        [("startTimeout: 1ms", "reported nothing"), ("image: x/missing", "cannot be pulled")]
    {
        let (_, run) = drilled(&format!("{APP}reboots: {{max: 1, {keys}}}")).await;
        let note = run.notices.iter().find(|note| note.value.contains("can fire on master-0"));
        assert!(note.unwrap().value.contains(why), "{note:?}");
        assert_eq!(run.rounds.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_signal_removes_a_pod_that_is_still_looking() {
    let bench = Bench::with(&format!("{APP}reboots: {{}}"), |setup| setup.pace = 1.0).await;
    let process = bench.start(&Memory::default());
    bench.sim.next_write(|write| only_looks(&write.body)).await;
    process.stop.request("SIGTERM");
    assert!(matches!(process.outcome().await, Ok(RunOutcome::Stopped)));
    assert_eq!(leftovers(&bench.sim), [""; 0]);
}
