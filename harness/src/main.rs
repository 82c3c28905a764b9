//! A soak harness for install, test and uninstall loops.

mod attach;
mod bundle;
mod cli;
mod cluster;
mod console;
mod diverge;
mod drivers;
mod embedded;
mod freeze;
#[cfg(test)]
mod fuzz;
mod gauges;
mod hunt;
mod journal;
mod judge;
mod keeper;
mod logs;
mod net;
mod observe;
mod pages;
mod private_file;
mod process;
mod provoke;
mod record;
mod redact;
mod replay;
mod runner;
mod scenario;
mod services;
mod settings;
mod soak;
mod steps;
mod text_file;

fn main() -> std::process::ExitCode {
    cli::main()
}
