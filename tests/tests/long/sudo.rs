//! An unprivileged soakloop and a phase that runs as root.

use std::process::Command;

use soakloop_tests::{Ran, Sandbox, binary, process_state};

/// Runs soakloop as `nobody`. The rule that lets that user call sudo exists only in a mount namespace.
fn as_nobody(sandbox: &Sandbox, args: &str) -> Ran {
    let script = format!(
        "mount -t tmpfs -o mode=755 none /etc/sudoers.d
         echo 'nobody ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/test
         chown nobody .
         setpriv --reuid=nobody --regid=nogroup --clear-groups ./soakloop {args}"
    );
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-ec", &script]).current_dir(sandbox.path(""));
    command.env("SOAKLOOP_STATE_DIR", sandbox.path("state"));
    sandbox.finish(command)
}

fn frozen(sudo: bool) -> (Sandbox, Ran) {
    let found = Command::new("sudo").arg("--version").output();
    found.expect("sudo is missing; install it with `apt-get install sudo`");
    let sandbox = Sandbox::new();
    std::fs::copy(binary(), sandbox.path("soakloop")).unwrap();
    let up =
        "sudo sh -c 'echo $$ > pid; exec sleep 600' & until [ -s pid ]; do sleep 0.1; done; exit 1";
    let scenario = format!("sudo = {sudo}\nup = {{ run = {up:?} }}\ndown = {{ run = 'true' }}");
    sandbox.write("soak.toml", scenario);
    let ran = as_nobody(&sandbox, "run soak.toml --out out").exits(1);
    (sandbox, ran)
}

#[test]
fn with_sudo_a_root_process_is_held_and_ended() {
    let (sandbox, ran) = frozen(true);
    assert!(!ran.stderr.contains("could not"), "{}", ran.stderr);
    assert_eq!(process_state(sandbox.number("pid")), Some('T'));
    as_nobody(&sandbox, "stop out").exits(0);
    assert_eq!(process_state(sandbox.number("pid")), None);
}

#[test]
fn without_it_the_process_is_named_and_nothing_hangs() {
    let (sandbox, ran) = frozen(false);
    let pid = sandbox.number("pid");
    ran.says(&format!("(pid {pid})")).says("set `sudo = true`");
    assert_eq!(process_state(pid), Some('S'));
}
