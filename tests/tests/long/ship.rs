//! `cargo install` gives a binary that works away from the checkout. Both tests build what is committed.

use std::process::Command;

use soakloop_tests::{Sandbox, binary, repo};

/// Runs a script that installs into `root`, and tries the result. Debug builds share the dependencies' artefacts.
fn install(script: &str) {
    let sandbox = Sandbox::new();
    let script = format!(
        "{script}
         rm -rf checkout
         root/bin/soakloop init demo
         root/bin/soakloop run demo/soakloop.toml --iterations 1 --out out"
    );
    let mut command = Command::new("bash");
    command.args(["-ec", &script]).current_dir(sandbox.path("")).env("REPO", repo());
    command
        .env("CARGO_TARGET_DIR", binary().with_file_name("installs"))
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
    command.env("SOAKLOOP_STATE_DIR", sandbox.path("state"));
    assert_eq!(sandbox.finish(command).exits(0).outcomes(), ["ok"]);
    assert!(sandbox.read("out/report.html").contains("clean"));
}

#[test]
fn from_a_git_url() {
    install(r#"cargo install --debug --locked --root root --git "file://$REPO" soakloop"#);
}

#[test]
fn from_the_packages() {
    install(
        r#"git clone -q "$REPO" checkout
           (cd checkout && cargo package --locked --no-verify --workspace --exclude soakloop-tests --target-dir ../packed)
           for crate in packed/package/*.crate; do tar -xzf "$crate"; done
           reports=$(echo "$PWD"/soakloop-reports-*)
           cargo install --debug --locked --root root --path soakloop-[0-9]* --config "patch.crates-io.soakloop-reports.path='$reports'""#,
    );
}
