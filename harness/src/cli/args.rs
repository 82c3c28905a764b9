//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand};
use soakloop_reports::model::Action;

use crate::drivers::CLUSTER_ARGUMENT;
use crate::embedded::real;
use crate::provoke::{load, proxy};
use crate::settings::Overrides;
use crate::settings::Pods;
use crate::settings::embedded::parse_version;
use crate::settings::values::{parse_duration, parse_env};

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
    /// Loop a scenario, a pair of commands or a Helm chart
    #[command(after_help = EXIT_CODES)]
    Run(Box<RunArgs>),
    /// Provoke a scenario until it fails, and write the fewest provocations that do it to repro.toml
    #[command(after_help = EXIT_CODES)]
    Hunt(Box<HuntArgs>),
    /// Write an example scenario that runs as it is
    Init {
        /// Where to write it
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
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
#[command(group = ArgGroup::new("what").required(true))]
pub struct RunArgs {
    /// The scenario's TOML file
    #[arg(group = "what")]
    pub scenario: Option<PathBuf>,
    /// Run this many loops side by side, each with embedded clusters of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: u16,
    /// What to do about the findings that freeze by default
    #[arg(long, value_name = "ACTION", value_parser = action())]
    pub on_anomaly: Option<Action>,
    /// Loop until the failure rate is lower than this run's at 95%, or until a failure
    #[arg(long, value_name = "RUN", conflicts_with = "known")]
    pub prove_fixed: Option<PathBuf>,
    #[command(flatten)]
    pub common: LoopArgs,

    /// The command that installs
    #[arg(
        long,
        value_name = "CMD",
        group = "what",
        requires = "down",
        help_heading = "Without a scenario"
    )]
    pub up: Option<String>,
    /// The command that tests
    #[arg(long, value_name = "CMD", conflicts_with_all = ["scenario", "helm"], help_heading = "Without a scenario")]
    pub test: Option<String>,
    /// The command that uninstalls
    #[arg(long, value_name = "CMD", conflicts_with_all = ["scenario", "helm"], help_heading = "Without a scenario")]
    pub down: Option<String>,
    #[command(flatten)]
    pub chart: ChartArgs,
}

#[derive(Args)]
pub struct HuntArgs {
    /// The scenario's TOML file
    pub scenario: PathBuf,
    /// How often to try the final provocations, for the rate at which they reproduce
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub trials: u64,
    #[command(flatten)]
    pub common: LoopArgs,
}

/// The flags that rule out an embedded cluster.
const NOT_EMBEDDED: [&str; 3] = ["kubeconfig", "context", "no_cluster"];

/// The flags of both `run` and `hunt`.
#[derive(Args)]
pub struct LoopArgs {
    /// Stop after this many iterations [default: 10, or 200 for a hunt, unless there is a duration]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub iterations: Option<u64>,
    /// Start no iteration after this long, such as 8h or "1h 30m"
    #[arg(long, value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// The run directory, new or empty [default: a new folder under $ARTIFACTS or soakloop-runs]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Decides the provocations; commands get it as SOAKLOOP_SEED [default: a random one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Be shard I of N: derive a seed of its own from --seed, and do all of --iterations
    #[arg(long, value_name = "I/N", value_parser = parse_shard)]
    pub shard: Option<(u32, u32)>,
    /// Set a variable for every command; may be repeated
    #[arg(long, value_name = "K=V", value_parser = parse_env)]
    pub env: Vec<(String, String)>,
    /// Let the faults of this run, or of this file from `soakloop known`, pass as warnings; may be repeated
    #[arg(long, value_name = "RUN_OR_FILE")]
    pub known: Vec<PathBuf>,
    /// The disk space for all bundles, past which repeats are left out [default: 1024]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    pub bundle_budget_mib: Option<u32>,
    /// Leave Secret values and credentials in the run directory
    #[arg(long)]
    pub no_redact: bool,

    /// Use the cluster in this kubeconfig
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    pub kubeconfig: Option<PathBuf>,
    /// Use the cluster of this context
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub context: Option<String>,
    /// Start a local control plane, and use that
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"], help_heading = "Cluster")]
    pub embedded: bool,
    /// Whether the embedded nodes run their pods [default: simulated]
    #[arg(long, value_name = "KIND", conflicts_with_all = NOT_EMBEDDED, help_heading = "Cluster")]
    pub pods: Option<Pods>,
    /// Give real nodes this archive, or this image of Docker or podman; may be repeated
    #[arg(long, conflicts_with_all = NOT_EMBEDDED, help_heading = "Cluster")]
    pub image: Vec<String>,
    /// The embedded cluster's minor version, from 1.30 to 1.34 [default: 1.34]
    #[arg(long, value_name = "VERSION", value_parser = parse_version, conflicts_with_all = NOT_EMBEDDED, help_heading = "Cluster")]
    pub kubernetes: Option<&'static str>,
    /// Observe no cluster
    #[arg(long, conflicts_with_all = ["kubeconfig", "context", "embedded"], help_heading = "Cluster")]
    pub no_cluster: bool,
}

#[derive(Args)]
#[command(next_help_heading = "A Helm chart")]
pub struct ChartArgs {
    /// Install, test and uninstall this chart
    #[arg(long, value_name = "CHART", group = "what", conflicts_with = "no_cluster")]
    pub helm: Option<String>,
    /// The release's name [default: from the chart's]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["scenario", "up"])]
    pub release: Option<String>,
    /// The release's namespace [default: the context's]
    #[arg(long, short, value_name = "NAME", conflicts_with_all = ["scenario", "up"])]
    pub namespace: Option<String>,
    /// A values file; may be repeated
    #[arg(long, short = 'f', value_name = "FILE", conflicts_with_all = ["scenario", "up"])]
    pub values: Vec<PathBuf>,
    /// A value for the chart; may be repeated
    #[arg(long, value_name = "K=V", conflicts_with_all = ["scenario", "up"])]
    pub set: Vec<String>,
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

impl LoopArgs {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            iterations: self.iterations,
            duration: self.duration,
            env: self.env.clone(),
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            embedded: self.embedded,
            pods: self.pods,
            images: self.image.clone(),
            kubernetes: self.kubernetes,
            no_cluster: self.no_cluster,
            no_redact: self.no_redact,
            bundle_budget_mib: self.bundle_budget_mib,
            ..Overrides::default()
        }
    }
}

fn action() -> impl TypedValueParser<Value = Action> {
    PossibleValuesParser::new(Action::ALL.map(Action::name)).try_map(|word| {
        Action::ALL.into_iter().find(|action| action.name() == word).ok_or("unknown action")
    })
}

fn parse_shard(text: &str) -> Result<(u32, u32), &'static str> {
    let numbers =
        text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or("write I/N with I from 1 to N, as in 2/4")
}
