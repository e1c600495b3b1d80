//! Tests of src/common/redact.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use upheaval::common::redact::{self, Redacted, RedactedObject};
use upheaval::supervisor::program::ProgramOutput;

#[test]
fn a_secret_is_found_by_its_name_or_its_shape_and_the_rest_stays() {
    // The secret is what stands between « and ».
    let secret = regex::Regex::new("(?s)«.*?»").unwrap();
    for marked in [
        "failed: db_password: «s3cret,» next",
        r#"{"apiKey": "«two \"quoted\" words»", "a": 1}"#,
        r#"cannot patch "{\"password\":\"«a\\\"b»\",\"user\":\"me\"}""#,
        r#"patch: {"data":«{"a":"czNjcmV0","b":"}"}»,"kind":"Secret"}"#,
        "Secret{Data:«map[string][]uint8{\"a\":[]uint8{0x73, 0x33}}», Type:Opaque",
        "env: [{name: DB_PASSWORD, value: «s3cret}]»",
        "- name: DB_PASSWORD\n  value: \"«s3cret»\"\n- name: MODE\n  value: fast",
        r#"EnvVar{Name:"API_TOKEN", Value:"«s3cret»", ValueFrom:nil}"#,
        "db:\n  password: «|\n    first line\n    second line»\n  host: db",
        "passphrase: «correct horse battery»\nnext",
        "export STRIPE_KEY=«s3cret»",
        "it said password='«it''s»' twice",
        "<user>me</user><password>«s3 cret»</password>",
        "the password \"«s3cret»\" was refused",
        "level=info \x1b[36mtoken\x1b[0m=«s3cret» ok",
        "sent Authorization: «Bearer» «abcd.efgh1»",
        "kubeadm join --token «abcdef.0123» --v 5",
        "cannot reach postgres://shop:«p@ss»@db/orders",
        "cannot reach postgres://shop:«a/b»@db",
        "dial shop:«s3cret»@tcp(db:3306)/orders",
        "curl -s -u me:«s3cret» https://host",
        "«-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY-----»\nok",
        "Using certificate key:\n«0123abcd»\nok",
        "as «sha256~abc_DEF-1», or «eyJhbGc.eyJzdWI.c2ln»",
        "+ ipmitool -H bmc -U admin -P «s3cret» power reset, and mysql -u me -p«s3cret» shop",
        "DBPASS=«1234»\nADMINPWD=«s3cret»\nMASTERKEY=«s3cret»\nhttps://host/a?sv=1&sig=«s3cret»&b=2",
        r#"{"key":"DB_PASSWORD","value":"«s3cret»"}"#,
        "auth: rollout failed\ntoken-service: image external-secrets:v0.9.1 not found, oauth token: 403",
        "sending the secret's data: [====>\nFATAL: disk full",
        "tokens: «{ and so on»\nFATAL: disk full",
        r#"{"data":{"orders":41}}"#,
        r#"secrets "shop" is forbidden: https://host:6443/api/image@sha256:abcd"#,
        r#"secret "db" not found; secretName: db, topologyKey: zone, author: me, passed=3"#,
        "the metadata: is invalid, and no data: came",
    ] {
        let text = marked.replace(['«', '»'], "");
        let expected = secret.replace_all(marked, "[redacted]");
        assert_eq!(Redacted::new(&text).as_str(), expected);
    }
}

#[test]
fn a_known_value_is_hidden_from_eight_characters_on_and_also_where_a_cut_would_halve_it() {
    redact::remember_named_secrets(&json!({
        "auth": {"username": "unit-user-name", "existingSecret": "unit-secret-name", "password": "unit-8ch"},
        "token": "unit-7c",
        "tlsSecret": "unit-secret-name",
        "secretKeys": {"adminPasswordKey": "unit-secret-name"},
        "tokenService": {"image": "unit-user-name"},
        "credentials": {"db": "unit-nested-value"},
        "url": "postgres://shop:unit%2Fin-url@db",
    }));
    let text = "unit-user-name unit-secret-name unit-8ch unit-7c unit-nested-value unit/in-url";
    assert_eq!(
        Redacted::new(text),
        "unit-user-name unit-secret-name [redacted] unit-7c [redacted] [redacted]"
    );
    assert_eq!(Redacted::shortened("it is unit-nested-value", 12), "it is [redac…");
}

#[test]
fn of_an_unknown_kind_only_the_identity_and_the_status_are_kept() {
    let object = json!({
        "metadata": {"name": "db", "labels": {"a": "b"}, "annotations": {"note": "x"}},
        "spec": {"replicas": 1, "hidden": "x"},
        "data": {"a": "b"},
        "status": {"phase": "Failed", "adminPassword": "x", "env": [{"name": "TOKEN", "value": "x"}]},
    });
    let kept = |api_version| RedactedObject::new(api_version, "Deployment", object.clone());
    let status = json!({
        "phase": "Failed", "adminPassword": "[redacted]", "env": [{"name": "TOKEN", "value": "[redacted]"}],
    });
    assert_eq!(
        *kept("example.com/v1").as_json(),
        json!({"apiVersion": "example.com/v1", "kind": "Deployment", "metadata": {"name": "db"}, "status": status})
    );
    assert_eq!(kept("apps/v1").as_json()["spec"], json!({"replicas": 1}));
}

#[test]
fn the_end_of_one_endless_line_is_kept() {
    for separator in [" ", "\r"] {
        let output = ProgramOutput::default();
        output.push(
            format!("{}{separator}FATAL: disk full\n", "x".repeat(100_000)).as_bytes(),
            false,
        );
        assert!(output.last_lines().ends_with("| FATAL: disk full"), "{}", output.last_lines());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..<_>::default()
    })]

    #[test]
    fn no_text_makes_the_redaction_panic(
        text in r#"(password|data|name|value|--|://|map|[:=@\\"'{}\[\]<>/|é\n -]){0,30}"#,
    ) {
        prop_assert!(Redacted::shortened(&text, 20).chars().count() <= 21);
    }
}
