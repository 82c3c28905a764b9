//! What a loop's commands run with: their variables, folders, services and log rules.

use std::sync::Arc;

use soakloop_reports::model::Phase;

use super::{Clusters, Plan, Worker};
use crate::logs::Rules;
use crate::process::Shell;
use crate::services::Services;
use crate::steps::{Charts, Job, csv_field};

pub struct Commands {
    worker: Worker,
    pub services: Services,
    pub log_rules: Rules,
    pub charts: Arc<Charts>,
}

impl Commands {
    pub fn new(worker: &Worker) -> Self {
        let (Worker { state, alarms, .. }, scenario) = (worker, &worker.scenario);
        let log_rules = Rules::new(&scenario.log, alarms, &worker.redactor);
        let services = Services::new(
            &worker.journal,
            &worker.redactor,
            alarms,
            &log_rules,
            state,
            scenario.sudo,
        );
        Self { worker: worker.clone(), services, log_rules, charts: Arc::default() }
    }

    /// Makes a phase's folders, and all that its steps need. `number` is the iteration whose
    /// folders it uses, which after a resume is one that has ended.
    pub fn job(
        &self,
        phase: Phase,
        (iteration, number): (Option<u64>, Option<u64>),
        plan: &Plan,
        clusters: &Clusters,
    ) -> Arc<Job> {
        let (worker, journal) = (&self.worker, &self.worker.journal);
        let (logs, artifacts) = (worker.log_folder(number), worker.artifacts(number));
        for folder in [&logs, &artifacts] {
            if let Err(error) = std::fs::create_dir_all(folder) {
                journal.cannot_write(&format!("cannot create {}: {error}", folder.display()));
            }
        }
        self.services.enter(phase, &logs);
        self.log_rules.enter(iteration);
        let mut shell = self.shell(plan, clusters);
        shell.env.insert("SOAKLOOP_ITERATION".into(), number.unwrap_or(0).to_string().into());
        shell.env.insert("SOAKLOOP_PHASE".into(), phase.name().into());
        shell.env.insert("SOAKLOOP_ARTIFACTS".into(), artifacts.into());
        Arc::new(Job {
            phase,
            iteration,
            timeout: plan.phases(&worker.scenario)[&phase].timeout,
            shell,
            sudo: worker.scenario.sudo,
            clusters: clusters.all().to_vec(),
            log: logs.join(format!("{phase}.log")),
            state: worker.state.clone(),
            journal: journal.clone(),
            services: self.services.clone(),
            log_rules: self.log_rules.clone(),
            redactor: worker.redactor.clone(),
            charts: Arc::clone(&self.charts),
            api_turn: Default::default(),
            status: Default::default(),
        })
    }

    /// For probes, gauges and collectors. They bypass the API proxy.
    pub fn observing_shell(&self, plan: &Plan, clusters: &Clusters) -> Shell {
        let mut shell = self.shell(plan, clusters);
        let direct = clusters
            .lasting()
            .map(|(cluster, it)| (cluster.variable(), it.record.kubeconfig.clone().into()));
        shell.env.extend(direct);
        clusters.all().first().inspect(|first| first.make_current(&mut shell));
        shell
    }

    fn shell(&self, plan: &Plan, clusters: &Clusters) -> Shell {
        let (worker, mut shell) = (&self.worker, self.worker.scenario.shell());
        let mut set = |name: &str, value: &str| drop(shell.env.insert(name.into(), value.into()));
        if let Some(variant) = &plan.variant {
            variant.variables.iter().for_each(|(name, value)| set(name, value));
            set("SOAKLOOP_VARIANT", &variant.name);
            let files = variant.values.iter().map(|file| csv_field(&file.to_string_lossy()));
            set("SOAKLOOP_VALUES", &Vec::from_iter(files).join(","));
        }
        worker.shard.iter().for_each(|shard| set("SOAKLOOP_SHARD", shard));
        set("SOAKLOOP_SEED", &worker.seed.to_string());
        set("SOAKLOOP_WORKER", &(worker.position + 1).to_string());
        shell.env.extend(clusters.env().clone());
        shell
    }
}
