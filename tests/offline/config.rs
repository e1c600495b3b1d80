//! What a drill file and the flags mean.

use std::any::Any;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::civil::{Weekday, time};
use serde_json::Value;
use upheaval::common::input;
use upheaval::config::*;
use upheaval::drill::Drill;
use upheaval::drill::file::{DrillFileText, FlagOverrides, SCHEMA, load};
use upheaval::faults::reboot::Reboot;

use crate::harness::parse;

const EVERY_KEY: &str = r#"
apiVersion: upheaval/v1
kind: Drill
name: every-key
seed: 18446744073709551615
cluster: {id: 3F1C6F0E-5b7a}
upgrade:
  to: [v4.20.2, "quay.io/ocp/release@sha256:ab12"]
  force: true
  acceptTimeout: 1m
  timeout: 2m
  expectWithin: 3m
  poolTimeout: 4m
  settle: 6m
  settleTimeout: 7m
  onFailure: rollback
rollback: {at: {operator: etcd}, force: false, onBudgetBreach: true}
reboots:
  mode: force
  delay: 1s..2s
  cooldown: 3s
  startTimeout: 4s
  recoveryTimeout: 5s
  namespace: chaos
  selector: zone in (b, a), role == worker
  during: [etcd, dns]
  max: 5
  allowQuorumLoss: true
  command: [bmc, --password, hunter2, "{node}", 010, 1.10, yes, &n 0x1F, *n, " é "]
probes:
  - name: shop
    url: https://Shop.example:443/healthz?key=hunter2
    budget: 30s
    expectStatus: 204
    expectBody: ok
    caFile: pki/ca.pem
    tokenFrom: SHOP_TOKEN
  - {name: kube-api-new-connections, budget: 20s}
  - {name: kube-api, budget: 15s}
repeat:
  times: forever
  pause: 30m
  stopOnFailure: false
  waitTimeout: 1h
  keep: 3
  windows: [{days: [Tuesday, mon], from: 22:00, to: "6:30", zone: europe/berlin}]
notify: [{urlFrom: HOOK, format: slack}]
audit: fail
publishOperator: true
"#;

/// A valid drill of three lines, followed by `more`.
pub fn with(more: &str) -> String {
    format!("name: test\nupgrade:\n  to: 4.20.2\n{more}\n")
}

pub fn schema_accepts(text: &str) -> bool {
    static COMPILED: LazyLock<(boon::Schemas, boon::SchemaIndex)> = LazyLock::new(|| {
        let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
        compiler.add_resource("urn:drill", SCHEMA.clone()).unwrap();
        let index = compiler.compile("urn:drill", &mut schemas).unwrap();
        (schemas, index)
    });
    let (schemas, index) = &*COMPILED;
    let documents: Vec<Value> = input::parse_docs(text, input::FileKind::Drill).unwrap();
    schemas.validate(&documents[0], *index).is_ok()
}

fn accepted(text: &str) -> Drill {
    let drill = parse(text).unwrap_or_else(|error| panic!("{error}"));
    assert!(schema_accepts(text), "the schema refuses:\n{text}");
    drill
}

fn flags(
    text: Option<&str>,
    to_image: Option<&str>,
    options: &str,
) -> Result<Drill, DrillFileError> {
    let file = text.map(|text| DrillFileText { name: "f", text, folder: Path::new("") });
    let to_image = to_image.map(Into::into);
    load(
        file,
        &FlagOverrides { seed: Some(7), to_image, options: Some(options.into()), lab: false },
    )
}

fn command(drill: &Drill) -> Vec<String> {
    let fault: &dyn Any = &*drill.faults[0].action;
    fault.downcast_ref::<Reboot>().unwrap().command.clone().unwrap()
}

/// With the defaults spelt out, as format 2 had them.
fn lines(drill: &Drill) -> String {
    let settings = upheaval::journal::format2::settings_in_old_format(drill.stored_settings());
    settings.iter().map(|(key, value)| format!("{key}: {value}\n")).collect()
}

