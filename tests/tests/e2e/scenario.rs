//! End-to-end tests of scenario.
