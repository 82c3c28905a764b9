//! How a run asks the process that keeps its cluster for something, and hears how it went.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::folder;
use crate::private_file::write_private;
use crate::process::{awake, remove_tree};

const ORDER: &str = "order.json";
const ANSWER: &str = "answer.json";

/// Restarting real nodes takes seconds on an idle machine; this allows for a very busy one.
const LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Order {
    SaveBaseline,
    /// Real nodes are restarted with their saved files only if `nodes` is set.
    PutBack {
        nodes: bool,
    },
}

/// Returns when the cluster in `dir` has carried it out.
pub async fn give(dir: &Path, order: Order) -> Result<()> {
    let plane = folder::keeping_process(dir)?;
    remove_tree(&dir.join(ANSWER))?;
    write_private(&dir.join(ORDER), &serde_json::to_string(&order)?)?;
    plane.signal(Signal::USR2)?;
    let answer = async {
        loop {
            match fs::read(dir.join(ANSWER)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                read => {
                    return serde_json::from_slice::<Result<(), String>>(&read?)?
                        .map_err(|why| anyhow!(why));
                }
            }
            ensure!(plane.is_alive(), "its control plane has ended");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    awake::within(LIMIT, answer).await.context("its control plane does not answer")?
}

pub fn take(dir: &Path) -> Result<Order> {
    Ok(serde_json::from_slice(&fs::read(dir.join(ORDER))?)?)
}

pub fn answer(dir: &Path, outcome: Result<()>) -> Result<()> {
    write_private(
        &dir.join(ANSWER),
        &serde_json::to_string(&outcome.map_err(|why| format!("{why:#}")))?,
    )
}
