//! The flags that say how to loop.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use soakloop_reports::model::Action;

use super::subject_args::{SUBJECT_FLAGS, SubjectArgs};
use crate::settings::embedded::parse_version;
use crate::settings::values::{parse_duration, parse_env};
use crate::settings::{Overrides, Pods, Selection};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true))]
pub struct RunArgs {
    /// The scenario's TOML file
    #[arg(group = "what", conflicts_with_all = SUBJECT_FLAGS)]
    pub scenario: Option<PathBuf>,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct InitArgs {
    /// Where to write it
    #[arg(default_value = ".")]
    pub dir: PathBuf,
    #[command(flatten)]
    pub flags: RunFlags,
}

#[derive(Args)]
pub struct RunFlags {
    /// What to do about the findings that freeze by default
    #[arg(long, value_name = "ACTION", value_parser = action())]
    pub on_anomaly: Option<Action>,
    /// Loop until the failure rate is lower than this run's at 95%, or until a failure
    #[arg(long, value_name = "RUN", conflicts_with = "known")]
    pub prove_fixed: Option<PathBuf>,
    #[command(flatten)]
    pub common: LoopArgs,
    #[command(flatten)]
    pub subject: SubjectArgs,
}

#[derive(Args)]
pub struct HuntArgs {
    /// The scenario's TOML file
    pub scenario: PathBuf,
    /// How often to try the final provocations, for the rate at which they reproduce
    #[arg(long, value_name = "N", default_value_t = 5)]
    pub trials: u64,
    /// Go on after the first fault, and write a reproduction for each distinct one
    #[arg(long)]
    pub keep_going: bool,
    /// Skip the candidates that this earlier hunt has been through
    #[arg(long = "continue", value_name = "RUN")]
    pub continue_from: Option<PathBuf>,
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
    /// Run this many loops side by side, each with embedded clusters of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub jobs: u16,
    /// Decides the provocations; commands get it as SOAKLOOP_SEED [default: a random one]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Be shard I of N: derive a seed of its own from --seed, take its share of the variants or of a hunt's candidates, and do all of --iterations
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
    /// The limit for each phase [default: 30m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// How long to wait after the uninstall for everything to go [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub settle: Option<Duration>,
    /// Accept the findings that match a rule, such as 'kind = "Secret", name = "web-*"'; may be repeated
    #[arg(long, value_name = "RULE")]
    pub allow: Vec<String>,
    /// Accept what Helm keeps on purpose: crds/, and objects with the keep policy
    #[arg(long)]
    pub allow_kept: bool,
    /// Make a variant of each values file, and loop them in turn
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub each_values: Vec<PathBuf>,
    /// Take only this variant; may be repeated [default: all, or the first for a hunt]
    #[arg(long, value_name = "NAME")]
    pub variant: Vec<String>,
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
    /// Put the embedded cluster back to its baseline whenever an iteration left anything
    #[arg(long, conflicts_with_all = NOT_EMBEDDED, help_heading = "Cluster")]
    pub fresh: bool,
    /// Observe no cluster
    #[arg(long, conflicts_with_all = ["kubeconfig", "context", "embedded"], help_heading = "Cluster")]
    pub no_cluster: bool,
}

impl RunFlags {
    pub fn overrides(&self) -> Overrides {
        let mut overrides = Overrides { on_anomaly: self.on_anomaly, ..self.common.overrides() };
        overrides.selection.shard = self.common.shard;
        overrides
    }

    /// Those that no scenario can hold, as arguments.
    pub fn of_the_run_alone(&self) -> Vec<(&'static str, PathBuf)> {
        let common = &self.common;
        let single = [
            ("--out", common.out.clone()),
            ("--seed", common.seed.map(|seed| seed.to_string().into())),
            ("--jobs", (common.jobs > 1).then(|| common.jobs.to_string().into())),
            ("--shard", common.shard.map(|(index, count)| format!("{index}/{count}").into())),
            ("--prove-fixed", self.prove_fixed.clone()),
        ];
        let given = single.into_iter().filter_map(|(flag, value)| Some((flag, value?)));
        let known = common.known.iter().map(|path| ("--known", path.clone()));
        given
            .chain(known)
            .chain(common.variant.iter().map(|name| ("--variant", name.into())))
            .collect()
    }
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
            timeout: self.timeout,
            settle: self.settle,
            allow: self
                .allow
                .iter()
                .cloned()
                .chain(self.allow_kept.then(|| "kept = true".into()))
                .collect(),
            fresh: self.fresh,
            each_values: self.each_values.clone(),
            selection: Selection { names: self.variant.clone(), ..Selection::default() },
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
