//! A folder in which one test runs soakloop.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::{Ran, binary, copy_env, eventually};

/// A scratch folder with a private state folder of its own. Dropping it stops every run made in it.
pub struct Sandbox(tempfile::TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// An empty sandbox.
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("soak").tempdir().expect("a temporary folder"))
    }

    /// A path inside it.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(relative)
    }

    /// Writes a file, executable if it starts with `#!`.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().expect("a file has a folder")).unwrap();
        fs::write(&path, &content).unwrap();
        if content.as_ref().starts_with(b"#!") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        path
    }

    /// Copies the shipped scenarios to `scenarios`, so that a test may change them or write there.
    pub fn copy_scenarios(&self) {
        let mut copy = Command::new("cp");
        copy.arg("-R").arg(crate::repo().join("scenarios")).arg(self.0.path());
        assert!(copy.status().expect("cp starts").success());
    }

    /// Replaces the one place in a file that holds `old`.
    #[track_caller]
    pub fn edit(&self, relative: &str, old: &str, new: &str) {
        let text = self.read(relative);
        assert_eq!(text.matches(old).count(), 1, "{old:?} in {relative}");
        self.write(relative, text.replace(old, new));
    }

    /// Runs a scenario file into `out`, with each of `env` as an `--env`.
    pub fn run_file(&self, file: &str, env: &[&str], flags: &[&str]) -> Ran {
        let mut command = self.command(&[&["run", file, "--out", "out"], flags].concat());
        command.args(env.iter().flat_map(|variable| ["--env", variable]));
        self.finish(command)
    }

    /// Reads a file; empty if there is none.
    pub fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into_owned()
    }

    /// Waits until a phase has written a pid, or another number, to a file.
    pub fn number(&self, relative: &str) -> i32 {
        eventually(&format!("{relative} holds a number"), || {
            self.read(relative).trim().parse().ok()
        })
    }

    /// soakloop with these arguments, in this folder, cut off from the user's own clusters.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.args(args).current_dir(self.0.path()).stdin(Stdio::null());
        command
            .env("SOAKLOOP_STATE_DIR", self.path("state"))
            .env("KUBECONFIG", self.path("no-kubeconfig"));
        for variable in
            ["ARTIFACTS", "GITHUB_STEP_SUMMARY", "GITHUB_ACTIONS", "KUBERNETES_SERVICE_HOST"]
        {
            command.env_remove(variable);
        }
        command
    }

    /// A shell script in the setting of [`Self::command`], with soakloop as `$0`. `wrapper` starts the shell.
    pub fn script(&self, wrapper: &[&str], script: &str) -> Command {
        let mut command = Command::new("env");
        command.args(wrapper).args(["sh", "-c", script]).arg(binary());
        command.current_dir(self.0.path()).stdin(Stdio::null());
        copy_env(&self.command(&[]), &mut command);
        command
    }

    /// Runs soakloop to its end.
    pub fn soakloop(&self, args: &[&str]) -> Ran {
        self.finish(self.command(args))
    }

    /// Asserts that one of the first three lines of `diverge` holds all of `parts`, after three
    /// passing iterations, and that the top line is in the bundle's summary.
    #[track_caller]
    pub fn diverges_at(&self, ran: &Ran, parts: &[&str]) {
        let text = self.soakloop(&["diverge", "out"]).exits(0).says("3 passing iterations").stdout;
        let lines: Vec<&str> = text.lines().filter(|line| line.starts_with("  ")).take(3).collect();
        assert!(lines.iter().any(|line| parts.iter().all(|part| line.contains(part))), "{text}");
        let summary = &ran.bundle()["summary.txt"];
        assert!(summary.contains(lines[0].trim()), "{text}\n{summary}");
    }

    /// Runs a prepared command to its end. Its output goes through pipes, as in a CI job.
    pub fn finish(&self, mut command: Command) -> Ran {
        let output = command.output().expect("soakloop starts");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            out: self.out_of(&command),
        }
    }

    /// Saves `scenario` as `soak.toml` and runs it into `out`.
    pub fn run(&self, scenario: &str, flags: &[&str]) -> Ran {
        self.write("soak.toml", scenario);
        self.soakloop(&[&["run", "soak.toml", "--out", "out"], flags].concat())
    }

    /// Like [`Self::run`], in the background.
    pub fn start(&self, scenario: &str, flags: &[&str]) -> Running {
        self.write("soak.toml", scenario);
        self.spawn(self.command(&[&["run", "soak.toml", "--out", "out"], flags].concat()))
    }

    /// Starts a prepared command in the background.
    pub fn spawn(&self, mut command: Command) -> Running {
        let streams = tempfile::tempdir_in(self.0.path()).unwrap().keep();
        command
            .stdout(File::create(streams.join("stdout")).unwrap())
            .stderr(File::create(streams.join("stderr")).unwrap());
        Running {
            child: command.spawn().expect("soakloop starts"),
            streams,
            out: self.out_of(&command),
        }
    }

    /// Starts a command here that ends when its input closes, as `Child::wait` makes it do.
    pub(crate) fn spawn_until_eof(&self, command: &mut Command, log: &str) -> Child {
        let log = File::create(self.path(log)).unwrap();
        // In a group of its own it gets no Ctrl-C, and stops in good order when the test has ended.
        command.current_dir(self.path("")).process_group(0).stdin(Stdio::piped());
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        child.unwrap_or_else(|error| panic!("{command:?} did not start: {error}"))
    }

    /// The private folders of the runs that still own something.
    pub fn states(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("state"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect()
    }

    /// The private folder of a cluster of the one run that is alive. It holds `kubeconfig`.
    pub fn cluster_dir(&self, name: &str) -> PathBuf {
        eventually("the cluster has a kubeconfig", || {
            Some(self.states().pop()?.join("clusters").join(name))
                .filter(|dir| dir.join("kubeconfig").exists())
        })
    }

    fn out_of(&self, command: &Command) -> PathBuf {
        self.path(
            command.get_args().skip_while(|arg| *arg != "--out").nth(1).unwrap_or("out".as_ref()),
        )
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for state in self.states() {
            let id = state.file_name().unwrap_or_default().to_string_lossy();
            let _ = self.command(&["stop", &id]).output();
        }
    }
}

/// soakloop in the background. Dropping it kills the process.
pub struct Running {
    child: Child,
    streams: PathBuf,
    out: PathBuf,
}

impl Running {
    /// Its pid.
    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    /// What it has written to `stdout` or `stderr` so far.
    pub fn printed(&self, stream: &str) -> String {
        fs::read_to_string(self.streams.join(stream)).unwrap_or_default()
    }

    /// Whether it has exited.
    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for it to exit.
    pub fn wait(mut self) -> Ran {
        let status = eventually("soakloop exits", || self.child.try_wait().unwrap());
        Ran {
            code: status.code(),
            stdout: self.printed("stdout"),
            stderr: self.printed("stderr"),
            out: self.out.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
