//! Workers that die, and workers that come and go as they should.

use std::time::Duration;

use upheaval::journal::FaultOutcome;

use super::Act::*;
use super::*;

#[tokio::test(start_paused = true)]
async fn a_node_that_is_unwell_or_lost_at_the_end_fails_the_drill() {
    let lost = "node a is gone, and no new node has taken its place";
    let conditions = [condition("Ready", true), condition("NetworkUnavailable", true)];
    let no_network = json!({"status": {"conditions": conditions}});
    for (acts, words) in [
        (vec![Ready("a", false), Ready("b", false)], "node a is not Ready; node b is not Ready"),
        (vec![Cordon("a", true)], "node a is cordoned"),
        (vec![Ready("a", false), DeleteNode("a")], lost),
        (vec![Cordon("a", true), DeleteNode("a")], lost),
        (vec![DeleteNode("a"), DeleteNode("b")], "2 nodes are gone (a, b)"),
        // The autoscaler only clears away a node that has died.
        (vec![Ready("a", false), Taint("a", SCALE_DOWN), Cordon("a", true), DeleteNode("a")], lost),
        // It changes its mind.
        (vec![Taint("a", SCALE_DOWN), Taint("a", "other"), DeleteNode("a")], lost),
        // The successor never works.
        (vec![AddNode("c"), DeleteNode("a")], lost),
        // A node that came and went replaces none.
        (
            vec![
                AddNode("c"),
                Ready("c", true),
                Taint("c", SCALE_DOWN),
                DeleteNode("c"),
                DeleteNode("a"),
            ],
            lost,
        ),
        (
            vec![AddNode("c"), Ready("c", true), DeleteNode("a"), Ready("c", false)],
            "node c is not Ready",
        ),
        (vec![Taint("a", SCALE_DOWN), Cordon("a", true)], "its autoscaler has not removed it"),
        (vec![Patch("/api/v1/nodes/a/status".into(), no_network)], "node a is not Ready"),
        (vec![AddNode("c")], "the new node c is not Ready"),
    ] {
        let run = drill_with(&there_and_back(), &[], upgrading, &acts).await;
        assert_ended(&run, Verdict::Fail, words);
    }
}

#[tokio::test(start_paused = true)]
async fn nodes_that_are_replaced_added_or_scaled_down_are_normal_life() {
    for (acts, note) in [
        (vec![AddNode("c"), Ready("c", true), Cordon("a", true), DeleteNode("a")], "1 replaced"),
        (vec![Ready("a", false), DeleteNode("a"), AddNode("c"), Ready("c", true)], "1 replaced"),
        (vec![DeleteNode("a"), AddNode("a"), Ready("a", true)], "1 replaced"),
        (vec![AddNode("c"), Wait(60), Ready("c", true)], "1 added"),
        (vec![Taint("a", SCALE_DOWN), Ready("a", false), DeleteNode("a")], "1 scaled down"),
        (vec![Taint("a", "karpenter.sh/disrupted")], "1 scaled down"),
        (
            vec![Taint("a", SCALE_DOWN), Cordon("a", true), Wait(60), DeleteNode("a")],
            "1 scaled down",
        ),
    ] {
        let run = drill_with(&there_and_back(), &[], settling, &acts).await;
        assert_passed_with_note(&run, note);
    }
}

