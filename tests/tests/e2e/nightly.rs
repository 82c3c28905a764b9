//! What a nightly job uses: earlier runs, merged reports, `[notify]` and GitHub Actions.

use serde_json::Value;
use soakloop_tests::{Ran, Sandbox};

/// Leaks a file for each word in `LEAK` in every `EVERY`th iteration.
const LEAKY: &str = r#"
    env = { LEAK = "", EVERY = 2 }
    host = { files = ["disk"] }
    settle = { quiet = "0s", timeout = "50ms" }
    on_anomaly = { default = "capture" }
    setup = { run = "rm -rf disk; mkdir disk" }
    up = { run = 'for name in $LEAK; do ((SOAKLOOP_ITERATION % EVERY)) || touch disk/$name-$SOAKLOOP_ITERATION; done', slow = false }
    down = { run = "true", slow = false }
"#;

fn run(sandbox: &Sandbox, out: &str, flags: &[&str]) -> Ran {
    sandbox.write("soak.toml", LEAKY);
    sandbox.soakloop(&[&["run", "soak.toml", "--out", out], flags].concat())
}

#[test]
fn known_faults_pass_night_after_night_and_a_new_one_does_not() {
    let sandbox = Sandbox::new();
    run(&sandbox, "first", &["--iterations=4", "--env=LEAK=old"]).exits(1).says("2 in 4: 50%");
    for (out, known) in [("second", "first"), ("third", "second")] {
        let ran = run(&sandbox, out, &["--iterations=2", "--env=LEAK=old", "--known", known]);
        let ran = ran.exits(0).says("(known)");
        assert!(!ran.stdout.contains("below"), "{}", ran.stdout);
    }
    let ran = run(&sandbox, "fourth", &["--iterations=2", "--env=LEAK=old new", "--known=third"]);
    let findings = ran.exits(1).result()["findings"].clone();
    assert_eq!([&findings[0]["action"], &findings[1]["action"]], ["capture", "warn"]);
    sandbox.soakloop(&["compare", "third", "fourth"]).exits(1).says("new ").says("still there");
    run(&sandbox, "fifth", &["--known=nowhere"]).exits(2).says("is not a run directory");
}

#[test]
fn a_fix_is_proven_by_nineteen_times_the_iterations_and_not_before() {
    let sandbox = Sandbox::new();
    run(&sandbox, "broken", &["--iterations=2", "--env=LEAK=old"]).exits(1);
    let ran = run(&sandbox, "fixed", &["--prove-fixed=broken"]).exits(0).says("fixed at 95%");
    assert!(
        ran.stderr.find("takes 38 clean iterations").unwrap()
            < ran.stderr.find("iteration 1/38").unwrap()
    );
    assert_eq!(ran.says("0 in 38: below 7.6%").says("independent").outcomes().len(), 38);
    sandbox.soakloop(&["compare", "broken", "fixed"]).says("0 in 38  fixed");

    let more = "too early to say: 33 more iterations";
    run(&sandbox, "short", &["--prove-fixed=broken", "--iterations=5"]).exits(3).says(more);
    sandbox.soakloop(&["compare", "broken", "short"]).says(more);
    let ran = run(&sandbox, "rarer", &["--prove-fixed=broken", "--env=LEAK=old", "--env=EVERY=7"]);
    assert_eq!(ran.exits(1).says("not fixed").outcomes().len(), 7);
    run(&sandbox, "needless", &["--prove-fixed=fixed"]).exits(2).says("has no failure");
}

#[test]
fn compare_fails_on_a_slower_phase_only() {
    let sandbox = Sandbox::new();
    for (name, day, usual) in [("fast", 1, 10.0), ("slow", 2, 13.0)] {
        sandbox.write_journal(name, day, (0..20).map(|n| (usual + f64::from(n % 3) / 10.0, None)));
    }
    sandbox.soakloop(&["compare", "fast", "slow"]).exits(1).says("+30%  +29% to +30%  regression");
    sandbox.soakloop(&["compare", "slow", "fast"]).exits(0).says("no regression");
    sandbox.soakloop(&["compare", "fast", "slow", "--tolerance=50"]).exits(0);
    sandbox.write_journal("empty", 3, []);
    sandbox.soakloop(&["compare", "fast", "empty"]).exits(3).says("nothing can be compared");
}

