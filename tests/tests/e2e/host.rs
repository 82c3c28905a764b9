//! Each observer of the host fires on a leak, and stays quiet without one.
//!
//! Most scenarios here leak in their second iteration only, so one run shows both.

use soakloop_tests::{Host, Isolation, Ran, Sandbox};

/// `down` runs in the first iteration only.
fn leaking(tables: &str, setup: &str, up: &str, down: &str) -> String {
    format!(
        "{tables}\n[setup]\nrun = '''{setup}'''\n[up]\nrun = '''{up}'''\n[down]\n\
         run = '''[ $SOAKLOOP_ITERATION = 1 ] || exit 0\n{down}'''\n\
         [settle]\nquiet = '0s'\ntimeout = '200ms'\n"
    )
}

/// The findings, with paths from the sandbox.
fn findings(host: &Host, ran: &Ran) -> Vec<String> {
    let root = format!("{}/", host.sandbox.path("").canonicalize().unwrap().display());
    ran.findings().iter().map(|finding| finding.replace(&root, "")).collect()
}

#[test]
fn the_fixed_twins_are_green() {
    Host::assert_twins_are_green(2);
}

#[test]
fn a_file_that_stays_counts_once() {
    let host = Host::new(Isolation::Folder);
    let ran = host.case("17-stale-file", 2, &[]).exits(1);
    let expected = "1 leftover File scenarios/cases/17-stale-file/node/net.d/plugin.conf";
    assert_eq!(findings(&host, &ran), [expected]);
}

#[test]
fn stacked_mounts_are_counted() {
    let host = Host::new(Isolation::Namespaces);
    let ran = host.case("18-stacked-mounts", 2, &[]).exits(1);
    let mount = "leftover Mount scenarios/cases/18-stacked-mounts/node/run";
    assert_eq!(findings(&host, &ran), [format!("1 {mount}"), format!("2 {mount} (copy 2)")]);
    assert_eq!(Host::signatures(&ran).len(), 1);
}

#[test]
fn a_link_and_each_copy_of_a_nat_rule_are_found() {
    let host = Host::new(Isolation::Namespaces);
    let rule = "leftover FirewallRule iptables -t nat -A PREROUTING -i proxy -p tcp -m tcp \
                --dport 80 -j REDIRECT --to-ports 8181";
    host.case("19-nat-rule", 2, &[]).exits(1).finds(&[
        &format!("1 {rule}"),
        "1 leftover Link proxy",
        &format!("2 {rule} (copy 2)"),
    ]);
}

#[test]
fn random_names_have_one_signature() {
    let host = Host::new(Isolation::Podman);
    let ran = host.case("20-random-network", 2, &[]).exits(1).says("2 in 2: 100% (16% to 100%)");
    assert_eq!(ran.findings().len(), 2);
    assert_eq!(Host::signatures(&ran), ["leftover:podman/Network/suite-*"]);
}

#[test]
fn every_firewall_backend_and_a_port_are_seen_once() {
    let host = Host::new(Isolation::Namespaces);
    let up = "ip link set lo up
        iptables-legacy -A INPUT -j ACCEPT; ip6tables-nft -N OURS; ip6tables-nft -A OURS -j RETURN
        nft 'add table inet ours; add chain inet ours c; add rule inet ours c counter accept'
        python3 -c 'import socket, time; s = socket.create_server((\"127.0.0.1\", 8080)); time.sleep(120)' &
        echo $! > pid
        until ss -ltn | grep -q :8080; do sleep 0.05; done";
    let down = "iptables-legacy -F; nft flush ruleset; kill $(cat pid)
        while ss -ltn | grep -q :8080; do sleep 0.05; done";
    let tables = "[host]\nfirewall = true\nports = true\nprocesses = false\n\
                  [teardown]\nrun = 'kill $(cat pid)'";
    host.run(&leaking(tables, "true", up, down)).exits(1).finds(&[
        "2 leftover FirewallRule ip6tables -t filter -N OURS",
        "2 leftover FirewallRule iptables-legacy -t filter -A INPUT -j ACCEPT",
        "2 leftover FirewallRule nft table inet ours",
        "2 leftover Port tcp 127.0.0.1:8080",
    ]);
}

#[test]
fn a_container_is_one_finding_without_its_helpers() {
    let host = Host::new(Isolation::Podman);
    let setup = "mkdir root; cp $(command -v busybox) root; tar -cC root . | podman import - box";
    let up = "podman pod create --infra=false --name group; podman tag box extra
        podman run -d --network none --pod group box /busybox sleep 120
        podman run -d --network none box /busybox sleep 120; podman volume create data";
    let down = "podman rm -af -t0; podman pod rm group; podman volume rm data; podman rmi extra";
    let scenario = leaking("[host]\ncontainers = 'podman'\nimages = true", setup, up, down);
    let ran = host.run(&scenario.replace("200ms", "2s")).exits(1);
    assert_eq!(ran.outcomes(), ["ok", "anomaly"]);
    assert_eq!(ran.findings().len(), 4, "{}", ran.stderr);
    let expected = ["Container/*_*", "Image/localhost/extra:latest", "Pod/group", "Volume/data"];
    assert_eq!(Host::signatures(&ran), expected.map(|what| format!("leftover:podman/{what}")));
}

