mod late;
mod names;
mod spellings;
mod streams;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use soakloop_reports::model::Id;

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

/// The text with `#` for each mark.
fn starred(text: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(&MARK.replace_all(text.as_ref(), b"#")).into_owned()
}

/// Bytes that look random, and are the same for the same seed.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    use rand::{Rng, SeedableRng};
    let mut bytes = vec![0; length];
    rand::rngs::StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

fn wrapped(text: &str, width: usize) -> String {
    text.as_bytes().chunks(width).map(|line| String::from_utf8_lossy(line) + "\n").collect()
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
        ("- name: DB_PASSWORD\n  value: two words\n- x", "- name: DB_PASSWORD\n  value: #\n- x"),
        ("1 - name: A_TOKEN\r\n2   value: 'a'\r\n", "1 - name: A_TOKEN\r\n2   value: '#'\r\n"),
        (r#""- name: A_TOKEN\n  value: a\n""#, r##""- name: A_TOKEN\n  value: #\n""##),
        ("\"name\": \"A_KEY\",\n  \"value\": \"a\"", "\"name\": \"A_KEY\",\n  \"value\": \"#\""),
        ("{name: DB_PASS, value: a}", "{name: DB_PASS, value: #}"),
        ("{Name:DB_PASS Value:a ValueFrom:nil}", "{Name:DB_PASS Value:# ValueFrom:nil}"),
        ("{'name': 'DB_PASS', 'value': 'a'}", "{'name': 'DB_PASS', 'value': '#'}"),
        (r#"<p name="password" value="a"/>"#, r##"<p name="password" value="#"/>"##),
        ("<password>a b</password>", "<password>#</password>"),
        ("a:\n  token: |-\n    one\n    two\n  b: c", "a:\n  token: |-\n    #\n  b: c"),
        ("- name: A_TOKEN\n  value: >\n    one\n- b", "- name: A_TOKEN\n  value: >\n    #\n- b"),
        ("postgres://app:Can@ry@db/x", "postgres://app:#@db/x"),
        ("> Authorization: Basic YTpi", "> Authorization: Basic #"),
        ("sent Bearer Canary0123456789abc", "sent Bearer #"),
        ("a eyJhbGciOiJSUzI1.eyJhdWQiOlsiaHR0.c2lnbmF0dXJl b", "a # b"),
        (&format!("a ghp_{} b", "x".repeat(36)), "a # b"),
        (&format!("a {}b", pem("RSA PRIVATE KEY")), "a #\nb"),
        (&format!("{:?}", pem("PRIVATE KEY")), r##""#\n""##),
        (&pem("PRIVATE KEY").replace('\n', "\n12:00 "), "#\n12:00 "),
        (
            &format!(
                "\"-----BEGIN PRIVATE KEY-----\"\n\"{KEY_LINE}\"\n\"-----END PRIVATE KEY-----\"\n{KEY_LINE}"
            ),
            &format!("\"#\"\n\"#\"\n\"#\"\n{KEY_LINE}"),
        ),
        (&format!("a {} b", base64(pem("EC PRIVATE KEY"))), "a # b"),
        (&base64(format!("apiVersion: v1\nx: {}", base64(pem("PRIVATE KEY")))), "#"),
    ] {
        assert_eq!(starred(redactor.text(text)), expected);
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
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n- name: HOST\n  value: db",
        "invalid token\nexpected value: 3000\nscript: |\n  echo\n<token>true</token>",
        "tests_pass=12 tests_pass: 0.75 max_token=100",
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

fn texts() -> impl Strategy<Value = String> {
    let fixed = "canary-value|canary-v|password|token|=|: |\n|\n| |\"|\\|'|…|é|://a:|@|--|redacted|name: |value: ";
    let mut parts: Vec<String> = fixed.split('|').map(str::to_owned).collect();
    parts.extend([pem("PRIVATE KEY"), KEY_LINE.into(), "-----BEGIN PRIVATE KEY-----".into()]);
    let part = prop_oneof![4 => prop::sample::select(parts), 1 => "[a-z0-9]{1,6}"];
    prop::collection::vec(part, 0..20).prop_map(|parts| parts.concat())
}

fn seeded(cases: u32) -> Config {
    Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, cases, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(256))]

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
