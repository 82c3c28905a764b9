//! `kill -9` at any moment.

#[test]
fn two_hundred_kills_lose_nothing_and_leave_nothing() {
    // Most of the time is spent waiting, so four clusters take a quarter each.
    let quarters = [0, 1000, 2000, 3000]
        .map(|seed| std::thread::spawn(move || soakloop_tests::survives_kills(seed, 50)));
    let last_events = quarters.map(|quarter| quarter.join().unwrap()).concat();
    // After `found` come the lock or a capture, and after `frozen` the capture of a freeze.
    for event in ["phase_started", "phase_ended", "found", "frozen", "resumed"] {
        let kills = last_events.iter().filter(|last| *last == event).count();
        println!("{kills} kills after {event}");
        assert!(kills > 0, "{last_events:?}");
    }
}
