//! Real nodes, as whoever runs the tests. The second tier has more, as root and as an ordinary user.

use soakloop_tests::Machine;

#[test]
fn what_pods_need_of_a_cluster_works_and_raises_nothing() {
    let machine = Machine::shared();
    let ran = machine.sh("soakloop run features.toml --out out --iterations 1");
    assert_eq!(ran.stays_green(1).result()["caveats"], serde_json::json!([]));
}

#[test]
fn what_an_installer_leaves_on_its_node_is_found_there() {
    let machine = Machine::shared();
    let ran = machine.sh("soakloop run installer.toml --out out").exits(1);
    Machine::assert_installer_was_caught(&ran);
}

#[test]
fn a_missing_program_is_named_with_its_package_before_anything_starts() {
    let machine = Machine::shared();
    let run = "PATH=/nowhere $(command -v soakloop) run features.toml --out out";
    machine.sh(run).exits(2).says("containerd").says("sudo apt-get install containerd");
    assert!(machine.sandbox.states().is_empty());
}
