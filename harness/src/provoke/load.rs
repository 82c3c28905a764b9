//! CPU, memory and disk load: by stress-ng where it is installed, and otherwise by soakloop itself.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hint::black_box;
use std::io::{Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::keeper::{self, Launch, Output, Role, StateDir};
use crate::scenario::{Act, Provocation};

/// The hidden subcommand that makes load.
pub const ARGUMENT: &str = "__load";

const MIB: usize = 1 << 20;

struct Discard;

impl Output for Discard {
    fn write(&mut self, _: &[u8]) {}
}

/// Starts load that ends with the run, and by itself after `limit`. Its keepers have the role `Load`.
///
/// Linux shares the CPU between sessions first, so each CPU worker gets a keeper of its own.
pub fn start(
    provocation: &Provocation,
    limit: Duration,
    state: &StateDir,
    env: &BTreeMap<String, OsString>,
) -> anyhow::Result<()> {
    let folder = state.folder("load")?;
    let mib =
        u64::from(provocation.mib).min(room(provocation.act, &folder) / 2 / MIB as u64).max(1);
    let seconds = limit.as_secs().max(1);
    let path = env.get("PATH").cloned().or_else(|| std::env::var_os("PATH")).unwrap_or_default();
    let line = match provocation.act {
        _ if std::env::split_paths(&path).all(|dir| !dir.join("stress-ng").is_file()) => None,
        Act::Memory => Some(format!("--vm 1 --vm-keep --vm-bytes {mib}M")),
        Act::Disk => Some(format!("--hdd 1 --hdd-opts fsync --hdd-bytes {mib}M")),
        _ => Some("--cpu 1".to_owned()),
    };
    let words = |line: String| line.split(' ').map(String::from).collect::<Vec<_>>();
    let argv = match line {
        Some(line) => words(format!("stress-ng {line} --timeout {seconds}s")),
        None => [
            vec![keeper::own_binary()?.to_string_lossy().into_owned()],
            words(format!("{ARGUMENT} {} {mib} {seconds}", provocation.act.name())),
        ]
        .concat(),
    };
    for _ in 0..if provocation.act == Act::Cpu { provocation.count } else { 1 } {
        let launch = Launch {
            argv: argv.clone(),
            role: Role::Load,
            folder: &folder,
            env,
            state,
            sudo: false,
        };
        keeper::spawn(launch, Discard)?;
    }
    Ok(())
}

/// The bytes that are free. Load takes half of them at most.
fn room(act: Act, folder: &Path) -> u64 {
    let known = match act {
        Act::Disk => rustix::fs::statvfs(folder).ok().map(|disk| disk.f_bavail * disk.f_frsize),
        _ => free_memory(),
    };
    known.unwrap_or(1 << 30)
}

fn free_memory() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kib: u64 = text.split_once("MemAvailable:")?.1.split_whitespace().next()?.parse().ok()?;
    // A container's own limit is what its processes are killed at.
    let number = |file| std::fs::read_to_string(file).ok()?.trim().parse::<u64>().ok();
    let limit = number("/sys/fs/cgroup/memory.max").zip(number("/sys/fs/cgroup/memory.current"));
    Some(limit.map_or(u64::MAX, |(most, used)| most.saturating_sub(used)).min(kib << 10))
}

/// The body of the hidden subcommand.
pub fn serve(of: &str, mib: usize, seconds: u64) -> std::io::Result<()> {
    let began = Instant::now();
    let mut memory = vec![0_u8; if of == "memory" { mib * MIB } else { MIB }];
    // The file has no name, so a kill leaves nothing behind.
    let mut file = (of == "disk").then(|| tempfile::tempfile_in(".")).transpose()?;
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