#[test]
fn every_key_reaches_the_settings_and_no_credential_does() {
    let expected = "\
audit: fail
cluster.id: 3f1c6f0e-5b7a
notify: HOOK (slack)
probes[kube-api-new-connections].budget: 20s
probes[kube-api-reused-connections].budget: 15s
probes[shop].budget: 30s
probes[shop].caFile: ca.pem
probes[shop].expectBody: ok
probes[shop].expectStatus: 204
probes[shop].tokenFrom: SHOP_TOKEN
probes[shop].url: https://shop.example/healthz?sha256:8525ed03801c
publishOperator: true
reboots.allowQuorumLoss: true
reboots.command: bmc sha256:4df2b285d8c5
reboots.cooldown: 3s
reboots.delay: 1s..2s
reboots.during: dns, etcd
reboots.max: 5
reboots.mode: force
reboots.namespace: chaos
reboots.recoveryTimeout: 5s
reboots.selector: role=worker,zone in (a,b)
reboots.startTimeout: 4s
repeat.keep: 3
repeat.pause: 30m
repeat.times: forever
repeat.waitTimeout: 1h
repeat.windows: mon tue 22:00-06:30 Europe/Berlin
rollback.at: {operator: etcd}
rollback.onBudgetBreach: true
upgrade.acceptTimeout: 1m
upgrade.expectWithin: 3m
upgrade.force: true
upgrade.onFailure: rollback
upgrade.poolTimeout: 4m
upgrade.settle: 6m
upgrade.settleTimeout: 7m
upgrade.timeout: 2m
upgrade.to: 4.20.2, quay.io/ocp/release@sha256:ab12
";
    assert_eq!(lines(&accepted(EVERY_KEY)), expected);
}

#[test]
fn values_arrive_as_written() {
    let file = DrillFileText { name: "f", text: EVERY_KEY, folder: Path::new("/drills") };
    let drill = load(Some(file), &FlagOverrides::default()).unwrap();
    assert_eq!(drill.seed, Some(u64::MAX));
    let command = command(&drill);
    assert_eq!(command[4..], ["010", "1.10", "yes", "0x1F", "0x1F", " é "]);
    let shop = &drill.probes[2];
    assert_eq!(shop.ca_file.as_deref(), Some(Path::new("/drills/pki/ca.pem")));
    let window = &drill.settings.repeat.unwrap().windows[0];
    assert_eq!(window.days, [Weekday::Monday, Weekday::Tuesday]);
    assert_eq!((window.from, window.to), (time(22, 0, 0, 0), time(6, 30, 0, 0)));
}

#[test]
fn keys_left_out_take_their_documented_defaults() {
    let more = "rollback: {at: 1}\nreboots: {}\nnotify: [{urlFrom: A}]\n\
                repeat: {times: 2, windows: [{from: '09:00', to: '24:00'}]}";
    let expected = "\
audit: warn
notify: A (json)
reboots.cooldown: 5m..15m
reboots.delay: 0s..1m 30s
reboots.mode: graceful
reboots.namespace: upheaval
reboots.recoveryTimeout: 20m
reboots.startTimeout: 1m
repeat.keep: 20
repeat.pause: 0s
repeat.stopOnFailure: true
repeat.times: 2
repeat.waitTimeout: 30m
repeat.windows: mon tue wed thu fri sat sun 09:00-00:00 UTC
rollback.at: 1%
rollback.force: true
upgrade.acceptTimeout: 10m
upgrade.onFailure: rollback
upgrade.poolTimeout: 30m
upgrade.settle: 5m
upgrade.settleTimeout: 30m
upgrade.timeout: 2h 30m
upgrade.to: 4.20.2
";
    assert_eq!(lines(&accepted(&with(more))), expected);
    let spelt_out = "name: test
audit: warn
upgrade: {to: 4.20.2, acceptTimeout: 10m, poolTimeout: 30m, settle: 5m, timeout: 150m}
rollback: {at: 1, force: true}
reboots: {cooldown: 5m..15m, delay: 0s..90s, mode: graceful, namespace: upheaval, recoveryTimeout: 20m}
notify: [{urlFrom: A}]
repeat: {times: 2, windows: [{from: '09:00', to: '24:00'}], keep: 20, pause: 0s, stopOnFailure: true, waitTimeout: 30m}";
    assert_eq!(
        parse(spelt_out).unwrap().stored_settings(),
        accepted(&with(more)).stored_settings()
    );
    let bare = accepted(&with(""));
    assert_eq!((&bare.rollback, bare.faults.len(), &bare.repeat), (&None, 0, &None));
    assert_eq!(
        Vec::from_iter(bare.probes.iter().map(|p| &p.name)),
        [API_PROBE_NEW, API_PROBE_REUSED]
    );
}

