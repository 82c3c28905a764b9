//! The built-in steps, and `--helm`.

use crate::user_shell::UserShell;

const WIDGETS: &str = r#"
cluster.context = "staging"
on_anomaly.default = "abort"
up.apply = "widgets"
down.steps = [{ delete = "widgets" }, { delete = "widgets" }, { wait = { resource = "widget/demo/first", for = "gone" } }]

[[test.steps]]
wait = { resource = "deploy/demo/web" }

[[test.steps]]
wait = { resource = "pod/demo/bare", for = "condition=Ready" }

# The child lies outside the namespace, so only the garbage collector can remove it.
[[test.steps]]
run = '''
kubectl -n demo get widget first -o jsonpath='{.spec}' >spec
uid=$(kubectl get gadget first -o jsonpath='{.metadata.uid}')
kubectl create -f - <<END
apiVersion: v1
kind: ConfigMap
metadata:
  name: child
  ownerReferences: [{apiVersion: example.com/v1, kind: Gadget, name: first, uid: $uid}]
END
'''
"#;

#[test]
fn manifests_are_applied_awaited_and_deleted() {
    let shell = UserShell::start();
    shell.sh(r#"cp -r "$REPO/tests/fixtures/widgets" ."#).exits(0);
    shell.run("clean", WIDGETS).exits(0);
    assert_eq!(shell.home.read("spec"), r#"{"enabled":true,"mode":420}"#);
    shell.sh("kubectl get configmap child").exits(1).says("NotFound");

    let failing = |up| {
        format!(
            "cluster.context = 'staging'\non_anomaly.default = 'abort'\ndown.run = 'true'\n{up}"
        )
    };
    for (run, limit) in [("own", "up.wait.timeout = '5s'"), ("phase", "up.timeout = '5s'")] {
        let ran = shell
            .run(run, &failing(format!("up.wait.resource = 'deploy/absent'\n{limit}")))
            .exits(1);
        let finding = &ran.result()["findings"][0];
        assert_eq!(finding["type"], "timeout");
        let expected = "Deployment default/absent to be ready; last saw: it does not exist";
        assert!(finding.to_string().contains(expected), "{finding}");
    }

    shell
        .home
        .write("bad.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: early}}\n---\nkind: X");
    shell.run("bad", &failing("up.apply = 'bad.yaml'".into())).exits(1).says("bad.yaml:3");
    shell.sh("kubectl get secret early").exits(1).says("NotFound");
}

#[test]
fn a_chart_is_looped_unless_its_release_exists() {
    let shell = UserShell::start();
    let run =
        r#"soakloop run --helm "$REPO/scenarios/charts/web" --context staging --iterations 1"#;
    shell.sh(&format!("{run} --out first")).exits(0);
    shell.sh("helm status web").exits(1);

    shell.sh(r#"helm install web "$REPO/scenarios/charts/web""#).exits(0);
    shell.sh(&format!("{run} --out second")).exits(2).says("exists");
    shell.sh("helm status web").exits(0).says("REVISION: 1");
}