#[test]
fn edits_to_files_are_found_and_soakloops_own_files_are_not() {
    let host = Host::new(Isolation::Folder);
    let setup = "echo a > conf; head -c 70000 /dev/zero > big; ln -s conf link; mkfifo pipe
        mkdir old; touch old/file; chmod 644 conf";
    let up = r"echo b >> conf; chmod 600 conf; echo >> big; ln -sfn big link; rm -r old
        mkdir -p new/deep; touch new/deep/file $(printf 'odd\377')";
    let down = "echo a > conf; chmod 644 conf; truncate -s 70000 big; ln -sfn conf link
        mkdir old; touch old/file; rm -r new odd*";
    let ran = host.run(&leaking("[host]\nfiles = ['.', 'absent']", setup, up, down));
    assert_eq!(
        findings(&host, &ran),
        [
            "2 leftover Directory new",
            r"2 leftover File odd\xff",
            "2 changed File big content",
            "2 changed File conf content",
            "2 changed File conf mode",
            "2 changed File link target",
            "2 lost Directory old",
        ]
    );
    ran.exits(1).says("+ b");
}

#[test]
fn a_detached_daemon_counts_once_and_that_of_setup_not_at_all() {
    let host = Host::new(Isolation::Folder);
    // It keeps starting children, and ends when the sandbox has gone.
    host.sandbox.write("daemon", "#!/bin/sh\ntouch $1\nwhile [ -e daemon ]; do sleep 0.1; done\n");
    let up =
        "[ -e late ] || (setsid env -i ./daemon late &); until [ -e late ]; do sleep 0.05; done";
    let ran = host.run(&leaking("", "setsid ./daemon early &", up, "true"));
    assert_eq!(ran.outcomes(), ["anomaly", "ok"]);
    assert_eq!(Host::signatures(&ran), ["leftover:host/Process/daemon[*]"]);
    assert_eq!(ran.exits(1).says("./daemon late").findings().len(), 1);
}

#[test]
fn a_run_with_no_process_left_does_not_sit_out_quiet() {
    let scenario =
        "[up]\nrun = 'true'\n[down]\nrun = 'true'\n[settle]\nquiet = '1h'\ntimeout = '1h'";
    let sandbox = Sandbox::new();
    let ran = sandbox.start(scenario, &["--iterations", "2"]).wait();
    ran.exits(0).says("observing processes left running");
}

#[test]
fn a_probes_lines_are_counted_and_redacted() {
    let host = Host::new(Isolation::Folder);
    let tables = "[env]\nAPI_TOKEN = 'canary-value'\n\
                  [[probe]]\nname = 'buckets'\nrun = 'date +%N >&2; cat list'";
    let up = "echo logs >> list; echo key $API_TOKEN >> list";
    let ran = host.run(&leaking(tables, "echo logs > list", up, "echo logs > list")).exits(1);
    let found = ran.findings();
    assert!(found[0].starts_with("2 leftover Line key [redacted:"), "{found:?}");
    assert_eq!(found[1..], ["2 leftover Line logs (copy 2)"]);
    assert!(ran.files_holding("canary-value").is_empty());
}

#[test]
fn a_probe_that_does_not_answer_is_blindness() {
    for (keys, reason) in [
        ("run = 'echo login expired >&2; exit 4'", "exited with status 4: login expired"),
        ("run = 'sleep 120'\ntimeout = '100ms'", "did not finish in 100ms"),
        ("run = ['no-such-tool']", "`no-such-tool` was not found"),
        ("run = ['head', '-c', '40000000', '/dev/zero']", "printed more than 32 MiB"),
    ] {
        let scenario = leaking(&format!("[[probe]]\nname = 'p'\n{keys}"), "true", "true", "true");
        let sandbox = Sandbox::new();
        sandbox.run(&scenario, &["--iterations", "1"]).exits(3).finds(&["1 blind p"]).says(reason);
    }
}

#[test]
fn bad_host_tables_are_refused() {
    for (tables, error) in [
        ("[host]\ncontainers = 'podmann'", "podman`"),
        ("[host]\nimages = true", "needs a container engine"),
        ("[host]\nfiles = ['/opt/*.conf']", "no wildcards"),
        ("[[probe]]\nname = 'host'\nrun = 'true'", "names another source"),
    ] {
        Sandbox::new().run(&leaking(tables, "true", "true", "true"), &[]).exits(2).says(error);
    }
}

#[test]
fn routes_routing_rules_and_network_namespaces_come_with_links() {
    let host = Host::new(Isolation::Namespaces);
    let each = |verb| {
        format!(
            "ip route {verb} blackhole 192.0.2.0/24; ip rule {verb} lookup 9 priority 9; ip netns {verb} lab"
        )
    };
    let scenario = leaking(
        "iterations = 2\nhost.links = true",
        "ip link set lo up; mount -t tmpfs none /run",
        &each("add"),
        &each("del"),
    );
    let expected = [
        "2 leftover NetworkNamespace lab",
        "2 leftover Route blackhole 192.0.2.0/24",
        "2 leftover RoutingRule 9: from all lookup 9",
    ];
    host.run(&scenario).exits(1).finds(&expected);
}

#[test]
fn extended_attributes_and_acls_are_fields_of_a_file() {
    let host = Host::new(Isolation::Folder);
    let up = "setfattr --name user.password --value Zq8vLm3$((6*7))Xw2Rt data; setfacl --no-mask --modify user:4711:r data";
    let down = "setfattr --remove user.password data; setfacl --remove-all data";
    let scenario =
        leaking("iterations = 2\nhost.files = ['data']", "touch data; chmod 644 data", up, down);
    let ran = host.run(&scenario).exits(1).says("user::rw-,user:4711:r--,group::r--");
    let expected = ["2 changed File data acl", r#"2 changed File data xattrs["user.password"]"#];
    assert!(ran.files_holding("Zq8vLm342Xw2Rt").is_empty());
    assert_eq!(findings(&host, &ran), expected);
}
