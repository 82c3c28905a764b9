//! The second tier: tests that take long or need root.

mod case_book;
mod quiet;
mod reference_a;
mod reference_bde;
mod third_party;
