//! Everything that happens before the first command: checks, folders and the journal's first line.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use chrono::Utc;
use soakloop_reports::model::{Event, FORMAT};

use super::machine::{Machine, Plan};
use super::signals::Signals;
use super::{Alarms, Journal, Known, Proof, Refusal, Runner, clusters};
use crate::judge::Judge;
use crate::keeper::{RunRecord, StateDir};
use crate::logs::{PodLogs, Rules, Saved};
use crate::observe::World;
use crate::process::{Process, Signaller};
use crate::record::{Recorder, Report};
use crate::redact::Redactor;
use crate::scenario::Loaded;
use crate::services::Services;

/// What a run needs beyond its scenario.
pub struct Options {
    pub out: Option<PathBuf>,
    pub seed: Option<u64>,
    pub known: Known,
    pub proof: Option<Proof>,
    /// Whether a Helm release that exists already is refused.
    pub fresh_release: bool,
    /// Ends the program after a second signal.
    pub exit: fn(&Journal) -> !,
}

impl Runner {
    /// An error that is a [`Refusal`] leaves nothing behind.
    pub async fn prepare(loaded: Loaded, options: Options) -> anyhow::Result<Self> {
        if let Some(out) = &options.out {
            refuse_used(out)?;
        }
        let id =
            format!("{}-{:06x}", Utc::now().format("%Y%m%d-%H%M%S"), rand::random::<u32>() >> 8);
        let state = StateDir::create(&id)?;
        Self::assemble(loaded, options, id, state.clone()).await.inspect_err(|_| state.remove())
    }

    async fn assemble(
        loaded: Loaded,
        options: Options,
        id: String,
        state: StateDir,
    ) -> anyhow::Result<Self> {
        let Loaded { scenario, warnings } = loaded;
        clusters::vet(&scenario, &state, options.fresh_release).await?;
        let signals = Signals::catch()?;
        let run_dir = claim(options.out, &id)?;
        let redactor = Redactor::new(&state.redaction_key()?, &scenario.redact);
        redactor.learn_environment(&scenario.env);

        let record = RunRecord {
            id: id.clone(),
            scenario: scenario.name.clone(),
            run_dir: std::path::absolute(&run_dir)?,
            runner: Process::this(),
            sudo: scenario.sudo,
            clusters: Vec::new(),
        };
        state.save(&record)?;
        // A drawn seed stays within what any JSON reader, and a shell's arithmetic, can hold.
        let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let journal = Journal::open(&run_dir, &redactor)?;
        journal.emit(Event::RunStarted {
            format: FORMAT,
            run: id,
            scenario: scenario.name.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            seed,
            iterations: scenario.iterations,
            duration_s: scenario.duration.map(|duration| duration.as_secs_f64()),
        });
        warnings.into_iter().for_each(|warning| journal.note(warning));
        options.proof.iter().for_each(|proof| journal.note(proof.announcement()));
        journal.publish();
        if !redactor.is_enabled() {
            journal.note("warning: REDACTION IS OFF. The run directory will hold Secret values and credentials; do not share it");
        }
        let plan = Plan {
            iterations: scenario.iterations,
            duration: scenario.duration,
            until_anomaly: options.proof.is_some(),
            phases: scenario.phases.keys().copied().collect(),
        };
        let (world, alarms) = (World::default(), Alarms::default());
        let log_rules = Rules::new(&scenario.log, &alarms, &redactor);
        let (raised, log) = (alarms.clone(), journal.clone());
        let recorder =
            Recorder::start(world.feed(), redactor.clone(), move |report| match report {
                Report::Found(finding) => raised.raise(*finding),
                Report::CannotWrite(what) => log.cannot_write(&what),
            });
        let saved = scenario
            .follow_pods
            .then(|| Saved::new(state.path().join("pod-logs"), redactor.clone()));
        let mut env: BTreeMap<_, _> =
            scenario.env.iter().map(|(name, value)| (name.clone(), value.into())).collect();
        env.insert("SOAKLOOP_SEED".into(), seed.to_string().into());
        Ok(Self {
            seed,
            last_passing: None,
            recorder,
            transients: Vec::new(),
            interrupt: signals.handle(
                journal.clone(),
                state.clone(),
                Signaller { sudo: scenario.sudo },
                options.exit,
            ),
            services: Services::new(&journal, &redactor, &alarms, &log_rules, scenario.sudo),
            pod_logs: PodLogs::new(&log_rules, &journal, saved),
            log_rules,
            alarms,
            machine: Machine::new(plan),
            world,
            judge: Judge::new(&scenario.allow),
            clusters: scenario.clusters.iter().map(|_| None).collect(),
            env,
            learners: BTreeMap::new(),
            climbs: Default::default(),
            known: options.known,
            proof: options.proof,
            began: None,
            held_processes: None,
            scenario: Arc::new(scenario),
            record,
            state,
            journal,
            redactor,
        })
    }

    pub fn run_dir(&self) -> &Path {
        self.journal.dir()
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }
}

fn refuse_used(out: &Path) -> anyhow::Result<()> {
    match fs::read_dir(out).map(|mut entries| entries.next()) {
        Ok(None) => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Ok(Some(_)) => bail!(Refusal(format!(
            "--out {} is not empty; give a new or empty folder",
            out.display()
        ))),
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