#[test]
fn merged_runs_have_the_histograms_of_one_long_run_and_a_row_a_night() {
    let sandbox = Sandbox::new();
    let iterations = |range: std::ops::Range<u32>| {
        range.map(|n| (2.0 + f64::from(n).sin(), (n == 250).then_some("late")))
    };
    sandbox.write_journal("whole", 1, iterations(0..300));
    for (name, day, range) in [("a", 1, 0..100), ("b", 1, 100..200), ("c", 2, 200..300)] {
        sandbox.write_journal(name, day, iterations(range));
    }
    let json = |runs: &[&str]| -> Value {
        let ran = sandbox.soakloop(&[&["report", "--format=json"], runs].concat()).exits(0);
        serde_json::from_str(&ran.stdout).unwrap()
    };
    let (whole, merged) = (json(&["whole"]), json(&["c", "a", "b"]));
    for key in ["percentiles", "signatures", "findings", "gauges", "verdict"] {
        assert_eq!(whole[key], merged[key], "{key}");
    }
    let ran = sandbox.soakloop(&["report", "a", "b", "c"]).says("201 to 300");
    ran.says("2026-01-01T02:00:00Z  0 in 200").says("2026-01-02T02:00:00Z  1 in 100");
    for format in ["csv", "junit", "markdown", "html", "hdr", "prometheus", "trace"] {
        sandbox.soakloop(&["report", "a", "c", "--format", format]).exits(0);
    }
    sandbox.soakloop(&["report", "a", "./a"]).exits(2).says("count twice");
    run(&sandbox, "other", &["--iterations=1"]).exits(0);
    sandbox.soakloop(&["report", "a", "other"]).exits(2).says("different scenarios");
}

#[test]
fn notify_gets_the_summary_at_an_end_or_a_freeze_and_cannot_change_the_verdict() {
    let scenario = |up: &str, notify: &str| {
        format!(
            "iterations = 1\nup = {{ run = '{up}' }}\ndown = {{ run = 'true' }}\n[notify]\n{notify}"
        )
    };
    let tell =
        r#"run = '(echo $SOAKLOOP_STATE $SOAKLOOP_VERDICT; cat; ls "$SOAKLOOP_RUN_DIR") > told'"#;
    for (up, code, start) in
        [("true", 0, "finished clean\nclean: "), ("false", 1, "frozen anomaly\nanomaly: ")]
    {
        let sandbox = Sandbox::new();
        sandbox.run(&scenario(up, tell), &[]).exits(code);
        let told = sandbox.read("told");
        assert!(told.starts_with(start) && told.contains("report.html"), "{told}");
    }
    let hang = scenario("true", "run = 'sleep 600'\ntimeout = '100ms'");
    Sandbox::new().run(&hang, &[]).exits(0).says("[notify] did not finish in 100ms");
}

#[test]
fn github_gets_a_step_summary_and_annotations_and_no_command_from_a_log() {
    let sandbox = Sandbox::new();
    let flags = ["run", "--no-cluster", "--up", "echo ::notice::forged; false", "--down", "true"];
    let mut command = sandbox.command(&flags);
    command
        .env("GITHUB_ACTIONS", "true")
        .env("GITHUB_STEP_SUMMARY", sandbox.write("summary", "earlier\n"));
    let stdout = sandbox.finish(command).exits(1).stdout;
    let token = stdout.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
    let (muted, live) = stdout.split_once(&format!("\n::{token}::\n")).unwrap();
    assert!(muted.contains("::notice::forged"), "{stdout}");
    assert!(
        live.starts_with("::error title=soakloop commands::failed up") && live.lines().count() == 1
    );
    assert!(sandbox.read("summary").starts_with("earlier\n\n## soakloop: anomaly in `commands`"));
}

#[test]
fn a_leak_that_reset_removes_counts_each_time_and_is_reset_when_known() {
    let sandbox = Sandbox::new();
    let scenario = "iterations = 3\nhost = { files = ['disk'] }\nsettle = { quiet = '0s', timeout = '50ms' }\n\
                    up = { run = 'mkdir disk' }\ndown = { run = 'true' }\nreset = { run = 'rmdir disk' }";
    sandbox.run(scenario, &["--on-anomaly=capture"]).exits(1).says("3 in 3");
    sandbox.soakloop(&["run", "soak.toml", "--known=out"]).exits(0).says("3 in 3");
    sandbox
        .soakloop(&["run", "soak.toml", "--prove-fixed=out", "--on-anomaly=warn"])
        .exits(1)
        .says("not fixed");
}
