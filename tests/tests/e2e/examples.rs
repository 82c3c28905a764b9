//! The Indexed Job in `ci-examples/`, against a real API server and job controller.

use std::process::Command;

use serde_json::Value;
use soakloop_tests::{Cluster, Sandbox, binary, eventually, repo};

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// It stands for the example's scenario, which would start one more control plane for each shard.
const SCENARIO: &str =
    "iterations = 1\nup.run = 'echo $SOAKLOOP_SHARD >seen'\ndown.run = 'true'\nsettle.quiet = '0s'";

/// Runs a pod's command on this machine, with the sandbox in place of its volumes.
fn run_container(sandbox: &Sandbox, pod: &Value) {
    let container = &pod["spec"]["containers"][0];
    let words = container["command"].as_array().unwrap();
    let words: Vec<_> = words.iter().map(|word| word.as_str().unwrap()).collect();
    assert_eq!(words[..2], ["tini", "--"], "only a container needs this init");
    let mut command = Command::new(words[2]);
    command.args(&words[3..]).current_dir(sandbox.path(""));

    let path = format!("{}:/usr/bin:/bin", binary().parent().unwrap().display());
    command.env_clear().env("PATH", path).env("SOAKLOOP_STATE_DIR", sandbox.path("state"));
    for variable in container["env"].as_array().unwrap() {
        let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some(field) => &pod["metadata"]["labels"][field.split('\'').nth(1).unwrap()],
            None => &variable["value"],
        };
        let value = value.as_str().unwrap().trim_start_matches('/');
        command.env(variable["name"].as_str().unwrap(), value);
    }
    sandbox.finish(command).exits(0);
}

#[test]
fn the_indexed_job_gives_each_pod_its_shard() {
    let cluster = Cluster::start();
    let get = |what: &str| -> Value {
        serde_json::from_str(&cluster.kubectl(&["get", what, "-o=json"]).exits(0).stdout).unwrap()
    };
    let strictest = "pod-security.kubernetes.io/enforce=restricted";
    cluster.kubectl(&["label", "namespace", "default", strictest]).exits(0);
    let file = repo().join("ci-examples/indexed-job.yaml");
    cluster.kubectl(&["apply", "--validate=strict", "-f", file.to_str().unwrap()]).exits(0);

    let job = get("job/soak");
    let shards = job["spec"]["completions"].as_u64().unwrap();
    let mut pods = eventually("each index has a pod", || {
        let pods = get("pods")["items"].as_array().unwrap().clone();
        (pods.len() as u64 >= shards).then_some(pods)
    });
    assert_eq!(pods.len() as u64, shards);
    pods.sort_by_key(|pod| pod["metadata"]["labels"][INDEX].to_string());

    let sandbox = Sandbox::new();
    let example = get("configmap/soak-scenario");
    sandbox.write("example.toml", example["data"]["soak.toml"].as_str().unwrap());
    sandbox.soakloop(&["check", "example.toml"]).exits(0);

    sandbox.write("scenario/soak.toml", SCENARIO);
    let uid = job["metadata"]["uid"].as_str().unwrap();
    for (shard, pod) in (1..).zip(&pods) {
        run_container(&sandbox, pod);
        assert_eq!(sandbox.read("scenario/seen"), format!("{shard}/{shards}\n"));
        assert!(sandbox.path(format!("results/{uid}/shard-{shard}/result.json")).exists());
    }
}
