//! What tells two failures of one step apart. Saved runs are compared by it, like signatures.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use soakloop_reports::model::BETWEEN_CAUSES;
use soakloop_reports::model::json::text;
use soakloop_reports::model::text::one_line;

use super::signature::stable;

/// With more failing tests than this, the rest are one more part of the cause.
const MOST_TESTS: usize = 20;
const MOST_WORDS: usize = 30;
const LONGEST_WORD: usize = 100;

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is constant")
}

pub(super) static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"\x1b\[[0-9;]*[A-Za-z]"));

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
        r"^\W*(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|AM|PM|UTC|GMT|ns|µs|ms|s|seconds?|minutes?)\W*$",
    )
});

pub fn of_tests(tests: &BTreeSet<String>) -> Option<String> {
    let named = tests
        .iter()
        .take(MOST_TESTS)
        .map(|name| as_one_part(name.split_whitespace().map(str::to_owned)));
    let parts: Vec<_> = named
        .chain((tests.len() > MOST_TESTS).then(|| format!("{} more", tests.len() - MOST_TESTS)))
        .collect();
    (!parts.is_empty()).then(|| parts.join(BETWEEN_CAUSES))
}

/// How a step ended, and the last line of its output that reads like an error, or else its last line.
pub fn of_exit(ending: &str, output: &str) -> String {
    let output = COLOUR.replace_all(output, "");
    let lines: Vec<&str> =
        output.lines().filter(|line| !line.trim().is_empty() && !TRAILER.is_match(line)).collect();
    let Some(at) =
        lines.iter().rposition(|line| ERROR.is_match(line)).or(lines.len().checked_sub(1))
    else {
        return without_times_and_ids(ending);
    };
    // As in helm's "1 error occurred:", the reason may follow.
    let sequel = lines.get(at + 1).filter(|_| lines[at].trim_end().ends_with(':')).unwrap_or(&"");
    let record: Value = serde_json::from_str(lines[at]).unwrap_or_default();
    let told = ["msg", "message", "error", "err"].map(|key| text(&record[key])).join(" ");
    let line = if told.trim().is_empty() { lines[at] } else { &told };
    without_times_and_ids(&format!("{ending}: {line} {sequel}"))
}

/// A word that may vary goes whole, so that no part of a secret stays where redaction would miss it.
fn without_times_and_ids(line: &str) -> String {
    let mut before = String::new();
    let starred = |word: &str| {
        let is_code = ["status", "code", "signal", "http", "errno"].contains(&before.as_str())
            && word.len() <= 4;
        before = word.trim_end_matches(':').to_lowercase();
        let is_number = |part: &str| part.starts_with(|c: char| c.is_ascii_digit());
        let varies = word.split(|c: char| !c.is_alphanumeric()).any(is_number)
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

/// Whether an uninstall says that what it was to remove is not there, and has no other error.
pub fn is_only_about_absence<'a>(lines: impl Iterator<Item = &'a str>) -> bool {
    let is_absence = |line: &str| ABSENCE.is_match(line) && !line.contains("command not found");
    let mut errors = lines
        .filter(|line| is_absence(line) || (ERROR.is_match(line) && !TRAILER.is_match(line)))
        .peekable();
    errors.peek().is_some() && errors.all(is_absence)
}

#[cfg(test)]
mod tests {
    use super::*;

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
    fn the_reason_is_kept_wherever_the_program_puts_it() {
        for (output, expected) in [
            (
                "Error: 1 error occurred:\n\t- Secret is invalid",
                "x: Error: * error occurred: - Secret is invalid",
            ),
            (r#"{"ts":17.5,"level":"error","msg":"no leader"}"#, "x: no leader"),
            (
                "error: timed out on deployments/k8s-api",
                "x: error: timed out on deployments/k8s-api",
            ),
        ] {
            assert_eq!(of_exit("x", output), expected);
        }
    }

    #[test]
    fn an_absence_beside_another_error_is_more_than_that() {
        let absent =
            "Error: uninstall: Release not loaded: app: release: not found\nmake: *** Error 1";
        let outputs =
            [absent, &format!("{absent}\npanic: nil map"), "bash: helm: command not found", ""];
        assert_eq!(
            outputs.map(|it| is_only_about_absence(it.lines())),
            [true, false, false, false]
        );
    }

    #[test]
    fn damaged_input_is_survived() {
        crate::fuzz::fuzz(&["error: é:\n{\"msg\": 1}"], |text| drop(of_exit("", text)));
    }
}
