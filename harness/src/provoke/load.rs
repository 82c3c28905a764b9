//! The load generator. It is soakloop's own, so that a provocation means the same on every machine.

use std::hint::black_box;
use std::io::{Seek, Write};
use std::time::Instant;

use clap::ValueEnum;

use super::kind::Site;
use crate::keeper::{self, Launch, Output, Role};

/// The hidden subcommand that makes load.
pub const ARGUMENT: &str = "__load";

const MIB: usize = 1 << 20;

/// The folder, in a loop's private one, that disk load is written in.
pub const FOLDER: &str = "load";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Load {
    Cpu,
    Memory,
    Disk,
}

struct Discard;

impl Output for Discard {
    fn write(&mut self, _: &[u8]) {}
}

/// Starts load that ends with the run, and by itself with the phase's timeout. It takes half of
/// what is free at most.
pub fn start(of: Load, mib: u32, site: &Site) -> anyhow::Result<()> {
    let (state, env) = (&site.job.state, &site.job.shell.env);
    let folder = &state.folder(FOLDER)?;
    let free = match of {
        Load::Disk => rustix::fs::statvfs(folder).ok().map(|disk| disk.f_bavail * disk.f_frsize),
        Load::Cpu | Load::Memory => free_memory(),
    };
    let mib = u64::from(mib).min(free.unwrap_or(1 << 30) / 2 / MIB as u64).max(1);
    let argv = vec![
        keeper::own_binary()?.to_string_lossy().into_owned(),
        ARGUMENT.into(),
        format!("{of:?}").to_lowercase(),
        mib.to_string(),
        site.limit.as_secs().max(1).to_string(),
    ];
    keeper::spawn(Launch { argv, role: Role::Load, folder, env, state, sudo: false }, Discard)
        .map(drop)
}

#[cfg(not(target_os = "linux"))]
fn free_memory() -> Option<u64> {
    None
}

#[cfg(target_os = "linux")]
fn free_memory() -> Option<u64> {
    let available = <procfs::Meminfo as procfs::Current>::current().ok()?.mem_available?;
    // A container's own limit is what its processes are killed at.
    let number = |file| std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
    let limit = number("/sys/fs/cgroup/memory.max").zip(number("/sys/fs/cgroup/memory.current"));
    Some(limit.map_or(u64::MAX, |(most, used)| most.saturating_sub(used)).min(available))
}

/// The body of the hidden subcommand.
pub fn serve(of: Load, mib: usize, seconds: u64) -> std::io::Result<()> {
    let began = Instant::now();
    let mut memory = vec![0_u8; if of == Load::Memory { mib * MIB } else { MIB }];
    // The file has no name, so a kill leaves nothing behind.
    let mut file = (of == Load::Disk).then(|| tempfile::tempfile_in(".")).transpose()?;
    for round in (0..=u8::MAX).cycle().take_while(|_| began.elapsed().as_secs() < seconds) {
        black_box(&mut memory).fill(round);
        if let Some(file) = &mut file {
            (0..mib).try_for_each(|_| file.write_all(&memory))?;
            file.sync_data()?;
            file.rewind()?;
        }
    }
    Ok(())
}
