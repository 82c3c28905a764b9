//! `cpu`: busy loops compete for the cores.

use std::time::Duration;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::provoke::load;
use crate::provoke::{Effect, Keys, Kind, Parse, Site, Task};
use crate::settings::Problem;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cpu {
    count: u32,
}

impl Parse for Cpu {
    const KEYS: &str = "after count";

    fn parse(keys: &Keys) -> Result<Self, Problem> {
        Ok(Self { count: keys.count_or(Self::default().count)?.min(8 * cores()) })
    }
}

impl Kind for Cpu {
    fn effect(&self) -> Effect<'_> {
        Effect::Task(self)
    }

    fn allowance(&self, _: Duration, timeout: Duration) -> Duration {
        timeout
    }
}

impl Default for Cpu {
    fn default() -> Self {
        Self { count: 2 * cores() }
    }
}

impl Task for Cpu {
    fn run<'a>(&'a self, site: &'a Site) -> BoxFuture<'a, anyhow::Result<()>> {
        Box::pin(async {
            // Linux shares the CPU between sessions first, so each loop gets a keeper of its own.
            (0..self.count).try_for_each(|_| load::start(load::Of::Cpu, 1, site))
        })
    }
}

fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}
