//! Other people's programs that read what soakloop writes, driven by the scripts in `tests/readers`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::{binary, repo};

/// Runs one of the scripts, and returns the JSON that it prints.
#[track_caller]
pub fn read_with(script: &str, arguments: &[&Path]) -> Value {
    let mut command = Command::new(python());
    command.arg("-B").arg(repo().join("tests/readers").join(script)).args(arguments);
    serde_json::from_slice(&succeed(&mut command)).expect("the reader prints JSON")
}

/// A Python with the readers, which the first test to need it installs beside the binary.
fn python() -> PathBuf {
    let folder = binary().with_file_name("readers");
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let (wanted, installed) = (repo().join("tests/readers/requirements.txt"), folder.join("done"));
    if fs::read(&installed).ok() != fs::read(&wanted).ok() {
        succeed(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&folder));
        succeed(Command::new(folder.join("bin/pip")).args(["install", "-qr"]).arg(&wanted));
        fs::copy(wanted, installed).unwrap();
    }
    folder.join("bin/python")
}

#[track_caller]
fn succeed(command: &mut Command) -> Vec<u8> {
    let output = command.output();
    let output =
        output.expect("python3 is missing; install it with `apt-get install python3-venv`");
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
