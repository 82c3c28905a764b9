//! What tells two failures of one step apart. Saved runs are compared by it, like signatures.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use regex::Regex;
use soakloop_reports::model::BETWEEN_CAUSES;
use soakloop_reports::model::text::one_line;

use super::signature::stable;

/// With more failing tests than this, the rest are one more part of the cause.
const MOST_TESTS: usize = 20;
const MOST_WORDS: usize = 30;
const LONGEST_WORD: usize = 100;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is constant")
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*[A-Za-z]"));

/// The line in which each runner names a failing test. Ginkgo runs under go test, so it comes first.
static RUNNERS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r"^\s*\[(?:FAIL|Fail|PANICKED!|TIMEDOUT)\] (.+)$",
        r"^\s*--- FAIL: (\S+?):?(?:\s.*)?$",
        r"^(?:FAILED|ERROR) (\S+\.py(?:::.+?)?)(?: - .*)?$|^(\S+\.py::.+?) (?:FAILED|ERROR)\b",
        r"^test (.+?)(?: \(line \d+\))? \.\.\. FAILED$|^---- (.+?)(?: \(line \d+\))? stdout ----$|^\s*FAIL \[.*?\] (?:\(.*?\) )?(.+)$",
        r"^\s*not ok\b ?(?:\d+ )?(?:- )?([^#]+?)(?: in \d+ ?m?s(?:ec)?)?\s*(?:#.*)?$",
    ]
    .map(regex)
});

/// In TAP, a test that is expected to fail.
static EXPECTED: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^\s*not ok\b.*# *(?:todo|skip)"));

static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)error|fatal|panic|fail|exception|refused|denied|forbidden|timed out|not found|cannot|unable",
    )
});

/// What wrappers print after the error of the program that they ran.
static TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(?:g?make(?:\[\d+\])?: |exit status \d+$|FAIL\b\S*(?:\t.*)?$|command terminated with exit code|npm (?:ERR!|error) |soakloop: |\s+(?:at |/|File \x22))",
    )
});

static ABSENCE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)NotFound|: not found|\x22 not found|not loaded|no matches for kind|have a resource type|could not find the requested|does(?: not|n't) exist|not installed|no such (?:container|volume|network|image|pod)|(?:cannot|failed to) remove.*no such file",
    )
});

static DATE_WORD: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^\W*(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|AM|PM|ns|µs|ms|s|seconds?|minutes?)\W*$",
    )
});

/// The tests that failed in the output of go test, Ginkgo, pytest, cargo test or anything that prints TAP.
pub fn tests_in_output(output: &str) -> BTreeSet<String> {
    let output = COLOUR.replace_all(output, "");
    let named_by = |runner: &Regex| -> BTreeSet<String> {
        let lines = output.lines().filter(|line| !EXPECTED.is_match(line));
        let names = lines
            .filter_map(|line| runner.captures(line.trim_end())?.iter().skip(1).flatten().next());
        names.map(|name| name.as_str().trim().to_owned()).collect()
    };
    let all = RUNNERS.iter().map(named_by).find(|names| !names.is_empty()).unwrap_or_default();
    // go test fails a test with its subtests.
    let parents: BTreeSet<&str> =
        all.iter().flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at])).collect();
    all.iter().filter(|name| !parents.contains(name.as_str())).cloned().collect()
}

/// The test cases with a failure or an error in a JUnit file, as far as it can be read.
pub fn tests_in_junit(xml: &str) -> BTreeSet<String> {
    let (mut reader, mut case, mut failed) = (Reader::from_str(xml), None, BTreeSet::new());
    while let Ok(event) = reader.read_event() {
        if let Event::Start(tag) | Event::Empty(tag) = &event {
            match tag.local_name().as_ref() {
                b"testcase" => case = case_name(tag).filter(|_| matches!(event, Event::Start(_))),
                b"failure" | b"error" => failed.extend(case.take()),
                _ => {}
            }
        } else if matches!(&event, Event::End(tag) if tag.local_name().as_ref() == b"testcase") {
            case = None;
        } else if event == Event::Eof {
            break;
        }
    }
    failed
}

fn case_name(tag: &BytesStart<'_>) -> Option<String> {
    let attribute = |key: &str| {
        let value = tag
            .try_get_attribute(key)
            .ok()??
            .normalized_value(XmlVersion::Implicit1_0)
            .ok()?
            .into_owned();
        Some(value).filter(|it| !it.is_empty())
    };
    let name = attribute("name")?;
    Some(
        attribute("classname")
            .filter(|class| !name.contains(class))
            .map_or(name.clone(), |class| format!("{class}: {name}")),
    )
}

pub fn of_tests(tests: &BTreeSet<String>) -> Option<String> {
    let named = tests
        .iter()
        .take(MOST_TESTS)
        .map(|name| as_one_part(name.split_whitespace().map(str::to_owned)));
    let parts: Vec<_> =
        named.chain((tests.len() > MOST_TESTS).then(|| "more tests".into())).collect();
    (!parts.is_empty()).then(|| parts.join(BETWEEN_CAUSES))
}

