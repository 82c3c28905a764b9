//! What went wrong, and what is done about it.

use serde::{Deserialize, Serialize};

use super::keywords::keywords;
use super::text::variant_mark;
use super::{Evidence, Id, Moment, Phase, Writer};

keywords! {
    /// The ways in which an iteration can go wrong, in the order in which reports list them.
    FindingType {
        /// A phase exited non-zero, or a service died.
        Failed = "failed",
        /// A phase hit its timeout.
        Timeout = "timeout",
        /// A phase has run for longer than its limit.
        Slow = "slow",
        /// A line matched a log rule.
        Log = "log",
        /// New since the baseline and still there.
        Leftover = "leftover",
        /// Its deletion began and did not finish.
        Stuck = "stuck",
        /// Was there before and is different now.
        Changed = "changed",
        /// Was there before and is gone, or replaced.
        Lost = "lost",
        /// An owner reference was dropped, dangles or has the wrong uid.
        Owner = "owner",
        /// Created during teardown, though gone in time.
        Race = "race",
        /// Rewritten without end.
        Churn = "churn",
        /// Crashes, or damage to bystanders, that ended back at the baseline.
        Harm = "harm",
        /// The world after `test` is not that of the reference iterations.
        Differs = "differs",
        /// A gauge climbs over the iterations.
        Growth = "growth",
        /// A phase's duration climbs over the iterations.
        Drift = "drift",
        /// Something could not be read.
        Blind = "blind",
    }
}

impl FindingType {
    /// Whether it is raised when it begins and not again, so that counting it gives no rate.
    pub fn is_raised_once(self) -> bool {
        matches!(self, Self::Growth | Self::Drift | Self::Blind)
    }

    /// Whether it comes of comparing the world after `settle` with the baseline.
    pub fn is_about_the_end_state(self) -> bool {
        matches!(self, Self::Leftover | Self::Stuck | Self::Changed | Self::Lost)
    }

    /// Whether it is a warning unless the scenario names an action for it.
    pub fn warns_by_default(self) -> bool {
        match self {
            Self::Owner | Self::Race | Self::Churn | Self::Harm | Self::Differs => true,
            Self::Growth | Self::Drift => true,
            Self::Failed | Self::Timeout | Self::Slow | Self::Log | Self::Blind => false,
            Self::Leftover | Self::Stuck | Self::Changed | Self::Lost => false,
        }
    }
}

/// The response to a finding, from the mildest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Report it and go on.
    Warn,
    /// Write a bundle and go on.
    Capture,
    /// Write a bundle, clean up and exit.
    Abort,
    /// Hold everything, write a bundle and exit.
    Freeze,
}

impl Action {
    /// Every action.
    pub const ALL: [Self; 4] = [Self::Freeze, Self::Abort, Self::Capture, Self::Warn];

    /// The name used in scenarios and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Warn => "warn",
            Self::Capture => "capture",
            Self::Abort => "abort",
            Self::Freeze => "freeze",
        }
    }
}

/// Something that is only wrong because of the finding it is folded into.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consequence {
    /// How it is wrong.
    #[serde(rename = "type")]
    pub type_: FindingType,
    /// What is wrong.
    #[serde(flatten)]
    pub id: Id,
    /// Its incarnation.
    pub uid: Option<String>,
}

/// What stands between the parts of a cause, when several tests failed together.
pub const BETWEEN_CAUSES: &str = " + ";

/// The rule for what Helm keeps on purpose, which `--allow-kept` adds.
pub const ALLOW_KEPT: &str = "[[allow]]\nkept = true";

/// What rates are counted by, and what runs are compared by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fault<'a> {
    /// The signature of its findings.
    pub signature: &'a str,
    /// One part of their cause.
    pub cause: Option<&'a str>,
    /// The variant that they were found in.
    pub variant: Option<&'a str>,
}

impl Fault<'_> {
    /// A fault that has no cause, as in earlier releases, stands for any. So does one with no variant.
    pub fn is_like(self, other: Fault<'_>) -> bool {
        let agree = |a: Option<&str>, b: Option<&str>| a.zip(b).is_none_or(|(a, b)| a == b);
        self.signature == other.signature
            && agree(self.cause, other.cause)
            && agree(self.variant, other.variant)
    }
}

impl std::fmt::Display for Fault<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.signature)?;
        self.cause.map_or(Ok(()), |cause| write!(f, " ({cause})"))?;
        f.write_str(&variant_mark(self.variant))
    }
}

