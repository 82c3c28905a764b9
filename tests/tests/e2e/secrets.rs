//! Redaction does not depend on pauses or on how a run ends, and leaves numbers and names alone.

use rustix::process::Signal;
use soakloop_tests::{Cluster, Running, Sandbox, eventually, signal};

const QUICK: &str = "down = { run = 'true' }\nsettle = { quiet = '0s', timeout = '1s' }\n";

#[test]
fn no_pause_and_no_spelling_lets_a_secret_through() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "up.sh",
        r#"#!/bin/bash
        for i in $(seq 600); do
          echo "line $i of many holds the value $API_TOKEN $API_TOKEN"
          [ $((i % 75)) != 0 ] || sleep 0.3
        done | sed 's/^/> /'
        (set -x; : "$DB_PASSWORD")
        printf '%s\n' '{"a": "Cnry\u0027\u00e4\/\u0026-Finch"}' '- name: OTHER_PASSWORD'
        sleep 0.3
        echo '  value: Cnry-second-line'
        echo '<a>Cnry&#39;&auml;/&amp;-Finch</a>' >"$SOAKLOOP_ARTIFACTS/a.xml"
        printf 'waiting for the database'
        exit 1"#,
    );
    let variables =
        ["--env", "API_TOKEN=Cnry-0123456789abcdef-Finch", "--env", "DB_PASSWORD=Cnry'ä/&-Finch"];
    let ran = sandbox.run(&format!("up = {{ run = './up.sh' }}\n{QUICK}"), &variables).exits(1);
    assert_eq!([ran.files_holding("Cnry"), ran.files_holding("Finch")].concat(), [""; 0]);
    let log = sandbox.read("out/iterations/1/up.log");
    assert_eq!((log.lines().count(), log.matches("[redacted:").count()), (605, 1203));
    assert!(ran.bundle()["artifacts/a.xml"].starts_with("<a>[redacted:"));
    ran.says("| waiting for the database");
}

#[test]
fn a_gauge_with_a_credentials_name_keeps_its_number() {
    let sandbox = Sandbox::new();
    let gauge = "gauge = [{ name = 'tests_pass', run = 'echo 12' }]";
    let scenario = format!("up = {{ run = 'echo tests_pass=12' }}\n{QUICK}{gauge}");
    sandbox.run(&scenario, &["--iterations", "2"]).stays_green(2);
    assert_eq!(sandbox.read("out/journal.jsonl").matches(r#""tests_pass":12.0"#).count(), 2);
    assert_eq!(sandbox.read("out/iterations/1/up.log"), "tests_pass=12\n");
}

#[test]
fn late_secrets_go_however_a_run_ends_and_names_stay() {
    let cluster = Cluster::with_nodes(0);
    a_running_loop_scrubs_soon_and_after_each_signal(&cluster);
    stop_and_resume_scrub_what_a_killed_run_did_not(&cluster);
    names_and_signatures_stay(&cluster);
}

/// Iteration 1 prints a password and fails, which puts it in a log, the journal and a bundle.
/// Iteration 2 puts it in a Secret for a moment once `go` exists, and waits, as does its `down`.
fn start_with_late_secret(cluster: &Cluster, sandbox: &Sandbox, name: &str) -> Running {
    let script = format!(
        r#"#!/bin/sh
        v=$(printf Cnry-%s-7x {name})
        wait_for() {{ echo 1 >"$1"; until [ -e "$2" ]; do sleep 0.05; done; }}
        case $SOAKLOOP_PHASE$SOAKLOOP_ITERATION in
        up1) echo "$v"; exit 1 ;;
        up2)
          echo "$v"
          wait_for printed go
          kubectl create secret generic {name} --cache-dir cache --from-literal "a=$v"
          kubectl delete secret {name} --cache-dir cache
          wait_for deleted end ;;
        down2) wait_for uninstalling end ;;
        esac"#
    );
    sandbox.write("phase.sh", script);
    let scenario = "iterations = 2\nup.run = './phase.sh'\ndown.run = './phase.sh'\n\
                    settle.quiet = '0s'\non_anomaly.default = 'capture'\n";
    let run =
        sandbox.start(&(scenario.to_owned() + &cluster.table("namespaces = ['default']")), &[]);
    sandbox.number("printed");
    assert!(sandbox.read("out/journal.jsonl").contains("Cnry-"));
    run
}

