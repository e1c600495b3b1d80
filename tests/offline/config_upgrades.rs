//! The keys of `helm`, `patch`, `command` and `track`.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use upheaval::drill::Drill;
use upheaval::journal::{Direction, RoundPlan, TargetState};
use upheaval::targets::helm::HelmPlan;

use crate::harness::parse;

const COMMAND: &str = "  command: {run: [./up], undo: [./down]}\n";
const TRACK: &str = "  track: [{kind: Deployment, namespace: shop}]\n";

fn load(upgrade: &str) -> Result<Drill, String> {
    parse(&format!("name: test\nupgrade:\n{upgrade}")).map_err(|error| error.to_string())
}

fn with_expression(text: &str) -> String {
    format!("{COMMAND}  track:\n    - kind: Node\n      updated: {}\n", serde_json::json!(text))
}

fn helm(keys: &str) -> String {
    format!("  helm: {{release: shop, namespace: shop, chart: ./chart, {keys}}}\n")
}

fn patch(kind: &str, merge: &str) -> String {
    format!(
        "  patch:\n    object: {{kind: {kind}, namespace: shop, name: main}}\n    merge: {merge}\n{TRACK}"
    )
}

#[test]
fn each_slip_is_refused_with_its_place_and_its_fix() {
    for (upgrade, words) in [
        (
            with_expression("self.a == \n  (1 +"),
            "drill:6:7: upgrade.track[0].updated: line 2, column 7",
        ),
        (with_expression("self.a.endswith('x')"), "did you mean `endsWith`?"),
        (with_expression("status.version == '2'"), "which is `self`"),
        (with_expression(&format!("self.a == '{}'", "x".repeat(1024))), "past the limit of 1024"),
        (
            with_expression(&format!("{}self{}", "(".repeat(500), ")".repeat(500))),
            "of the expression",
        ),
        (COMMAND.to_owned(), "`command` needs `track`"),
        (format!("{COMMAND}  track: [{{kind: Node}}]"), "no entry shows the upgrade's progress"),
        (format!("{COMMAND}  track: [{{kind: Deployment}}]"), "`namespace` is missing"),
        (format!("{COMMAND}  track: [{{kind: pods, namespace: a}}]"), "is not a kind"),
        (
            format!("{COMMAND}  track: [{{kind: Node, name: a, selector: b}}]"),
            "`name` is given as well",
        ),
        (format!("{COMMAND}  track: [{{kind: Node}}, {{kind: Node}}]"), "listed twice"),
        (format!("{COMMAND}  track: [{{kind: Node, update: x}}]"), "did you mean `updated`"),
        (format!("  to: 4.20.2\n{TRACK}"), "`to` takes no `track`"),
        (format!("{}{COMMAND}", helm("")), "is given as well"),
        (format!("  command: {{run: ./up now}}\n{TRACK}"), "a command is a list"),
        (format!("  command: {{run: []}}\n{TRACK}"), "no program is named"),
        (
            format!("  command: {{run: [./up]}}\n{TRACK}rollback: {{at: 50%}}"),
            "a rollback needs `undo`",
        ),
        (
            format!("  command: {{run: [./up]}}\n{TRACK}  onFailure: rollback"),
            "a rollback needs `undo`",
        ),
        (helm("args: [--kube-context, prod]"), "`--kube-context` is not allowed"),
        (helm("args: [-nprod]"), "use the key `namespace`"),
        (helm("args: [--atomic]"), "`onFailure: rollback`"),
        (helm("set: {tag: 1.20}"), "put it in quotes"),
        (helm("set: [tag=2]"), "expected a mapping"),
        (patch("Secret", "{data: {a: b}}"), "a Secret's old values"),
        (patch("ConfigMap", "{}"), "the patch is empty"),
        (patch("ConfigMap", "{status: {a: b}}"), "status.a cannot be patched"),
        (patch("ConfigMap", "{metadata: {annotations: null}}"), "cannot be patched"),
    ] {
        let message = load(&upgrade).unwrap_err();
        assert!(message.contains(words), "{words:?} is not in: {message}");
    }
}

#[test]
fn the_usual_functions_and_macros_are_known() {
    let text = "has(self.a) && self.b.exists(c, c.matches('^v') && c.lowerAscii().startsWith('v')) \
        && size(self.b.map(c, int(c)).filter(c, c in [1])) > 0 && string(self.d).split('.')[0].contains('1')";
    load(&with_expression(text)).unwrap();
}

