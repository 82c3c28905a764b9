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

/// These two need the flawed code to win its race three times, which a loaded machine can spoil.
#[test]
fn diverge_names_the_machine_that_was_made_again() {
    let case = Reference::new("b-recreated-child");
    let ran =
        case.run(5, &["WIDEN_FROM=4"]).exits(1).finds(&["4 leftover Machine default/workers-1"]);
    case.sandbox.diverges_at(
        &ran,
        &["down", "new", "Machine default/workers-1 created by pool-controller, again"],
    );
}

#[test]
fn diverge_names_the_child_with_the_wrong_uid() {
    let case = Reference::new("e-stuck-finalizer");
    let ran = case.run(5, &["WIDEN_FROM=4"]).exits(1);
    let ran = ran.finds(&["4 timeout down", "4 stuck Machine default/workers-0"]);
    case.sandbox.diverges_at(
        &ran,
        &["test", "Machine default/workers-0 created with the wrong uid", "by mover"],
    );
}
