//! How a credential plugin is run, and what follows when it hangs.

use rustix::process::Signal;
use serde_json::{Value, json};
use soakloop_tests::{FaultyProxy, eventually, process_state, signal};

use super::{BOTH, admin, kubeconfig, plugin, with};
use crate::user_shell::UserShell;

#[test]
fn a_plugin_runs_once_as_for_kubectl_and_one_that_hangs_is_not_blamed_on_the_software() {
    let shell = UserShell::start();
    let (home, (cluster, token)) = (&shell.home, admin(&shell));
    let note = r#"printf '%s\n' "$KUBERNETES_EXEC_INFO" >>told; echo "open $1 $B" >&2"#;
    let exec = plugin(&shell, "noting", note, json!({"token": token}));
    let more =
        json!({"provideClusterInfo": true, "args": ["a"], "env": [{"name": "B", "value": "b"}]});
    let extension =
        json!({"name": "client.authentication.k8s.io/exec", "extension": {"for": "me"}});
    let cluster = with(&cluster, json!({"extensions": [extension]}));
    home.write("row", kubeconfig(&cluster, &json!({"exec": with(&exec, more)})));
    shell.sh(BOTH[1]).exits(0).says("open a b");
    let ran = shell.run(
        "once",
        &format!("cluster.kubeconfig = 'row'\nup.run = 'true'\ndown.run = 'echo {token}'"),
    );
    assert_eq!(ran.exits(0).says("open a b").files_holding(&token), [""; 0]);
    let told = serde_json::Deserializer::from_str(&home.read("told")).into_iter().collect();
    let told: Vec<Value> = Result::<_, _>::unwrap(told);
    assert_eq!(told, [told[0].clone(), told[0].clone()]);
    assert_eq!(told[0]["spec"]["interactive"], false);

    let proxy = FaultyProxy::start(&shell.cluster, home);
    let hang = "[ $(cat token) = first-token ] || { sleep 600 & echo $! >hung; wait; }";
    let exec = plugin(&shell, "hanging", hang, json!({"token": "first-token"}));
    home.write("row", kubeconfig(&json!({"server": proxy.server}), &json!({"exec": exec})));
    home.write("map.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: map}}");
    let scenario = "iterations = 1\ncluster.kubeconfig = 'row'\nsettle.timeout = '1s'\ndown.run = 'true'\n\
                    up.steps = [{ run = 'echo second-token >token' }, { apply = 'map.yaml' }]";
    for is_interrupted in [true, false] {
        shell.sh("rm -rf out hung; echo first-token >token").exits(0);
        shell.sh("kubectl -n kube-system delete lease soakloop-in-use --ignore-not-found").exits(0);
        let run = home.start(scenario, &[]);
        let hung = home.number("hung");
        if is_interrupted {
            signal(run.pid(), Signal::TERM);
            run.wait().exits(130);
        } else {
            run.wait().exits(3).says("hanging does not finish");
        }
        eventually("the plugin has ended", || process_state(hung).is_none().then_some(()));
    }
}