#[test]
fn no_expression_is_a_panic() {
    let pieces = [
        "self", ".", "a", "(", ")", "[", "]", "{", "}", "'", "\"", "\\", "?", ":", ",", "!", "-",
        "&&", "1e999", "0x", "u", "é", "\n", "has", "exists", "b'",
    ];
    let texts = prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12);
    let config = Config { cases: 400, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let check = |pieces: Vec<&str>| {
        let refusal = load(&with_expression(&pieces.concat())).err();
        prop_assert!(
            refusal.is_none_or(|it| it.starts_with("drill:6:7: upgrade.track[0].updated: "))
        );
        Ok(())
    };
    runner.run(&texts, check).unwrap();
}

#[test]
fn helm_gets_each_value_with_its_type_and_rolls_back_to_the_first_revision() {
    let keys = "version: 2.10, values: next.yaml, args: [--no-hooks], set: {tag: '2', n: 1000000, a.b: {c.d: true}}";
    let drill = load(&helm(keys)).unwrap();
    let target_state = TargetState::new(&HelmPlan { first_revision: Some(7) });
    let plan = RoundPlan { target_state, ..RoundPlan::default() };
    let words = |direction| {
        drill
            .upgrade_programs()
            .unwrap()
            .leg_command_line(direction, &drill, &plan)
            .unwrap()
            .join(" ")
    };
    assert_eq!(
        words(Direction::Upgrade),
        "helm upgrade shop ./chart --namespace shop --reset-then-reuse-values --version=2.10 --values=next.yaml \
         --set-json=a.b.c\\.d=true --set=n=1000000 --set-json=tag=\"2\" --timeout=9000s --no-hooks"
    );
    assert_eq!(
        words(Direction::Rollback),
        "helm rollback shop 7 --history-max=0 --timeout=9000s --namespace shop --no-hooks"
    );
}

#[test]
fn a_change_to_any_value_is_another_drill_and_no_value_is_stored() {
    for template in [
        helm("set: {password: VALUE}"),
        helm("args: [--set, password=VALUE]"),
        patch("ConfigMap", "{data: {password: VALUE}}"),
        format!("  command: {{run: [./up, VALUE]}}\n{TRACK}"),
    ] {
        let stored = |value| {
            format!("{:?}", load(&template.replace("VALUE", value)).unwrap().stored_settings())
        };
        assert!(
            stored("hunter2") != stored("hunter3") && !stored("hunter2").contains("hunter"),
            "{template}"
        );
    }
    assert_ne!(load(&with_expression("self.a == 1")), load(&with_expression("self.a == 2")));
}

#[test]
fn a_name_that_does_not_exist_is_refused_wherever_it_hides() {
    for (text, words) in [
        ("has(self.a) && metadata.name == 'x'", "no variable `metadata`"),
        ("has(self.a) || slef.b", "did you mean `self`?"),
        ("has(self.a) ? true : Ready", "no variable `Ready`"),
        ("self.a.all(e, c.ok)", "no variable `c`"),
        ("self.a.all(i, e, e.ok) && i > 0", "no variable `i`"),
        ("e.all(e, self.a)", "no variable `e`"),
        ("has(self.a) && has(status.b)", "no variable `status`"),
        ("self.a.exists(e, e.startWith('x'))", "did you mean `startsWith`?"),
        ("has(self.a) && self.a.startsWith()", "VALUE.startsWith(ARGUMENT)"),
        ("has(self.a) && self.a.all(true)", "LIST.all(e, CONDITION)"),
        ("has(self.a) && sets.contains(self.a, [1])", "`sets.contains` is not supported"),
        ("has(self.a) && Pod{a: 1} == self.b", "no type `Pod`"),
    ] {
        let refusal = load(&with_expression(text)).err().unwrap_or_default();
        assert!(refusal.contains(words), "{text}: {refusal}");
    }
    for text in [
        "self.a.all(i, e, i < 3 && e.b.exists(k, v, k == v && e.c))",
        "self.a.existsOne(i, e, e == i) && self.a.transformList(i, e, e + i).size() > 0",
        "self.a.transformMap(k, v, v + 1).all(k, k != '') && type(self.b) == string",
        "self.a.map(format, format.size()).filter(e, e > 0) == [] && matches(self.b, 'x')",
        "self.?a.orValue('') == 'x' && int(self.b) > size(self.c) && self.?d.hasValue()",
    ] {
        assert_eq!(load(&with_expression(text)).err(), None, "{text}");
    }
}
