//! The user's expressions: their bounds, and what counts as back.

use std::sync::Arc;

use serde_json::{Value, json};
use upheaval::journal::{Phase, Run, Verdict};
use upheaval::targets::track;

use crate::api_checks::{MERGE, call};
use crate::harness::{Bench, Memory};
use crate::shorthand::*;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const IS_TWO: &str = "self.data.version == '2'";
const OVER_BUDGET: &str = "needs too much time or memory";

/// The programs change only the simulated Deployments, so the test moves the ConfigMaps. It does not put
/// back what `updated` does not read.
fn tracking(updated: &str, healthy: &str) -> String {
    let entry = json!({"kind": "ConfigMap", "namespace": "default", "selector": "part", "updated": updated, "healthy": healthy});
    format!(
        "upgrade:\n  command: {{run: [up], undo: [down]}}\n  track: [{entry}]\n  timeout: 3m\n  settle: 5s\n  settleTimeout: 1m\n{HALF_WAY}skipChecks: [consistency, restored, writable]\n"
    )
}

/// Makes the ConfigMap, or changes it. `null` deletes it.
async fn put(bench: &Bench, name: &str, data: &Value) {
    let (admin, path) = (bench.sim.admin(), format!("{MAPS}/{name}"));
    let object = json!({"metadata": {"name": name, "labels": {"part": name}}, "data": data});
    if data.is_null() {
        assert_eq!(call(&admin, "DELETE", &path, json!({})).await.0, 200);
    } else if call(&admin, MERGE, &path, object.clone()).await.0 == 404 {
        assert_eq!(call(&admin, "POST", MAPS, object).await.0, 201);
    }
}

async fn put_all(bench: &Bench, objects: &Value) {
    for (name, data) in objects.as_object().unwrap() {
        put(bench, name, data).await;
    }
}

/// The ConfigMaps before, in the upgrade, and after the rollback. The drill is resumed from its checkpoint
/// in between. Also returns all that was stored.
async fn there_and_back(drill: &str, states: [Value; 3]) -> (Arc<Run>, String) {
    there_and_back_on(Bench::new(drill).await, states).await
}

async fn there_and_back_on(
    bench: Bench,
    [before, during, after]: [Value; 3],
) -> (Arc<Run>, String) {
    put_all(&bench, &before).await;
    let [first_folder, folder] = [Memory::default(), Memory::default()];
    let first = bench.start(&first_folder);
    first.until(upgrading).await;
    put_all(&bench, &during).await;
    first.until(|run| run.phase() == Phase::RollingBack).await;
    first.stop.request("SIGTERM");
    first.run().await;
    put_all(&bench, &after).await;
    let run = bench.start(&folder).run().await;
    assert!(!leftovers(&bench.sim).contains(&"upheaval-hash-key".to_owned()));
    let journals = [first_folder, folder].map(|folder| folder.text("journal.jsonl").unwrap());
    (run, journals.concat())
}

fn numbers(count: usize) -> String {
    Vec::from_iter((0..count).map(|number| number.to_string())).join(",")
}