#[tokio::test(start_paused = true)]
async fn a_nodes_trouble_from_before_is_excused_until_it_ends_and_excuses_no_other() {
    let before = [Cordon("a", true), Ready("b", false)];
    for acts in [vec![], vec![DeleteNode("b")]] {
        let run = drill_with(&there_and_back(), &before, upgrading, &acts).await;
        assert_passed_with_note(
            &run,
            "not held against it: node a is cordoned; node b is not Ready",
        );
    }
    for (acts, words) in [
        (vec![Ready("a", false)], "node a is not Ready"),
        (vec![Ready("b", true), Ready("b", false)], "node b is not Ready"),
    ] {
        let run = drill_with(&there_and_back(), &before, upgrading, &acts).await;
        assert_ended(&run, Verdict::Fail, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_scale_down_that_was_stuck_before_the_drill_is_not_waited_for() {
    let before = [Taint("a", SCALE_DOWN), Cordon("a", true)];
    assert_ended(&*drill_with(&there_and_back(), &before, upgrading, &[]).await, Verdict::Pass, "");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_has_stopped_and_still_says_ready_is_no_pass() {
    let bench = Bench::with(UPGRADE, |setup| setup.pace = 1.0).await;
    let process = bench.start(&Memory::default());
    process.until(settling).await;
    bench.sim.accident("worker-0", Duration::from_hours(1));
    assert_ended(&*process.run().await, Verdict::Fail, "node worker-0 is not Ready");
}

#[tokio::test(start_paused = true)]
async fn what_was_seen_of_the_nodes_survives_a_kill_and_what_was_not_proves_nothing() {
    for (seen, unseen, verdict, words) in [
        (vec![Taint("a", SCALE_DOWN)], vec![DeleteNode("a")], Verdict::Pass, ""),
        (vec![DeleteNode("a")], vec![], Verdict::Fail, "node a is gone"),
        (vec![], vec![DeleteNode("a")], Verdict::Inconclusive, "went unobserved (a)"),
        (vec![], vec![DeleteNode("a"), AddNode("c"), Ready("c", true)], Verdict::Pass, ""),
    ] {
        let bench = cluster(UPGRADE, &[]).await;
        let first = bench.start(&Memory::default());
        first.until(settling).await;
        act(&bench, &seen).await;
        sleep(seconds(2)).await;
        drop(first);
        act(&bench, &unseen).await;
        // It has only the checkpoint.
        assert_ended(&*bench.start(&Memory::default()).run().await, verdict, words);
    }
}

#[tokio::test(start_paused = true)]
async fn the_next_round_cannot_begin_with_fewer_nodes_unless_an_autoscaler_removed_them() {
    let body = there_and_back() + "repeat: {times: 2, pause: 1m, waitTimeout: 1m}";
    let between_rounds = |run: &Run| run.rounds.len() == 1 && run.current_round().is_none();
    for (acts, verdict, words) in [
        (vec![Taint("a", SCALE_DOWN), DeleteNode("a")], Verdict::Pass, ""),
        (vec![DeleteNode("a")], Verdict::Fail, "node a is gone"),
        (vec![Ready("a", false)], Verdict::Fail, "node a is not Ready"),
    ] {
        assert_ended(&*drill_with(&body, &[], between_rounds, &acts).await, verdict, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_drill_that_may_not_read_the_nodes_or_kube_system_says_so() {
    for (resource, words) in [
        ("nodes", "nor are the workers"),
        ("daemonsets", "kube-system is not judged in full, as we may not read the daemonsets"),
    ] {
        let bench = cluster(&there_and_back(), &[]).await;
        bench.sim.forbid("list", resource);
        assert_ended(&*bench.start(&Memory::default()).run().await, Verdict::Pass, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reboot_that_follows_the_eviction_of_our_pod_is_not_taken_for_ours() {
    let boot = |id: &str| {
        Patch("/api/v1/nodes/a/status".into(), json!({"status": {"nodeInfo": {"bootID": id}}}))
    };
    let body = there_and_back() + "reboots: {delay: 0s, max: 1, selector: added}";
    let bench = cluster(&body, &[boot("first")]).await;
    let process = bench.start(&Memory::default());
    process.until(|_| !bench.sim.truth().reboot_requests.is_empty()).await;
    let pod = process.view.with_run(|run| run.rounds[0].faults[0].intent.pod.clone()).flatten();
    act(&bench, &[Cordon("a", true)]).await;
    meddle(&bench, Collection::PODS.within("upheaval").delete(&pod.unwrap())).await;
    act(&bench, &[Wait(1), boot("second"), Cordon("a", false)]).await;
    let run = process.run().await;
    assert_eq!(run.rounds[0].faults[0].outcome(), Some(FaultOutcome::NotFired));
}

#[tokio::test(start_paused = true)]
async fn a_round_without_this_inventory_resumes_without_the_rights_to_take_it() {
    let (bench, folder) = (cluster(UPGRADE, &[]).await, Memory::default());
    let first = bench.start(&folder);
    first.until(settling).await;
    drop(first);
    let as_in_format_2 = |line: &str| {
        let mut entry: Value = serde_json::from_str(line).unwrap();
        if let Some(Value::Object(inventory)) = entry.get_mut("inventory") {
            inventory.retain(|key, _| key != "allNodes" && key != "kubeSystem");
        }
        format!("{entry}\n")
    };
    let journal = folder.text("journal.jsonl").unwrap();
    folder.put("journal.jsonl", &String::from_iter(journal.lines().map(as_in_format_2)));
    bench.sim.forbid("list", "daemonsets");
    assert_passed_with_note(&*bench.start(&folder).run().await, "an earlier release began it");
}
