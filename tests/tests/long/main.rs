//! The second tier: tests that take long or need root.

mod addons;
mod ansible;
mod bundle;
mod case_book;
mod diagnosis;
mod fleet;
mod host;
mod hunt;
mod kills;
mod proof;
mod quiet;
mod races;
mod real_pods;
mod reference_a;
mod reference_bde;
mod services;
mod ship;
mod sudo;
mod third_party;
