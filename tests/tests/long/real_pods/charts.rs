//! Charts from a real repository and a real OCI registry, both on the private loopback.

use soakloop_tests::{Machine, User, config_map, eventually};

use super::images::registry;

#[test]
fn a_chart_comes_from_wherever_helm_can_get_it() {
    let machine = Machine::private(User::Root);
    let sandbox = &machine.sandbox;
    for version in ["1.0.0", "2.0.0"] {
        let template = config_map("app", "version: '{{ .Chart.Version }}'");
        sandbox.write_chart(version, version, &[("templates/a.yaml", &template)]);
    }
    let parent = "apiVersion: v2\nname: parent\nversion: 3.0.0\ndependencies: [{name: app, version: '^1', repository: 'http://127.0.0.1:8080'}]";
    sandbox.write("parent/Chart.yaml", parent);
    let _registry = registry(&machine);
    let sh = |script: &str| {
        let path = soakloop_tests::Cluster::path();
        machine.sh(&format!("export PATH=$PATH:{path} HELM_CACHE_HOME=$PWD/helm HELM_CONFIG_HOME=$PWD/helm; {script}"))
    };
    sh("helm package 1.0.0 2.0.0 -d repo && helm repo index repo").exits(0);
    sh("for it in repo/*.tgz; do helm push --plain-http $it oci://127.0.0.1:5000/charts; done")
        .exits(0);
    let server = sandbox.spawn(
        machine
            .root_script("exec python3 -u -m http.server 8080 --bind 127.0.0.1 --directory repo"),
    );
    eventually("the repository listens", || {
        server.printed("stdout").contains("Serving").then_some(())
    });
    let run = |chart: &str, version: &str| {
        let test = format!("kubectl get configmap app -o yaml | grep \"version: {version}\"");
        sh(&format!(
            "rm -rf out; soakloop run --embedded --iterations 2 --settle 1s --out out --test '{test}' --helm {chart}"
        ))
    };

    run("app --repo http://127.0.0.1:8080 --upgrade-from-version 1.0.0", "2.0.0")
        .stays_green(2)
        .says("upgraded from: app 1.0.0");
    assert_eq!(server.printed("stderr").matches("GET /app-2.0.0.tgz").count(), 1);
    run("oci://127.0.0.1:5000/charts/app --plain-http --version 1.0.0", "1.0.0").stays_green(2);
    run("./parent", "1.0.0").stays_green(2).says("chart: parent 3.0.0");
    assert_eq!(sh("ls parent").stdout, "Chart.yaml\n");
    sh("helm dependency update parent && rm -r parent/charts").exits(0);
    run("./parent", "1.0.0").stays_green(2).says("not by Chart.lock");
    sh("helm repo add shop http://127.0.0.1:8080").exits(0);
    run("shop/app --version '<2'", "1.0.0").stays_green(2);
    run("shop/absent", "").exits(3).finds(&[]).says("cannot get the chart shop/absent");
}
