//! A failure's cause, and the nightly gate that goes by it.

use serde_json::Value;
use soakloop_tests::{Ran, Sandbox};

/// `LOGIN` and `EXPORT` are how often each of two tests fails: in every nth iteration, or never.
const SUITE: &str = r#"
    iterations = 12
    env = { LOGIN = 6, EXPORT = 99 }
    on_anomaly.default = "abort"
    settle.quiet = "0s"
    up.run = "true"
    down.run = "true"
    test.run = '''
    fails() { (( SOAKLOOP_ITERATION % $2 )) || { echo "--- FAIL: $1 (0.$RANDOM s)"; status=1; }; }
    fails TestLogin $LOGIN; fails TestExport $EXPORT
    exit ${status-0}
    '''
"#;

fn night(sandbox: &Sandbox, out: &str, flags: &str) -> Ran {
    sandbox.write("soak.toml", SUITE);
    let words = ["run", "soak.toml", "--out", out].into_iter().chain(flags.split_whitespace());
    sandbox.soakloop(&words.collect::<Vec<_>>())
}

fn column(ran: &Ran, key: &str) -> Vec<Value> {
    ran.result()["findings"].as_array().unwrap().iter().map(|it| it[key].clone()).collect()
}

#[test]
fn a_known_test_does_not_hide_another_and_each_has_its_rate() {
    let sandbox = Sandbox::new();
    night(&sandbox, "a", "--on-anomaly capture").exits(1);
    let same = night(&sandbox, "same", "--known a").exits(0).says("2 known faults");
    assert!(!same.stdout.contains("clean in the 11"), "{}", same.stdout);

    let ran = night(&sandbox, "b", "--known a --env EXPORT=4 --on-anomaly capture").exits(1);
    let causes = ["TestExport", "TestLogin", "TestExport", "TestExport + TestLogin"];
    assert_eq!(column(&ran, "cause"), causes);
    assert_eq!(column(&ran, "known"), [false, true, false, false]);
    assert_eq!(column(&ran, "signature"), ["failed:test"; 4]);
    ran.says("failed:test (TestExport)  4      3 in 12")
        .says("failed:test (TestLogin)   6      2 in 12");
    let compared = sandbox.soakloop(&["compare", "a", "b"]).exits(1).stdout;
    let regressions: Vec<_> = compared.lines().filter(|it| it.ends_with("  regression")).collect();
    assert!(matches!(regressions[..], [one] if one.contains("TestExport")), "{compared}");
}

#[test]
fn a_known_fault_that_has_become_frequent_is_an_anomaly_again() {
    let sandbox = Sandbox::new();
    night(&sandbox, "a", "--on-anomaly capture").exits(1);
    let ran = night(&sandbox, "b", "--known a --env LOGIN=1").exits(1);
    ran.says("it is known at 2 in 12, and has risen to 5 in 5");
}

#[test]
fn a_file_of_known_faults_is_written_kept_and_read() {
    let sandbox = Sandbox::new();
    night(&sandbox, "a", "--on-anomaly capture").exits(1);
    let printed = sandbox.soakloop(&["known", "a"]).exits(0).says("rate = \"2 in 12\"").stdout;
    let reviewed = format!("\u{feff}# ours\n{}", printed.replace("seen in run", "ticket 7,"));
    sandbox.write("known.toml", reviewed.replace('\n', "\r\n"));
    night(&sandbox, "b", "--known known.toml").exits(0).says("known: ticket 7");

    night(&sandbox, "c", "--known known.toml --env EXPORT=4 --on-anomaly capture").exits(1);
    sandbox.soakloop(&["known", "c", "--output", "known.toml"]).exits(0).says("added 1 fault");
    assert!(sandbox.read("known.toml").contains("# ours"));
    night(&sandbox, "d", "--known known.toml --env EXPORT=4").exits(0);

    sandbox.edit("known.toml", "2 in 12", "often");
    night(&sandbox, "e", "--known known.toml").exits(2).says("line 5").says("3 in 60");
}

#[test]
fn junit_files_come_before_the_output_and_count_for_their_own_phase_only() {
    let scenario = r#"
        iterations = 1
        on_anomaly.default = "warn"
        up.run = "true"
        test.run = '''
        echo '<testsuite><testcase name="saves"><failure/></testcase></testsuite>' >"$SOAKLOOP_ARTIFACTS/e2e.xml"
        echo "not ok 1 other"; exit 1
        '''
        [[down.steps]]
        run = "echo 'not ok 1 in a step that passes'"
        [[down.steps]]
        run = 'echo "$(date) error: job $$ is locked"; echo bye; exit 3'
    "#;
    let sandbox = Sandbox::new();
    let ran = sandbox.run(scenario, &[]).exits(0);
    assert_eq!(column(&ran, "cause"), ["saves", "exited with status 3: * error: job * is locked"]);
}

#[test]
fn an_uninstall_folds_into_a_failed_install_only_if_it_found_nothing_to_remove() {
    let run = |error: &str| {
        let scenario =
            format!("iterations = 1\nup.run = 'false'\ndown.run = 'echo {error}; false'");
        Sandbox::new().run(&scenario, &["--on-anomaly", "abort"]).exits(1).result()["findings"]
            .clone()
    };
    let folded = run("release: not found");
    assert_eq!((&folded[0]["folded"][0]["name"], &folded[1]), (&"down".into(), &Value::Null));
    assert_eq!(run("permission denied")[1]["signature"], "failed:down");
}

#[test]
fn a_phase_that_ran_twice_quotes_its_last_attempt() {
    let scenario = r#"
        iterations = 1
        provoke = [{ type = "reinstall" }]
        up.run = "if [ -e ran ]; then echo second; false; else touch ran; echo first; fi"
        down.run = "true"
    "#;
    let sandbox = Sandbox::new();
    let ran = sandbox.run(scenario, &["--on-anomaly", "abort"]).exits(1);
    assert_eq!(column(&ran, "details"), [Value::from(["| second"])]);
}
