//! Fails the requests and the file reads of a leaking run, one in each run. No run may be clean.

use std::process::Command;

use crate::faulty_proxy::{Failure, Request};
use crate::{Cluster, FaultyProxy, Ran, Sandbox, random};

/// What a failed request gets: a status and a body. The body of the last ends early.
const RESPONSES: [(u16, &str); 8] = [
    (401, ""),
    (403, ""),
    (404, ""),
    (410, ""),
    (500, ""),
    (503, ""),
    (200, "<html>Please sign in</html>"),
    (200, r#"{"kind": "List", "items": ["#),
];

/// Each has `setup`, `up` and further lines for a scenario, and the finding that it leads to.
const HOST_LEAKS: [[&str; 4]; 5] = [
    ["true", "touch w/d/leak", "", "leftover File"],
    ["echo a > w/d/file", "echo b > w/d/file", "", "changed File"],
    ["touch w/d/file", "rm w/d/file", "", "lost File"],
    ["true", "sleep 600 &", "", "leftover Process"],
    ["touch list", "echo leak > list", "probe = [{ name = 'list', run = 'cat list' }]", "leftover"],
];

const READS: [&str; 5] = ["openat", "read", "getdents64", "statx", "newfstatat"];

#[track_caller]
fn assert_not_clean(ran: &Ran, case: impl std::fmt::Debug) {
    let said = format!("{case:?}\n{}{}", ran.stdout, ran.stderr);
    assert!(matches!(ran.code, Some(1..=3)) && !ran.stdout.starts_with("clean"), "{said}");
    assert!(!ran.stderr.contains("panicked"), "{said}");
}

/// Fails each request that could show the leak, and one in `every` of the others. Returns how many.
pub fn fail_requests(seed: u64, every: u64) -> usize {
    let (cluster, home) = (Cluster::with_nodes(0), Sandbox::new());
    let proxy = FaultyProxy::start(&cluster, &home);
    let up = format!(
        "kubectl --kubeconfig {:?} create role leak --verb=get --resource=pods",
        cluster.kubeconfig
    );
    let scenario = format!(
        "iterations = 1\nenv = {{ PATH = {:?} }}\ncluster = {{ kubeconfig = 'config' }}\n\
         settle = {{ quiet = '0s', timeout = '10ms' }}\nup = {{ run = {up:?} }}\ndown = {{ run = 'true' }}",
        Cluster::path()
    );
    let run = |failure: Option<Failure>| {
        let sandbox = Sandbox::new();
        sandbox.write("config", proxy.kubeconfig("{}"));
        proxy.start_over(failure);
        let ran = sandbox.run(&scenario, &["--on-anomaly=abort"]);
        cluster.kubectl(&["delete", "--ignore-not-found", "--wait=false", "role/leak"]).exits(0);
        (ran, sandbox)
    };
    let (ran, _sandbox) = run(None);
    ran.exits(1).finds(&["1 leftover Role default/leak"]);
    let mut requests = proxy.start_over(None);
    requests.sort();
    let could_show =
        |(name, _): &Request| ["/roles", " /apis", " /api"].iter().any(|end| name.ends_with(end));
    requests.retain(|request| could_show(request) || random((seed, request), every) == 0);
    for request in &requests {
        let choice = random((seed, request, "response"), RESPONSES.len() as u64 + 1) as usize;
        let response = RESPONSES.get(choice).map_or(String::new(), |(status, body)| {
            format!("HTTP/1.1 {status} Fault\r\nConnection: close\r\n\r\n{body}")
        });
        let lasts = random((seed, request, "lasts"), 2) == 0;
        let failure = Failure { request: request.clone(), response, lasts };
        assert_not_clean(&run(Some(failure.clone())).0, failure);
    }
    requests.len()
}

/// Fails one in `every` of the system calls that read files, from `setup` on. Returns how many.
pub fn fail_file_reads(seed: u64, every: u64) -> usize {
    let strace = Command::new("strace").arg("-V").output();
    assert!(strace.is_ok(), "strace is missing; install it with `apt-get install strace`");
    let mut failed = 0;
    for leak in HOST_LEAKS {
        let (ran, sandbox) = run_traced(leak, "");
        ran.exits(1).says(leak[3]);
        let trace = sandbox.read("trace");
        for call in READS {
            // strace counts for each thread, so the busiest one sets the range.
            let lines = trace.lines().filter_map(|line| line.split_once(' '));
            let is_call =
                |(_, rest): &(&str, &str)| rest.trim_start().starts_with(&format!("{call}("));
            let mut threads = Vec::from_iter(lines.filter(is_call).map(|(thread, _)| thread));
            threads.sort();
            let most = threads.chunk_by(PartialEq::eq).map(<[_]>::len).max().unwrap_or(0);
            for number in (1..=most).filter(|number| random((seed, leak, call, number), every) == 0)
            {
                let (ran, sandbox) =
                    run_traced(leak, &format!("-e inject={call}:error=EIO:when={number}"));
                assert_not_clean(&ran, (leak, call, number));
                failed += usize::from(sandbox.read("trace").contains("(INJECTED)"));
            }
        }
    }
    failed
}

/// In a pid namespace the list of processes is short, and the leaked one ends with the run.
fn run_traced([setup, up, more, _]: [&str; 4], inject: &str) -> (Ran, Sandbox) {
    let sandbox = Sandbox::new();
    let attach = format!(
        "mkdir -p w/d; {setup}; run=$(ps -o ppid= -p $PPID); \
         strace -f -b execve -o trace -e trace={} {inject} -p $run 2> attached & \
         until grep -q attached attached; do sleep 0.01; done",
        READS.join(",")
    );
    let scenario = format!(
        "iterations = 1\nhost = {{ files = ['w'] }}\nsettle = {{ quiet = '0s', timeout = '10ms' }}\n\
         setup = {{ run = {attach:?} }}\nup = {{ run = {up:?} }}\ndown = {{ run = 'true' }}\n{more}"
    );
    sandbox.write("soak.toml", scenario);
    let wrapper = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    let script = "\"$0\" run soak.toml --out out --on-anomaly abort; code=$?; \
                  while pgrep -x strace -r D,R,S > /dev/null; do sleep 0.01; done; rm -rf state; exit $code";
    (sandbox.finish(sandbox.script(&wrapper, script)), sandbox)
}
