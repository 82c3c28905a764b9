//! `hunt`.

use std::sync::Arc;

use anyhow::bail;
use soakloop_reports::model::Event;
use soakloop_reports::tally::Tally;

use super::loop_args::HuntArgs;
use super::{Exit, bad_input, quoted, run};
use crate::hunt::{Brief, Hunt};
use crate::runner::{Refusal, Session};
use crate::scenario::{self, Loaded};
use crate::settings::Overrides;

/// Enough to cover a small operator, and then to shrink a failure.
const ITERATIONS: u64 = 200;

pub async fn hunt(args: HuntArgs) -> anyhow::Result<Exit> {
    let (loaded, mut brief) = load(&args)?;
    let mut caveat = None;
    if let Some(dir) = &args.continue_from {
        let earlier = Tally::load(dir).map_err(bad_input)?;
        if earlier.hunt.patterns().is_none() || earlier.scenario != loaded.scenario.name {
            let why = "that is no hunt of this scenario that got as far as its candidates";
            bail!(Refusal(format!("--continue {}: {why}; leave the flag out", quoted(dir))));
        }
        let faults = earlier.hunt.reproductions.iter().flat_map(|it| it.faults.clone());
        let faults = Vec::from_iter(faults).join("; ");
        let found = if faults.is_empty() { "nothing" } else { &faults };
        caveat = Some(format!(
            "the candidates that the earlier hunt had done were not tried again; it found {found}"
        ));
        brief.done = earlier.hunt.done;
    }
    let session = Session::prepare(loaded, run::options(&args.common)?).await?;
    caveat.into_iter().for_each(|text| session.journal.emit(Event::Caveat { text }));
    Ok(run_to_end(&session, brief).await)
}

pub async fn run_to_end(session: &Arc<Session>, brief: Brief) -> Exit {
    let hunt = Hunt::new(session, brief);
    run::run_to_end(session, || hunt.hunter()).await
}

pub fn load(args: &HuntArgs) -> anyhow::Result<(Loaded, Brief)> {
    let mut flags = Overrides { default_iterations: Some(ITERATIONS), ..args.common.overrides() };
    // Shards divide the candidates of one variant.
    (flags.selection.only_first, flags.selection.shard) = (true, None);
    if let Some(base) = scenario::base_of(&args.scenario) {
        let base = quoted(&base);
        bail!(Refusal(format!(
            "this file only adds provocations to {base}; hunt that, or run this"
        )));
    }
    let mut loaded = scenario::load(&args.scenario, &flags)?;
    if let Some(first) =
        loaded.scenario.variants.first().filter(|it| args.common.variant != [&*it.name])
    {
        let warning =
            format!("a hunt takes one variant, here {}; --variant names another", first.name);
        loaded.warnings.push(warning);
    }
    loaded.scenario.on_anomaly.count_differs_as_anomaly();
    let brief = Brief {
        origin: (args.scenario.clone(), flags),
        trials: args.trials,
        keeps_going: args.keep_going,
        shard: args.common.shard.unwrap_or((1, 1)),
        done: Default::default(),
    };
    Ok((loaded, brief))
}
