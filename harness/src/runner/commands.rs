//! What a loop's commands run with: their variables, folders, services and log rules.

use std::sync::Arc;

use soakloop_reports::model::Phase;

use super::clusters::Clusters;
use super::planner::Plan;
use super::worker::Worker;
use crate::logs::Rules;
use crate::process::Shell;
use crate::services::Services;
use crate::steps::Job;

pub struct Commands {
    worker: Worker,
    pub services: Services,
    pub log_rules: Rules,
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
        Self { worker: worker.clone(), services, log_rules }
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
        let worker = &self.worker;
        let (logs, artifacts) = (worker.log_folder(number), worker.artifacts(number));
        for folder in [&logs, &artifacts] {
            if let Err(error) = std::fs::create_dir_all(folder) {
                worker
                    .journal
                    .cannot_write(&format!("cannot create {}: {error}", folder.display()));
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
            timeout: worker
                .scenario
                .phases
                .get(&phase)
                .map(|spec| spec.timeout)
                .unwrap_or_default(),
            shell,
            sudo: worker.scenario.sudo,
            clusters: clusters.all().to_vec(),
            log: logs.join(format!("{phase}.log")),
            state: worker.state.clone(),
            journal: worker.journal.clone(),
            services: self.services.clone(),
            log_rules: self.log_rules.clone(),
            redactor: worker.redactor.clone(),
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
        clusters.all().iter().take(1).for_each(|first| first.make_current(&mut shell));
        shell
    }

    fn shell(&self, plan: &Plan, clusters: &Clusters) -> Shell {
        let (worker, mut shell) = (&self.worker, self.worker.scenario.shell());
        let own = [
            ("SOAKLOOP_SEED", Some(worker.seed.to_string())),
            ("SOAKLOOP_WORKER", Some((worker.position + 1).to_string())),
            ("SOAKLOOP_SHARD", worker.shard.clone()),
            ("SOAKLOOP_VARIANT", plan.variant.clone()),
        ];
        shell.env.extend(plan.variables.iter().map(|(name, value)| (name.clone(), value.into())));
        shell
            .env
            .extend(own.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))));
        shell.env.extend(clusters.env().clone());
        shell
    }
}
