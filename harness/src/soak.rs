//! The planner of a plain run: the variants in turn, with what the seed draws from the scenario's tables.

use std::sync::Arc;

use crate::provoke;
use crate::runner::{Plan, Planner, Policy, Review, Role, Session, Then};
use crate::scenario::{Scenario, UpgradePath};

pub struct Soak {
    scenario: Arc<Scenario>,
    seed: u64,
}

impl Soak {
    pub fn new(session: &Session) -> Self {
        Self { scenario: Arc::clone(&session.scenario), seed: session.seed }
    }
}

impl Planner for Soak {
    fn policy(&self) -> Policy {
        Policy::default()
    }

    fn plan(&mut self, iteration: u64) -> Plan {
        let variant = self.scenario.variant_of(iteration).cloned();
        let provocations = provoke::choose(&self.scenario.provoke, self.seed, iteration);
        let role = variant.as_ref().and_then(|it| it.path).and_then(|path| {
            match (path, provocations.is_empty()) {
                (UpgradePath::Install, is_calm) => is_calm.then_some(Role::Reference),
                (UpgradePath::Upgrade, true) => Some(Role::Compared),
                (UpgradePath::Upgrade, false) => Some(Role::Disturbed),
            }
        });
        Plan { variant, provocations, role }
    }

    fn review(&mut self, _: u64, _: Review) -> Then {
        Then::GoOn
    }

    fn wants_more(&self) -> bool {
        true
    }
}
