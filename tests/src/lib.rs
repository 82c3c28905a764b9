//! Helpers for the end-to-end tests, which drive the built `soakloop` binary as a user would.

mod case_book;
mod chart;
mod cluster;
mod each_failure;
mod faulty_proxy;
mod host;
mod journal;
mod kills;
mod machine;
mod node;
mod ran;
mod readers;
mod reference;
mod sandbox;
mod soak_host;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub use case_book::Case;
pub use chart::{config_map, widgets};
pub use cluster::{Cluster, kubectl, tool};
pub use each_failure::{fail_file_reads, fail_requests};
pub use faulty_proxy::FaultyProxy;
pub use host::{Host, Isolation};
pub use kills::survives_kills;
pub use machine::{Machine, User};
pub use node::Node;
pub use ran::{Ran, read_bundle};
pub use readers::read_with;
pub use reference::Reference;
pub use sandbox::{Running, Sandbox};
pub use soak_host::{SoakHost, SoakHosts};

/// Every value of `report --format`.
pub const FORMATS: [&str; 9] =
    ["text", "json", "csv", "junit", "markdown", "html", "hdr", "prometheus", "trace"];

/// The root of the checkout.
pub fn repo() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests lies in the checkout").to_owned()
}

/// The binary under test, which `tests/run` builds beside the tests.
pub fn binary() -> PathBuf {
    let test = std::env::current_exe().expect("the test has a path");
    let binary =
        test.ancestors().nth(2).expect("the test lies in target/PROFILE/deps").join("soakloop");
    assert!(binary.exists(), "{} is missing; run the tests with `tests/run`", binary.display());
    binary
}

/// Waits until `check` gives a value. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(began.elapsed() < Duration::from_secs(180), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A number that depends on `what` alone.
fn random(what: impl Hash, below: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    hasher.finish() % below
}

/// Gives `to` the changes that `from` makes to the environment.
pub fn copy_env(from: &Command, to: &mut Command) {
    for (name, value) in from.get_envs() {
        match value {
            Some(value) => to.env(name, value),
            None => to.env_remove(name),
        };
    }
}

/// The state letter of a process, such as `S` or `T`; nothing if it is gone or a zombie.
pub fn process_state(pid: i32) -> Option<char> {
    let output = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output();
    let output = output.expect("ps is missing; install it with `apt-get install procps`");
    String::from_utf8_lossy(&output.stdout).trim().chars().next().filter(|state| *state != 'Z')
}

/// Signals a process that the test started.
pub fn signal(pid: i32, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(pid).expect("a pid is positive");
    rustix::process::kill_process(pid, signal).expect("the process is still there");
}
