//! Everything that happens before the first command: checks, folders and the journal's first line.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, bail};
use chrono::Utc;
use parking_lot::Mutex;
use soakloop_reports::model::{Event, FORMAT};

use super::budget::Budget;
use super::publisher::Publisher;
use super::signals::Signals;
use super::vet::{self, Refusal};
use super::{KnownFaults, Origin, Proof, Session};
use crate::journal::Journal;
use crate::keeper::StateDir;
use crate::provoke;
use crate::redact::Redactor;
use crate::scenario::Loaded;

/// What a run needs beyond its scenario.
pub struct Options {
    pub out: Option<PathBuf>,
    pub seed: Option<u64>,
    /// How many loops run side by side.
    pub jobs: usize,
    /// Which of how many.
    pub shard: Option<(u32, u32)>,
    pub known: KnownFaults,
    pub proof: Option<Proof>,
    /// Whether a Helm release that exists already is refused.
    pub fresh_release: bool,
    /// Ends the program after a second signal.
    pub exit: fn(&Session) -> !,
}

impl Session {
    /// An error that is a [`Refusal`] leaves nothing behind.
    pub async fn prepare(loaded: Loaded, options: Options) -> anyhow::Result<Arc<Self>> {
        if let Some(out) = &options.out {
            refuse_used(out)?;
        }
        if options.jobs > 1 {
            vet::side_by_side(&loaded.scenario)?;
        }
        let id =
            format!("{}-{:06x}", Utc::now().format("%Y%m%d-%H%M%S"), rand::random::<u32>() >> 8);
        let loops = (options.jobs as u64).min(loaded.scenario.iterations.unwrap_or(u64::MAX));
        let states: Vec<StateDir> =
            (1..=loops).map(|worker| StateDir::create(&id, worker)).collect::<Result<_, _>>()?;
        let session = Self::assemble(loaded, options, id, states.clone()).await;
        session.inspect_err(|_| states.iter().for_each(StateDir::remove))
    }

    async fn assemble(
        loaded: Loaded,
        options: Options,
        id: String,
        states: Vec<StateDir>,
    ) -> anyhow::Result<Arc<Self>> {
        let Loaded { scenario, warnings } = loaded;
        vet::clusters(&scenario, &states[0], options.fresh_release).await?;
        let signals = Signals::catch()?;
        let run_dir = claim(options.out, &id)?;
        let key = rand::random::<[u8; 32]>();
        states.iter().try_for_each(|state| state.redaction_key(&key).map(drop))?;
        let redactor =
            Redactor::new(&key, &scenario.redact).saving_in(states.iter().map(StateDir::path))?;
        scenario.all_variables().for_each(|variables| redactor.learn_environment(variables));
        // A seed that soakloop makes stays within what any JSON reader, and a shell's arithmetic, can hold.
        let given = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let seed = options
            .shard
            .map_or(given, |(index, _)| provoke::derive(given, &format!("shard {index}")) >> 32);
        let shard = options.shard.map(|(index, count)| format!("{index}/{count}"));
        let journal = Journal::open(&run_dir, &redactor)?;
        let first = Event::RunStarted {
            format: FORMAT,
            run: id.clone(),
            scenario: scenario.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            seed,
            shard: shard.clone(),
            iterations: scenario.iterations,
            duration_s: scenario.duration.map(|duration| duration.as_secs_f64()),
        };
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let origin = Origin {
            folder: std::env::current_dir().unwrap_or_else(|_| scenario.folder.clone()),
            arguments: std::env::args_os().collect(),
            jobs: states.len() as u64,
            secrets: variables.filter(|(_, value)| redactor.text(value) != *value).collect(),
            known: options.known.clone(),
            proof: options.proof.clone(),
        };
        let budget = Budget {
            iterations: scenario.iterations,
            duration: scenario.duration,
            ..Budget::default()
        };
        let session = Arc::new(Self {
            id,
            bundles: crate::bundle::Store::new(&journal, scenario.bundle_budget_mib),
            scenario: Arc::new(scenario),
            interrupt: signals.interrupt(),
            publisher: Publisher::new(&journal),
            journal,
            redactor,
            seed,
            run_dir: std::path::absolute(&run_dir)?,
            states,
            known_faults: options.known,
            proof: options.proof,
            references: Default::default(),
            shard,
            budget: Mutex::new(budget),
            born: Instant::now(),
            unused_rules: Mutex::default(),
            past: None,
        });
        // These come first, so that any run with a line in its journal can be stopped and resumed.
        for state in &session.states {
            state.save(&session.record())?;
            state.replace(Origin::FILE, &origin)?;
        }
        let Self { journal, redactor, .. } = &*session;
        journal.emit(first);
        warnings.into_iter().for_each(|warning| journal.note(warning));
        session.proof.iter().for_each(|proof| journal.note(proof.announcement()));
        if !redactor.is_enabled() {
            journal.note("warning: REDACTION IS OFF. The run directory will hold Secret values and credentials; do not share it");
        }
        session.publisher.publish();
        signals.handle(Arc::clone(&session), options.exit);
        Ok(session)
    }
}

fn refuse_used(out: &Path) -> anyhow::Result<()> {
    match fs::read_dir(out).map(|mut entries| entries.next()) {
        Ok(None) => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(Some(_)) => {
            let first = soakloop_reports::journal::read(out)
                .ok()
                .and_then(|mut entries| entries.next()?.ok());
            let holder = match first.map(|entry| entry.event) {
                Some(Event::RunStarted { run, .. }) => format!(": it belongs to run {run}"),
                _ => String::new(),
            };
            bail!(Refusal(format!(
                "--out {} is not empty{holder}; give a new or empty folder",
                out.display()
            )))
        }
        Err(error) => bail!(Refusal(format!(
            "--out {} cannot be used: {error}; give a new or empty folder",
            out.display()
        ))),
    }
}

/// Makes the run directory. Creating the journal decides between two runs that were given the same one.
fn claim(out: Option<PathBuf>, id: &str) -> anyhow::Result<PathBuf> {
    let dir = out.unwrap_or_else(|| {
        match std::env::var_os("ARTIFACTS").filter(|path| !path.is_empty()) {
            Some(artifacts) => Path::new(&artifacts).join(format!("soakloop-{id}")),
            None => Path::new("soakloop-runs").join(id),
        }
    });
    match fs::create_dir_all(&dir)
        .and_then(|()| fs::File::create_new(dir.join(soakloop_reports::journal::FILE)))
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => refuse_used(&dir)?,
        made => drop(made.with_context(|| {
            format!("cannot create the run directory {}; choose another with --out", dir.display())
        })?),
    }
    Ok(dir)
}
