//! Whether an upgraded install is the same as a fresh one.

use soakloop_tests::{Sandbox, config_map, widgets};

const RANDOM: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: password, annotations: {revision: "{{ .Release.Revision }}"}}
stringData: {password: "{{ randAlphaNum 20 }}"}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, ports: [{name: http, port: 80}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {roll: "{{ uuidv4 }}"}}
    spec: {containers: [{name: web, image: "web:{{ .Chart.Version }}"}]}
"#;

const KEPT: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: old-state, annotations: {helm.sh/resource-policy: keep}}";

/// The new version keeps whatever mode it finds.
const MODE: &str =
    r#"mode: '{{ dig "data" "mode" "modern" (lookup "v1" "ConfigMap" "default" "settings") }}'"#;

#[test]
fn a_definition_an_object_and_a_field_of_the_old_version_differ_and_nothing_random_does() {
    let sandbox = Sandbox::new();
    let old = [
        ("crds/a.yaml", &*widgets(&["size"])),
        ("templates/a.yaml", RANDOM),
        ("templates/b.yaml", KEPT),
        ("templates/c.yaml", &config_map("settings", "mode: legacy")),
    ];
    sandbox.write_chart("old", "1.0.0", &old);
    let new = [
        ("crds/a.yaml", &*widgets(&["size", "colour"])),
        ("templates/a.yaml", RANDOM),
        ("templates/c.yaml", &config_map("settings", MODE)),
    ];
    sandbox.write_chart("app", "2.0.0", &new);
    let scenario = r#"
        iterations = 4
        cluster.embedded = true
        settle.quiet = "0s"
        allow = [{ kept = true }]
        up.helm = { install = "app", chart = "./app" }
        down.helm.uninstall = "app"
        upgrade.from.helm = { install = "app", chart = "./old" }
        upgrade.rollback.helm.rollback = "app"
    "#;
    let each = [
        r#"differs CustomResourceDefinition widgets.example.com spec.versions[name="v1"].schema.openAPIV3Schema.properties.spec.properties.colour"#,
        "differs ConfigMap default/old-state",
        "differs ConfigMap default/settings data.mode",
    ];
    let expected =
        Vec::from_iter([2, 4].iter().flat_map(|number| each.map(|it| format!("{number} {it}"))));
    let ran = sandbox
        .run(scenario, &[])
        .exits(0)
        .finds(&Vec::from_iter(expected.iter().map(String::as_str)));
    let ran = ran
        .says("never upgrades it")
        .says(r#""legacy" where the references have "modern""#)
        .says("2 in 2");
    let result = ran.says("upgraded from: app 1.0.0").result();
    let phases = |number: usize| {
        let iteration = &result["iterations"][number - 1];
        let names =
            iteration["phases"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
        format!("{}: {}", iteration["variant"].as_str().unwrap(), Vec::from_iter(names).join(" "))
    };
    assert_eq!(
        [phases(3), phases(4)],
        ["install: up down settle", "upgrade: up rollback down settle"]
    );
}

const FILES: &str = r#"
    iterations = 4
    settle = { quiet = "0s", timeout = "2s" }
    host.files = ["root"]
    setup.run = "mkdir root"
    up.run = "echo two >root/program; head -c 20 /dev/urandom >root/key"
    test.run = "true"
    down.run = "rm -f root/*"
    upgrade.from.run = "echo one >root/program; [ -n \"$FIXED\" ] || touch root/plugin"
"#;

#[test]
fn any_installer_is_compared_and_a_difference_can_freeze_the_run_before_down() {
    let fixed = Sandbox::new();
    fixed.run(FILES, &["--env", "FIXED=1"]).stays_green(4);
    let sandbox = Sandbox::new();
    let ran = sandbox
        .run(&format!("on_anomaly.differs = 'freeze'\n{FILES}"), &[])
        .exits(1)
        .says("is extra");
    assert_eq!(
        (ran.outcomes(), &ran.result()["findings"][0]["variant"]),
        (vec!["ok".into(), "anomaly".into()], &"upgrade".into())
    );
    assert!(sandbox.path("root/plugin").exists());
    sandbox.edit("soak.toml", "touch root/plugin", "true");
    assert_eq!(sandbox.soakloop(&["resume", "out"]).outcomes(), ["ok", "anomaly", "ok", "ok"]);
}

#[test]
fn an_upgrade_gets_an_install_to_be_compared_with_or_is_a_caveat() {
    let scenario = r#"
        iterations = 2
        settle.quiet = "0s"
        on_anomaly.default = "capture"
        up.run = "[ $SOAKLOOP_VARIANT = upgrade ] || $INSTALL"
        down.run = "true"
        upgrade.from.run = "true"
    "#;
    for flags in [
        ["--jobs", "2", "--env", "INSTALL=sleep 2"],
        ["--variant", "upgrade", "--env", "INSTALL=true"],
    ] {
        let sandbox = Sandbox::new();
        assert_eq!(
            sandbox.run(scenario, &flags).exits(0).result()["caveats"],
            serde_json::json!([])
        );
    }
    Sandbox::new()
        .run(scenario, &["--env", "INSTALL=false"])
        .exits(1)
        .says("caveat: an iteration was not compared");
}

#[test]
fn what_cannot_be_read_after_the_test_is_a_caveat() {
    let scenario = r#"
        iterations = 2
        settle.quiet = "0s"
        probe = [{ name = "list", run = "test ! -e broken" }]
        up.run = "true"
        down.run = "rm -f broken"
        upgrade.from.run = "touch broken"
    "#;
    Sandbox::new()
        .run(scenario, &[])
        .exits(0)
        .says("caveat: something could not be read after `test`");
}

#[test]
fn a_hunt_finds_a_wrong_state_that_no_test_looks_at() {
    let scenario = r#"
        iterations = 30
        settle = { quiet = "0s", timeout = "1s" }
        host.files = ["root"]
        setup.run = "mkdir -p root"
        up.run = "[ -n \"$FIXED\" ] || [ ! -e root/first ] || touch root/twice; touch root/first; sleep 0.5"
        down.run = "rm -f root/*"
        provoke = [{ type = "interrupt", phase = "up", after = "300ms" }]
    "#;
    let sandbox = Sandbox::new();
    sandbox.write("soak.toml", scenario);
    let hunt = ["hunt", "soak.toml", "--seed", "1", "--trials", "1", "--out"];
    let ran = sandbox.soakloop(&[&hunt[..], &["out"]].concat()).exits(1).says("reproduced it in");
    assert!(
        ran.findings()[0].contains("differs File") && ran.findings()[0].ends_with("twice"),
        "{ran:?}"
    );
    let repeat = ["run", "out/repro.toml", "--iterations", "3", "--on-anomaly", "abort", "--out"];
    assert_eq!(
        sandbox.soakloop(&[&repeat[..], &["again"]].concat()).exits(1).outcomes(),
        ["ok", "ok", "anomaly"]
    );
    sandbox.soakloop(&[&repeat[..], &["fixed", "--env", "FIXED=1"]].concat()).stays_green(3);
}
