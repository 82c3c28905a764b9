//! `kill -9` at any moment.

#[test]
fn two_hundred_kills_lose_nothing_and_leave_nothing() {
    let last_events = soakloop_tests::survives_kills(200);
    // After `found` come the lock or a capture, and after `frozen` the capture of a freeze.
    for event in ["phase_started", "phase_ended", "found", "frozen", "resumed"] {
        let kills = last_events.iter().filter(|last| *last == event).count();
        println!("{kills} kills after {event}");
        assert!(kills > 0, "{last_events:?}");
    }
}