/// One root cause. Serialised as it stands into `result.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// What sort of fault it is.
    #[serde(rename = "type")]
    pub type_: FindingType,
    /// What was done about it.
    pub action: Action,
    /// Whether `--known` has made a warning of it.
    #[serde(default)]
    pub known: bool,
    /// The iteration; absent before the first and after the last.
    pub iteration: Option<u64>,
    /// The variant of that iteration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    /// The later iteration in which it was raised, if it is about an object that came back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_in: Option<u64>,
    /// The phase in which it was raised.
    pub phase: Phase,
    /// The step that was running, in a phase that has several.
    pub step: Option<String>,
    /// The source of the resource at fault. This and the next five are absent for a phase's fault.
    pub source: Option<String>,
    /// The resource's API group.
    pub group: Option<String>,
    /// The resource's kind.
    pub kind: Option<String>,
    /// The resource's namespace.
    pub namespace: Option<String>,
    /// The resource's name.
    pub name: Option<String>,
    /// The resource's incarnation.
    pub uid: Option<String>,
    /// The path of the field at fault.
    pub field: Option<String>,
    /// Who made the change, where there is evidence.
    pub writer: Option<String>,
    /// How the writer is known.
    #[serde(default)]
    pub evidence: Option<Evidence>,
    /// What happened, in one line that does not repeat the subject.
    pub message: String,
    /// Further lines: a diff, a chain of causes, the end of a log.
    #[serde(default)]
    pub details: Vec<String>,
    /// The provocations that acted in its iteration, among the requests around them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub story: Vec<Moment>,
    /// Equal for the same fault across iterations, runs and releases.
    pub signature: String,
    /// The signatures of the other objects that Helm keeps, where it stands for several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// What tells failures of one signature apart, such as the name of the failing test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Whether it is the work of a writer that has nothing to do with the iteration.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_neighbour: bool,
    /// The phase that failed or timed out while it waited for this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_up: Option<Phase>,
    /// For a failure, the allowed or reported leftovers that its iteration began with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub began_with: Vec<Consequence>,
    /// Its consequences.
    pub folded: Vec<Consequence>,
    /// TOML that, pasted into the scenario, accepts this finding.
    pub allow: Option<String>,
    /// Whether the run has no scenario file, so that the rule has to be passed as a flag.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_by_flag: bool,
}

impl Finding {
    /// A finding with no subject yet. The runner fills in the action and the iteration.
    pub fn new(type_: FindingType, phase: Phase, message: String) -> Self {
        Self {
            type_,
            action: Action::Warn,
            known: false,
            iteration: None,
            variant: None,
            seen_in: None,
            phase,
            step: None,
            source: None,
            group: None,
            kind: None,
            namespace: None,
            name: None,
            uid: None,
            field: None,
            writer: None,
            evidence: None,
            message,
            details: Vec::new(),
            story: Vec::new(),
            signature: String::new(),
            also: Vec::new(),
            cause: None,
            by_neighbour: false,
            held_up: None,
            began_with: Vec::new(),
            folded: Vec::new(),
            allow: None,
            allow_by_flag: false,
        }
    }

    /// Makes `id` the subject.
    pub fn about(mut self, id: &Id) -> Self {
        self.source = Some(id.source.to_string());
        self.group = Some(id.group.to_string());
        self.kind = Some(id.kind.to_string());
        self.namespace = id.namespace.as_deref().map(str::to_owned);
        self.name = Some(id.name.to_string());
        self
    }

    /// Names the writer, if one is known.
    pub fn set_writer(&mut self, writer: Option<Writer>) {
        (self.writer, self.evidence) = writer.map(|writer| (writer.name, writer.evidence)).unzip();
    }

    /// The resource that it is about, if it is about one.
    pub fn id(&self) -> Option<Id> {
        Some(Id::new(
            self.source.as_deref()?,
            self.group.as_deref()?,
            self.kind.as_deref()?,
            self.namespace.as_deref(),
            self.name.as_deref()?,
        ))
    }

    /// The resource that it is about, and those that are folded into it.
    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.id().into_iter().chain(self.folded.iter().map(|folded| folded.id.clone()))
    }

    /// The iteration that was under way when it was raised.
    pub fn raised_in(&self) -> Option<u64> {
        self.seen_in.or(self.iteration)
    }

    /// Its signature with each part of its cause.
    pub fn faults(&self) -> impl Iterator<Item = Fault<'_>> {
        let parts = self.cause.iter().flat_map(|cause| cause.split(BETWEEN_CAUSES)).map(Some);
        let causes = parts.chain(self.cause.is_none().then_some(None));
        let variant = self.variant.as_deref();
        causes.map(move |cause| Fault { signature: &self.signature, cause, variant })
    }

    /// Whether it says that a phase failed or timed out.
    pub fn ended_its_phase(&self) -> bool {
        matches!(self.type_, FindingType::Failed | FindingType::Timeout) && self.source.is_none()
    }

    /// Where reports list it among those of its iteration: by type, but what held up a phase follows that phase's fault.
    pub fn rank(&self) -> (FindingType, FindingType) {
        (self.held_up.map_or(self.type_, |_| FindingType::Timeout), self.type_)
    }

    /// What it is about, in words: `DaemonSet system/agent`, `down`, `up step helm`.
    pub fn subject(&self) -> String {
        if let Some(id) = self.id() {
            return id.to_string();
        }
        match (&self.source, self.group.as_deref(), &self.kind, &self.step) {
            (_, None | Some(""), Some(kind), _) => format!("kind {kind}"),
            (_, Some(group), Some(kind), _) => format!("kind {kind}.{group}"),
            (_, Some(group), None, _) => format!("API group {group}"),
            (Some(source), ..) => source.clone(),
            (.., Some(step)) => format!("{} step {step}", self.phase),
            _ => self.phase.to_string(),
        }
    }

    /// Whether it makes the verdict `anomaly`.
    pub fn is_anomaly(&self) -> bool {
        self.type_ != FindingType::Blind && self.action != Action::Warn
    }

    /// Whether it leaves the verdict as it is.
    pub fn is_warning(&self) -> bool {
        self.type_ != FindingType::Blind && self.action == Action::Warn
    }

    /// Whether it is an anomaly, or would be but for `--known`.
    pub fn is_failure(&self) -> bool {
        self.is_anomaly() || self.known
    }
}
