//! Seeded properties of the parsers.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use upheaval::config::{DrillFileError, DurationRange};
use upheaval::drill::Drill;
use upheaval::drill::file::{FlagOverrides, load};

use crate::config::{schema_accepts, with};
use crate::harness::parse;

fn drill_with(section: &str, key: &str, value: &str) -> String {
    let mut drill = json!({"name": "a", "upgrade": {"to": "4.20.2"}});
    drill[section][key] = json!(value);
    drill.to_string()
}

fn reboots(key: &str, value: &str) -> Result<Drill, DrillFileError> {
    parse(&drill_with("reboots", key, value))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_duration_is_the_sum_of_its_parts(
        (h, m, s) in (0..999u64, 0..999u64, 0..999u64),
        units in ("(?i-u)h|hr|hours?", "m|(?i-u)mins?|minutes?", "(?i-u)s|secs?|seconds?"),
        gap in " ?",
    ) {
        let text = format!("{h}{gap}{}{gap}{m}{gap}{}{gap}{s}{}", units.0, units.1, units.2);
        let sum = Duration::from_secs(h * 3600 + m * 60 + s);
        prop_assert_eq!(reboots("delay", &text)?.faults[0].schedule.delay, DurationRange { min: sum, max: sum });
    }

    #[test]
    fn a_range_is_taken_only_in_order(low in 0..200u64, high in 0..4u64) {
        prop_assert_eq!(reboots("delay", &format!("{low}s..{high}m")).is_ok(), low <= high * 60);
    }

    #[test]
    fn a_selector_keeps_its_one_spelling(
        parts in prop::collection::vec("! ?[a-c]|(x\\.io/)?[a-c]( ?(=|==|!=) ?[a-c]?| (not)?in ?\\([a-c], ?[a-c]\\))?", 1..4),
    ) {
        let canonical = |text: &str| reboots("selector", text).map(|d| d.faults[0].action.victim_selector().watch_source().unwrap().collection.labels.unwrap());
        let once = canonical(&parts.join(","))?;
        prop_assert_eq!(&canonical(&once)?, &once);
        prop_assert_eq!(canonical(&Vec::from_iter(parts.into_iter().rev()).join(" , "))?, once);
    }

    #[test]
    fn whatever_loads_fits_the_schema(
        (section, key) in prop::sample::select(vec![
            ("upgrade", "to"), ("upgrade", "timeout"), ("rollback", "at"), ("reboots", "delay"),
            ("reboots", "max"), ("reboots", "selector"), ("reboots", "image"),
        ]),
        value in " ?v?([0-9]{1,2}|[0-9]{18,21})( ?(s|m|M|ms|y|µs|%|é|\\.\\.|\\.[0-9]|/a|:b)[0-9]?){0,3}",
    ) {
        let text = drill_with(section, key, &value);
        prop_assert!(parse(&text).is_err() || schema_accepts(&text));
    }

    #[test]
    fn a_damaged_file_loads_or_gets_a_line_and_a_fix(
        at in any::<prop::sample::Index>(),
        cut in 0..6usize,
        junk in "[-:\\[\\]{}&*!|>'\"#%,? \t\r\n0-9aé\u{1F600}]{0,4}",
    ) {
        let mut text = with(include_str!("../../config/soak.yaml").split_once("4.20.2").unwrap().1);
        let at = at.index(text.len() - cut);
        text.replace_range(at..at + cut, &junk);
        if let Err(error) = parse(&text) {
            let message = error.to_string();
            prop_assert!(message.starts_with("drill:") && message.contains("\n  fix: "), "{message}");
        }
    }

    #[test]
    fn a_refused_flag_is_named(to_image in "\\PC{0,8}|4\\.20\\.2", options in "(abort-at=)?\\PC{0,6}") {
        let flags = FlagOverrides { lab: false, seed: None, to_image: Some(to_image), options: Some(options) };
        if let Err(error) = load(None, &flags) {
            prop_assert!(error.to_string().starts_with("--"), "{error}");
        }
    }
}
