//! The scripts of the GitHub Action, in a real repository.

use soakloop_tests::{Ran, Sandbox, binary, config_map, repo};

/// Runs a line in `checkout`, with soakloop on the `PATH` and the action's scripts in `$ACTION`.
fn step(sandbox: &Sandbox, line: &str) -> Ran {
    let mut command = sandbox.script(&[], &format!("cd checkout && {line}"));
    let path =
        format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    command
        .env("PATH", path)
        .env("ACTION", repo().join("action"))
        .env("RUNS", sandbox.path("runs"));
    command.env("RUNNER_TEMP", sandbox.path("")).env("GITHUB_OUTPUT", sandbox.path("outputs"));
    Ran { out: sandbox.path("runs/charts/shop"), ..sandbox.finish(command) }
}

fn commit(sandbox: &Sandbox) {
    let line = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm change";
    step(sandbox, line).exits(0);
}

#[test]
fn the_charts_that_a_change_touches_are_upgraded_from_its_base_with_each_values_file() {
    let sandbox = Sandbox::new();
    let shared = |version: &str| {
        sandbox.write(
            "checkout/charts/shared/Chart.yaml",
            "apiVersion: v2\nname: shared\nversion: 1.0.0\ntype: library\n",
        );
        sandbox.write(
            "checkout/charts/shared/templates/_name.tpl",
            format!(r#"{{{{ define "name" }}}}{version}{{{{ end }}}}"#),
        );
    };
    shared("old");
    let kept = config_map(
        "'{{ include \"name\" . }}'\n  annotations: {helm.sh/resource-policy: keep}",
        "",
    );
    sandbox.write_chart(
        "checkout/charts/shop",
        "1.0.0",
        &[("templates/a.yaml", &kept), ("ci/one-values.yaml", "")],
    );
    let about = sandbox.read("checkout/charts/shop/Chart.yaml")
        + "dependencies:\n- name: shared\n  version: 1.0.0\n  repository: file://../shared\n";
    sandbox.write("checkout/charts/shop/Chart.yaml", about);
    sandbox.write_chart("checkout/charts/untouched", "1.0.0", &[]);
    commit(&sandbox);
    step(&sandbox, "BASE=HEAD $ACTION/soak.sh").exits(0).says("touches no chart");
    shared("new");
    commit(&sandbox);

    let flags = r#"FLAGS="--iterations 2 --settle 2s --allow 'name = \"new\"'""#;
    let ran = step(&sandbox, &format!("BASE=HEAD~ {flags} $ACTION/soak.sh")).exits(1);
    let ran = ran.finds(&["2 differs ConfigMap default/old", "2 leftover ConfigMap default/old"]);
    assert_eq!(ran.result()["iterations"][1]["variant"], "one-values/upgrade");
    assert_eq!(step(&sandbox, "ls $RUNS/charts; git status --short").stdout, "shop\n");
    step(&sandbox, "BASE=absent $ACTION/soak.sh").exits(2).says("fetch-depth: 0");
    step(&sandbox, "CHARTS=docs $ACTION/soak.sh").exits(2).says("no Chart.yaml below docs");
}

#[test]
fn a_scenario_gives_its_exit_code_and_no_freeze_outlives_the_step() {
    let sandbox = Sandbox::new();
    sandbox.write("checkout/soak.toml", "up.run = 'false'\ndown.run = 'true'");
    step(&sandbox, "SCENARIO=soak.toml $ACTION/soak.sh").exits(1).says("frozen");
    assert!(sandbox.states().is_empty() && sandbox.path("runs/scenario/report.html").exists());
    step(&sandbox, r#"SCENARIO=soak.toml FLAGS="--env 'a" $ACTION/soak.sh"#)
        .exits(2)
        .says("not closed");

    step(&sandbox, "for FLAGS in '' '' --pods=real; do FLAGS=$FLAGS $ACTION/prepare.sh plan; done; $ACTION/prepare.sh install").exits(0);
    let outputs = sandbox.read("outputs");
    let keys = Vec::from_iter(outputs.lines().filter(|line| line.starts_with("key=soakloop-")));
    assert!(
        keys[0] == keys[1] && keys[1] != keys[2] && sandbox.path("soakloop-cache").is_dir(),
        "{outputs}"
    );
}
