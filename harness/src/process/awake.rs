//! Time limits that leave out the time for which soakloop itself was suspended.
//!
//! Meanwhile it starts no step and takes no output, so that time says nothing about the software.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// How often a thread shows that the process is running.
const BEAT: Duration = Duration::from_millis(100);

/// A longer pause between two beats was a suspension.
const LONGEST_PAUSE: Duration = Duration::from_millis(300);

/// The latest beat, and the sum of all suspensions before it. Absent until [`start`].
static BEATS: Mutex<Option<(Instant, Duration)>> = Mutex::new(None);

/// Begins to notice suspensions.
pub fn start() -> std::io::Result<()> {
    *BEATS.lock() = Some((Instant::now(), Duration::ZERO));
    let beat = || {
        loop {
            std::thread::sleep(BEAT);
            suspended();
        }
    };
    std::thread::Builder::new().name("awake".into()).spawn(beat).map(drop)
}

/// Each call is a beat, because any thread may be the first to run after a suspension.
fn suspended() -> Duration {
    let Some((latest, sum)) = &mut *BEATS.lock() else { return Duration::ZERO };
    let now = Instant::now();
    let pause = now - std::mem::replace(latest, now);
    if pause > LONGEST_PAUSE {
        *sum += pause;
    }
    *sum
}

#[derive(Clone, Copy)]
pub struct Stopwatch {
    pub began: Instant,
    suspended_before: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { suspended_before: suspended(), began: Instant::now() }
    }

    /// Resolves when soakloop has been awake for `time` since the start.
    pub async fn reaches(self, time: Duration) {
        while let awake = self.began.elapsed().saturating_sub(suspended() - self.suspended_before)
            && awake < time
        {
            sleep(time - awake).await;
        }
    }
}

/// The result of `work`, unless it takes longer than `limit`.
pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let stopwatch = Stopwatch::start();
    tokio::select! {
        biased;
        value = work => Some(value),
        () = stopwatch.reaches(limit) => None,
    }
}