/// How a step ended, and the last line of its output that reads like an error, or else its last line.
pub fn of_exit(ending: &str, output: &str) -> String {
    let output = COLOUR.replace_all(output, "");
    let lines =
        || output.lines().rev().filter(|line| !line.trim().is_empty() && !TRAILER.is_match(line));
    let line = lines().find(|line| ERROR.is_match(line)).or_else(|| lines().next());
    without_times_and_ids(&line.map_or(ending.to_owned(), |line| format!("{ending}: {line}")))
}

/// A word that may vary goes whole, so that no part of a secret stays where redaction would miss it.
fn without_times_and_ids(line: &str) -> String {
    let mut before = String::new();
    let starred = |word: &str| {
        let is_code = ["status", "code", "signal", "http", "errno"].contains(&before.as_str())
            && word.len() <= 4;
        before = word.trim_end_matches(':').to_lowercase();
        let varies = word.contains(|c: char| c.is_ascii_digit())
            || word.contains("/tmp")
            || DATE_WORD.is_match(word)
            || stable(word) != word;
        if varies && !is_code { "*".to_owned() } else { word.to_owned() }
    };
    let mut words: Vec<String> = line.split_whitespace().map(starred).collect();
    words.dedup_by(|a, b| a == "*" && b == "*");
    as_one_part(words.into_iter())
}

fn as_one_part(words: impl Iterator<Item = String>) -> String {
    let words: Vec<_> = words
        .take(MOST_WORDS)
        .map(|it| if it.len() > LONGEST_WORD { "*".into() } else { it })
        .collect();
    one_line(&words.join(" ")).replace(BETWEEN_CAUSES, "+")
}

/// Whether an uninstall says that what it was to remove is not there.
pub fn is_about_absence(output: &str) -> bool {
    output.lines().any(|line| ABSENCE.is_match(line) && !line.contains("command not found"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runners_failing_tests_are_named() {
        for (output, expected) in [
            (
                "--- FAIL: TestA (0.31s)\n    --- FAIL: TestA/empty (0.00s)\n--- FAIL: TestB: no rows\nFAIL",
                "TestA/empty + TestB",
            ),
            (
                "  \x1b[38;5;9m[FAIL]\x1b[0m Books [It] lends one\n--- FAIL: TestE2E (9s)",
                "Books [It] lends one",
            ),
            (
                "t/test_a.py::test_x[a b] FAILED [ 50%]\nFAILED t/test_a.py::test_x[a b] - assert 1 == 2\r",
                "t/test_a.py::test_x[a b]",
            ),
            (
                "test db::opens ... FAILED\n---- db::opens stdout ----\ntest result: FAILED. 0 passed",
                "db::opens",
            ),
            ("ok 1 fine\nnot ok 2 - 1 + 1 is 2 # time=3ms\nnot ok 3 later # TODO", "1+1 is 2"),
        ] {
            assert_eq!(of_tests(&tests_in_output(output)).unwrap(), expected);
        }
        assert_eq!(
            of_tests(&tests_in_output("--- PASS: TestA\nok 1\nERROR something\nnot okay")),
            None
        );
    }

    #[test]
    fn junit_cases_count_only_with_a_failure_or_an_error() {
        let xml = r#"<testsuite><testcase name="a"/><error/><testcase classname="db" name="b &amp; c"><failure>x</failure></testcase>
            <testcase name="d"><skipped/></testcase><testcase name="e"><error/></testcase><testcase name="cut"#;
        assert_eq!(of_tests(&tests_in_junit(xml)).unwrap(), "db: b & c + e");
    }

    #[test]
    fn an_error_line_loses_its_times_and_ids_and_keeps_its_codes() {
        let cause = |output| of_exit("exited with status 2", output);
        let first = cause(
            "Mon Jan 5 02:00:04 error: pod web-7d4b9c8f6d-x2xlp got HTTP 503 after 1.5s\ncleaning up\nmake: *** [e2e] Error 1",
        );
        assert_eq!(first, "exited with status 2: * error: pod * got HTTP 503 after *");
        assert_eq!(
            first,
            cause("Tue Feb 17 23:59:00 error: pod web-5c6d7f8b9-bcdfg got HTTP 503 after 900 ms")
        );
        assert_eq!(
            [cause("a\nb\n\n"), cause("")],
            ["exited with status 2: b", "exited with status 2"]
        );
    }

    #[test]
    fn only_a_missing_object_is_an_absence() {
        assert!(is_about_absence("Error: uninstall: Release not loaded: app: release: not found"));
        assert!(!is_about_absence("bash: helm: command not found\nError: forbidden"));
    }

    #[test]
    fn damaged_input_is_survived() {
        let samples =
            ["--- FAIL: A/b (1s)\nnot ok 1 - é", "<testcase name='a'><failure/></testcase>"];
        crate::fuzz::fuzz(&samples, |text| {
            drop((tests_in_output(text), tests_in_junit(text), of_exit("", text)))
        });
    }
}