#[tokio::test(start_paused = true)]
async fn each_way_to_blow_up_is_refused_before_the_upgrade() {
    let tenfold = ".replace('x', 'xxxxxxxxxx')".repeat(9);
    let doubled = |step: &str| format!(".map(v, {step})").repeat(28);
    let items = "self.data.items.split(',')";
    for blow_up in [
        format!("self.data.seed{tenfold} != ''"),
        format!("self.data.seed{tenfold} != '' || true"),
        format!("[self.data.text]{}.size() > 0", doubled("v + v")),
        format!("[[self.data.text]]{}.size() > 0", doubled("v + v")),
        format!("[self.data.text]{}.size() > 0", doubled("[v, v]")),
        format!("[self.data.text]{}.size() > 0", doubled("{1: v, 2: v}")),
        format!("[self.data.text]{}.size() > 0", doubled("'%x'.format([v])")),
        format!("self.data.?text{}.hasValue()", ".optMap(v, v + v)".repeat(20)),
        format!("{items}.map(item, self).size() > 0"),
        format!("{items}.all(item, self.?data.hasValue())"),
        format!("{items}.join(self.data.text) != ''"),
        "(self.data.text + self.data.text + self.data.text + self.data.text).split('').size() > 0"
            .to_owned(),
        "self.data.text.replace('', self.data.text) != ''".to_owned(),
        "self.data.text.indexOf(self.data.text.substring(50000) + 'y') < 0".to_owned(),
        "!self.data.text.matches('(x{1,100}){1,100}y')".to_owned(),
        "!self.data.seed.matches(self.data.text)".to_owned(),
        "!self.data.seed.matches('(\\\\w{1,1000}){1,1000}' + self.data.seed)".to_owned(),
        format!("{items}.all(item, !self.data.seed.matches('\\\\w{{60}}' + item))"),
        format!("{items}.all(a, {items}.all(b, {items}.all(c, true)))"),
    ] {
        let bench = Bench::new(&tracking(IS_TWO, &blow_up)).await;
        let data = json!({"version": "1", "seed": "x", "text": "x".repeat(100_000), "items": numbers(1000)});
        put(&bench, "a", &data).await;
        let refusal = bench.start(&Memory::default()).refusal().await;
        assert!(refusal.contains(OVER_BUDGET), "{blow_up}: {refusal:.400}");
        assert_eq!(requests(&bench.sim), []);
    }
}

#[test]
fn what_is_too_large_whatever_the_object_is_a_mistake_in_the_file() {
    for (expression, cause) in [
        ("self.a.matches('(\\\\w{1,1000}){1,1000}')".to_owned(), "too large"),
        ("self.a.matches('(')".to_owned(), "not valid"),
        (format!("{}self.a{}", "(".repeat(400), ")".repeat(400)), "of the expression"),
        (format!("self.a{} > 0", "+1".repeat(400)), "expression"),
        (format!("self{}", ".a".repeat(400)), "expression"),
    ] {
        let drill = format!("name: test\n{}", tracking(IS_TWO, &expression));
        let error = crate::harness::parse(&drill).unwrap_err().to_string();
        assert!(error.contains(cause), "{expression}: {error}");
    }
}

#[tokio::test(start_paused = true)]
async fn bounds_change_no_answer() {
    let items = "self.data.items.split(',')";
    let nested = format!(
        "[{items}].all(l, l.all(a, l.all(b, (a + '-' + b).matches('^\\\\w{{1,40}}-\\\\d+$'))))"
    );
    for healthy in [
        &nested,
        "self.data.items.split(',', 2)[0] == '0' && ['a', 'b'].join('-').replace('-', '+', 1) == 'a+b'",
        "'%s/%d'.format([self.kind, 2]) == 'ConfigMap/2' && self.kind.indexOf('M') == self.kind.lastIndexOf('M')",
        "matches(self.kind, '(?i)^' + self.kind.lowerAscii()) && !self.kind.matches('^Map')",
        "self.data.?absent.orValue('x') == 'x' && self.data[?'items'].optMap(v, size(v)).value() > 9",
        "'items' in self.data && !has(self.data.absent) && (self.data.absent == 1 || type(self.kind) == string)",
        "self.data.filter(key, key != 'items').map(key, {key: 1}).exists_one(map, map.version == 1)",
    ] {
        let one = json!({"version": "1", "items": numbers(40)});
        let states =
            [json!({"a": one, "b": one}), json!({"a": {"version": "2"}}), json!({"a": one})];
        let (run, _) = there_and_back(&tracking(IS_TWO, healthy), states).await;
        assert_eq!(run.verdict(), Verdict::Pass, "{healthy}: {}", run.verdict_reason());
    }
}

