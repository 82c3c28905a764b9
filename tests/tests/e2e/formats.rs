//! Each report format in the hands of a real reader, and the statistics beside numpy and scipy.

use serde_json::{Value, json};
use soakloop_tests::{FORMATS, Sandbox, read_with};

const NASTY: &str = r#"=1+1,"q" 'r' <img src=x>]]>&amp; `t` ``` |c| [l](u) *e* \n"#;

/// Three iterations, of which the second leaks a line with a nasty name and control characters.
fn run_with_hostile_text() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("nasty", format!("{NASTY}\u{1b}[2J\u{1}\u{ffff}\n"));
    let name = serde_json::to_string(NASTY).unwrap();
    let scenario = format!(
        "name = {name}\niterations = 3\n[settle]\nquiet = '0s'\ntimeout = '100ms'\n\
         [[up.steps]]\nname = {name}\nrun = '[ $SOAKLOOP_ITERATION != 2 ] || cp nasty things'\n\
         [down]\nrun = 'sleep 0.01'\n[[probe]]\nname = 'things'\nrun = 'touch things; cat things'\n\
         [[gauge]]\nname = {name}\nrun = 'echo $SOAKLOOP_ITERATION'\n"
    );
    sandbox.run(&scenario, &["--on-anomaly", "capture"]).exits(1);
    sandbox
}

fn read_all(sandbox: &Sandbox) -> Value {
    for format in FORMATS {
        let text = sandbox.soakloop(&["report", "out", "--format", format]).exits(0).stdout;
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{format}: {text:?}");
        sandbox.write(&format!("formats/{format}"), text);
    }
    read_with("formats.py", &[&sandbox.path("formats")])
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().expect("a list").iter()
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

#[test]
fn every_format_opens_in_its_reader_and_nasty_names_stay_text() {
    let sandbox = run_with_hostile_text();
    let seen = read_all(&sandbox);
    assert_eq!(sandbox.read("out/junit.xml"), sandbox.read("formats/junit"));
    assert_eq!(sandbox.read("out/report.html"), sandbox.read("formats/html"));

    // One name both passes and fails, for Prow, and the pass holds the failure, for Jenkins.
    let settle: Vec<_> = each(&seen["junit"]).filter(|case| case["id"][2] == "settle").collect();
    let results = Vec::from_iter(settle.iter().map(|case| json!([case["passed"], case["flaky"]])));
    assert_eq!(results, [json!([true, 1]), json!([false, 0])]);
    assert_eq!((&settle[0]["id"], text(&settle[0]["id"][0])), (&settle[1]["id"], NASTY));
    assert!(text(&settle[1]["text"]).contains(NASTY));
    assert_eq!(each(&seen["junit"]).filter(|case| case["passed"] == false).count(), 1);

    let tags = ["code", "h2", "h3", "p", "pre", "table", "tbody", "td", "th", "thead", "tr"];
    assert_eq!(seen["markdown"]["tags"], json!(tags));
    for (format, least) in [("markdown", 4), ("html", 8)] {
        assert!(text(&seen[format]["text"]).matches(NASTY).count() >= least, "{}", seen[format]);
        assert!(!each(&seen[format]["tags"]).any(|tag| tag == "img" || tag == "script"));
    }

    assert_eq!(each(&seen["csv"]).count(), 4);
    assert!(
        !each(&seen["csv"]).flat_map(each).any(|cell| text(cell).starts_with(['=', '+', '-', '@']))
    );

    let counts = seen["hdr"].as_object().unwrap().values().map(|histogram| &histogram["count"]);
    assert_eq!(Vec::from_iter(counts), [3, 2, 3, 3], "{}", seen["hdr"]);
    assert!(seen["hdr"]["down"]["max"].as_u64().unwrap() >= 10_000);

    let sample = |name: &str, label: &str, value: &str| {
        let is_it = |one: &&Value| one["name"] == name && one["labels"][label] == value;
        each(&seen["prometheus"]).find(is_it).expect(name)["value"].clone()
    };
    assert!(
        each(&seen["prometheus"]).all(|s| s["labels"]["scenario"] == NASTY && s["at"].is_null())
    );
    assert_eq!(sample("soakloop_verdict", "verdict", "anomaly"), 1.0);
    assert_eq!(sample("soakloop_step_seconds_count", "step", NASTY), 3.0);
    assert_eq!(sample("soakloop_reading", "gauge", NASTY), 3.0);

    let events = |type_, name| {
        each(&seen["trace"]).filter(|e| e["ph"] == type_ && e["name"] == name).count()
    };
    assert_eq!([events("X", "down"), events("X", NASTY), events("C", NASTY)], [3; 3]);
}

#[test]
fn a_journal_cut_anywhere_reports_in_every_format_and_never_as_a_pass() {
    let sandbox = run_with_hostile_text();
    let whole = sandbox.read("out/journal.jsonl");
    let ends: Vec<usize> = whole.trim_end().match_indices('\n').map(|(end, _)| end).collect();
    for end in ends.into_iter().step_by(4) {
        sandbox.write("out/journal.jsonl", &whole[..end + 9]);
        for format in FORMATS {
            sandbox.soakloop(&["report", "out", "--format", format]).exits(0);
        }
    }
    let seen = read_all(&sandbox);
    let last = each(&seen["junit"]).last().unwrap();
    assert!(last["passed"] == false && text(&last["text"]).contains("was killed"), "{last}");
    assert!(
        each(&seen["prometheus"]).all(|s| s["name"] != "soakloop_verdict" || s["value"] == 0.0)
    );
}

#[test]
fn percentiles_and_intervals_agree_with_numpy_and_scipy() {
    let sandbox = Sandbox::new();
    let time = |number: u32, scale: f64| {
        (scale * f64::from(number * number).sin().exp() * 1e6).round() / 1e6
    };
    let leak = |number: u32| {
        [(7, "often"), (331, "rare")].into_iter().find(|(every, _)| number % every == 3)
    };
    sandbox.write_journal(
        "before",
        1,
        (1..=1000).map(|n| (time(n, 2.0), leak(n).map(|leak| leak.1))),
    );
    sandbox.write_journal("after", 2, (1..=137).map(|n| (time(n, 3.0), None)));
    for run in ["before", "after"] {
        sandbox.soakloop(&["report", run, "--format=json", "-o", &format!("{run}.json")]).exits(0);
    }
    let comparison = sandbox.soakloop(&["compare", "before", "after", "--format=json"]).exits(1);
    sandbox.write("comparison.json", comparison.stdout);
    let [before, after, both] =
        ["before.json", "after.json", "comparison.json"].map(|f| sandbox.path(f));
    let figures = read_with("figures.py", &[&before, &after, &both]);
    assert_eq!(each(&figures).count(), 24, "{figures}");
    for figure in each(&figures) {
        let [ours, theirs, tolerance] = [1, 2, 3].map(|at| figure[at].as_f64().unwrap());
        assert!((ours - theirs).abs() <= tolerance * theirs.abs() + 1e-12, "{figure}");
    }
}
