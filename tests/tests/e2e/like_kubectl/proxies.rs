//! Which proxy a request takes, and how it is spoken to.

use serde_json::json;
use soakloop_tests::FaultyProxy;

use super::{BOTH, admin, kubeconfig, with};
use crate::user_shell::UserShell;

/// Starts the proxy for the rest of a script, which finds it at `$P` and its notes in `notes`.
const PROXY: &str = r#"
unset HTTP_PROXY http_proxy HTTPS_PROXY https_proxy NO_PROXY no_proxy
rm -f port; mkfifo port
python3 "$REPO/tests/tests/e2e/like_kubectl/proxy.py" notes serving.crt serving.key >port 2>/dev/null &
trap "kill $!" EXIT
P=127.0.0.1:$(head -1 port)
"#;

/// A server, the variables beside `HTTPS_PROXY`, and what the proxy notes; nothing if it is bypassed.
const ROUTES: &[(&str, &str, &str)] = &[
    ("https://api.corp.test", "", "CONNECT api.corp.test:443"),
    ("https://localhost:1", "NO_PROXY=localhost,127.0.0.1,", ""),
    ("https://127.0.0.2:1", "", ""),
    ("https://[::1]:1", "", ""),
    ("https://0.0.0.0:1", "", "CONNECT 0.0.0.0:1"),
    ("https://api.corp.test", "NO_PROXY=localhost,127.0.0.1,", "CONNECT api.corp.test:443"),
    ("https://api.corp.test", "NO_PROXY=corp.test", ""),
    ("https://api.corp.test", "no_proxy=' a/b, :1,, .CORP.test '", ""),
    ("https://api.corp.test", "NO_PROXY='*.corp.test:443'", ""),
    ("https://api.corp.test", "NO_PROXY='a,*'", ""),
    ("https://api.corp.test", "NO_PROXY=orp.test,corp.test:80", "CONNECT api.corp.test:443"),
    ("https://api.corp.test", "NO_PROXY=.api.corp.test,'*corp.test'", "CONNECT api.corp.test:443"),
    ("https://api.corp.test", "NO_PROXY=a no_proxy=corp.test", "CONNECT api.corp.test:443"),
    ("https://api.corp.test", "NO_PROXY= no_proxy=corp.test", ""),
    ("https://api.corp.test", "NO_PROXY=192.0.2.0/24", "CONNECT api.corp.test:443"),
    ("https://192.0.2.7:6443", "NO_PROXY=192.0.2.1/24", ""),
    ("https://192.0.2.7:6443", "NO_PROXY=192.0.2.7:6443", ""),
    (
        "https://192.0.2.7:6443",
        "NO_PROXY=192.0.2.7:1,192.0.2.0/30,'192.0.*'",
        "CONNECT 192.0.2.7:6443",
    ),
    ("https://[2001:db8::7]", "NO_PROXY=2001:db8::/32", ""),
    ("https://[2001:db8::7]", "NO_PROXY=2001:db8:0::7", ""),
    ("https://[2001:db8::7]", "NO_PROXY='[2001:db8::7]:443'", ""),
    ("https://[2001:db8::7]", "NO_PROXY='[2001:db8::7]:1'", "CONNECT [2001:db8::7]:443"),
    (
        "https://api.corp.test",
        "HTTPS_PROXY= https_proxy=me:a%40b@$P",
        "CONNECT api.corp.test:443 me:a@b",
    ),
    ("https://api.corp.test", "HTTPS_PROXY=socks5://me:b@$P", "SOCKS api.corp.test:443 me:b"),
    ("https://api.corp.test", "HTTPS_PROXY= HTTP_PROXY=$P ALL_PROXY=$P", ""),
    ("http://api.corp.test", "", ""),
    ("http://api.corp.test", "http_proxy=me:b@$P", "GET api.corp.test me:b"),
    ("api.corp.test:8080", "HTTP_PROXY=$P", "GET api.corp.test:8080"),
    ("http://api.corp.test", "HTTP_PROXY=$P REQUEST_METHOD=GET", ""),
];

