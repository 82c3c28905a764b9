//! Real nodes, as root and as an ordinary user.

mod charts;
mod diagnosis;
mod fresh;
mod images;
mod indexed_job;
mod left_alone;
mod lifecycle;
mod provoke;

use soakloop_tests::{Machine, User};

const USERS: [User; 2] = [User::Root, User::Ordinary];
const CLUSTER: &str =
    "cluster = { embedded = true, pods = 'real', images = ['image.tar'], network = false }\n";

/// A scenario of one iteration, in which `script` is the test.
fn testing(script: &str) -> String {
    format!(
        "{CLUSTER}iterations = 1\nsettle.quiet = '0s'\nup.run = 'true'\ndown.run = 'true'\n\
         test = {{ timeout = '5m', run = '''set -ex\n{script}''' }}\n"
    )
}

#[test]
fn pods_on_two_nodes_work_together_and_raise_nothing() {
    for user in USERS {
        let machine = Machine::private(user);
        machine.sandbox.edit("features.toml", "network = false", "network = false, nodes = 2");
        machine.sh("soakloop run features.toml --out out --iterations 3").stays_green(3);
    }
}

#[test]
fn each_older_version_runs_pods() {
    for version in ["1.30", "1.31", "1.32", "1.33"] {
        let machine = Machine::private_with(User::Ordinary, version);
        let script = format!(
            "[ $(kubectl version | grep -c ' v{version}[.]') = 2 ]
            kubectl get nodes | grep ' v{version}[.]'
            kubectl run dns --image reference:1 --restart Never --rm --attach -- \
                nslookup kubernetes.default.svc.cluster.local"
        );
        machine.run(&testing(&script), &format!("--kubernetes {version}")).stays_green(1);
    }
}

#[test]
fn a_memory_limit_kills_as_root_and_that_is_harm() {
    let script = r#"
        kubectl run hog --image reference:1 --restart Never --override-type strategic --overrides \
            '{"spec": {"containers": [{"name": "hog", "resources": {"limits": {"memory": "40Mi"}}}]}}' \
            -- python3 -c 'b"x" * 200_000_000'
        kubectl wait pod/hog --timeout 2m --for 'jsonpath={.status.containerStatuses[0].state.terminated.exitCode}=137'
        kubectl delete pod hog"#;
    let machine = Machine::private(User::Root);
    machine.run(&testing(script), "").exits(0).finds(&["1 harm Pod default/hog"]).says("OOMKilled");
}

#[test]
fn a_user_without_subordinate_ids_is_told_how_to_get_them() {
    let machine = Machine::private(User::Ordinary);
    machine.sandbox.write("ids", "");
    machine.run(&testing("true"), "").exits(2).says("usermod --add-subuids");
}

#[test]
fn reference_a_as_pods_leaves_a_file_on_its_node_and_its_twin_does_not() {
    for user in USERS {
        let machine = Machine::private(user);
        let folder = "scenarios/reference/a-daemonset";
        machine.sh(&format!("cd {folder}; ../pod-image.sh image.tar ../kube.py *.py")).exits(0);
        let run = format!("soakloop run {folder}/pods.toml --out out --iterations 3 --env WIDEN=1");
        machine.sh(&format!("{run} --env FIXED=1")).stays_green(3);
        let ran = machine.sh(&format!("rm -r out; {run}")).exits(1).finds(&[
            "1 failed down",
            "1 leftover DaemonSet runtime-system/pre-install",
            "1 leftover File /opt/runtime-shim",
            r#"1 changed Node node-1 metadata.labels["example.com/done"]"#,
        ]);
        let writers = [1, 3].map(|index| ran.result()["findings"][index]["writer"].clone());
        assert_eq!(writers, ["runtime-operator", "pre-install"]);
    }
}
