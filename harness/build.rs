//! Links the program at a fixed address on Linux, as Go does with kubectl and helm.
//!
//! Every command of a run starts a keeper, which is this program again. Relocating its 40,000
//! pointers would take longer than a short command does.

fn main() {
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