#[tokio::test(start_paused = true)]
async fn all_objects_share_one_budget_for_updated() {
    let updated = format!("self.data.text.replace('x', self.data.text) != '' && {IS_TWO}");
    let data = json!({"version": "1", "text": "x".repeat(1000)});
    let bench = Bench::new(&tracking(&updated, "has(self.data)")).await;
    for number in 0..200 {
        put(&bench, &format!("part-{number}"), &data).await;
        if number == 1 {
            let dry_run = bench.start_with(&Memory::default(), |context| {
                context.consent = upheaval::supervisor::Consent::DryRun
            });
            assert!(dry_run.outcome().await.is_ok());
        }
    }
    let refusal = bench.start(&Memory::default()).refusal().await;
    assert!(refusal.contains("`updated`") && refusal.contains(OVER_BUDGET), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn an_object_that_outgrows_the_budget_is_neither_healthy_nor_failed_and_the_rollback_goes_out()
 {
    let drill = tracking(IS_TWO, "self.data.text.replace('x', self.data.text) != 'broken'");
    for (text, verdict, words) in [
        ("x".repeat(50_000), Verdict::Inconclusive, OVER_BUDGET),
        ("x".repeat(500), Verdict::Pass, ""),
        ("broken".to_owned(), Verdict::Fail, "is not `healthy`"),
    ] {
        let one = json!({"version": "1", "text": "x"});
        let during = json!({"a": {"text": "x".repeat(50_000)}, "b": {"version": "2"}});
        let states = [json!({"a": one, "b": one}), during, json!({"a": {"text": text}, "b": one})];
        assert_ended(&there_and_back(&drill, states).await.0, verdict, words);
    }
}

#[tokio::test(start_paused = true)]
async fn back_means_the_versions_that_were_there_before() {
    let at = |version: &str| json!({"version": version});
    for (before, after, verdict, words) in [
        (["1", "1"], json!({"a": at("1")}), Verdict::Pass, ""),
        (
            ["1", "1"],
            json!({"a": at("3")}),
            Verdict::Fail,
            "self.data.version of a is 3, and was 1",
        ),
        (
            ["1", "1"],
            json!({"a": null, "b": null, "c": at("1"), "d": at("1"), "e": at("1")}),
            Verdict::Pass,
            "",
        ),
        (["1", "1"], json!({"a": null, "c": at("3")}), Verdict::Fail, "of c is 3"),
        (["0", "1"], json!({"a": at("0")}), Verdict::Pass, ""),
        (["0", "1"], json!({"a": at("1"), "b": at("0")}), Verdict::Fail, "its own value"),
        (["0", "1"], json!({"a": null, "c": at("1")}), Verdict::Fail, "was 0 or 1"),
    ] {
        let states =
            [json!({"a": at(before[0]), "b": at(before[1])}), json!({"a": at("2")}), after];
        let (run, _) = there_and_back(&tracking(IS_TWO, "has(self.data)"), states).await;
        assert_ended(&run, verdict, words);
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_is_found_however_it_is_read_and_what_never_returns_is_left_out() {
    let state = |version: &str, step: u32| json!({"version": version, "revision": step.to_string(), "synced": format!("2026-01-0{step}T09:00:00Z")});
    for updated in [
        "self.data['version'] in ['2'] && self.metadata.resourceVersion != ''",
        "int(self.data.?version.orValue('0')) == 2 && self.data.revision != '1'",
        "[self.data].filter(d, has(d.version)).map(d, d.version)[0].split('.')[0] == '2'",
        "self.data.version.matches('^2') && !self.data.synced.startsWith('2026-01-01')",
    ] {
        for (version, verdict) in [("1", Verdict::Pass), ("3", Verdict::Fail)] {
            let before = json!({"a": state("1", 1), "b": state("1", 1)});
            let states = [before, json!({"a": state("2", 2)}), json!({"a": state(version, 3)})];
            let (run, _) = there_and_back(&tracking(updated, "has(self.data)"), states).await;
            assert_eq!(run.verdict(), verdict, "{updated}: {}", run.verdict_reason());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_value_that_may_be_secret_is_compared_after_a_resume_and_never_stored() {
    let drill = tracking("self.data.login.endsWith('-new')", "has(self.data)");
    let mut hashes = Vec::new();
    for (login, verdict) in
        [("sunshine-old", Verdict::Pass), ("sunshine-other", Verdict::Inconclusive)]
    {
        let old = json!({"login": "sunshine-old"});
        let during = json!({"a": {"login": "sunshine-new"}});
        let states = [json!({"a": old, "b": old}), during, json!({"a": {"login": login}})];
        // The simulator draws its keys from its clock.
        let bench = Bench::new(&drill).await;
        tokio::time::sleep(seconds(hashes.len() as u64)).await;
        let (run, stored) = there_and_back_on(bench, states).await;
        assert_eq!(run.verdict(), verdict, "{}", run.verdict_reason());
        assert!(!stored.contains("sunshine"), "{stored}");
        let versions = track::baseline(&run.rounds[0].plan).unwrap().entries[0].versions.clone();
        hashes
            .push(versions.unwrap().fields["self.data.login"].clone().into_keys().next().unwrap());
    }
    // Each cluster has a key of its own, without which no guess can be tried.
    assert_ne!(hashes[0], hashes[1]);
}

#[tokio::test(start_paused = true)]
async fn a_node_has_to_come_back_to_its_kubelet_version_whatever_updated_reads() {
    let entry = json!({"kind": "Node", "name": "master-0", "updated": "has(self.metadata.labels.upgraded)"});
    let drill = format!(
        "upgrade:\n  command: {{run: [up], undo: [down]}}\n  track: [{entry}]\n  timeout: 3m\nrollback: {{at: 100%}}"
    );
    let bench = Bench::new(&drill).await;
    let set = async |label: Value, version: &str| {
        let status = json!({"status": {"nodeInfo": {"kubeletVersion": version}}});
        patch(&bench, "/api/v1/nodes/master-0/status", status).await;
        patch(
            &bench,
            "/api/v1/nodes/master-0",
            json!({"metadata": {"labels": {"upgraded": label}}}),
        )
        .await;
    };
    set(Value::Null, "v1.33.4+k3s1").await;
    let process = bench.start(&Memory::default());
    process.until(upgrading).await;
    set("yes".into(), "v1.34.3+k3s1").await;
    process.until(|run| run.phase() == Phase::RollingBack).await;
    set(Value::Null, "v1.33.9+k3s1").await;
    assert_ended(&*process.run().await, Verdict::Fail, "is v1.33.9+k3s1, and was v1.33.4+k3s1");
}

#[tokio::test(start_paused = true)]
async fn a_field_that_is_all_that_updated_reads_is_compared_whatever_it_looks_like() {
    for (updated, field, [before, during, other], verdict) in [
        ("int(self.data.schema) >= 6", "schema", ["5", "6", "0"], Verdict::Inconclusive),
        ("self.data.revision == '2'", "revision", ["1", "2", "3"], Verdict::Inconclusive),
        ("self.data.state == 'v2'", "state", ["v1", "v2", "v3"], Verdict::Inconclusive),
        (IS_TWO, "version", ["1767000000", "2", "1600000000"], Verdict::Fail),
    ] {
        for (after, verdict) in [(before, Verdict::Pass), (other, verdict)] {
            let stages = [[before, before], [during, before], [after, before]]
                .map(|[a, b]| json!({"a": {field: a}, "b": {field: b}}));
            let (run, _) = there_and_back(&tracking(updated, "has(self.data)"), stages).await;
            assert_eq!(run.verdict(), verdict, "{updated}, {after}: {}", run.verdict_reason());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_update_is_no_progress_by_an_earlier_answer_of_a_costly_healthy() {
    let items = "self.data.items.split(',')";
    let costly = format!("[{items}].all(l, l.all(a, l.all(b, true))) && self.data.well == 'yes'");
    let bench = Bench::new(&tracking(IS_TWO, &costly)).await;
    let data = |version, well| json!({"version": version, "well": well, "items": numbers(150)});
    put_all(&bench, &json!({"a": data("1", "yes"), "b": data("1", "yes")})).await;
    let process = bench.start(&Memory::default());
    process.until(upgrading).await;
    put(&bench, "a", &data("2", "no")).await;
    let run = process.run().await;
    assert_eq!(run.verdict(), Verdict::Fail, "{}", run.verdict_reason());
    assert_eq!(run.rounds[0].peak_progress().map(|peak| peak.updated), Some(0));
}

#[tokio::test(start_paused = true)]
async fn old_objects_that_linger_do_not_make_a_finished_upgrade_look_half_done() {
    let [old, new] = [json!({"version": "1"}), json!({"version": "2"})];
    let stages =
        [json!({"a": old, "b": old}), json!({"c": new, "d": new}), json!({"c": null, "d": null})];
    let (run, _) = there_and_back(&tracking(IS_TWO, "has(self.data)"), stages).await;
    assert_ended(&run, Verdict::Inconclusive, "the rollback was due at 50%");
}
