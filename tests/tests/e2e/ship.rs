//! What comes with the binary, and the files of earlier releases.

use std::path::{Path, PathBuf};
use std::process::Command;

use soakloop_tests::{Sandbox, eventually, kubectl, read_with, repo};

#[test]
fn the_schema_takes_every_example_and_not_a_misspelt_key() {
    let sandbox = Sandbox::new();
    sandbox.soakloop(&["init"]).exits(0);
    assert!(sandbox.read("soakloop.toml").starts_with("#:schema ./soakloop.schema.json\n"));
    assert_eq!(sandbox.soakloop(&["schema"]).stdout, sandbox.read("soakloop.schema.json"));
    let bad = sandbox
        .write("bad.toml", "up = { run = 'a', timout = '1s' }\ndown = { run = 'b', timeout = 90 }");
    let mut files =
        vec![sandbox.path("soakloop.schema.json"), sandbox.path("soakloop.toml"), bad.clone()];
    let examples = walkdir::WalkDir::new(repo().join("scenarios")).into_iter().flatten();
    files.extend(
        examples
            .map(|entry| entry.into_path())
            .filter(|path| path.extension() == Some("toml".as_ref())),
    );
    let errors = read_with("schema.py", &Vec::from_iter(files.iter().map(PathBuf::as_path)));
    assert!(files.len() > 30 && errors.as_object().unwrap().len() == 1, "{errors:#}");
    assert_eq!(errors[bad.to_str().unwrap()].as_array().unwrap().len(), 2);
}

#[test]
fn bash_completes_and_groff_sets_the_manual() {
    let sandbox = Sandbox::new();
    sandbox.write("completions", sandbox.soakloop(&["completions", "bash"]).exits(0).stdout);
    sandbox.write("soakloop.1", sandbox.soakloop(&["man"]).exits(0).stdout);
    let script = "source completions; COMP_WORDS=(soakloop run --pro) COMP_CWORD=2; _soakloop soakloop --pro run; echo $COMPREPLY
                  command -v groff > /dev/null || echo 'groff is missing; install it with `apt-get install groff-base`'
                  groff -man -ww -Tutf8 -P-cbou soakloop.1";
    let mut command = Command::new("bash");
    command.args(["-c", script]).current_dir(sandbox.path(""));
    let ran = sandbox.finish(command).exits(0).says("SOAKLOOP RESUME").says("EXIT STATUS");
    assert!(
        ran.stdout.starts_with("--prove-fixed\n") && !ran.stdout.contains("__"),
        "{}",
        ran.stdout
    );
    assert_eq!(ran.stderr, "");
}

/// The fixture was written by a release, and must never be edited.
#[test]
fn a_run_and_a_bundle_of_format_one_open_whole() {
    let (sandbox, run) = (Sandbox::new(), repo().join("tests/fixtures/format-1"));
    let bundle = run.join("bundles/iteration-3.tar.gz");
    let [run, bundle] = [&run, &bundle].map(|path| path.to_str().unwrap());
    for format in ["text", "junit", "markdown", "html", "trace", "json", "prometheus"] {
        sandbox.soakloop(&["report", run, "--format", format]).exits(0).says("leak");
    }
    let now: serde_json::Value =
        serde_json::from_str(&sandbox.soakloop(&["report", run, "--format=json"]).stdout).unwrap();
    let then: serde_json::Value =
        serde_json::from_slice(&std::fs::read(Path::new(run).join("result.json")).unwrap())
            .unwrap();
    then.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&now[key], value, "{key}"));
    sandbox.soakloop(&["diverge", run]).exits(0).says("ConfigMap default/leak");
    for source in [run, bundle] {
        sandbox
            .soakloop(&["history", source, "cm/default/leak"])
            .exits(0)
            .says("created by kubectl");
    }
    let _server =
        sandbox.spawn(sandbox.command(&["serve", bundle, "--write-kubeconfig", "config"]));
    eventually("it serves", || sandbox.path("config").exists().then_some(()));
    kubectl(&sandbox.path("config"), &["get", "configmaps"]).exits(0).says("leak");
}

#[test]
fn a_newer_run_and_a_newer_bundle_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("run/journal.jsonl", "{\"format\": 2}\n");
    for command in ["report", "diverge", "resume"] {
        sandbox.soakloop(&[command, "run"]).exits(2).says("Upgrade soakloop");
    }
    let mut unpack = Command::new("tar");
    unpack.arg("-xzf").arg(repo().join("tests/fixtures/format-1/bundles/iteration-3.tar.gz"));
    assert!(unpack.current_dir(sandbox.path("")).status().unwrap().success());
    sandbox.edit("iteration-3/manifest.json", "\"format\": 1", "\"format\": 2");
    for command in [
        &["serve", "iteration-3", "--write-kubeconfig=config"],
        &["history", "iteration-3", "cm/leak"],
    ] {
        sandbox.soakloop(command).exits(2).says("this soakloop reads up to 1");
    }
}
