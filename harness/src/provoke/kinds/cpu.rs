//! `cpu`: busy loops compete for the cores.

use super::prelude::*;
use crate::provoke::load;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cpu {
    count: u32,
}

impl Kind for Cpu {
    const KEYS: &str = "on after count";

    fn parse(keys: &Keys) -> Checked<Self> {
        Ok(Self { count: keys.count_or(Self::default().count)?.min(8 * cores()) })
    }

    fn effect(&self) -> Effect<'_> {
        Effect::task(move |site| async move {
            site.acted(format!("started {} busy processes", self.count));
            // Linux shares the CPU between sessions first, so each loop gets a keeper of its own.
            (0..self.count).try_for_each(|_| load::start(load::Load::Cpu, 1, &site))
        })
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

fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}