fn a_running_loop_scrubs_soon_and_after_each_signal(cluster: &Cluster) {
    for (name, first) in [("term", Signal::TERM), ("hup", Signal::HUP)] {
        let sandbox = Sandbox::new();
        let run = start_with_late_secret(cluster, &sandbox, name);
        sandbox.write("go", "");
        sandbox.number("deleted");
        eventually("an earlier iteration's log and the page are scrubbed", || {
            let files = ["out/iterations/1/up.log", "out/report.html"];
            files.iter().all(|file| !sandbox.read(file).contains("Cnry-")).then_some(())
        });
        signal(run.pid(), first);
        sandbox.number("uninstalling");
        eventually("it reads as finished", || {
            sandbox.read("out/result.json").contains("\"finished\"").then_some(())
        });
        signal(run.pid(), Signal::KILL);
        let ran = run.wait();
        assert_eq!(ran.files_holding("Cnry-"), [""; 0]);
        assert!(ran.bundle()["logs/up.log"].starts_with("[redacted:"));
    }
}

fn stop_and_resume_scrub_what_a_killed_run_did_not(cluster: &Cluster) {
    for (command, code) in [("stop", 0), ("resume", 1)] {
        let sandbox = Sandbox::new();
        let run = start_with_late_secret(cluster, &sandbox, command);
        // No kill can be timed to fall between learning and scrubbing, so the files are put back.
        let files = ["journal.jsonl", "iterations/1/up.log", "bundles/iteration-1.tar.gz"];
        let files = files.map(|file| sandbox.path("out").join(file));
        let unscrubbed = files.each_ref().map(|file| std::fs::read(file).unwrap());
        let saved = sandbox.states()[0].join("redaction.jsonl");
        let before = std::fs::read_to_string(&saved).unwrap();
        sandbox.write("go", "");
        sandbox.number("deleted");
        eventually("it has learned the value", || {
            sandbox.read("out/iterations/2/up.log").starts_with("[redacted:").then_some(())
        });
        signal(run.pid(), Signal::KILL);
        let ran = run.wait();
        let after = std::fs::read_to_string(&saved).unwrap();
        let learned = after[before.len()..].lines().filter(|line| !line.contains("scrubbed"));
        std::fs::write(saved, before + &Vec::from_iter(learned).join("\n")).unwrap();
        files.iter().zip(unscrubbed).for_each(|(file, old)| std::fs::write(file, old).unwrap());
        sandbox.write("out/bundles/iteration-2.partial", "Cnry-half-a-bundle");
        assert!(ran.files_holding("Cnry-").len() >= 4);

        sandbox.write("end", "");
        sandbox.soakloop(&[command, "out"]).exits(code);
        assert_eq!(ran.files_holding("Cnry-"), [""; 0]);
        assert_eq!(ran.result()["state"], "finished");
        assert!(ran.bundle()["logs/up.log"].starts_with("[redacted:"));
    }
}

fn names_and_signatures_stay(cluster: &Cluster) {
    let literals = ["--from-literal=user=postgres", "--from-literal=project=default"];
    cluster.kubectl(&[&["create", "secret", "generic", "db"], &literals[..]].concat()).exits(0);
    let phases = "[[up.steps]]\nrun = 'kubectl create configmap postgres-$RANDOM --cache-dir cache'\n\
                  [[up.steps]]\nname = 'wait-for-postgres'\nrun = 'echo as postgres; false'\n";
    let scenario = format!("{QUICK}{}{phases}", cluster.table("namespaces = ['default']"));
    let (first, second) = (Sandbox::new(), Sandbox::new());
    let ran = first.run(&scenario, &["--on-anomaly", "abort"]).exits(1);
    let findings = &ran.result()["findings"];
    assert_eq!(findings[0]["signature"], "failed:up/wait-for-postgres");
    assert_eq!(findings[1]["signature"], "leftover:main/ConfigMap/default/postgres-*");
    let bundle = ran.bundle();
    assert!(bundle["difference.txt"].contains("ConfigMap default/postgres-"));
    let summary = &bundle["summary.txt"];
    assert!(summary.contains("step wait-for-postgres") && summary.contains("| as [redacted:"));
    for file in ["difference.txt", "tables/configmaps.json"] {
        assert!(!bundle[file].contains("[redacted:"), "{}", bundle[file]);
    }
    second.run(&scenario, &["--iterations", "1", "--known", &ran.out.to_string_lossy()]).exits(0);
}

#[test]
fn what_a_failing_probe_or_a_leftover_process_says_is_redacted_in_findings() {
    let sandbox = Sandbox::new();
    let scenario = r#"iterations = 1
        env = { DB_PASSWORD = "swordfish", API_TOKEN = "9f8e7d6c5b4a3921" }
        settle = { quiet = "0s", timeout = "10ms" }
        probe = [{ name = "p", run = 'echo "as scott/$DB_PASSWORD at step $API_TOKEN" >&2; false' }]
        up.run = 'sh -c "sleep 600; true" "app/$DB_PASSWORD@db" &'
        down.run = "true""#;
    let ran =
        sandbox.run(scenario, &["--on-anomaly=abort"]).exits(1).says("as scott/").says(" app/");
    assert_eq!(["swordfish", "9f8e7d6c5b4a3921"].map(|it| ran.files_holding(it)), [[""; 0]; 2]);
}
