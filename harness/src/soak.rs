//! The planner of a plain run: each iteration gets what the seed draws from the scenario's tables.

use crate::provoke::{self, Provoke};
use crate::runner::{Plan, Planner, Policy, Review, Session, Then};

pub struct Soak {
    tables: Vec<Provoke>,
    seed: u64,
}

impl Soak {
    pub fn new(session: &Session) -> Self {
        Self { tables: session.scenario.provoke.clone(), seed: session.seed }
    }
}

impl Planner for Soak {
    fn policy(&self) -> Policy {
        Policy::default()
    }

    fn plan(&mut self, iteration: u64) -> Plan {
        Plan {
            provocations: provoke::choose(&self.tables, self.seed, iteration),
            ..Plan::default()
        }
    }

    fn review(&mut self, _: u64, _: Review) -> Then {
        Then::GoOn
    }

    fn wants_more(&self) -> bool {
        true
    }
}
