//! Probes that print much.

use soakloop_tests::Sandbox;

const PROBE: &str = "probe = [{ name = 'p', run = 'cat list' }]\n\
    settle = { quiet = '0s', timeout = '100ms' }\ndown.run = 'true'\n";

#[test]
fn a_long_line_is_cut_in_reports_and_compared_whole() {
    let sandbox = Sandbox::new();
    let line = "word ".repeat(400_000);
    sandbox.write("list", format!("{line}old\n"));
    sandbox.write("next", format!("{line}new\n"));
    let scenario =
        format!("{PROBE}iterations = 1\non_anomaly.default = 'abort'\nup.run = 'cp next list'\n");
    let ran = sandbox.run(&scenario, &[]).exits(1);
    let name = format!("{}…", &line[..16_000]);
    let ran = ran.finds(&[&format!("1 leftover Line {name}"), &format!("1 lost Line {name}")]);
    assert!(sandbox.soakloop(&["report", "out"]).stdout.len() < line.len() / 10);

    // One rule is the printed one, and the other names the end of the line.
    let printed = ran.result()["findings"][0]["allow"].as_str().unwrap().to_owned();
    sandbox.write("list", format!("{line}old\n"));
    sandbox.write("allowed.toml", format!("{scenario}{printed}\n[[allow]]\nname = '* old'"));
    sandbox.soakloop(&["run", "allowed.toml", "--out", "allowed"]).exits(0);
}

#[test]
fn lines_that_were_reported_stay_so_after_each_resume() {
    let sandbox = Sandbox::new();
    sandbox.write("list", (0..50_000).map(|number| format!("{number}\n")).collect::<String>());
    let scenario = format!("{PROBE}iterations = 3\nup.run = 'echo 7 >> list'");
    sandbox.run(&scenario, &[]).exits(1);
    // A crash may leave half a document at the end of what was saved.
    let saved = sandbox.states()[0].join("reported.json");
    std::fs::write(&saved, std::fs::read_to_string(&saved).unwrap() + "[{\"pro").unwrap();
    let resumed = [(); 2].map(|()| sandbox.soakloop(&["resume", "out"]).exits(1));
    assert!(resumed.iter().all(|ran| !ran.stderr.contains("joined the baseline")));
    let expected =
        [1, 2, 3].map(|number| format!("{number} leftover Line 7 (copy {})", number + 1));
    assert_eq!(resumed[1].findings(), expected);
}
