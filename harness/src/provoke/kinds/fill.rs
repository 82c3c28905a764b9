//! `memory` and `disk`: so many MiB are written again and again.

use super::prelude::*;
use crate::provoke::load::{self, Load};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fill<const IS_DISK: bool> {
    mib: u32,
}

impl<const IS_DISK: bool> Kind for Fill<IS_DISK> {
    const KEYS: &str = "on after mib";

    fn parse(keys: &Keys) -> Checked<Self> {
        Ok(in_range(&keys.raw.mib, "this", 1..=1 << 20)?
            .map_or_else(Self::default, |mib| Self { mib }))
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            let what = if IS_DISK { "disk" } else { "memory" };
            site.acted(format!("began to fill {} MiB of {what}", self.mib));
            load::start(if IS_DISK { Load::Disk } else { Load::Memory }, self.mib, &site)
        })
    }

    fn allowance(&self, _: Duration, timeout: Duration) -> Duration {
        timeout
    }
}

impl<const IS_DISK: bool> Default for Fill<IS_DISK> {
    fn default() -> Self {
        Self { mib: 256 }
    }
}
