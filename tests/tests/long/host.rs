//! The cases on the host, over many iterations.

use soakloop_tests::{Host, Isolation};

#[test]
fn the_fixed_twins_stay_green() {
    Host::assert_twins_are_green(50);
}

#[test]
fn twenty_random_names_have_one_signature() {
    let host = Host::new(Isolation::Podman);
    let ran = host.case("20-random-network", 20, &[]).exits(1);
    let ran = ran.says("20 in 20: 100% (83% to 100%)");
    assert_eq!(ran.findings().len(), 20);
    assert_eq!(Host::signatures(&ran), ["leftover:podman/Network/suite-*"]);
}
