//! The tables of a scenario that need no step or provocation.

pub use crate::scenario::{
    Collect, Engine, Gauge, Host, LogRule, Probe, Reading, Ready, Redact, Series, Service, What,
};
