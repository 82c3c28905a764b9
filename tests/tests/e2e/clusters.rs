//! End-to-end tests of clusters.
