//! What a real kubelet says of pods that do not run, and what is made of it.

use soakloop_tests::{Machine, User};

use super::CLUSTER;

#[test]
fn a_failure_quotes_the_kubelet_and_the_log_and_a_crash_under_passing_tests_is_harm() {
    let scenario = r#"
        iterations = 4
        on_anomaly.default = "warn"
        settle.quiet = "0s"
        down.run = "kubectl delete pod app --grace-period 1"
        [up]
        timeout = "3m"
        [[up.steps]]
        run = '''
        app() { kubectl run app --override-type strategic "$@"; }
        await() { until kubectl get pod app -o yaml | grep -q "$1"; do sleep 0.5; done; sleep 1; }
        case $SOAKLOOP_ITERATION in
        1) app --image reference:1 -- sh -c 'echo no database; exit 7' ;;
        2) app --image reference:1 --overrides '{"spec": {"containers": [{"name": "app", "envFrom": [{"secretRef": {"name": "login"}}]}]}}'
           await CreateContainerConfigError; false ;;
        3) app --image localhost:1/absent:1; await 'ErrImagePull\|ImagePullBackOff'; false ;;
        4) app --image reference:1 --overrides '{"spec": {"volumes": [{"name": "v", "emptyDir": {}}],
               "containers": [{"name": "app", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}]}}' \
               -- sh -c '[ -e /v/ran ] && exec sleep 600; touch /v/ran; exit 3'
           await 'restartCount: 1' ;;
        esac
        [ $SOAKLOOP_ITERATION != 1 ] || await 'reason: CrashLoopBackOff'
        '''
        [[up.steps]]
        wait = { resource = "pod/app" }
    "#;
    let machine = Machine::private(User::Ordinary);
    let ran = machine.run(&format!("{CLUSTER}{scenario}"), "").exits(0);
    let ran = ran.finds(&["1 failed up", "2 failed up", "3 failed up", "4 harm Pod default/app"]);
    let expected = [
        "(exit code 7); its log says: no database",
        r#"the kubelet says: secret "login" not found"#,
        "localhost:1/absent:1",
        "crashed (exit code 3)",
    ];
    for (finding, words) in ran.result()["findings"].as_array().unwrap().iter().zip(expected) {
        assert!(finding["message"].as_str().unwrap().contains(words), "{finding}");
    }
    ran.says("gave up waiting for Pod default/app to be ready");
}
