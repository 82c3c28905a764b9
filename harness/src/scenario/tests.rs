//! Scenario files in, scenarios or messages out.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use soakloop_reports::model::{Action, FindingType, Phase};

use super::*;
use crate::steps::Work;

const PHASES: &str = "[up]\nrun = 'true'\n[down]\nrun = 'true'\n";

const FULL: &str = r#"
name = "full"
duration = "1h 30m"
env = { TEXT = "é", NUMBER = 3 }
[[cluster]]
embedded = true
[[cluster]]
name = "edge"
context = "kind-edge"
namespaces = "team-*"
[up]
helm = { install = "app", chart = "chart", set = { image.tag = "1.10", replicas = 2 } }
slow = "5m"
[[test.steps]]
apply = ["app.yaml"]
namespace = "demo"
[[test.steps]]
wait = { resource = "deploy/demo/web", for = "condition=Available=false" }
cluster = "edge"
[[test.steps]]
name = "wait"
run = ["echo", "a b"]
[down]
helm.uninstall = "app"
slow = false
[[allow]]
type = ["leftover", "blind"]
name = "*.example.com"
reason = "on purpose"
[on_anomaly]
default = "abort"
churn = "capture"
"#;

fn load_with(text: impl AsRef<[u8]>, flags: &Overrides) -> Result<Loaded, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("chart")).unwrap();
    for (name, mode, bytes) in [
        ("s.toml", 0o644, text.as_ref()),
        ("app.yaml", 0o644, b""),
        ("chart/Chart.yaml", 0o644, b""),
        ("kube.sh", 0o755, b"#!/bin/sh\n  kubectl get pods\n"),
        ("calm.sh", 0o755, b"#!/bin/sh\n# no kubectl here\nls helm-charts\n"),
        ("crlf.sh", 0o755, b"#!/bin/sh\r\ntrue\r\n"),
    ] {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    }
    load(&folder.path().join("s.toml"), flags).map_err(|error| error.to_string())
}

