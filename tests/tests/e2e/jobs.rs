//! `--jobs` and `--shard`.

use serde_json::Value;
use soakloop_tests::Sandbox;

fn field(result: &Value, key: &str) -> Vec<u64> {
    let iterations = result["iterations"].as_array().unwrap().iter();
    let mut values: Vec<u64> =
        iterations.map(|iteration| iteration[key].as_u64().unwrap()).collect();
    values.sort_unstable();
    values
}

/// Goes on only when both workers have come this far, which proves that they run side by side.
const MEET: &str =
    "touch here-$SOAKLOOP_WORKER; until [ -e here-1 -a -e here-2 ]; do sleep 0.05; done";

#[test]
fn each_loop_has_its_own_cluster_and_the_one_that_leaks_is_the_one_that_freezes() {
    let sandbox = Sandbox::new();
    let scenario = format!(
        "duration = '1h'\ncluster = {{ embedded = true, nodes = 0 }}\nsettle = {{ quiet = '0s', timeout = '1s' }}\n\
         up = {{ run = 'kubectl create cm one && {{ {MEET}; }}', slow = false }}\n\
         down = {{ run = '[ $SOAKLOOP_WORKER = 2 ] || kubectl delete cm one', slow = false }}\n\
         teardown = {{ run = 'echo $SOAKLOOP_WORKER >> torn-down' }}"
    );
    let ran = sandbox.run(&scenario, &["--jobs", "2"]).exits(1).says("are blocked");
    assert_eq!((ran.findings().len(), &ran.result()["state"]), (1, &"frozen".into()));
    assert_eq!((sandbox.read("torn-down").as_str(), sandbox.states().len()), ("1\n", 1));
    assert!(ran.bundle()["cluster-resources/configmaps/default.json"].contains("\"one\""));
    sandbox.soakloop(&["stop", "out"]).exits(0);
    assert!(sandbox.states().is_empty());
}

#[test]
fn loops_share_the_count_and_the_report() {
    let sandbox = Sandbox::new();
    let scenario = format!(
        "iterations = 9\nsetup = {{ run = 'echo hi' }}\nup = {{ run = '{MEET}' }}\ndown = {{ run = 'true' }}"
    );
    let result = sandbox.run(&scenario, &["--jobs=2"]).exits(0).result();
    assert_eq!(field(&result, "number"), Vec::from_iter(1..=9));
    assert_eq!([0, 8].map(|at| field(&result, "worker")[at]), [1, 2]);
    assert_eq!(sandbox.read("out/workers/2/setup.log"), "hi\n");
}

#[test]
fn loops_that_would_share_something_are_refused_with_the_reason() {
    for (table, reason) in [
        ("cluster = { context = 'kind-soak' }", "cluster main, which is not embedded"),
        ("host = { files = ['.'] }", "the observed [host] files"),
        ("probe = [{ name = 'buckets', run = 'true' }]", "probe buckets"),
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .run(
                &format!("up = {{ run = 'true' }}\ndown = {{ run = 'true' }}\n{table}"),
                &["--jobs=2"],
            )
            .exits(2)
            .says(reason);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn shards_have_seeds_of_their_own_and_merge() {
    let sandbox = Sandbox::new();
    sandbox.write("soak.toml", "iterations = 2\nup = { run = 'echo $SOAKLOOP_SHARD $SOAKLOOP_SEED > said' }\ndown = { run = 'true' }");
    let seed = |shard: &str, out: &str| {
        let result = sandbox
            .soakloop(&["run", "soak.toml", "--seed=7", "--shard", shard, "--out", out])
            .exits(0)
            .result();
        assert_eq!(sandbox.read("said"), format!("{shard} {}\n", result["seed"]));
        result["seed"].clone()
    };
    assert_ne!(seed("1/2", "a"), seed("2/2", "b"));
    assert_eq!(seed("2/2", "c"), seed("2/2", "d"));
    sandbox.soakloop(&["report", "a", "b"]).exits(0).says("clean: soak, 4 iterations");
    sandbox
        .soakloop(&["report", "c", "d"])
        .says("unknown: soak")
        .says("a run of shard 1/2 is missing");
    sandbox.soakloop(&["report", "a", "b", "c"]).says("a run of shard 1/2 is missing");
    sandbox.soakloop(&["report", "a"]).says("clean: soak (only shard 1/2)");
    sandbox.soakloop(&["run", "soak.toml", "--shard=0/2"]).exits(2).says("I from 1 to N");
}
