//! A soak harness for install, test and uninstall loops.

mod cluster;
mod console;
mod embedded;
mod scenario;
mod steps;

fn main() {}
