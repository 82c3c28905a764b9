//! Variants, looped in turn and reported apart.

use serde_json::Value;
use soakloop_tests::{FORMATS, Ran, Sandbox, config_map, read_with};

const SCENARIO: &str = r#"
    iterations = 6
    env.SIZE = "small"
    on_anomaly.default = "capture"
    up.run = "echo $SOAKLOOP_VARIANT $SIZE ${SOAKLOOP_VALUES##*/} >>seen"
    test.run = "[ $SOAKLOOP_VARIANT != \"${BAD-ha}\" ]"
    down.run = "true"
    variant = [{ name = "plain" }, { name = "ha", env = { SIZE = 3 }, values = "ha.yaml" }, { name = "=<b>" }]
"#;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("ha.yaml", "");
    sandbox
}

fn variants(ran: &Ran, of: &str) -> String {
    let result = ran.result();
    Vec::from_iter(result[of].as_array().unwrap().iter().map(|it| it["variant"].as_str().unwrap()))
        .join(" ")
}

#[test]
fn each_has_its_own_variables_times_rates_and_tests() {
    let sandbox = sandbox();
    let ran = sandbox
        .run(SCENARIO, &[])
        .exits(1)
        .finds(&["2 failed test", "5 failed test"])
        .says("2 in 2");
    assert!(ran.stdout.contains("iteration 2 [ha]: test failed\n"), "{}", ran.stdout);
    assert_eq!(sandbox.read("seen"), "plain small\nha 3 ha.yaml\n=<b> small\n".repeat(2));
    assert_eq!(
        [variants(&ran, "iterations"), variants(&ran, "findings")],
        ["plain ha =<b> plain ha =<b>", "ha ha"]
    );
    let journal = sandbox.read("out/journal.jsonl");
    let events = journal.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let ups = events.filter(|it| it["event"] == "phase_started" && it["phase"] == "up");
    let samples_needed = Vec::from_iter(ups.map(|it| it["learning"].clone()));
    assert_eq!(samples_needed, [10, 10, 10, 9, 9, 9], "each learns a slow limit of its own");
    let report = |format| sandbox.soakloop(&["report", "out", "--format", format]).exits(0).stdout;
    let (csv, table) = (report("csv"), sandbox.read("out/iterations.csv"));
    assert!(
        table.lines().count() == 7
            && csv.lines().zip(table.lines()).all(|(long, short)| long.starts_with(short)),
        "{table}"
    );
    let json: Value = serde_json::from_str(&report("json")).unwrap();
    let ups = json["percentiles"].as_array().unwrap().iter().filter(|it| it["phase"] == "up");
    assert_eq!(Vec::from_iter(ups.map(|it| &it["count"])), [2, 2, 2]);
    let marks = [
        "up [ha]",
        r#""variant":"ha""#,
        ",__b_,",
        r#"name="test [plain]""#,
        "`ha`",
        "up [ha]",
        "Tag=up@ha",
        r#"variant="ha""#,
        "iteration 2 [ha]",
    ];
    for (format, mark) in FORMATS.into_iter().zip(marks) {
        let text = report(format);
        assert!(text.contains(mark), "no {mark:?} in\n{text}");
    }
    for view in
        read_with("page.py", &[&sandbox.path("out/report.html")]).as_object().unwrap().values()
    {
        assert!(
            view["closed"].as_str().unwrap().contains("Variants\n=<b>") && view["overflow"] == 0,
            "{view}"
        );
        assert!(view["first_screen"].as_str().unwrap().contains("variant: ha"), "{view}");
    }

    sandbox.soakloop(&["run", "soak.toml", "--out", "same", "--known", "out"]).exits(0);
    sandbox
        .soakloop(&["run", "soak.toml", "--out", "moved", "--known", "out", "--env", "BAD=plain"])
        .exits(1);
    let compared = sandbox.soakloop(&["compare", "out", "moved"]).exits(1).stdout;
    assert!(
        compared.lines().any(|row| row.contains("[plain]") && row.contains("0 in 2  2 in 2  new")),
        "{compared}"
    );
}

#[test]
fn they_spread_over_jobs_and_shards_and_one_that_had_no_turn_is_a_caveat() {
    let sandbox = sandbox();
    sandbox.write("soak.toml", SCENARIO);
    let run = |out: &str, flags: &str| {
        let line = format!("run soak.toml --env BAD= --out {out} {flags}");
        sandbox.soakloop(&Vec::from_iter(line.split(' ')))
    };
    let shards = ["1/2", "2/2"]
        .map(|shard| run(&shard[..1], &format!("--shard {shard} --iterations 2")).exits(0));
    assert_eq!(shards.map(|ran| variants(&ran, "iterations")), ["plain =<b>", "ha ha"]);
    assert!(!sandbox.soakloop(&["report", "1", "2"]).exits(0).stdout.contains("caveat"));
    assert_eq!(variants(&run("jobs", "--jobs 3").exits(0), "iterations").matches("ha").count(), 2);
    run("short", "--iterations 2").exits(0).says("caveat: 1 variant had no iteration: =<b>");
    assert_eq!(variants(&run("one", "--variant ha --iterations 2"), "iterations"), "ha ha");
    run("none", "--variant hha").exits(2).says("did you mean `ha`?");
    run("none", "--each-values absent.yaml").exits(2).says("--each-values absent.yaml");
}

#[test]
fn each_values_file_reaches_helm_on_a_fresh_cluster() {
    let sandbox = Sandbox::new();
    let kept =
        config_map("'{{ .Values.name }}'\n  annotations: {helm.sh/resource-policy: keep}", "");
    let files = [
        ("templates/a.yaml", &*kept),
        ("ci/a-values.yaml", "name: first"),
        ("ci/b-values.yaml", "name: second"),
    ];
    sandbox.write_chart("app", "1.0.0", &files);
    let flags = "run --helm ./app --embedded --iterations 3 --settle 500ms --on-anomaly capture --out out \
        --each-values app/ci/a-values.yaml app/ci/b-values.yaml";
    let ran = sandbox.soakloop(&Vec::from_iter(flags.split_whitespace())).exits(1).finds(&[
        "1 leftover ConfigMap default/first",
        "2 leftover ConfigMap default/second",
        "3 leftover ConfigMap default/first",
    ]);
    assert_eq!(variants(&ran, "findings"), "a-values b-values a-values");
}
