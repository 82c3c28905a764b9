//! End-to-end tests of steps.
