use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use soakloop_reports::model::Id;

use super::stream::Filter;
use super::*;

const KEY_LINE: &str = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQCanary0123456789";

fn redactor() -> Redactor {
    Redactor::new(b"key", &Redact::default())
}

fn knowing(value: &str) -> Redactor {
    let redactor = redactor();
    redactor.learn(value.as_bytes());
    redactor
}

fn base64(text: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(text)
}

fn pem(label: &str) -> String {
    format!("-----BEGIN {label}-----\n{KEY_LINE}\n{KEY_LINE}\nCanary==\n-----END {label}-----\n")
}

fn observed(redactor: &Redactor, kind: &str, object: &Value) -> Value {
    let body = serde_json::value::to_raw_value(object).unwrap();
    serde_json::from_str(
        redactor.learn_and_redact(&Id::new("main", "", kind, None, "x"), body).get(),
    )
    .unwrap()
}

#[test]
fn shapes_and_named_values_are_replaced() {
    let redactor = redactor();
    for (text, expected) in [
        ("password: Canary", "password: #"),
        ("  - db_pass: two Canary words\nnext", "  - db_pass: #\nnext"),
        ("the password: Canary", "the password: #"),
        ("GET /?token=Canary&page=2", "GET /?token=#&page=2"),
        ("run --password=Canary --api-key Canary1 -v", "run --password=# --api-key # -v"),
        ("env.API_TOKEN = 'a Canary'", "env.API_TOKEN = '#'"),
        (r#"{"clientSecret":"a\"Canary","b":1}"#, r##"{"clientSecret":"#","b":1}"##),
        (r#""{\"password\": \"Canary\"}""#, r##""{\"password\": \"#\"}""##),
        (r#"{"name":"DB_PASSWORD","value":"x"}"#, r##"{"name":"DB_PASSWORD","value":"#"}"##),
        (r#"{"token":",Canary"}"#, r##"{"token":"#"}"##),
        ("postgres://app:Can@ry@db/x", "postgres://app:#@db/x"),
        ("> Authorization: Basic YTpi", "> Authorization: Basic #"),
        ("sent Bearer Canary0123456789abc", "sent Bearer #"),
        ("a eyJhbGciOiJSUzI1.eyJhdWQiOlsiaHR0.c2lnbmF0dXJl b", "a # b"),
        (&format!("a ghp_{} b", "x".repeat(36)), "a # b"),
        (&format!("a {}b", pem("RSA PRIVATE KEY")), "a #\nb"),
        (&format!("{:?}", pem("PRIVATE KEY")), r##""#\n""##),
        (&pem("PRIVATE KEY").replace('\n', "\n12:00 "), "#\n12:00 "),
        (&format!("a {} b", base64(pem("EC PRIVATE KEY"))), "a # b"),
        (&base64(format!("apiVersion: v1\nx: {}", base64(pem("PRIVATE KEY")))), "#"),
    ] {
        let redacted = redactor.text(text);
        assert_eq!(MARK.replace_all(redacted.as_bytes(), b"#"), expected.as_bytes(), "{redacted}");
    }
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "true: https://example.com:8443/a@b token expired",
        "secretName: web-tls\nautomountServiceAccountToken: false\nsecretKeyRef:\n  key: password",
        "cannot get token: connection refused",
        "error reading secret: secrets \"web\" not found",
        "synced secret=\"default/web\" topologyKey=zone existingSecret=web",
        "--token-file=/run/token --password-stdin --password=$DB_PASSWORD token: {{ .x }}",
        "PWD=/home/a if token == other {\"token\": null, \"secret\": {\"a\": 1}}",
        "expected -----BEGIN PRIVATE KEY----- here",
        &pem("CERTIFICATE"),
        &base64(pem("CERTIFICATE")),
    ] {
        assert_eq!(knowing("true").text(text), text);
    }
}

#[test]
fn a_known_value_is_found_in_each_spelling() {
    let value = "Canary \"<&>/?~ value";
    let redactor = knowing(value);
    let mark = redactor.mark(value.as_bytes());
    for spelling in [
        value,
        &base64(value),
        r#"Canary \"<&>/?~ value"#,
        r#"Canary \"\u003c\u0026\u003e/?~ value"#,
        "Canary+%22%3C%26%3E%2F%3F~+value",
        "Canary%20%22%3C%26%3E%2F%3F~%20value",
    ] {
        assert_eq!(redactor.text(&format!("a {spelling} b")), format!("a {mark} b"));
    }
    for before in ["", "a", "ab"] {
        let redacted = redactor.text(&base64(format!("{before}{value}!")));
        assert!(redacted.contains(&mark) && redacted.len() <= mark.len() + 8, "{redacted}");
    }
    assert_eq!(redactor.text("was Canary \"<…"), format!("was {mark}…"));
    assert_eq!(redactor.text("Canary islands"), "Canary islands");
}

#[test]
fn a_known_value_does_not_hide_the_name_of_another() {
    assert!(!knowing("password").text("password=Canary").contains("Canary"));
}

#[test]
fn marks_depend_on_the_key() {
    assert_ne!(redactor().mark(b"x"), Redactor::new(b"other", &Redact::default()).mark(b"x"));
}

#[test]
fn a_users_pattern_replaces_its_group_or_its_match() {
    let patterns = [r"^pin (\d+)$", r"ACME-\d+"].map(|text| Regex::new(text).unwrap()).into();
    let redactor = Redactor::new(b"key", &Redact { enabled: true, patterns });
    let expected = format!("a\npin {}\n{}", redactor.mark(b"12"), redactor.mark(b"ACME-3"));
    assert_eq!(redactor.text("a\npin 12\nACME-3"), expected);
}

#[test]
fn observing_replaces_credentials_learns_them_and_ignores_what_is_known() {
    let object = json!({
        "metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "Canary"}},
        "spec": {
            "env": [{"name": "DB_PASSWORD", "value": "Canary-1"}, {"name": "A", "value": "later-on"}],
            "args": ["--token=Canary-2", "--password", "Canary-3", "--token", "--verbose"],
            "auth": {"apiKey": "Canary-4", "secretName": "web", "existingSecret": "web"},
            "automountServiceAccountToken": true,
        },
    });
    let redactor = redactor();
    let first = observed(&redactor, "Widget", &object);
    assert!(!first.to_string().contains("Canary"), "{first}");
    assert_eq!(first.to_string().matches("[redacted:").count(), 5, "{first}");
    assert!(!redactor.text("Canary-1 Canary-2 Canary-3 Canary-4").contains("Canary"));
    redactor.learn(b"later-on");
    assert_eq!(observed(&redactor, "Widget", &object), first);
}

#[test]
fn a_secret_teaches_the_passwords_inside_it_and_a_change_still_shows() {
    let redactor = redactor();
    let auths =
        json!({"auths": {"a": {"auth": base64("me:Canary-1")}, "b": {"password": "Canary-2"}}});
    let secret =
        |value: &str| observed(&redactor, "Secret", &json!({"data": {"k": base64(value)}}));
    assert_ne!(secret(&auths.to_string()), secret("other value"));
    assert!(!redactor.text("Canary-1 Canary-2").contains("Canary"));
    assert!(!redactor.json(Document::Object, &mut secret("other value")));
}

#[test]
fn names_are_exempt_by_position_only() {
    let redactor = knowing("postgres");
    let mut object = json!({"metadata": {"name": "postgres"}, "data": {"name": "postgres"}});
    let mut record = json!({"record": "change", "id": {"name": "postgres"}, "edit": {"update": [
        {"op": "add", "path": "/data/postgres", "value": {"path": "postgres"}},
    ]}});
    assert!(
        redactor.json(Document::Object, &mut object)
            && redactor.json(Document::HistoryLine, &mut record)
    );
    let mark = redactor.mark(b"postgres");
    assert_eq!(object, json!({"metadata": {"name": "postgres"}, "data": {"name": mark}}));
    assert_eq!(record["id"]["name"], "postgres");
    let patch = json!({"op": "add", "path": "/data/postgres", "value": {"path": mark}});
    assert_eq!(record["edit"]["update"][0], patch);
}

#[test]
fn a_secret_in_a_findings_name_leaves_its_signature_and_rule() {
    let mut finding = json!({"type": "leftover", "source": "probe", "kind": "Line", "uid": null,
        "name": "a canary-value-17", "signature": "leftover:probe/Line/a canary-value-*",
        "allow": "[[allow]]\nname = \"a canary-value-*\""});
    let redactor = knowing("canary-value-17");
    assert!(redactor.json(Document::Finding, &mut finding));
    assert!(!finding.to_string().contains("canary"), "{finding}");
    assert!(!redactor.text("  name = \"a canary-value-*\"").contains("canary"));
}

#[test]
fn a_value_learned_late_leaves_a_log_that_is_still_open() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("up.log");
    let redactor = redactor();
    let earlier = redactor.snapshot();
    let mut log = LogFile::open(&path, &redactor).unwrap();
    log.write_all(b"before canary-value\n").unwrap();
    redactor.learn(b"canary-value");
    redactor.scrub_log(&path).unwrap();
    log.write_all(b"after\n").unwrap();
    let expected = format!("before {}\nafter\n", redactor.mark(b"canary-value"));
    assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
    assert_eq!(earlier.text("canary-value"), "canary-value");
}

fn streamed(redactor: &Redactor, text: &str, size: usize) -> String {
    let mut filter = Filter::new(redactor, Vec::new());
    text.as_bytes().chunks(size).for_each(|chunk| filter.write_all(chunk).unwrap());
    filter.flush().unwrap();
    String::from_utf8_lossy(&filter.to).into_owned()
}

#[test]
fn a_line_longer_than_the_buffer_loses_every_secret() {
    let (redactor, text) = (knowing("canary-value"), "x canary-value ".repeat(10_000));
    for size in [7, 65_537] {
        assert!(streamed(&redactor, &text, size) == redactor.text(&text));
    }
}

fn texts() -> impl Strategy<Value = String> {
    let fixed = "canary-value|canary-v|password|token|=|: |\n|\n| |\"|\\|'|…|é|://a:|@|--|redacted";
    let mut parts: Vec<String> = fixed.split('|').map(str::to_owned).collect();
    parts.extend([pem("PRIVATE KEY"), KEY_LINE.into(), "-----BEGIN PRIVATE KEY-----".into()]);
    let part = prop_oneof![4 => prop::sample::select(parts), 1 => "[a-z0-9]{1,6}"];
    prop::collection::vec(part, 0..20).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_chunking_changes_the_result(text in texts(), size in 1..80_usize) {
        let redactor = knowing("canary-value");
        let result = streamed(&redactor, &text, size);
        prop_assert!(!result.contains("canary-value") && !result.contains("Canary=="));
        prop_assert_eq!(result, redactor.text(&text));
    }

    #[test]
    fn redacting_twice_changes_nothing(text in texts()) {
        let redactor = knowing("canary-value");
        redactor.learn(b"redacted");
        let once = redactor.text(&text);
        prop_assert_eq!(redactor.text(&once), once);
    }

    #[test]
    fn json_stays_json(a in texts(), b in texts()) {
        let redactor = knowing("canary-value");
        let mut value = json!({"data": {"name": a, "list": [b, "x"], "password": b}});
        let as_text = redactor.text(&format!("{value:#}"));
        prop_assert!(serde_json::from_str::<Value>(&as_text).is_ok(), "{as_text}");
        redactor.json(Document::Other, &mut value);
        prop_assert!(!value.to_string().contains("canary-value"));
        prop_assert!(!redactor.json(Document::Other, &mut value));
    }
}

#[test]
fn damaged_input_is_survived_and_never_shows_a_known_value() {
    let samples = [
        "password: canary-value\nhttps://u:pw@h/ token=\"abc\" Bearer abcdefghijklmnop",
        "-----BEGIN PRIVATE KEY-----\nMIIBVQIBADANBgkq\n-----END PRIVATE KEY-----\n",
    ];
    let redactor = knowing("canary-value");
    crate::fuzz::fuzz(&samples, |text| assert!(!redactor.text(text).contains("canary-value")));
}
