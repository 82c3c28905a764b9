//! Runs a scenario from `scenarios/reference`.

use std::path::PathBuf;
use std::process::Command;

use crate::{Ran, Sandbox, copy_env, repo};

/// One reference failure. If it uses podman, it gets a store of its own, emptied on drop.
pub struct Reference {
    /// Where it runs. The run directory is `out`.
    pub sandbox: Sandbox,
    folder: PathBuf,
    file: &'static str,
}

impl Reference {
    /// The scenario in the folder of this name.
    pub fn new(name: &str) -> Self {
        let python = Command::new("python3").arg("--version").output();
        python.expect("python3 is missing; install it with `apt-get install python3`");
        Self {
            sandbox: Sandbox::new(),
            folder: repo().join("scenarios/reference").join(name),
            file: "soak.toml",
        }
    }

    /// Chooses another scenario of its folder.
    pub fn variant(mut self, file: &'static str) -> Self {
        self.file = file;
        self
    }

    /// Runs it with switches such as `WIDEN=1`.
    pub fn run(&self, iterations: usize, switches: &[&str]) -> Ran {
        let mut command = self.sandbox.command(&["run", "--out", "out", "--iterations"]);
        command.arg(iterations.to_string()).arg(self.folder.join(self.file));
        command.args(switches.iter().flat_map(|switch| ["--env", switch]));
        self.finish(command)
    }

    /// Runs soakloop with any arguments, on this scenario's podman store.
    pub fn soakloop(&self, args: &[&str]) -> Ran {
        self.finish(self.sandbox.command(args))
    }

    fn finish(&self, command: Command) -> Ran {
        self.sandbox.finish(self.with_scratch_podman(&command).unwrap_or(command))
    }

    /// Asserts that the fixed twin stays green, with the race's window wide open.
    #[track_caller]
    pub fn assert_fixed(&self, iterations: usize) {
        self.run(iterations, &["FIXED=1", "WIDEN=1"]).stays_green(iterations);
    }

    /// Asserts that a whole hunt finds nothing in the fixed twin.
    #[track_caller]
    pub fn assert_survives_a_hunt(&self) {
        let file = self.folder.join(self.file);
        let flags = ["--iterations=300", "--env=FIXED=1", "--seed=1", "--out", "out"];
        let ran = self.soakloop(&[&["hunt", file.to_str().unwrap()], &flags[..]].concat());
        ran.exits(0).says("covered everything");
    }

    fn with_scratch_podman(&self, inner: &Command) -> Option<Command> {
        let script = self
            .folder
            .join("image.sh")
            .exists()
            .then(|| self.folder.join("../scratch-podman.sh"))?;
        let mut outer = Command::new(script);
        outer.arg(self.sandbox.path("podman")).arg(inner.get_program()).args(inner.get_args());
        outer.current_dir(self.sandbox.path(""));
        copy_env(inner, &mut outer);
        Some(outer)
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        // Containers outlive `soakloop stop`, and their mounts would keep the folder from going.
        let mut remove = Command::new("podman");
        remove.args(["rm", "--all", "--force", "--time=0"]);
        if let Some(mut command) = self.with_scratch_podman(&remove) {
            let _ = command.output();
        }
    }
}
