//! The names of the tests that failed, from what their runners write.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use regex::Regex;

use super::cause::{COLOUR, regex};
use super::signature::stable;

/// Each alternative has one group, for the name.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        // Ginkgo
        r"^\s*\[(?:FAIL|Fail|PANICKED!|TIMEDOUT)\] (.+)$",
        // go test, where a failure may have no test to its name
        r"^FAIL\s+(\S+ \[(?:build|setup) failed\])",
        r"^panic: (test timed out)",
        // pytest
        r"^(?:FAILED|ERROR) (\S+\.py(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - .*)?$",
        r"^(\S+\.py::.+?) (?:FAILED|ERROR)\b",
        // cargo test and nextest
        r"^test (.+?)(?: \(line \d+\))? \.\.\. FAILED$",
        r"^---- (.+?)(?: \(line \d+\))? stdout ----$",
        r"^\s*FAIL \[.*?\] (?:\(.*?\) )?(.+)$",
        // TAP, and the times that bats adds
        r"^\s*not ok\b ?(?:\d+ )?(?:- )?([^#]+?)(?: in \d+ ?m?s(?:ec)?)?\s*(?:#.*)?$",
    ];
    regex(&alternatives.join("|"))
});

static GO_TEST: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"^\s*--- FAIL: (\S+?):?(?:\s.*)?$|"Action":"fail".*"Test":"([^"]+)""#)
});

/// In TAP, a test that is expected to fail.
static EXPECTED: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)^\s*not ok\b.*# *(?:todo|skip)"));

/// In the output of go test, Ginkgo, pytest, cargo test or anything that prints TAP.
pub fn in_output(output: &str) -> BTreeSet<String> {
    let output = COLOUR.replace_all(output, "");
    let (mut names, mut of_go, mut is_after_ginkgo) = (BTreeSet::new(), BTreeSet::new(), false);
    for line in output.lines().map(str::trim_end).filter(|line| !EXPECTED.is_match(line)) {
        is_after_ginkgo |= line.starts_with("FAIL! -- ");
        names.extend(name_in(line, &NAMED).map(str::to_owned));
        // The go test that fails next is only the one that runs Ginkgo's suite.
        of_go.extend(name_in(line, &GO_TEST).filter(|_| !std::mem::take(&mut is_after_ginkgo)));
    }
    // A go test fails with its subtests, whose names may be made at run time.
    let parents: BTreeSet<&str> =
        of_go.iter().flat_map(|name| name.match_indices('/').map(|(at, _)| &name[..at])).collect();
    let is_random = |word: &str| {
        word.len() >= 5 && word.contains(|c: char| c.is_ascii_digit()) && stable(word) == "*"
    };
    let stable_subtest = |name: &&str| -> String {
        let (test, subtests) = name.split_at(name.find('/').unwrap_or(name.len()));
        let words = subtests.split_inclusive(['/', '-', '_']).map(|part| {
            let word = part.trim_end_matches(['/', '-', '_']);
            if is_random(word) { part.replace(word, "*") } else { part.to_owned() }
        });
        test.to_owned() + &words.collect::<String>()
    };
    names.extend(of_go.difference(&parents).map(stable_subtest));
    names
}

fn name_in<'a>(line: &'a str, pattern: &Regex) -> Option<&'a str> {
    Some(pattern.captures(line)?.iter().skip(1).flatten().next()?.as_str().trim())
}

/// The test cases with a failure or an error in a JUnit file, as far as it can be read.
pub fn in_junit(xml: &str) -> BTreeSet<String> {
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

#[cfg(test)]
mod tests {
    use super::super::cause::of_tests;
    use super::*;

    #[test]
    fn each_runners_failing_tests_are_named() {
        for (output, expected) in [
            (
                "--- FAIL: TestA (0.31s)\n    --- FAIL: TestA/ns-x7k2p9 (0.00s)\n--- FAIL: TestB: no rows\nFAIL",
                "TestA/ns-* + TestB",
            ),
            ("--- FAIL: TestA (1s)\nFAIL\tex/b [build failed]", "TestA + ex/b [build failed]"),
            (r#"{"Action":"fail","Package":"ex","Test":"TestA","Elapsed":0}"#, "TestA"),
            (
                "  \x1b[38;5;9m[FAIL]\x1b[0m Books [It] lends\nFAIL! -- 0 Passed\n--- FAIL: TestE2E (9s)\n--- FAIL: TestB (0s)",
                "Books [It] lends + TestB",
            ),
            (
                "t/a.py::test_x[a - b] FAILED [ 50%]\nFAILED t/a.py::test_x[a - b] - assert [1] == 2\r",
                "t/a.py::test_x[a - b]",
            ),
            (
                "test db::opens ... FAILED\n---- db::opens stdout ----\ntest result: FAILED. 0 passed",
                "db::opens",
            ),
            ("ok 1 fine\nnot ok 2 - 1 + 1 is 2 # time=3ms\nnot ok 3 later # TODO", "1+1 is 2"),
            ("not ok 1 GET /a\nnot ok 2 GET /a/b in 12ms", "GET /a + GET /a/b"),
        ] {
            assert_eq!(of_tests(&in_output(output)).unwrap(), expected);
        }
        assert!(in_output("--- PASS: TestA\nok 1\nERROR something\nnot okay").is_empty());
    }

    #[test]
    fn junit_cases_count_only_with_a_failure_or_an_error() {
        let xml = r#"<testsuite><testcase name="a"/><error/><testcase classname="db" name="b &amp; c"><failure>x</failure></testcase>
            <testcase name="d"><skipped/></testcase><testcase name="e"><error/></testcase><testcase name="cut"#;
        assert_eq!(of_tests(&in_junit(xml)).unwrap(), "db: b & c + e");
    }

    #[test]
    fn damaged_input_is_survived() {
        let samples =
            ["--- FAIL: A/b (1s)\nnot ok 1 - é", "<testcase name='a'><failure/></testcase>"];
        crate::fuzz::fuzz(&samples, |text| drop((in_output(text), in_junit(text))));
    }
}
