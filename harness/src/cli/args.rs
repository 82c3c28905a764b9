//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand};

use super::loop_args::{HuntArgs, InitArgs, RunArgs};
use crate::drivers::CLUSTER_ARGUMENT;
use crate::embedded::real;
use crate::provoke::{load, proxy};
use crate::settings::values::parse_duration;

pub const EXIT_CODES: &str = "Exit codes of run: 0 clean, 1 anomaly, 2 bad arguments or scenario, 3 unknown, 130 interrupted";

/// Installs, tests and uninstalls something again and again, and catches the iteration that goes
/// wrong with the evidence still in place.
#[derive(Parser)]
#[command(name = "soakloop", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Loop a scenario, a pair of commands, a Helm chart or manifests
    #[command(after_help = EXIT_CODES)]
    Run(Box<RunArgs>),
    /// Provoke a scenario until it fails, and write the fewest provocations that do it to repro.toml
    #[command(after_help = EXIT_CODES)]
    Hunt(Box<HuntArgs>),
    /// Write the scenario that the flags of `run` mean, or with none an example that runs as it is
    Init(Box<InitArgs>),
    /// Validate a scenario and say what it would do
    Check {
        /// The scenario's TOML file
        scenario: PathBuf,
    },
    /// Write a support bundle of a cluster and this machine now. Nothing is changed
    Capture(super::capture::CaptureArgs),
    /// Print a run's iterations, percentiles and findings, in one of nine formats
    Report(super::report::ReportArgs),
    /// Say what changed between two runs, and exit 1 on a regression
    Compare(super::report::CompareArgs),
    /// Print a run's faults as a file for --known, with a rate and a reason each
    Known {
        /// The run directory
        run: PathBuf,
        /// Add those that this file lacks to it, and keep what it has
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Print an object's recorded life, across incarnations, with its events
    History {
        /// The run directory, or a bundle
        #[arg(value_name = "RUN_OR_BUNDLE")]
        run: PathBuf,
        /// The object. KIND may be a plural or a short name, as for kubectl
        #[arg(value_name = "KIND/[NAMESPACE/]NAME")]
        object: String,
    },
    /// Serve a bundle to kubectl, read-only, as it was at the capture or earlier
    Serve(ServeArgs),
    /// Print where a failing iteration first departs from the passing ones
    Diverge {
        /// The run directory
        run: PathBuf,
        /// The iteration [default: the last with an anomaly, or else the last with findings]
        #[arg(long, value_name = "N")]
        iteration: Option<u64>,
        /// Take the passing iterations from this run
        #[arg(long, value_name = "RUN")]
        against: Option<PathBuf>,
    },
    /// List the runs that are running, frozen or still own processes
    Status,
    /// Lift a freeze's lock and let its held processes continue
    #[command(group = ArgGroup::new("what").required(true).multiple(true))]
    Thaw {
        /// The run directory, or the id that `status` shows
        #[arg(group = "what", conflicts_with_all = ["context", "kubeconfig"])]
        run: Option<PathBuf>,
        /// Lift the lock on this context, whichever run set it
        #[arg(long, group = "what", value_name = "NAME")]
        context: Option<String>,
        /// The kubeconfig that has the context
        #[arg(long, group = "what", value_name = "FILE")]
        kubeconfig: Option<PathBuf>,
    },
    /// Go on with a run that was frozen or killed, from the same baseline
    #[command(after_help = EXIT_CODES)]
    Resume(ResumeArgs),
    /// Lift the lock and end everything that a run still owns, running no phase
    Stop {
        /// The run directory, or the id that `status` shows
        run: PathBuf,
    },
    /// Print the completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man,
    /// Print the JSON Schema of scenarios
    Schema,
    #[command(name = crate::pages::ARGUMENT, hide = true)]
    Pages { dir: PathBuf },
    #[command(name = CLUSTER_ARGUMENT, hide = true)]
    Cluster { dir: PathBuf },
    #[command(name = real::ARGUMENT, hide = true)]
    Node {
        part: real::Part,
        #[arg(default_value_t = 0)]
        number: u8,
    },
    #[command(name = proxy::ARGUMENT, hide = true)]
    Proxy { dir: PathBuf },
    #[command(name = load::ARGUMENT, hide = true)]
    Load { of: load::Load, mib: usize, seconds: u64 },
}

#[derive(Args)]
pub struct ResumeArgs {
    /// The run directory, or the id that `status` shows
    pub run: PathBuf,
    /// A new count for the whole run
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub iterations: Option<u64>,
    /// A new duration for the whole run
    #[arg(long, value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Wait this long for controllers that a lock made back off [default: as long as it lasted, up to 1000s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub wait: Option<Duration>,
}

#[derive(Args)]
pub struct ServeArgs {
    /// A bundle from soakloop or troubleshoot: a .tar.gz file, or the folder it unpacks to
    pub bundle: PathBuf,
    /// Where to write the kubeconfig. It appears when the server is ready
    #[arg(long, value_name = "FILE")]
    pub write_kubeconfig: PathBuf,
    /// Show this moment: the start of a phase, a time as `history` prints it (UTC), or RFC 3339
    #[arg(long, value_name = "TIME")]
    pub at: Option<String>,
    /// The cluster to show [default: the scenario's first]
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The port on 127.0.0.1 [default: a free one]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
}
