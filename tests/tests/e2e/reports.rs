//! Progress, the run directory, `report` and slow limits. None of it needs a cluster.

use rustix::process::Signal;
use serde_json::{Value, json};
use soakloop_tests::{Sandbox, signal};

/// Ends only once its own `slow` finding is on disk, so that finding came while it still ran.
const AWAIT_SLOW: &str = r#"until grep -q '"type":"slow"' out/result.json; do sleep 0.05; done"#;

/// A scenario with the given `up`. `more` continues its table.
fn scenario(up: &str, more: &str) -> String {
    format!(
        "[down]\nrun = 'true'\nslow = false\n[settle]\nquiet = '0s'\n[up]\nrun = {up:?}\n{more}\n"
    )
}

fn report(sandbox: &Sandbox, format: &str) -> String {
    sandbox.soakloop(&["report", "out", "--format", format]).exits(0).stdout
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn iteration_lines(stderr: &str) -> Vec<&str> {
    stderr.lines().filter(|line| line.starts_with("iteration ")).collect()
}

#[test]
fn the_files_are_current_after_each_iteration() {
    let sandbox = Sandbox::new();
    let copy = "mkdir seen-$SOAKLOOP_ITERATION && \
                cp out/result.json out/iterations.csv out/journal.jsonl seen-$SOAKLOOP_ITERATION";
    let ran = sandbox.run(&scenario(copy, ""), &["--iterations", "3"]).exits(0);
    for done in 0..3 {
        let seen = |name| sandbox.read(&format!("seen-{}/{name}", done + 1));
        let result = parsed(&seen("result.json"));
        assert_eq!((&result["state"], &result["verdict"]), (&json!("running"), &Value::Null));
        assert_eq!(result["iterations"].as_array().unwrap().len(), done);
        assert_eq!(seen("iterations.csv").lines().count(), 1 + done);
        assert_eq!(seen("journal.jsonl").matches("iteration_ended").count(), done);
    }
    assert_eq!(ran.result()["verdict"], "clean");
    assert_eq!(ran.outcomes(), ["ok"; 3]);
}

#[test]
fn report_gives_the_table_and_percentiles_in_three_formats() {
    let sandbox = Sandbox::new();
    let steps = "[[test.steps]]\nname = 'nap'\nrun = 'sleep 0.05'";
    let ran = sandbox.run(&scenario("true", steps), &["--iterations", "10"]).exits(0);

    let text = report(&sandbox, "text");
    assert!(text.starts_with("clean: ") && text.contains("test / nap"), "{text}");
    assert_eq!(text.lines().filter(|line| line.contains("Z  ok")).count(), 10, "{text}");
    assert!(text.contains("p90") && !text.contains("p99"), "{text}");

    let json = parsed(&report(&sandbox, "json"));
    let percentiles = &json["percentiles"];
    ran.result().as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&json[key], value));
    let nap = percentiles.as_array().unwrap().iter().find(|row| row["step"] == "nap").unwrap();
    assert_eq!((&nap["count"], &nap["p99"]), (&json!(10), &Value::Null));
    assert!(nap["p90"].as_f64().unwrap() >= 0.05, "{nap}");

    let (csv, table) = (report(&sandbox, "csv"), sandbox.read("out/iterations.csv"));
    assert!(table.starts_with("iteration,started_at,outcome,up_s,test_s,down_s,settle_s,total_s"));
    assert!(csv.contains(",test_p90_s,"), "{csv}");
    assert_eq!((csv.lines().count(), table.lines().count()), (11, 11));
    assert!(csv.lines().zip(table.lines()).all(|(long, short)| long.starts_with(short)), "{csv}");
}

#[test]
fn report_refuses_what_it_cannot_read() {
    let sandbox = Sandbox::new();
    sandbox.soakloop(&["report", "."]).exits(2).says("is not a run directory");
    sandbox.run(&scenario("true", ""), &["--iterations", "1"]).exits(0);
    sandbox.write("out/journal.jsonl", sandbox.read("out/journal.jsonl").replacen('\n', "\n?", 1));
    sandbox.soakloop(&["report", "out"]).exits(2).says("line 2 is damaged");
}

#[test]
fn a_killed_run_has_no_verdict_and_still_reports() {
    let sandbox = Sandbox::new();
    let hang = "[ $SOAKLOOP_ITERATION != 3 ] || \
                { echo $$ > hanging; while [ -e hanging ]; do sleep 0.05; done; }";
    let run = sandbox.start(&scenario(hang, ""), &[]);
    sandbox.number("hanging");
    signal(run.pid(), Signal::KILL);
    let ran = run.wait();
    assert_eq!(ran.result()["verdict"], Value::Null);
    assert_eq!(ran.outcomes(), ["ok"; 2]);
    let text = report(&sandbox, "text");
    assert!(text.starts_with("no verdict") && text.contains("in up of iteration 3"), "{text}");
    assert!(sandbox.read("out/junit.xml").contains("was killed"));
}

#[test]
fn an_explicit_slow_limit_is_raised_while_the_phase_runs() {
    let sandbox = Sandbox::new();
    let scenario = scenario(AWAIT_SLOW, "slow = '200ms'\ntimeout = '2m'");
    let ran = sandbox.run(&scenario, &["--iterations", "1", "--on-anomaly", "capture"]);
    let ran = ran.exits(1).finds(&["1 slow up"]).says("iteration 1: up was slow");
    assert_eq!(ran.result()["iterations"][0]["phases"][0]["outcome"], "ok");
}

#[test]
fn a_learned_slow_limit_is_raised_while_the_phase_runs() {
    let sandbox = Sandbox::new();
    let up = format!("[ $SOAKLOOP_ITERATION != 11 ] || {AWAIT_SLOW}");
    let ran = sandbox.run(&scenario(&up, "timeout = '2m'"), &["--iterations", "11"]);
    let ran = ran.exits(1).finds(&["11 slow up"]).says("(clean in the 10 before)");
    assert_eq!(ran.result()["findings"][0]["action"], "capture");
    let lines = iteration_lines(&ran.stderr);
    let learning: Vec<_> = lines.iter().map(|line| line.contains("not yet learned")).collect();
    assert_eq!(learning, [[true; 10].as_slice(), &[false]].concat(), "{}", ran.stderr);
}

#[test]
fn without_a_terminal_an_iteration_is_one_plain_line() {
    let stderr = |iterations| {
        let scenario = scenario("echo chatter", "");
        Sandbox::new().run(&scenario, &["--iterations", iterations]).exits(0).stderr
    };
    let (short, long) = (stderr("2"), stderr("5"));
    assert_eq!(iteration_lines(&long).len(), 5, "{long}");
    assert_eq!(long.lines().count() - short.lines().count(), 3, "{long}");
    assert!(!long.contains(['\u{1b}', '\r']), "{long:?}");
}

#[test]
fn a_closed_stderr_does_not_end_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("soak.toml", scenario("true", ""));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = sandbox.command(&["run", "soak.toml", "--out", "out", "--iterations", "2"]);
    command.stderr(writer);
    assert_eq!(sandbox.finish(command).exits(0).outcomes(), ["ok"; 2]);
}
