//! What a long run with many faults leaves on the disk, and what its reports say of that.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use soakloop_tests::{FORMATS, Ran, Sandbox, read_bundle, read_with, repo};

/// Each iteration fails, with an artifact that makes its bundle about 230 KB.
const BULKY: &str = r#"
bundle = { budget_mib = 1 }
on_anomaly = { default = 'capture', timeout = 'freeze' }
down = { run = 'true' }
[up]
run = 'head -c 200000 /dev/urandom | base64 > $SOAKLOOP_ARTIFACTS/noise; false'
"#;

/// The iterations whose bundles are there, once the folder is seen to be as `result.json` says.
#[track_caller]
fn kept(ran: &Ran, budget_mib: u64) -> Vec<u64> {
    let files: Vec<_> = ran.out.join("bundles").read_dir().unwrap().flatten().collect();
    let bytes: u64 = files.iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes <= budget_mib << 20, "{bytes}");
    let name = |file: &std::fs::DirEntry| format!("bundles/{}", file.file_name().display());
    let list = |key| serde_json::from_value::<BTreeSet<String>>(ran.result()[key].take()).unwrap();
    let (listed, left_out) = (list("bundles"), list("bundles_left_out"));
    assert_eq!(listed, files.iter().map(name).collect());
    assert!(listed.is_disjoint(&left_out));
    let number = |path: &String| path.split(['-', '.']).nth(1).unwrap().parse().unwrap();
    BTreeSet::from_iter(listed.iter().map(number)).into_iter().collect()
}

/// Asserts that the journal, as an earlier release would have written it, seems to lack nothing.
#[track_caller]
fn is_whole_without_line_numbers(sandbox: &Sandbox) {
    sandbox.write(
        "old/journal.jsonl",
        sandbox.read("out/journal.jsonl").replace("\"line\":", "\"x\":"),
    );
    let text = sandbox.soakloop(&["report", "old"]).exits(0).stdout;
    assert!(!text.contains("has lost"), "{text}");
}

#[test]
fn past_the_budget_the_first_few_bundles_and_the_latest_stay_and_reports_name_the_rest() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(BULKY, &["--iterations=8"]).exits(1);
    assert_eq!(kept(&ran, 1), [1, 2, 3, 8]);
    let line = "disk budget of 1 MiB: 4 bundles, from iterations 4 to 7";
    ran.says(line).says("left out bundles/iteration-4.tar.gz");
    assert_eq!(sandbox.read("out/journal.jsonl").matches("bundle_left_out").count(), 4);
    for file in ["out/report.html", "out/junit.xml"] {
        let text = sandbox.read(file);
        assert!(text.contains(line) && !text.contains("iteration-7.tar.gz"), "{text}");
    }

    // GitLab keeps one test for each name and status.
    for format in FORMATS {
        let text = sandbox.soakloop(&["report", "out", "--format", format]).exits(0).stdout;
        sandbox.write(&format!("formats/{format}"), text);
    }
    let seen = read_with("formats.py", &[&sandbox.path("formats")]);
    let failing = seen["junit"].as_array().unwrap().iter().filter(|case| case["passed"] == false);
    let names = BTreeSet::from_iter(failing.map(|case| case["id"][2].as_str().unwrap()));
    assert!(
        names.len() == 8 && names.contains("up") && names.contains("up in iteration 8"),
        "{names:?}"
    );
}

#[test]
fn the_budget_flag_beats_the_key_and_below_it_every_bundle_stays() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(BULKY, &["--iterations=6", "--bundle-budget-mib=2"]).exits(1);
    assert_eq!(kept(&ran, 2), [1, 2, 3, 4, 5, 6]);
    assert!(!ran.stdout.contains("budget"), "{}", ran.stdout);
    sandbox.soakloop(&["check", "soak.toml"]).exits(0).says("at most 1 MiB");
    sandbox
        .soakloop(&["run", "soak.toml", "--bundle-budget-mib=0"])
        .exits(2)
        .says("--bundle-budget-mib");
    sandbox.edit("soak.toml", "budget_mib = 1", "budget_mib = -1");
    sandbox.soakloop(&["check", "soak.toml"]).exits(2).says("`budget_mib` must be from 1");
}

#[test]
fn loops_side_by_side_share_the_budget() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run(BULKY, &["--iterations=12", "--jobs=3"]).exits(1);
    assert_eq!(kept(&ran, 1).len(), 4);
    assert_eq!(ran.result()["bundles_left_out"].as_array().unwrap().len(), 8);
    is_whole_without_line_numbers(&sandbox);
}

#[test]
fn the_budget_holds_after_a_resume_and_spares_the_bundle_of_the_freeze() {
    let sandbox = Sandbox::new();
    let hang = "run = '[ $SOAKLOOP_ITERATION != 5 ] || [ -e mended ] || sleep 600', timeout = '3s'";
    sandbox.run(&BULKY.replace("run = 'true'", hang), &["--iterations=9"]).exits(1).says("frozen");
    let result: Value = sandbox.read("out/result.json").parse().unwrap();
    let frozen = result["bundles"].as_array().unwrap().last().unwrap().clone();
    sandbox.write("mended", "");
    // As if the run had been killed before it could delete one that it had left out.
    assert_eq!(result["bundles_left_out"][0], "bundles/iteration-4.tar.gz");
    sandbox.write("out/bundles/iteration-4.tar.gz", "");
    let ran = sandbox.soakloop(&["resume", "out"]).exits(1);
    assert_eq!(kept(&ran, 1), [1, 2, 5, 9]);
    assert_eq!(ran.result()["bundles"][2], frozen);
    is_whole_without_line_numbers(&sandbox);
}

