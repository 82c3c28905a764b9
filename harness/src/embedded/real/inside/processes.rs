//! What the first process of a pid namespace does with the others.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};

use crate::embedded::component::{Component, death_mark};

/// Runs a command to its end, with `input` on its standard input.
pub fn run(command: &mut Command, input: &str) -> Result<()> {
    let child = command.stdin(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot start {command:?}"))?;
    child.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes())).transpose()?;
    let status = child.wait()?;
    ensure!(status.success(), "{command:?} failed ({status}) on: {}", input.replace('\n', "; "));
    Ok(())
}

/// Waits until a socket is there, unless one of `components` ends first.
pub fn wait_for(socket: &Path, components: &mut [Component]) -> Result<()> {
    while !socket.exists() {
        components.iter_mut().try_for_each(Component::check_running)?;
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Reaps every process that ends. A component leaves its mark in `dir`, and the rest stay as evidence.
pub fn reap(dir: &Path, components: &[Component]) -> Result<()> {
    loop {
        let ended = match wait(WaitOptions::empty()) {
            Err(Errno::INTR) => continue,
            ended => ended.context("every process has ended")?,
        };
        let pid = ended.map(|(pid, _)| pid);
        if let Some(component) = components.iter().find(|it| Some(it.pid()) == pid) {
            File::create(death_mark(dir, &component.name))?;
        }
    }
}
