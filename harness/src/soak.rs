//! The planner of a plain run: the variants in turn, with what the seed draws from the scenario's tables.

use std::sync::Arc;

use crate::provoke;
use crate::runner::{Plan, Planner, Policy, Review, Role, Session, Then};
use crate::scenario::{Scenario, UpgradePath};

pub struct Soak {
    scenario: Arc<Scenario>,
    seed: u64,
    /// The calm iterations that are still to come before any provocation.
    references_due: u32,
    /// The latest iteration that passed with no provocation acting.
    calm: Option<Arc<Review>>,
}

impl Soak {
    pub fn new(session: &Session) -> Self {
        let references_due = if session.scenario.compares_provoked { Role::REFERENCES } else { 0 };
        Self {
            scenario: Arc::clone(&session.scenario),
            seed: session.seed,
            references_due,
            calm: None,
        }
    }
}

impl Planner for Soak {
    fn policy(&self) -> Policy {
        Policy::default()
    }

    fn plan(&mut self, iteration: u64) -> Plan {
        let variant = self.scenario.variant_of(iteration).cloned();
        if self.references_due > 0 {
            self.references_due -= 1;
            return Plan { variant, role: Some(Role::Reference), ..Plan::default() };
        }
        let provocations = provoke::choose(&self.scenario.provoke, self.seed, iteration);
        let role = variant.as_ref().and_then(|it| it.path).and_then(|path| {
            match (path, provocations.is_empty()) {
                (UpgradePath::Install, is_calm) => is_calm.then_some(Role::Reference),
                (UpgradePath::Upgrade, true) => Some(Role::Compared),
                (UpgradePath::Upgrade, false) => Some(Role::Disturbed),
            }
        });
        Plan {
            variant,
            provocations,
            role: self.scenario.compares_provoked.then_some(Role::Disturbed).or(role),
            calm: self.calm.clone().filter(|_| self.scenario.variants.len() <= 1),
            ..Plan::default()
        }
    }

    fn review(&mut self, _: u64, review: Review) -> Then {
        if review.has_passed() && review.traffic.iter().all(|it| it.provocation().is_none()) {
            self.calm = Some(Arc::new(review));
        }
        Then::GoOn
    }

    fn wants_more(&self) -> bool {
        true
    }
}