#[test]
fn a_bundle_that_repeats_a_fault_abridges_older_leftovers() {
    let sandbox = Sandbox::new();
    let scenario = r#"
iterations = 5
cluster = { embedded = true, nodes = 1 }
settle = { quiet = '0s', timeout = '100ms' }
on_anomaly = { default = 'capture' }
down = { run = 'true' }
[up]
run = """
kubectl create -f - <<END
{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "leak-"},
 "data": {"n": "$SOAKLOOP_ITERATION", "bulk": "$(seq -s ' ' 30000 | head -c 100000)"}}
END
"""
"#;
    let ran = sandbox.run(scenario, &[]).exits(1);
    let leaks = |iteration: u64| {
        let files = read_bundle(&ran.out.join(format!("bundles/iteration-{iteration}.tar.gz")));
        let list: Value = files["cluster-resources/configmaps/default.json"].parse().unwrap();
        let mut leaks = Vec::from_iter(list["items"].as_array().unwrap().iter().filter_map(|it| {
            let is_marked = it["metadata"]["annotations"]["soakloop/abridged"].is_string();
            Some((
                it["data"]["n"].as_str()?.to_owned(),
                it["data"]["bulk"].as_str()?.len(),
                is_marked,
            ))
        }));
        leaks.sort();
        (json!(leaks), files["manifest.json"].contains("from earlier iterations"))
    };
    assert!(ran.bundle()["versions.txt"].contains("$ kubectl version"));
    let whole = |n: &str| json!([n, 100_000, false]);
    assert_eq!(leaks(3), (json!([whole("1"), whole("2"), whole("3")]), false));
    assert_eq!(
        leaks(5),
        (json!([["1", 0, true], ["2", 0, true], whole("3"), whole("4"), whole("5")]), true)
    );
}

/// Leaves this many lines in a probe's output in each iteration.
fn leaking(lines: u32, test: &str) -> String {
    format!(
        "settle = {{ quiet = '0s', timeout = '50ms' }}\ndown = {{ run = 'true' }}\n\
         up = {{ run = 'seq -f \"thing $SOAKLOOP_ITERATION %g\" {lines} >> things' }}\n\
         test = {{ run = {test:?}, timeout = '2m' }}\n\
         probe = [{{ name = 'things', run = 'touch things; cat things' }}]\n"
    )
}

#[test]
fn result_json_catches_up_with_a_flood_of_findings_while_a_phase_runs() {
    let sandbox = Sandbox::new();
    let wait = r#"[ $SOAKLOOP_ITERATION = 1 ] ||
        until [ $(grep -c '"type":"leftover"' out/result.json) = 400 ]; do sleep 0.1; done"#;
    let ran = sandbox.run(&leaking(400, wait), &["--iterations=2", "--on-anomaly=warn"]).exits(0);
    assert_eq!(ran.findings().len(), 800);
}

#[test]
fn leaks_of_many_iterations_are_not_reported_again_after_a_resume() {
    let sandbox = Sandbox::new();
    let scenario = leaking(1, "[ $SOAKLOOP_ITERATION != 4 ] || { sed -i '$d' things; false; }");
    let scenario = scenario + "on_anomaly = { leftover = 'warn' }";
    sandbox.run(&scenario, &["--iterations=5"]).exits(1);
    // A kill may leave half of a last change.
    let file = sandbox.states().remove(0).join("reported.json");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + "[[{\"source\":").unwrap();
    let ran = sandbox.soakloop(&["resume", "out"]).exits(1);
    assert_eq!(ran.findings().len(), 5, "{:?}", ran.findings());
    assert!(!ran.stderr.contains("joined the baseline"), "{}", ran.stderr);
}

#[test]
fn a_run_whose_damaged_finding_is_removed_from_the_journal_is_not_clean() {
    let sandbox = Sandbox::new();
    sandbox.run(&leaking(1, "true"), &["--iterations=1", "--on-anomaly=capture"]).exits(1);
    let released = std::fs::read_to_string(repo().join("tests/fixtures/format-1/journal.jsonl"));
    for journal in [sandbox.read("out/journal.jsonl"), released.unwrap()] {
        let report = |journal: &str| {
            sandbox.write("copy/journal.jsonl", journal);
            sandbox.soakloop(&["report", "copy"])
        };
        assert!(!report(&journal).exits(0).stdout.contains("has lost"));
        let damaged = journal.replace("\"event\":\"found\"", "?");
        report(&damaged).exits(2).says("is damaged").says("may be removed");
        let kept =
            journal.split_inclusive('\n').filter(|line| !line.contains("\"event\":\"found\""));
        let ran = report(&String::from_iter(kept)).exits(0).says("the journal has lost something");
        assert!(ran.stdout.starts_with("anomaly: "), "{}", ran.stdout);
    }
}

#[test]
fn no_workflow_asks_for_a_runner_that_github_retires() {
    for folder in [".github/workflows", "ci-examples"] {
        for file in repo().join(folder).read_dir().unwrap().flatten() {
            let text = std::fs::read_to_string(file.path()).unwrap();
            assert!(!text.contains("ubuntu-22.04"), "{}", file.path().display());
        }
    }
}
