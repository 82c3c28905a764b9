//! `report.html` in headless Chromium.

use serde_json::Value;
use soakloop_tests::{Sandbox, read_with};

/// Each view of a page that loads nothing, logs nothing and fits its screen.
fn views(sandbox: &Sandbox, page: &str) -> Vec<Value> {
    let seen = read_with("page.py", &[&sandbox.path(page)]);
    assert_ne!(seen["light"]["background"], seen["dark"]["background"]);
    let views: Vec<Value> = seen.as_object().unwrap().values().cloned().collect();
    for view in &views {
        assert_eq!((view["others"].to_string().as_str(), &view["overflow"]), ("[]", &0.into()));
    }
    views
}

#[track_caller]
fn assert_holds(text: &Value, parts: &[&str]) {
    let text = text.as_str().unwrap();
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in\n{text}"));
}

#[test]
fn the_first_screen_names_the_cause_and_a_key_or_a_click_shows_the_diff() {
    let sandbox = Sandbox::new();
    let scenario = r#"
        iterations = 3
        cluster = { embedded = true, nodes = 0 }
        settle = { quiet = "0s", timeout = "1s" }
        log = [{ pattern = "giving up" }]
        on_anomaly = { log = "warn" }
        setup = { run = "kubectl create configmap dns --from-literal zone=before" }
        up = { run = "kubectl patch configmap dns -p '{\"data\": {\"zone\": \"<b>after\"}}'", slow = "1m" }
        [down]
        run = '''
        if [ $SOAKLOOP_ITERATION = 3 ]; then echo giving up; exit; fi
        kubectl patch configmap dns -p '{"data": {"zone": "before"}}'
        '''
    "#;
    sandbox.run(scenario, &[]).exits(1);
    for view in views(&sandbox, "out/report.html") {
        let finding =
            ["changed ConfigMap default/dns", "writer: kubectl", "1 in 3: 33% (0.84% to 91%)"];
        assert_holds(&view["first_screen"], &["anomaly", "First bad: iteration 3"]);
        assert_holds(&view["first_screen"], &finding);
        assert_holds(&view["closed"], &["slow at 1m 00s", "log phase/down"]);
        assert!(!view["closed"].as_str().unwrap().contains("zone: before"));
        assert_holds(&view["opened"], &["updated in up by kubectl", "-  zone: before", "<b>after"]);
        assert_eq!(view["marked"], 1);
    }
}

#[test]
fn ten_thousand_iterations_make_a_small_page_that_hides_no_rare_fault() {
    let sandbox = Sandbox::new();
    let leak =
        |number| (number == 9051).then_some("rare").or((number % 97 == 0).then_some("often"));
    sandbox.write_journal("long", 1, (1..=10_000).map(|n| (3.0 + f64::from(n * n).sin(), leak(n))));
    sandbox.soakloop(&["report", "long", "--format=html", "-o", "long/report.html"]).exits(0);
    assert!(sandbox.read("long/report.html").len() < 500_000);
    for view in views(&sandbox, "long/report.html") {
        assert_holds(&view["first_screen"], &["103 in 10000", "ConfigMap rare", "1 in 10000"]);
        assert_holds(&view["closed"], &["iteration 9051", "the worst of 25", "Gauges"]);
        assert!(
            view["elements"].as_u64().unwrap() < 10_000 && view["marked"] == 104,
            "{}",
            view["marked"]
        );
    }
}