fn loaded(text: impl AsRef<[u8]>) -> Loaded {
    load_with(text, &Overrides::default()).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn refused(text: impl AsRef<[u8]>, expected: &str) {
    let error = load_with(text, &Overrides::default()).unwrap_err();
    assert!(error.contains(expected), "wanted {expected:?} in:\n{error}");
}

fn with_up(keys: &str) -> String {
    format!("[up]\n{keys}\n[down]\nrun = 'true'\n")
}

fn first_work(scenario: &Scenario, phase: Phase) -> &Work {
    &scenario.phases[&phase].steps[0].work
}

#[test]
fn every_table_is_read() {
    let Loaded { scenario, warnings } = loaded(FULL);
    let expected = "\
full: 1h 30m
  cluster   main: embedded, 2 simulated nodes
  cluster   edge: context kind-edge, namespaces team-*
  host      processes
  env       NUMBER, TEXT
  up        timeout 30m, slow after 5m
            - helm install app from chart (on main)
  test      timeout 30m, slow limit learned
            - apply: apply app.yaml in demo (on main)
            - wait-2: wait until deploy/web in demo has Available=False (on edge)
            - wait: run echo a b (on main)
  down      timeout 30m, never slow
            - helm uninstall app (on main)
  settle    timeout 2m, quiet for 2s
            in a few iterations, watch for 10s
  bundles   at most 1024 MiB
  allow     1 rule
  abort     on failed, timeout, slow, log, leftover, stuck, changed, lost
  capture   on churn, blind
  warn      on owner, race, harm, differs, growth, drift
";
    assert_eq!(describe(&scenario), expected);
    assert_eq!(warnings, [""; 0]);
    let Work::Helm(helm) = first_work(&scenario, Phase::Up) else { panic!("not helm") };
    assert_eq!(format!("{:?}", helm.set), r#"{"image.tag": "1.10", "replicas": "2"}"#);
    assert_eq!(scenario.allow[0].line, 26);
    assert_eq!(scenario.allow[0].types, [FindingType::Leftover, FindingType::Blind]);
}

#[test]
fn up_and_down_are_enough() {
    let scenario = loaded(PHASES).scenario;
    assert_eq!((scenario.name.as_str(), scenario.iterations), ("s", Some(10)));
    assert!(scenario.clusters.is_empty());
    refused("[up]\nrun = 'true'", "no [down]");
}

#[test]
fn an_error_points_at_its_line() {
    let text = with_up("run = 'true'\ntimout = '5m'");
    for part in ["s.toml:3:1", "3 | timout = '5m'", "did you mean `timeout`?"] {
        refused(&text, part);
    }
}

#[test]
fn bad_tables_are_refused_with_the_fix() {
    for (text, expected) in [
        ("iterations = 0", "at least 1"),
        ("iterations = '5'", "number without quotes"),
        ("sudo = 'true'", "false without quotes"),
        ("```toml", "Markdown"),
        ("[[allow]]\nfield = \"labels[\"a\"]\"", "'single quotes'"),
        ("[[allow]]\ntype = 'ｌｏｓｔ'", "use one of"),
        ("duration = 30", "\"30s\""),
        ("name = “x”", "straight"),
        ("name: x", "not YAML"),
        ("[settle]\niterations = 3", "above the first"),
        ("[settle]\nquiet = '5m'", "longer than the timeout"),
        ("[[settle]]", "one table"),
        ("[env]\nVERSION = 1.30", "in quotes"),
        ("[env]\n'A=B' = 'c'", "cannot name a variable"),
        ("[cluster]\nembeded = true", "did you mean `embedded`?"),
        ("[cluster]\nembedded = true\ncontext = 'x'", "has no `context`"),
        ("[cluster]\nnodes = 3", "add `embedded = true`"),
        ("[cluster]\nembedded = true\nnodes = -1", "from 0 to"),
        ("[cluster]\nkubeconfig = 'nowhere'", "does not exist"),
        ("[[cluster]]\n[[cluster]]", "two clusters"),
        ("[allow]\nkind = 'Pod'", "double brackets"),
        ("[[allow]]\nreason = 'x'", "every finding"),
        ("[[allow]]\nname = []", "list is empty"),
        ("[[allow]]\ntype = 'leftovers'", "did you mean `leftover`?"),
        ("[on_anomaly]\ndefault = 'frezee'", "did you mean `freeze`?"),
        ("[on_anomaly]\ndefualt = 'warn'", "did you mean `default`?"),
        ("[on_anomaly]\nblind = 'warn'", "[[allow]]"),
    ] {
        refused(format!("{text}\n{PHASES}"), expected);
    }
}

#[test]
fn bad_steps_are_refused_with_the_fix() {
    refused(with_up("apply = 'app.yaml'"), "needs a cluster");
    for (keys, expected) in [
        ("", "nothing to do"),
        ("run = ' '", "empty"),
        ("run = []", "empty"),
        ("run = ./up.sh", "in quotes"),
        ("run = ['make install']", "program alone"),
        ("steps = [{ run = 'true', timeout = '1m' }]", "belongs to the phase"),
        ("run = 'true'\ntimeout = '0s'", "longer than zero"),
        ("run = 'true'\napply = 'app.yaml'", "both `run` and `apply`"),
        ("run = 'true'\nsteps = [{ run = 'true' }]", "move it into a step"),
        ("run = 'true'\ncluster = 'mian'", "did you mean `main`?"),
        ("steps = [{ name = 'a', run = 'x' }, { name = 'a', run = 'y' }]", "two steps"),
        ("run = './kube2.sh install'", "did you mean `kube.sh`?"),
        ("run = 'bash nowhere.sh'", "does not exist"),
        ("run = './app.yaml'", "chmod +x"),
        ("run = './crlf.sh'", "line endings"),
        ("apply = 'app.yml'", "did you mean `app.yaml`?"),
        ("helm = { install = 'a' }", "needs a `chart`"),
        ("helm = { install = 'a', uninstall = 'a' }", "exactly one"),
        ("helm = { install = 'a', chart = 'charts/x' }", "does not exist"),
        ("helm = { install = 'a', chart = '.' }", "no Chart.yaml"),
        ("helm = { install = 'a', chart = 'chart', values = 'v.yaml' }", "values file"),
        ("helm = { uninstall = '--all' }", "cannot name a release"),
        ("helm = { uninstall = 'a', chart = 'chart' }", "only `install` and `upgrade`"),
        ("wait = { resource = 'web' }", "kind/name"),
        ("wait = { resource = 'pod/web', for = 'redy' }", "did you mean `ready`?"),
        ("wait = { resource = 'pod/a/web' }\nnamespace = 'b'", "two namespaces"),
    ] {
        refused(with_up(keys) + "[cluster]", expected);
    }
}

#[test]
fn doubtful_scenarios_get_one_warning() {
    for (keys, expected) in [
        ("steps = [{ run = 'helm list' }, { run = 'kubectl version' }]", "s.toml:2: this command"),
        ("run = 'cd . && ./kube.sh'", "`./kube.sh` calls kubectl"),
        ("run = 'true'\nslow = '1h'", "never reached"),
        ("steps = [{ run = 'make' }, { run = './built' }]", "`./built` does not exist"),
        ("run = '! kubectl get ds | grep x'\n[cluster]", "also passes when kubectl fails"),
    ] {
        let warnings = loaded(with_up(keys)).warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(expected)), "{warnings:?}");
    }
}

#[test]
fn sound_scenarios_get_no_warning() {
    for keys in [
        "run = './calm.sh'",
        "run = 'cd sub && ./elsewhere.sh'",
        "run = 'BIN=./x $HOME/y'",
        "run = './optional.sh || true'",
        "run = 'kubectl get ds | grep -q x'\n[cluster]",
        "helm = { install = 'a', chart = 'repo/app' }\n[cluster]",
    ] {
        assert_eq!(loaded(with_up(keys)).warnings, [""; 0], "{keys}");
    }
}

