//! End-to-end tests of reports.
