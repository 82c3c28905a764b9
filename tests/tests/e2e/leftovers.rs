//! End-to-end tests of leftovers.
