//! The first tier of end-to-end tests: the binary, on real components.

mod actions;
mod bundle;
mod case_book;
mod clusters;
mod embedded;
mod formats;
mod gauges;
mod history;
mod host;
mod hunt;
mod jobs;
mod leftovers;
mod nightly;
mod page;
mod provoke;
mod proxy;
mod redaction;
mod reference_a;
mod reference_bde;
mod reports;
mod scenario;
mod serve;
mod services;
mod site;
mod steps;
mod third_party;
