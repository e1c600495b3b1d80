//! What a drill file is refused for, and what the message says.

use crate::config::{schema_accepts, with};
use crate::harness::parse;

fn refusal(text: &str) -> String {
    parse(text).map(|drill| panic!("accepted {text} as {drill:?}")).unwrap_err().to_string()
}

/// Each line of `table` is a fourth line for a valid drill, `=>`, and part of the message.
fn assert_refused(table: &str) {
    let wrong: Vec<_> = table
        .lines()
        .filter(|row| !row.trim().is_empty())
        .map(|row| row.split_once(" => ").unwrap())
        .map(|(line, expected)| (expected, refusal(&with(line))))
        .filter(|(expected, message)| {
            !(message.starts_with("drill:4:") && message.contains(expected))
        })
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_message_has_the_place_the_line_the_cause_and_the_fix() {
    let expected = "\
drill:5:3: rollback.at: `0.5` is not a whole percentage
  5 |   at: 0.5
    |   ^
  fix: did you mean `50%`?";
    assert_eq!(refusal(&with("rollback:\n  at: 0.5")), expected);
}

#[test]
fn a_hold_and_a_retry_need_the_rollback_that_they_go_with() {
    assert_refused(
        "
rollback: {at: 50%, hold: 2m} => write `at: 100%`
rollback: {at: 100%, hold: true} => rollback.hold
rollback: {at: 100%, hold: {replacePod: true}} => did you mean `replacePods`?
rollback: {at: 100%, then: again} => upgrade
reboots: {during: hold} => add `rollback.hold`
reboots: {during: [retry]} => add `rollback.then`
checks: [{kind: canaries, manifests: []}] => no manifest
checks: [{kind: canaries, manifests: [missing.yaml]}] => cannot read
",
    );
    let repeated = refusal(&with("rollback: {at: 50%, then: upgrade}\nrepeat: {times: 2}"));
    assert!(repeated.contains("could not return to its start"), "{repeated}");
    let check =
        "checks: [{kind: command, name: new, run: [a], when: upgraded}]\nrollback: {at: 100%}";
    assert!(refusal(&with(check)).contains("add `rollback.hold`"));
}

#[test]
fn a_slip_in_a_key_is_refused() {
    assert_refused(
        "
rolback: {at: 5} => did you mean `rollback`?
  Timeout: 5m => did you mean `timeout`?
  accept_timeout: 5m => did you mean `acceptTimeout`?
settle: 5m => belongs at upgrade.settle
  reboots: {} => belongs at reboots
rollback: {at:50} => with a space
  to: 4.20.3 => `to` is repeated
reboots: => `reboots: {}` for the defaults
reboots: false => remove it for no reboots
rollback: => found no value
rollback: {} => when to roll back
cluster: {id: } => found no value
cluster: {id: ''} => not a cluster's ID
apiVersion: upheaval/v2 => reads `upheaval/v1`
kind: Config => check that this is a drill file
reboots: {selector: !gpu } => in quotes
``` => Markdown fence
seed:\u{a0}1 => no-break spaces
\u{a0}\u{a0}settle: 1m => no-break spaces
// note => `//` comment
seed: *none => names no anchor
--- {name: second} => one drill to a file
",
    );
}

#[test]
fn a_slip_in_a_value_is_refused() {
    assert_refused(
        "
rollback: {at: 1.0} => did you mean `100%`?
rollback: {at: 12.5%} => not a whole percentage
rollback: {at: 0} => from 1% to 100%
rollback: {at: 101%} => from 1% to 100%
rollback: {at: 050} => did you mean `50`?
rollback: {at: etcd} => {operator: etcd}
rollback: {at: randm} => did you mean `random`?
  timeout: 90 => `90s` or `90m`
  timeout: 1h30 => has no unit
  timeout: 1 5m => not a duration
  timeout: 1:30 => not a duration
  timeout: -5m => not a duration
  timeout: 5M => write `5m` for minutes
  timeout: 1H30M => write `1H30m` for minutes
  timeout: 1m30 => did you mean `1m30s`?
  timeout: 2 months => months
  timeout: 5 mn => unknown unit
  timeout: 0s => at once
  timeout: 11years => ten years
  timeout: 9y 9y => ten years
  timeout: 18446744073709551615s 1s => ten years
  force: maybe => true or false
seed: -1 => whole number
seed: 18446744073709551616 => whole number
seed: 0x10 => plain digits
reboots: {delay: 15m..5m} => did you mean `5m..15m`?
reboots: {delay: 5m-15m} => did you mean `5m..15m`?
reboots: {delay: 5..15m} => has no unit
reboots: {delay: 5m...15m} => two dots
reboots: {mode: gracefull} => did you mean `graceful`?
reboots: {max: 0} => from 1 to
reboots: {namespace: ../secrets} => Kubernetes
reboots: {during: 'etcd, dns'} => one name
reboots: {during: Etcd} => did you mean `etcd`?
reboots: {image: 'busybox: 1'} => not an image
reboots: {selector: 'a=b c=d'} => label selector
reboots: {selector: 'a in (b'} => label selector
reboots: {selector: 'a=b,'} => label selector
reboots: {command: 'bmc {node}'} => no shell runs it
reboots: {command: []} => no program
reboots: {command: [bmc]} => without {node}
reboots: {command: [bmc, {node}]} => in quotes
reboots: {command: [bmc, '{node}', '{Mode}']} => did you mean `{mode}`
reboots: {command: [bmc, '{node}', '{host}']} => only {node} and {mode}
reboots: {command: [bmc, '{{node}}']} => placeholder
reboots: {command: [bmc, '${node}']} => placeholder
probes: [{name: a}] => `url` is missing
probes: [{name: kubeapi, budget: 1s}] => did you mean `kube-api`?
probes: [{name: a, url: shop.example}] => absolute
probes: [{name: a, url: 'http://a:99999/'}] => port
probes: [{name: a, url: 'http://a/', expectStatus: 2xx}] => 200 to 599
notify: [{urlFrom: $HOOK}] => without `$`
repeat: {} => `times` is missing
repeat: {times: 0} => forever
repeat: {times: 1, windows: [{from: 9am, to: '10:00'}]} => 24-hour
repeat: {times: 1, windows: [{from: '9:00', to: 960}]} => 24-hour
repeat: {times: 1, windows: [{from: '24:00', to: '1:00'}]} => next day
repeat: {times: 1, windows: [{from: '9:00', to: '10:00', days: mon-fri}]} => list each day
repeat: {times: 1, windows: [{from: '9:00', to: '10:00', days: []}]} => never opens
repeat: {times: 1, windows: [{from: '9:00', to: '10:00', zone: Berlin}]} => Europe/Berlin
",
    );
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    assert_refused(
        "
  settleTimeout: 4m => too short for a `settle` of 5m
reboots: {startTimeout: 20m} => shorter than `recoveryTimeout`
reboots: {image: a, command: [b, '{node}']} => no pod
rollback: {at: sweep} => no `repeat`
rollback: {onBudgetBreach: true} => no probe has a budget
repeat: {times: 2} => never returns to its start
probes: [{name: a, url: 'http://a/'}, {name: A, url: 'http://b/'}] => already a probe
probes: [{name: kube-api, url: 'http://a/'}] => only a budget
probes: [{name: a, url: 'http://a/', caFile: ca.pem}] => https
",
    );
}

#[test]
fn a_bad_name_or_target_is_refused() {
    let entry = |namespace: &str, more: &str| {
        format!("{{kind: Deployment, namespace: {namespace}, name: api, images: {{c: i}}{more}}}")
    };
    let two = |second: String| format!("{{workloads: [{}, {second}]}}", entry("a", ""));
    for (upgrade, expected) in [
        ("{to: 4.20}".into(), "`4.20` is a number"),
        ("{to: latest}".into(), "neither a version nor an image"),
        ("{to: '4.20.2,4.20.3'}".into(), "write a list"),
        ("{to: [4.20.2, v4.20.2]}".into(), "follows itself"),
        ("{to: 'https://quay.io/a'}".into(), "not an image"),
        ("{to: 'sha256:ab12'}".into(), "not an image"),
        ("{to: []}".into(), "empty"),
        ("{workloads: []}".into(), "empty"),
        ("{}".into(), "nothing to upgrade to"),
        (format!("{{to: 4.20.2, workloads: [{}]}}", entry("a", "")), "one or the other"),
        (two(entry("a", "")), "listed twice"),
        (two(entry("b", ", stage: 1")), "every entry a `stage`"),
        (two(entry("b", "")) + "\nreboots: {during: api}", "Deployment/a/api, Deployment/b/api"),
        (two(entry("b", "")) + "\nrollback: {at: {operator: etcd}}", "not in `upgrade.workloads`"),
    ] {
        let message = refusal(&format!("name: a\nupgrade: {upgrade}"));
        assert!(message.contains(expected), "{message}");
    }
    for name in ["..", "a/b", "my drill", "-a", "", &"a".repeat(64)] {
        assert!(refusal(&format!("name: '{name}'")).contains("cannot be used as a name"), "{name}");
    }
    assert!(refusal("# nothing\n---\n").contains("empty"));
}

#[test]
fn a_message_holds_no_secret_and_no_terminal_escape() {
    for line in [
        "notify: [{url: 'https://hooks.example/hunter2'}]",
        "notify: [{urlFrom: 'https://hooks.example/hunter2'}]",
        "probes: [{name: a, url: 'https://me:hunter2@a/'}]",
        "probes: [{name: a, url: 'https://a/', tokenFrom: sha256~hunter2}]",
        "probes: [{name: a, url: 'https://a/', token: hunter2}]",
        "reboots: {command: [bmc, -P, hunter2]}",
        "reboots: {mode: hard, command: [bmc, -P, hunter2, '{node}']}",
        "audit: \"\\e[2J\"",
        "audit: warn\u{1b}[2J",
    ] {
        let message = refusal(&with(line));
        assert!(!message.contains("hunter2") && !message.contains('\u{1b}'), "{message}");
    }
}

#[test]
fn the_schema_catches_slips_in_single_keys() {
    for line in [
        "rolback: {at: 5}",
        "rollback: {at: 0.5}",
        "reboots:",
        "reboots: {mode: hard}",
        "reboots: {command: [bmc]}",
        "  timeout: 90",
        "  timeout: 5M",
        "repeat: {}",
    ] {
        assert!(!schema_accepts(&with(line)), "{line}");
    }
}