#[test]
fn several_lines_stop_at_the_first_failure() {
    let passes = |script: &str| {
        let scenario = loaded(with_up(&format!("run = '''{script}'''"))).scenario;
        let Work::Run(run) = first_work(&scenario, Phase::Up) else { panic!("not run") };
        std::process::Command::new(&run.argv[0]).args(&run.argv[1..]).status().unwrap().success()
    };
    assert!(!passes("false\ntrue"));
    assert!(passes("false; true"));
    assert!(passes("yes | grep -q y\ntrue"));
}

#[test]
fn files_from_windows_read_the_same() {
    let plain = with_up("run = '''\necho é\necho b\n'''");
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
    for bytes in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(loaded(bytes).scenario.text, plain);
    }
}

#[test]
fn what_is_no_scenario_is_named() {
    refused("", "is empty");
    refused(b"#\n# caf\xe9", "not UTF-8 text at line 2");
    refused("#".repeat(2 << 20), "larger than 1 MiB");
    let folder = tempfile::tempdir().unwrap();
    let error = load(folder.path(), &Overrides::default()).unwrap_err();
    assert!(error.to_string().contains("is a folder"));
}

#[test]
fn flags_beat_the_file() {
    let flags = Overrides {
        iterations: Some(3),
        env: vec![("TEXT".into(), "flag".into())],
        on_anomaly: Some(Action::Warn),
        context: Some("other".into()),
        ..Overrides::default()
    };
    let scenario = load_with(FULL, &flags).unwrap().scenario;
    assert_eq!((scenario.iterations, scenario.env["TEXT"].as_str()), (Some(3), "flag"));
    assert_eq!(scenario.on_anomaly.default, Some(Action::Warn));
    let text = describe(&scenario);
    assert!(text.contains("main: context other") && text.contains("edge: context kind-edge"));

    let embedded = Overrides { embedded: true, ..Overrides::default() };
    assert!(describe(&load_with(PHASES, &embedded).unwrap().scenario).contains("main: embedded"));
    assert!(
        load_with(FULL, &Overrides { embedded: true, ..flags }).unwrap_err().contains("disagree")
    );
}

#[test]
fn commands_from_flags_survive_any_quoting() {
    let command = "echo \"a\" '''b''' \\\n[down]";
    let commands =
        Subject { up: Some(command.into()), down: Some("true".into()), ..Subject::default() };
    let scenario = from_flags(&commands, &Overrides::default()).unwrap().scenario;
    for scenario in [&scenario, &loaded(&scenario.text).scenario] {
        assert!(
            matches!(first_work(scenario, Phase::Up), Work::Run(run) if run.argv[2] == command)
        );
        assert_eq!(scenario.clusters.len(), 1);
    }
}

#[test]
fn a_chart_is_installed_tested_and_uninstalled() {
    let flags = Overrides { embedded: true, ..Overrides::default() };
    let chart = |name: &str| {
        let args = vec!["--set".into(), "a=1,b=2".into()];
        let chart = Some(Chart { name: name.into(), args, ..Chart::default() });
        from_flags(&Subject { chart, namespace: Some("demo".into()), ..Subject::default() }, &flags)
    };
    let scenario = chart("repo/web").unwrap().scenario;
    let text = describe(&scenario);
    for part in ["create namespace demo", "install web from repo/web", "test web", "uninstall web"]
    {
        assert!(text.contains(part), "{text}");
    }
    assert!(matches!(first_work(&scenario, Phase::Up), Work::Helm(h) if h.args[1] == "a=1,b=2"));
    assert!(chart("./nowhere").unwrap_err().to_string().contains("does not exist"));
}

#[test]
fn the_example_is_valid_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = init(&folder.path().join("new")).unwrap();
    assert_eq!(load(&path, &Overrides::default()).unwrap().warnings, [""; 0]);
    fs::write(&path, "mine").unwrap();
    assert!(init(&folder.path().join("new")).is_err());
    assert_eq!(fs::read_to_string(&path).unwrap(), "mine");
}

#[test]
fn damaged_provocations_and_gauges_are_survived() {
    let tables = r#"provoke = [{ type = "hold", time = ["1s", "2s"], after = "9d", count = 2, chance = 0.5 }]
        gauge = [{ name = "g", prometheus = "/metrics", metric = 'm{a="b"}' }]"#;
    crate::fuzz::fuzz(&[tables], |text| {
        drop(load_with(
            format!("{text}\n[cluster]\nembedded = true\n{PHASES}"),
            &Overrides::default(),
        ));
    });
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_loads_or_gets_a_printable_error(
        at in 0..FULL.len(),
        cut in 0..40usize,
        noise in "[\\[\\]{}=\"'.,\n\t\u{1b}é漢a1 ]{0,4}",
    ) {
        let [start, end] = [at, at + cut].map(|offset| FULL.floor_char_boundary(offset));
        let text = format!("{}{noise}{}", &FULL[..start], &FULL[end..]);
        if let Err(error) = load_with(text, &Overrides::default()) {
            prop_assert!(error.starts_with("error: ") && !error.contains('\u{1b}'), "{error}");
        }
    }
}
