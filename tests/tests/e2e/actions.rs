//! End-to-end tests of actions.
