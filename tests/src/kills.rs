//! Kills runs at seeded random moments, and checks what is left each time.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::{Cluster, FORMATS, Sandbox, eventually, random, signal};

/// Iteration 2 is captured, and iteration 4 freezes.
const PHASES: &str = r#"
[setup]
start = { name = "agent", run = "exec sleep 600" }
[up]
slow = false
[[up.steps]]
apply = "app.json"
[[up.steps]]
run = "[ $SOAKLOOP_ITERATION != 2 ] || echo captured"
[test]
run = "sleep 0.1; [ $SOAKLOOP_ITERATION != 4 ]"
slow = false
[down]
delete = "app.json"
slow = false
[settle]
quiet = "0s"
[[log]]
pattern = "captured"
[on_anomaly]
log = "capture"
"#;

const APP: &str = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}}"#;

/// Kills `run` or `resume` this many times, and returns the last event in the journal after each.
pub fn survives_kills(first_seed: u64, kills: usize) -> Vec<String> {
    let (cluster, mut last_events) = (Cluster::with_nodes(0), Vec::new());
    for run in first_seed.. {
        let sandbox = Sandbox::new();
        sandbox.write("app.json", APP);
        sandbox.write(
            "soak.toml",
            format!("iterations = 6\n{}{PHASES}", cluster.table("lock = true")),
        );
        let mut finished = Vec::new();
        for leg in 0.. {
            let words: &[&str] = if leg == 0 {
                &["run", "soak.toml", "--out", "out"]
            } else {
                &["resume", "out", "--wait=0s"]
            };
            // The moment is counted in events first, so that a busy machine does not move all kills to the start.
            let events = || sandbox.read("out/journal.jsonl").lines().count() as u64;
            let moment = (events() + random((run, leg), 30)).max(2);
            let mut running = sandbox.spawn(sandbox.command(words));
            while events() < moment && !running.has_exited() {
                std::thread::sleep(Duration::from_millis(2));
            }
            let longest = [10, 100, 1000][random((run, leg, 1), 3) as usize];
            std::thread::sleep(Duration::from_millis(random((run, leg, 2), longest)));
            if !running.has_exited() {
                signal(running.pid(), Signal::KILL);
            }
            let ran = running.wait();
            assert!(matches!(ran.code, None | Some(0 | 1)), "{}{}", ran.stdout, ran.stderr);
            let result = check(&sandbox, &ran.stderr, &mut finished);
            if ran.code.is_none() {
                let journal = sandbox.read("out/journal.jsonl");
                last_events.extend(
                    journal
                        .rsplit("\"event\":\"")
                        .next()
                        .unwrap()
                        .split('"')
                        .next()
                        .map(String::from),
                );
            }
            if result["state"] == "finished"
                || last_events.len() >= kills
                || random((leg, run), 5) == 0
            {
                break;
            }
        }
        sandbox.soakloop(&["stop", "out"]).exits(0);
        assert_nothing_is_left(&sandbox, &cluster);
        if last_events.len() >= kills {
            break;
        }
    }
    last_events
}

/// `finished` holds the iterations that had ended at the check before.
fn check(sandbox: &Sandbox, progress: &str, finished: &mut Vec<Value>) -> Value {
    let reports = FORMATS
        .map(|format| sandbox.soakloop(&["report", "out", "--format", format]).exits(0).stdout);
    serde_json::from_str::<Value>(&sandbox.read("out/result.json")).expect("result.json is whole");
    let result: Value = serde_json::from_str(&reports[1]).unwrap();
    let iterations = result["iterations"].as_array().unwrap();
    assert_eq!(iterations[..finished.len()], finished[..]);
    assert!(
        iterations.iter().zip(1..=6).all(|(iteration, number)| iteration["number"] == number)
            && iterations.len() <= 6
    );
    for shown in
        progress.lines().filter_map(|line| line.strip_prefix("iteration ")?.split('/').next())
    {
        assert!(shown.parse::<usize>().unwrap() <= iterations.len(), "iteration {shown} was lost");
    }
    let findings = result["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|f| format!("{} {}", f["iteration"], f["type"]));
    let findings = findings.collect::<Vec<_>>().join(" ");
    assert!(
        ["", "2 \"log\"", "4 \"failed\"", "2 \"log\" 4 \"failed\""].contains(&findings.as_str()),
        "{}",
        reports[0]
    );
    assert_eq!(result["troubles"].to_string(), "[]");
    finished.clone_from(iterations);
    result
}

fn assert_nothing_is_left(sandbox: &Sandbox, cluster: &Cluster) {
    let kinds = "validatingadmissionpolicies,validatingadmissionpolicybindings,leases";
    let objects = cluster.kubectl(&["get", kinds, "-A", "-oname"]).exits(0).stdout;
    assert!(!objects.contains("soakloop"), "{objects}");
    let files = sandbox.states().into_iter().flat_map(|state| state.read_dir().unwrap());
    assert_eq!(format!("{:?}", Vec::from_iter(files)), "[]");
    // `stop` runs no phase, so the next run's baseline needs this.
    cluster.kubectl(&["delete", "configmap", "app", "--ignore-not-found"]).exits(0);
    let mark = format!("SOAKLOOP_STATE_DIR={}", sandbox.path("state").display());
    let has_mark = |entry: std::fs::DirEntry| {
        String::from_utf8_lossy(&std::fs::read(entry.path().join("environ")).unwrap_or_default())
            .contains(&mark)
    };
    eventually("no process of the run is left", || {
        (!std::fs::read_dir("/proc").unwrap().flatten().any(has_mark)).then_some(())
    });
}