/// Each command and what the proxy must note, run where no packet can leave.
fn assert_notes(shell: &UserShell, rows: &[(String, &str)]) {
    let mut script = format!("ip link set lo up\nmount --bind hosts /etc/hosts\n{PROXY}");
    for (command, _) in rows {
        script += &format!(": >notes; {command} >&2 || true; head -1 notes | grep . || echo\n");
    }
    shell.home.write("hosts", "127.0.0.1 localhost\n192.0.2.7 api.corp.test\n");
    shell.home.write("script", script);
    let ran = shell.sh("unshare --map-root-user unshare --mount --net sh -e script").exits(0);
    let noted = Vec::from_iter(ran.stdout.lines().map(str::trim));
    assert_eq!(noted.len(), rows.len(), "{}", ran.stderr);
    let wrong = Vec::from_iter(rows.iter().zip(noted).filter(|(row, noted)| row.1 != *noted));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn proxies_are_chosen_and_spoken_to_as_by_kubectl() {
    let shell = UserShell::start();
    let (home, (cluster, token)) = (&shell.home, admin(&shell));
    let mut rows = Vec::new();
    for (number, (server, variables, noted)) in ROUTES.iter().enumerate() {
        home.write(
            &format!("{number}"),
            kubeconfig(&json!({"server": server}), &json!({"token": "t"})),
        );
        let run = |command| format!("cp {number} row; HTTPS_PROXY=http://$P {variables} {command}");
        rows.extend(BOTH.map(|command| (run(command), *noted)));
    }
    let gauge = "gauge = [{ name = 'g', prometheus = 'http://api.corp.test/m', metric = 'm' }]";
    home.write(
        "gauge.toml",
        format!("iterations = 1\nup.run = 'true'\ndown.run = 'true'\n{gauge}"),
    );
    let download = "SOAKLOOP_CACHE_DIR=cache SOAKLOOP_CONDA_CHANNEL=https://api.corp.test/c \
                    soakloop run --embedded --up true --down true";
    rows.extend([
        ("HTTP_PROXY=$P soakloop run gauge.toml".into(), "GET api.corp.test"),
        ("HTTP_PROXY=$P NO_PROXY=corp.test soakloop run gauge.toml".into(), ""),
        (format!("HTTPS_PROXY=socks5://$P {download}"), "SOCKS api.corp.test:443"),
    ]);
    assert_notes(&shell, &rows);

    // `proxy-url` holds for loopback too, and whatever NO_PROXY says.
    shell.sh(&format!("cp {:?}/serving.* .", shell.cluster.dir)).exits(0);
    let plain = FaultyProxy::start(&shell.cluster, home);
    let plain = json!({"server": plain.server});
    let through = |cluster, proxy: &str, command: &str| {
        let cluster = with(cluster, json!({"proxy-url": format!("{proxy}ADDRESS")}));
        home.write("draft", kubeconfig(&cluster, &json!({"token": token})));
        let script = format!("sed s/ADDRESS/$P/ draft >row; : >notes; NO_PROXY='*' {command}");
        shell.sh(&format!("{PROXY}{script}")).exits(0);
        home.read("notes")
    };
    for (proxy, verb) in [("http", "CONNECT"), ("https", "CONNECT"), ("socks5", "SOCKS")] {
        for command in BOTH {
            let notes = through(&cluster, &format!("{proxy}://me:a%40b@"), command);
            assert!(notes.starts_with(verb) && notes.ends_with(" me:a@b\n"), "{command}: {notes}");
        }
    }

    home.write("map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: map}}");
    let steps = "up.apply = 'map.yaml'\ndown.delete = 'map.yaml'\nsettle.quiet = '0s'";
    home.write("busy.toml", format!("iterations = 1\ncluster.kubeconfig = 'row'\n{steps}"));
    let notes = through(&plain, "http://busy@", "soakloop run busy.toml");
    for refused in ["429 GET /apis\n", "429 PATCH /api/", "429 GET /api/", "429 DELETE /api/"] {
        assert!(notes.contains(refused), "{refused} is not in {notes}");
    }

    // The embedded cluster's own parts ignore a proxy, and a list that ends in a comma.
    let variables = "HTTPS_PROXY=http://$P NO_PROXY=localhost,127.0.0.1,";
    let embedded = "soakloop run --embedded --iterations 1 --up true --down true";
    shell.sh(&format!("{PROXY}: >notes; {variables} {embedded}; [ ! -s notes ]")).exits(0);
}