#[test]
fn a_default_limit_makes_room_for_the_value_given() {
    let drill = accepted(&with("  settle: 1h\nreboots: {recoveryTimeout: 30s}"));
    assert_eq!(drill.upgrade.settle_timeout, Duration::from_mins(85));
    assert_eq!(drill.faults[0].schedule.start_timeout, Duration::from_secs(15));
}

#[test]
fn ordinary_spellings_give_one_drill() {
    let groups: &[(&str, &[&str])] = &[
        ("rollback: {at: @}", &["50%", "50", "50.0", "50.0%", "'50'", "' 50 % '"]),
        ("rollback: {at: @}", &["random", "Random", "' RANDOM'"]),
        (
            "  timeout: @",
            &["90m", "1h30m", "1h 30m", "1.5h", "90 minutes", "1 Hour 30 MIN", "5400S"],
        ),
        ("  settle: @", &["0s", "0", "0m"]),
        ("  force: @", &["true", "True", "yes", "ON", "'true'"]),
        ("reboots: {delay: @}", &["1m..1m", "60s", "1m .. 60 seconds"]),
        ("reboots: {mode: @}", &["force", "FORCE", "' Force '"]),
        ("reboots: {during: @}", &["[etcd]", "etcd", "[etcd, etcd]"]),
        ("reboots: {selector: '@'}", &["a=b,!c", "! c , a == b"]),
        ("reboots: {@}", &["", "selector: ''", "during: []"]),
        ("reboots: {image: '@'}", &["localhost:5000/a_b/c:1", " localhost:5000/a_b/c:1"]),
        ("audit: @", &["off", "Off", "false", "no"]),
        ("seed: @", &["42", "42.0", "'42'"]),
    ];
    for (template, spellings) in groups {
        let drill = |spelling| accepted(&with(&template.replace('@', spelling)));
        for spelling in *spellings {
            assert_eq!(drill(spelling), drill(spellings[0]), "{template} with {spelling}");
        }
    }
}

#[test]
fn markers_comments_anchors_and_json_change_nothing() {
    let clean = accepted(&with("  timeout: 9m\n  poolTimeout: 9m\nseed: 10"));
    for text in [
        "%YAML 1.2\n---\n# nothing\n---\nname: test # é\nseed: 10\nupgrade:\n  to: V4.20.2\n  \
         timeout: &t 9m\n  poolTimeout: *t\n...\n---\n",
        "\u{feff}name: test\r\nseed: 10\r\nupgrade:\r\n  <<: {to: [4.20.2], timeout: 1m}\r\n  \
         timeout: 9m\r\n  poolTimeout: 9m",
        "{\n\t\"name\":\"t\\u0065st\",\"seed\":10,\n\t\"upgrade\":{\"to\":\"4.20.2\",\
         \"timeout\":\"9m\",\"poolTimeout\":\"9m\"}}",
    ] {
        assert_eq!(accepted(text), clean, "{text}");
    }
}

#[test]
fn workloads_are_staged_in_order_and_named_in_full() {
    let text = |first: &str, second: &str| {
        format!(
            "name: w\nupgrade:\n  workloads:\n\
             \x20 - {{kind: deployment, namespace: a, name: api, images: {{c: 'i:2'}}{first}}}\n\
             \x20 - {{kind: DaemonSet, namespace: b, name: log, images: {{c: 'i:2'}}{second}}}\n\
             rollback: {{at: {{operator: api}}}}\nreboots: {{during: b/log}}"
        )
    };
    let drill = accepted(&text("", ""));
    assert_eq!(
        drill.stored_settings(),
        accepted(&text(", stage: 10", ", stage: 20")).stored_settings()
    );
    assert_ne!(
        drill.stored_settings(),
        accepted(&text(", stage: 1", ", stage: 1")).stored_settings()
    );
    assert_eq!(drill.rollback_at(), Some(&RollbackAt::Component("Deployment/a/api".into())));
    assert_eq!(drill.faults[0].schedule.during, ["DaemonSet/b/log"]);
}

