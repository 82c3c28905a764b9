//! The fixed twins of the Kubernetes cases stay green for 50 iterations.

use std::thread;

use soakloop_tests::{Case, Cluster};

/// Each row shares a control plane. The rows take about equally long, mostly in waiting.
const ROWS: [&[&str]; 4] = [
    &["06-dead-apiservice"],
    &["05-late-write", "03-leader-lease", "10-node-marks", "11-wrong-label", "12-corefile"],
    &["01-failed-hook", "02-chart-crds", "04-dead-webhook", "13-default-class", "15-two-writers"],
    &[
        "07-orphaned-finalizer",
        "08-terminating-crd",
        "09-hanging-uninstall",
        "14-shared-namespace",
        "22-slow-pods",
    ],
];

#[test]
fn every_twin_is_green_for_fifty_iterations() {
    thread::scope(|scope| {
        for row in ROWS {
            scope.spawn(move || {
                let cluster = Cluster::start();
                row.iter().for_each(|name| Case::new(&cluster, name).assert_fixed(50));
            });
        }
    });
}
