//! End-to-end tests of embedded.
