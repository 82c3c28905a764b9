//! `memory` and `disk`: so many MiB are written again and again.

use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::provoke::keys::number;
use crate::provoke::load::{self, Of};
use crate::provoke::{Effect, Keys, Kind, Parse, Site, Task};
use crate::settings::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fill<const IS_DISK: bool> {
    mib: u32,
}

impl<const IS_DISK: bool> Parse for Fill<IS_DISK> {
    const KEYS: &str = "after mib";

    fn parse(keys: &Keys) -> Result<Self, Problem> {
        number(&keys.raw.mib, 1..=1 << 20, Self::default().mib).map(|mib| Self { mib })
    }
}

impl<const IS_DISK: bool> Kind for Fill<IS_DISK> {
    fn effect(&self) -> Effect<'_> {
        Effect::Task(self)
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

impl<const IS_DISK: bool> Task for Fill<IS_DISK> {
    fn run<'a>(&'a self, site: &'a Site) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async { load::start(if IS_DISK { Of::Disk } else { Of::Memory }, self.mib, site) })
    }
}
