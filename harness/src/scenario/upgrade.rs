//! `[upgrade]`: a second path through an iteration, which begins with an older version.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use soakloop_reports::model::Phase;

use crate::settings::{Checked, Context, Key, Slow, Spanned, Table};
use crate::steps::{HelmVerb, PhaseSpec, Phases, RawPhase, Step, Work};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RawUpgrade {
    /// Installs the old version.
    from: Spanned<Table<RawPhase>>,
    /// Upgrades it. Without this, the steps of [up] do, with helm upgrade for helm install.
    to: Key<Table<RawPhase>>,
    /// Goes back to the old version, after the test.
    rollback: Key<Table<RawPhase>>,
}

#[derive(Clone, Debug)]
pub struct Upgrade {
    pub from: PhaseSpec,
    pub to: Option<PhaseSpec>,
    pub rollback: Option<PhaseSpec>,
}

impl Upgrade {
    /// Its commands cannot make the files of the other path.
    pub fn parse(cx: &mut Context, table: &RawUpgrade) -> Checked<Self> {
        let after_command = cx.after_command;
        let mut parse = |key: &Spanned<Table<RawPhase>>| PhaseSpec::parse(cx, key, key.span());
        let (from, to) = (parse(&table.from)?, table.to.as_ref().map(&mut parse).transpose()?);
        let rollback = table.rollback.as_ref().map(parse).transpose()?;
        cx.after_command = after_command;
        Ok(Self { from, to, rollback })
    }

    /// The scenario's phases as this path has them.
    pub fn phases(&self, own: &Phases) -> Phases {
        let (from, to) =
            (&self.from, self.to.clone().unwrap_or_else(|| upgrading(&own[&Phase::Up])));
        let slow = match (from.slow, to.slow) {
            (Slow::After(first), Slow::After(second)) => Slow::After(first + second),
            (Slow::Off, _) | (_, Slow::Off) => Slow::Off,
            (Slow::Learned, _) | (_, Slow::Learned) => Slow::Learned,
        };
        let steps = named("from", &from.steps).chain(named("to", &to.steps)).collect();
        let up = PhaseSpec { steps, timeout: from.timeout + to.timeout, slow };
        let mut phases = BTreeMap::clone(own);
        phases.insert(Phase::Up, up);
        phases.extend(self.rollback.clone().map(|spec| (Phase::Rollback, spec)));
        phases
    }
}

fn upgrading(up: &PhaseSpec) -> PhaseSpec {
    let mut spec = up.clone();
    for step in &mut spec.steps {
        if let Work::Helm(helm) = &mut step.work
            && helm.verb == HelmVerb::Install
        {
            helm.verb = HelmVerb::Upgrade;
            // A release may be new in this version.
            helm.args.push("--install".into());
        }
    }
    spec
}

/// `to` for an only step, and `to-apply` for one of several.
fn named(part: &str, steps: &[Step]) -> impl Iterator<Item = Step> {
    let name =
        move |step: &Step| step.name.as_ref().map_or(part.into(), |own| format!("{part}-{own}"));
    steps.iter().map(move |step| Step { name: Some(name(step)), ..step.clone() })
}
