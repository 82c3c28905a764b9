//! Whichever request or file read of a leaking run fails, the run is not clean.

use soakloop_tests::{fail_file_reads, fail_requests};

#[test]
fn no_failed_request_at_all_hides_a_leak() {
    assert!(fail_requests(2, 1) > 200);
}

#[test]
fn no_failed_file_read_at_all_hides_a_leak() {
    assert!(fail_file_reads(2, 1) > 200);
}
