//! The clients that have been killed or have had a watch expired, until they watch again.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::provoke::{Call, LONGEST};

/// One that has sent nothing for this long is not coming back. One that stands for election keeps asking.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Clients {
    /// By party and resource, the oldest version that can be watched from.
    oldest: Mutex<HashMap<(String, String), u64>>,
    awaited: Mutex<Vec<Awaited>>,
}

struct Awaited {
    party: String,
    /// Absent if any watch will do.
    resource: Option<String>,
    since: Instant,
    heard: Instant,
}

impl Clients {
    pub fn forget(&self) {
        self.oldest.lock().clear();
        self.awaited.lock().clear();
    }

    pub fn killed(&self, party: String) {
        self.expect(party, None);
    }

    /// The versions before `oldest` are gone for this watch's client, as after a compaction.
    pub fn expire(&self, watch: &Call, oldest: Option<u64>) {
        self.oldest.lock().extend(oldest.map(|it| ((watch.party(), watch.resource.clone()), it)));
        self.expect(watch.party(), Some(watch.resource.clone()));
    }

    fn expect(&self, party: String, resource: Option<String>) {
        let now = Instant::now();
        self.awaited.lock().push(Awaited { party, resource, since: now, heard: now });
    }

    /// The version that a watch asks for and the oldest that there is, if that is later.
    pub fn too_old(&self, call: &Call) -> Option<(u64, u64)> {
        let version = call.version.filter(|version| call.verb == "watch" && *version > 0)?;
        let oldest = *self.oldest.lock().get(&(call.party(), call.resource.clone()))?;
        (version < oldest).then_some((version, oldest))
    }

    pub fn heard(&self, call: &Call) {
        let mut awaited = self.awaited.lock();
        let own = awaited.iter_mut().filter(|it| it.party == call.party());
        own.for_each(|it| it.heard = Instant::now());
    }

    pub fn watches(&self, call: &Call) {
        self.awaited.lock().retain(|it| {
            it.party != call.party() || it.resource.as_ref().is_some_and(|it| *it != call.resource)
        });
    }

    pub fn is_any_awaited(&self) -> bool {
        let mut awaited = self.awaited.lock();
        awaited.retain(|it| it.heard.elapsed() < LONGEST_SILENCE && it.since.elapsed() < LONGEST);
        !awaited.is_empty()
    }
}
