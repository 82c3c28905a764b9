//! Numbers, names and signatures stay, whatever a Secret holds.

use super::*;

fn redacted(redactor: &Redactor, document: Document, value: &Value) -> Value {
    let mut value = value.clone();
    redactor.json(document, &mut value);
    serde_json::from_str(&starred(value.to_string())).unwrap()
}

#[test]
fn numbers_stay_unless_they_are_passwords() {
    let redactor = knowing("123456");
    let event =
        json!({"event": "measured", "gauges": {"tests_pass": 12.0, "bad_password": 123456}});
    assert_eq!(redacted(&redactor, Document::JournalEvent, &event), event);
    let status = json!({"status": {"tests_pass": 1200, "minPassword": 8, "size": 123456}});
    assert_eq!(redacted(&redactor, Document::Object, &status), status);
    let pin = redacted(&redactor, Document::Object, &json!({"spec": {"password": 4711}}));
    assert_eq!(pin["spec"]["password"], "#");
    let text = redactor.text("05.123456Z 91234567 123456.5 is 123456.");
    assert_eq!(starred(text), "05.123456Z 91234567 123456.5 is #.");
}

#[test]
fn a_finding_keeps_its_signature_names_and_rule() {
    let redactor = knowing("postgres");
    redactor.learn(b"orders-db");
    observed(&redactor, "Deployment", &json!({}));
    for finding in [
        json!({"type": "failed", "step": "wait-for-postgres", "signature": "failed:up/wait-for-postgres"}),
        json!({"type": "leftover", "kind": "Pod", "name": "orders-db-0", "uid": "1",
            "signature": "leftover:main/Pod/postgres/orders-db-*", "writer": "postgres-operator",
            "message": "created in up by postgres; its owner Deployment orders-db is gone",
            "field": "spec.postgres", "allow": "[[allow]]\nname = \"orders-db-*\"",
            "folded": [{"type": "leftover", "kind": "Role", "name": "Orders:orders-db", "uid": "2"}]}),
        json!({"type": "log", "kind": "Pod", "name": "orders-db", "signature": "log:main/Pod/a/orders-db:postgres|token=.*"}),
        json!({"type": "growth", "source": "gauges", "name": "orders-db", "signature": "growth:gauges/Gauge/orders-db"}),
        json!({"type": "leftover", "kind": "Volume", "name": "postgres", "signature": "leftover:host/Volume/postgres"}),
    ] {
        assert_eq!(redacted(&redactor, Document::Finding, &finding), finding);
    }
}

#[test]
fn a_signature_that_would_hold_a_secret_is_the_same_in_every_run() {
    for (key, value) in [(b"1", "canary-one"), (b"2", "canary-other")] {
        let redactor = Redactor::new(key, &Redact::default());
        redactor.learn(value.as_bytes());
        let signature =
            |finding| redacted(&redactor, Document::Finding, &finding)["signature"].clone();
        let line = json!({"type": "leftover", "source": "p", "kind": "Line",
            "name": format!("user {value} {}", key[0]), "signature": format!("leftover:p/Line/user {value} *")});
        assert_eq!(signature(line), "leftover:p/Line/user * * (redacted)");
        let rule = json!({"type": "log", "signature": format!("log:phase/up:saw {value}")});
        assert_eq!(signature(rule), "log:phase/up:saw *");
    }
}

#[test]
fn soakloops_sentences_keep_names_and_not_what_they_quote() {
    let redactor = knowing("default");
    redactor.learn(b"canary-1");
    redactor.learn(b"Canary-2");
    observed(&redactor, "ConfigMap", &json!({}));
    for (text, expected) in [
        ("leftover  main: ConfigMap default/canary-1", None),
        ("up step canary-1 waits for deployment/default/web", None),
        ("    namespace = \"default\"", None),
        ("ConfigMap default/a data.k = \"default\"", Some("ConfigMap default/a data.k = \"#\"")),
        ("    | ConfigMap canary-1 in default/a", Some("    | ConfigMap # in #/a")),
        ("leftover  p: Line ConfigMap canary-1", Some("leftover  p: Line ConfigMap #")),
        ("Using canary-1 or default by canary-1", Some("Using # or # by #")),
        (
            "the probe exited with status 1: step canary-1 as a/default",
            Some("the probe exited with status 1: step # as a/#"),
        ),
        ("is still there; ./daemon step canary-1", Some("is still there; ./daemon step #")),
        ("is still there; its owner ConfigMap canary-1 is gone", None),
        (
            "cannot apply ConfigMap default/a: denied for a/default",
            Some("cannot apply ConfigMap default/a: denied for a/#"),
        ),
        ("cannot be read: step Canary-2", Some("cannot be read: step #")),
        ("ConfigMap a password=Canary", Some("ConfigMap a password=#")),
    ] {
        assert_eq!(starred(redactor.prose(text.as_bytes())), expected.unwrap_or(text));
    }
}

#[test]
fn references_and_rows_keep_their_names() {
    let redactor = knowing("default");
    let pod = |data: &str| {
        json!({"metadata": {"labels": {"kubernetes.io/metadata.name": "default"}},
            "data": {"namespace": data}, "subjects": [{"name": "default", "namespace": "default"}],
            "spec": {"serviceAccountName": "default", "userName": data,
                "volumes": [{"name": "default", "secret": {"secretName": "default"}}],
                "containers": [{"env": [{"value": data}, {"valueFrom": {"secretKeyRef": {"name": "default"}}}]}]}})
    };
    assert_eq!(redacted(&redactor, Document::Object, &pod("default")), pod("#"));
    let table = |cell: &str| {
        let object = json!({"metadata": {"name": "default-a", "namespace": "default"}});
        json!({"rows": [{"cells": ["default-a", cell], "object": object}]})
    };
    assert_eq!(redacted(&redactor, Document::Table, &table("default")), table("#"));
}
