//! Scenario files, `check`, `init`, and the flags that stand in for a file or beat it.

use soakloop_tests::Sandbox;

/// Phases that leave a trace if they run at all.
const PHASES: &str = "[setup]\nrun = 'touch ran'\n[up]\nrun = 'touch ran'\n[down]\nrun = 'true'\n";

#[test]
fn a_bad_scenario_exits_2_before_anything_runs() {
    for (mistake, place, fix) in [
        ("iteratons = 3", "soak.toml:1:1", "did you mean `iterations`?"),
        ("duration = 30", "soak.toml:1:12", "\"30s\""),
        ("name = 'open", "soak.toml:1:", "expected `'`"),
        ("[on_anomaly]\ndefault = 'frezee'", "soak.toml:2:11", "did you mean `freeze`?"),
        ("[teardown]\ndelete = 'app.yaml'", "soak.toml:2:10", "add a [cluster]"),
    ] {
        let sandbox = Sandbox::new();
        let ran = sandbox.run(&format!("{mistake}\n{PHASES}"), &[]).exits(2).says(place).says(fix);
        assert_eq!(ran.stdout, "");
        assert_eq!(ran.stderr.matches("error:").count(), 1, "{}", ran.stderr);
        assert!(!sandbox.path("ran").exists() && !ran.out.exists(), "{mistake}");
        assert_eq!(sandbox.soakloop(&["check", "soak.toml"]).exits(2).stderr, ran.stderr);
    }
}

#[test]
fn bad_flags_and_paths_exit_2_before_anything_runs() {
    let sandbox = Sandbox::new();
    sandbox.run(PHASES, &["--duration", "30"]).exits(2).says("\"30s\"");
    sandbox.run(PHASES, &["--env", "NAME"]).exits(2).says("NAME=VALUE");
    sandbox.run(PHASES, &["--kubeconfig", "nowhere"]).exits(2).says("--kubeconfig nowhere");
    sandbox.soakloop(&["run", "nowhere.toml"]).exits(2).says("nowhere.toml does not exist");
    sandbox.soakloop(&["run", "."]).exits(2).says("is a folder");
    sandbox.soakloop(&["run", "--helm", "./nowhere", "--embedded"]).exits(2).says("does not exist");
    assert!(!sandbox.path("ran").exists() && !sandbox.path("out").exists());
}

#[test]
fn check_describes_and_warns_but_runs_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("smoke.sh", "#!/bin/sh\nkubectl get pods\n");
    sandbox.write("soak.toml", format!("[test]\nrun = './smoke.sh'\n{PHASES}"));
    let ran = sandbox.soakloop(&["check", "soak.toml"]).exits(0);
    assert!(ran.stdout.starts_with("soak: 10 iterations\n"), "{}", ran.stdout);
    assert!(ran.stdout.contains("run ./smoke.sh"), "{}", ran.stdout);
    assert!(ran.stderr.contains("soak.toml:2: `./smoke.sh` calls kubectl"), "{}", ran.stderr);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn every_shipped_scenario_passes_check_without_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.copy_scenarios();
    sandbox.write("scenarios/reference/a-daemonset/image.tar", "");
    sandbox.write("scenarios/races/image.tar", "");
    let files = walkdir::WalkDir::new(sandbox.path("scenarios")).into_iter().map(Result::unwrap);
    let paths = files.map(|file| file.path().display().to_string());
    let scenarios: Vec<String> = paths.filter(|path| path.ends_with(".toml")).collect();
    assert!(!scenarios.is_empty());
    for scenario in scenarios {
        assert_eq!(sandbox.soakloop(&["check", &scenario]).exits(0).stderr, "");
    }
}

#[test]
fn what_init_writes_runs_as_it_is() {
    let sandbox = Sandbox::new();
    sandbox.soakloop(&["init", "my demo"]).exits(0).says("my demo/soakloop.toml");
    let ran = sandbox.soakloop(&["run", "my demo/soakloop.toml", "--out", "out"]);
    assert_eq!(ran.exits(0).finds(&[]).outcomes(), ["ok"; 3]);
}

#[test]
fn init_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("soakloop.toml", "mine");
    sandbox.soakloop(&["init"]).exits(2).says("exists already");
    assert_eq!(sandbox.read("soakloop.toml"), "mine");
}

#[test]
fn commands_loop_ten_times_without_a_file() {
    let sandbox = Sandbox::new();
    let [up, test, down] = ["u", "t", "d"].map(|mark| format!("printf \"%s\" '{mark}' >> trace"));
    let phases = ["--up", &up, "--test", &test, "--down", &down];
    let ran = sandbox.soakloop(&[&["run", "--no-cluster", "--out", "out"], &phases[..]].concat());
    assert_eq!(ran.exits(0).outcomes(), ["ok"; 10]);
    assert_eq!(sandbox.read("trace"), "utd".repeat(10));
}

#[test]
fn flags_beat_the_file() {
    let scenario = r#"
        iterations = 50
        env = { KEPT = "file", REPLACED = "file" }
        cluster.context = "nowhere"
        on_anomaly.default = "abort"
        up.run = 'echo "$KEPT $REPLACED" >> trace; false'
        down.run = "true"
    "#;
    let flags = "--iterations 2 --env REPLACED=a=b --on-anomaly capture --no-cluster";
    let sandbox = Sandbox::new();
    let ran = sandbox.run(scenario, &flags.split(' ').collect::<Vec<_>>());
    ran.exits(1).finds(&["1 failed up", "2 failed up"]);
    assert_eq!(sandbox.read("trace"), "file a=b\n".repeat(2));
}

#[test]
fn commands_get_their_variables_in_the_folder_of_a_scenario_from_windows() {
    let scenario = r#"
        iterations = 2
        env = { TEXT = "two  $words", NUMBER = 3 }
        up.run = '''
          test -d "$SOAKLOOP_ARTIFACTS"
          echo "$SOAKLOOP_ITERATION $SOAKLOOP_PHASE $TEXT $NUMBER" >> trace
        '''
        down.run = ["./note.sh", "$TEXT; as it is"]
    "#;
    let sandbox = Sandbox::new();
    sandbox.write("sub/soak.toml", format!("\u{feff}{}", scenario.replace('\n', "\r\n")));
    sandbox.write("sub/note.sh", "#!/bin/sh\necho \"$SOAKLOOP_PHASE $1\" >> trace\n");
    sandbox.soakloop(&["run", "sub/soak.toml", "--out", "out"]).exits(0);
    let expected = [1, 2].map(|n| format!("{n} up two  $words 3\ndown $TEXT; as it is\n"));
    assert_eq!(sandbox.read("sub/trace"), expected.concat());
}
