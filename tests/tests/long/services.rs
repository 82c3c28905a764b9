//! The fixed agent of the stale volume stays green.

use soakloop_tests::Reference;

#[test]
fn the_fixed_agent_leaves_no_volume_in_fifty_iterations() {
    Reference::new("c-stale-volume").assert_fixed(50);
}

#[test]
fn the_fixed_agent_keeps_the_healthy_workload_for_fifty_iterations() {
    Reference::new("c-stale-volume").variant("healthy-workload.toml").assert_fixed(50);
}
