//! Opens the session of a run that was frozen or killed.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use soakloop_reports::journal;
use soakloop_reports::model::{Entry, Event};
use soakloop_reports::run::Run;

use super::budget::Budget;
use super::checkpoint::Checkpoint;
use super::publisher::Publisher;
use super::session::{Earlier, Origin, Session};
use super::signals::Signals;
use super::vet::{Refusal, refuse_if_taken};
use crate::journal::Journal;
use crate::keeper::{RunRecord, StateDir};
use crate::redact::Redactor;
use crate::scenario::Scenario;
use crate::{attach, drivers, freeze};

/// What `resume` may change.
pub struct Changes {
    pub iterations: Option<u64>,
    pub duration: Option<Duration>,
    pub wait: Option<Duration>,
}

impl Session {
    /// Ends what the run left running, and makes ready to go on. `loops` are the private folders that it still has.
    pub async fn resume(
        dir: &Path,
        loops: Vec<(StateDir, RunRecord)>,
        (origin, scenario): (Origin, Scenario),
        changes: Changes,
        exit: fn(&Session) -> !,
    ) -> anyhow::Result<Arc<Self>> {
        let entries: Vec<Entry> = journal::read(dir)?.collect::<Result<_, _>>()?;
        let (planned, refused) = (length(&entries), refused_for(&entries));
        let run: Run = entries.into_iter().collect();
        let Some((first, _)) = loops.first() else { bail!("the run owns nothing") };
        for (state, record) in &loops {
            check_clusters(&scenario, state, record)?;
            check_reach(record).await?;
        }
        let (id, key) =
            (run.tally.run_id.clone(), first.redaction_key(&rand::random::<[u8; 32]>())?);
        let signals = Signals::catch()?;
        let (mut states, mut backoffs) = (Vec::new(), Vec::new());
        for worker in 1..=origin.jobs {
            let state = StateDir::create(&id, worker)?;
            let (checkpoint, own) =
                (Checkpoint(&state), loops.iter().find(|it| it.0.path() == state.path()));
            let mut clusters = own.iter().flat_map(|(_, record)| &record.clusters);
            let outlives = clusters.any(|it| it.was_locked && !it.is_private);
            backoffs.push(checkpoint.backoff(if outlives { refused } else { Duration::ZERO })?);
            if let Some((_, record)) = own {
                freeze::clear_for_resume(&state, &mut record.clone(), checkpoint.has_baseline())
                    .await?;
            }
            state.redaction_key(&key)?;
            state.replace(Origin::FILE, &origin)?;
            states.push(state);
        }
        let redactor =
            Redactor::new(&key, &scenario.redact).saving_in(states.iter().map(StateDir::path))?;
        scenario.all_variables().for_each(|variables| redactor.learn_environment(variables));
        origin.secrets.iter().for_each(|(name, value)| redactor.learn_variable(name, value));
        let journal = Journal::open(dir, &redactor)?;
        let (unfinished, issued) = (run.tally.unfinished(), run.highest_number());
        // A proof counts only iterations that came to a verdict.
        let owed = origin
            .proof
            .as_ref()
            .map(|proof| issued + proof.needed.saturating_sub(run.tally.judged()));
        let iterations = changes.iterations.or(owed).or(planned.0);
        let duration = changes.duration.or(planned.1);
        journal.emit(Event::Resumed {
            iterations,
            duration_s: duration.map(|time| time.as_secs_f64()),
        });
        unfinished.into_iter().for_each(|event| journal.emit(event));
        let publisher = Publisher::new(&journal);
        publisher.publish();
        let spent = run.iterations.iter().map(|iteration| iteration.seconds).sum::<f64>()
            / origin.jobs as f64;
        let duration = duration.map(|time| {
            time.saturating_sub(Duration::try_from_secs_f64(spent).unwrap_or_default())
        });
        let began = duration.filter(Duration::is_zero);
        let session = Arc::new(Self {
            id,
            interrupt: signals.interrupt(),
            bundles: crate::bundle::Store::new(&journal, scenario.bundle_budget_mib),
            scenario: Arc::new(scenario),
            publisher,
            journal,
            redactor,
            seed: run.tally.seed.unwrap_or_default(),
            run_dir: std::path::absolute(dir)?,
            states,
            known_faults: origin.known,
            proof: origin.proof,
            references: Default::default(),
            shard: run.tally.shard.clone(),
            budget: Mutex::new(Budget { iterations, duration, issued, began, is_closed: false }),
            born: Instant::now(),
            unused_rules: Mutex::default(),
            past: Some(Earlier { run, backoffs, wait: changes.wait }),
        });
        session.states.iter().try_for_each(|state| state.save(&session.record()))?;
        signals.handle(Arc::clone(&session), exit);
        Ok(session)
    }
}

/// The count and the duration that were last asked for.
fn length(entries: &[Entry]) -> (Option<u64>, Option<Duration>) {
    let asked = entries.iter().rev().find_map(|entry| {
        let (Event::RunStarted { iterations, duration_s, .. }
        | Event::Resumed { iterations, duration_s }) = entry.event
        else {
            return None;
        };
        Some((iterations, duration_s.and_then(|time| Duration::try_from_secs_f64(time).ok())))
    });
    asked.unwrap_or_default()
}

/// How long the latest freeze lasted, less the time since `thaw` ended it.
fn refused_for(entries: &[Entry]) -> Duration {
    let last = |is_it: fn(&Event) -> bool| -> Option<DateTime<Utc>> {
        entries.iter().rfind(|entry| is_it(&entry.event)).map(|entry| entry.at)
    };
    // A run that was killed while it locked has no `frozen` line, and its finding stands in.
    let began = last(|event| matches!(event, Event::Frozen { .. } | Event::Found { .. }));
    let (now, thawed) =
        (Utc::now(), last(|event| *event == Event::Finished).filter(|at| Some(*at) > began));
    let ended = thawed.unwrap_or(now);
    began.and_then(|began| ((ended - began) - (now - ended)).to_std().ok()).unwrap_or_default()
}

/// The scenario is read again, so that a fix takes effect. Its clusters have to be those of the baseline.
fn check_clusters(scenario: &Scenario, state: &StateDir, record: &RunRecord) -> anyhow::Result<()> {
    let is_pinned = scenario.clusters.iter().all(|cluster| {
        drivers::of(cluster).capabilities().comes_and_goes
            || drivers::kubeconfig(&drivers::folder(state, cluster)).exists()
    });
    let is_named = |name: &str| scenario.clusters.iter().any(|cluster| cluster.name == name);
    let is_same = is_pinned && record.clusters.iter().all(|cluster| is_named(&cluster.name));
    let why = "the scenario's clusters are not those that the run began with; undo that change";
    ensure!(is_same || !Checkpoint(state).has_baseline(), Refusal(why.into()));
    Ok(())
}

/// Leaves the run as it is, to be resumed later, while a cluster is out of reach or in other hands.
async fn check_reach(record: &RunRecord) -> anyhow::Result<()> {
    for cluster in
        record.clusters.iter().filter(|cluster| !cluster.is_private && !cluster.comes_and_goes)
    {
        let connection = attach::answering(&cluster.kubeconfig).await;
        let connection =
            connection.context("cannot resume yet; try again when the cluster answers")?;
        refuse_if_taken(&connection, &record.id).await?;
    }
    Ok(())
}
