//! The fixed twins of the failures about pools, owners and finalizers stay green, race after race.

use soakloop_tests::Reference;

#[test]
fn a_pool_controller_that_looks_again_is_clean_fifty_times() {
    Reference::new("b-recreated-child").assert_fixed(50);
}

#[test]
fn a_controller_that_starts_over_after_a_conflict_is_clean_fifty_times() {
    Reference::new("d-vanishing-owner").assert_fixed(50);
}

#[test]
fn a_mover_that_waits_for_the_old_pool_is_clean_fifty_times() {
    Reference::new("e-stuck-finalizer").assert_fixed(50);
}
