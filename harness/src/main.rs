//! A soak harness for install, test and uninstall loops.

mod cluster;
mod scenario;

fn main() {}
