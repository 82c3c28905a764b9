//! A healthy cluster gives no finding.

use soakloop_tests::{Sandbox, repo};

#[test]
fn a_hundred_iterations_beside_a_cron_job_and_a_leader_lease_are_clean() {
    let scenario = repo().join("scenarios/busy-cluster.toml");
    let sandbox = Sandbox::new();
    let ran = sandbox.soakloop(&[
        "run",
        scenario.to_str().unwrap(),
        "--out",
        "out",
        "--iterations",
        "100",
    ]);
    ran.stays_green(100);
}