#[test]
fn braces_that_are_not_placeholders_pass_into_a_command() {
    for word in [r#"{"reset":{"host":"{node}"}}"#, "${HOME}/{node}", "%{http_code} {.x} {} {node}"]
    {
        let drill = accepted(&with(&format!("reboots: {{command: [run, '{word}']}}")));
        assert_eq!(command(&drill), ["run", word]);
    }
}

#[test]
fn flags_alone_make_a_forced_drill() {
    let drill = flags(None, Some("r.io/a:1, 4.20.3"), "abort-at=0,disrupt-reboot=force").unwrap();
    let same = "name: run-upgrade\nseed: 7\nupgrade: {to: ['r.io/a:1', 4.20.3], force: true}\n\
                rollback: {at: 1%}\nreboots: {mode: force}";
    assert_eq!(drill, accepted(same));
}

#[test]
fn flags_replace_only_the_keys_that_they_name() {
    let file = with("  force: false\nseed: 1\nrollback: {at: 9, force: false}\nreboots: {max: 2}");
    let drill = flags(Some(&file), Some("4.21.0"), "abort-at=random, disrupt-reboot=Force");
    let same = "name: test\nseed: 7\nupgrade: {to: 4.21.0, force: true}\n\
                rollback: {at: random, force: false}\nreboots: {max: 2, mode: force}";
    assert_eq!(drill.unwrap(), accepted(same));
    assert!(!flags(Some(&file), None, "").unwrap().upgrade.force);
}

#[test]
fn a_bad_flag_is_named() {
    for (to_image, options, expected) in [
        (None, "abort-at=50", "give --to-image"),
        (Some(""), "", "--to-image: "),
        (Some("4.20.2,"), "", "--to-image: "),
        (Some("4.20"), "", "`4.20.0`"),
        (Some("4.20.2"), "abort-at=101", "--options: `101`"),
        (Some("4.20.2"), "abort-at=sweep", "0 to 100, or random"),
        (Some("4.20.2"), "abort-at", "KEY=VALUE"),
        (Some("4.20.2"), "abort_at=5", "did you mean `abort-at`"),
        (Some("4.20.2"), "abort-at=5,abort-at=6", "repeats"),
        (Some("4.20.2"), "disrupt-reboot=hard", "graceful, force"),
    ] {
        let message = flags(None, to_image, options).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn every_shipped_drill_loads_and_fits_the_schema() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("config");
    let paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(paths.len() >= 5);
    for path in paths.iter().filter(|path| path.is_file()) {
        accepted(&input::read(path).unwrap());
    }
    let findings = folder.join("findings");
    let paths = findings.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let drills = paths.filter(|path| path.extension().is_some_and(|extension| extension == "yaml"));
    let load = |path: std::path::PathBuf| {
        use upheaval::drill::file::{DrillFileText, load};
        let text = input::read(&path).unwrap();
        assert!(schema_accepts(&text), "{path:?}");
        load(Some(DrillFileText { name: "drill", text: &text, folder: &findings }), &<_>::default())
            .unwrap()
    };
    assert_eq!(drills.map(load).count(), 18);
}

#[test]
fn the_reference_has_every_key_of_the_schema() {
    fn check(schema: &Value, page: &str) -> usize {
        let keys = schema["properties"].as_object().into_iter().flatten();
        keys.map(|(key, below)| {
            assert!(below["description"].is_string(), "{key}");
            assert!(page.contains(&format!("{key}` |")), "{key} has no row in the reference");
            let kinds = below["items"]["oneOf"].as_array().into_iter().flatten();
            1 + kinds.chain([below, &below["items"]]).map(|it| check(it, page)).sum::<usize>()
        })
        .sum()
    }
    assert!(check(&SCHEMA, include_str!("../../docs/drill-file.md")) > 60);
}
