//! JUnit XML, with a test for each phase of each variant, and one for the run.
//!
//! Prow calls a test flaky when one name both passes and fails in a file. Jenkins does when a
//! passing test holds `flakyFailure` elements. A phase that failed only at times gets both.
//! GitLab keeps one test for each name and status, so a phase's further failures have their own names.

use std::collections::{BTreeSet, HashMap, HashSet};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::findings::{block, finding_line};
use super::summary::{by_iteration, headline, listed, verdict_line};
use super::text::unfinished_note;
use super::{duration, one_line, summary};
use crate::model::text::{count, variant_mark};
use crate::model::{Outcome, Phase, Verdict};
use crate::run::Run;
use crate::tally::Tally;

/// The most failing iterations of one phase that get a test, beyond those with a new fault.
const REPEATS_SHOWN: usize = 50;

/// The most findings that one failure spells out.
const FINDINGS_SHOWN: usize = 20;

/// The content of `junit.xml`.
pub fn junit(run: &Run) -> String {
    let tally = &run.tally;
    let mut suite = TestSuite::new(one_line(&tally.scenario));
    suite.set_time(duration(tally.seconds()));
    suite.timestamp = tally.started_at.map(Into::into);
    suite.add_property(("verdict", tally.verdict().map_or("none", Verdict::name)));
    suite.add_property(("iterations", tally.iterations_done().to_string().as_str()));
    for line in &tally.subject {
        suite.add_property(("subject", one_line(line).as_str()));
    }
    for caveat in tally.caveats.sentences() {
        suite.add_property(("caveat", caveat.as_str()));
    }
    let class = format!("soakloop.{}", one_line(&tally.scenario));
    let of_findings = tally.findings.iter().map(|it| it.variant.as_deref());
    let variants: BTreeSet<_> = tally.variants.all().map(|it| it.0).chain(of_findings).collect();
    let phases = Phase::ALL.into_iter().filter(|phase| *phase != Phase::Teardown);
    let tests = variants.into_iter().flat_map(|it| phases.clone().map(move |phase| (it, phase)));
    for mut case in tests.flat_map(|(it, phase)| cases(run, it, phase)).chain([whole(tally)]) {
        case.set_classname(class.as_str());
        suite.add_test_case(case);
    }
    suite.set_system_out(summary(tally));
    let mut report = Report::new("soakloop");
    report.set_time(duration(tally.seconds())).add_test_suite(suite);
    report.to_string().expect("writing to memory cannot fail") + "\n"
}

/// A test for each iteration in which the phase went wrong, and one for all in which it passed.
fn cases(run: &Run, variant: Option<&str>, phase: Phase) -> Vec<TestCase> {
    let test = one_line(&format!("{phase}{}", variant_mark(variant)));
    let findings = run.tally.findings.iter().filter(|it| it.variant.as_deref() == variant);
    let bad = by_iteration(findings.filter(|it| it.phase == phase && !it.is_warning()));
    let passed: Vec<f64> = (run.iterations.iter())
        .filter(|iteration| iteration.variant.as_deref() == variant)
        .filter(|iteration| !bad.contains_key(&Some(iteration.number)))
        .filter_map(|iteration| iteration.phase(phase).filter(|time| time.outcome == Outcome::Ok))
        .map(|time| time.seconds)
        .collect();
    let mut passing = TestCaseStatus::success();
    let (mut cases, mut seen) = (Vec::new(), HashSet::new());
    let failed = run.iterations.iter().filter(|one| bad.contains_key(&Some(one.number)));
    let by_number: HashMap<_, _> = failed.map(|one| (one.number, one)).collect();
    for (iteration, findings) in bad {
        let new =
            findings.iter().flat_map(|it| it.faults()).filter(|fault| seen.insert(*fault)).count();
        if new == 0 && cases.len() >= REPEATS_SHOWN {
            continue;
        }
        let is_anomaly = findings.iter().any(|finding| finding.is_anomaly());
        let kind = if is_anomaly { NonSuccessKind::Failure } else { NonSuccessKind::Error };
        let place = iteration.map(|number| format!("iteration {number}: ")).unwrap_or_default();
        let (message, type_) = (place + &finding_line(findings[0]), findings[0].type_.name());
        // GitLab shows the text and not the message.
        let mut text = headline(&run.tally, iteration, &findings);
        text.extend(findings.iter().take(FINDINGS_SHOWN).map(|f| block(f)));
        let mut rerun = TestRerun::new(kind);
        rerun.set_message(message.as_str()).set_type(type_).set_stack_trace(text.as_str());
        passing.add_rerun(rerun);
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(message).set_type(type_).set_description(text);
        let own = iteration.and_then(|number| by_number.get(&number));
        let name = match iteration.filter(|_| !cases.is_empty()) {
            Some(number) => format!("{test} in iteration {number}"),
            None => test.clone(),
        };
        let mut case = TestCase::new(name, status);
        case.set_time(duration(own.and_then(|one| one.phase(phase)).map_or(0.0, |t| t.seconds)));
        cases.push(case);
    }
    if !passed.is_empty() {
        let mut case = TestCase::new(test, passing);
        case.set_time(duration(passed.iter().sum::<f64>() / passed.len() as f64));
        case.set_system_out(format!("passed in {}", count(passed.len(), "iteration")));
        cases.insert(0, case);
    }
    cases
}

/// Is an error if the run has no verdict or soakloop could not do its part, so neither reads as green.
fn whole(tally: &Tally) -> TestCase {
    let is_complete = matches!(tally.verdict(), Some(Verdict::Clean | Verdict::Anomaly));
    let mut status = TestCaseStatus::success();
    if !is_complete || !tally.troubles.is_empty() {
        status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(verdict_line(tally).trim_end());
        status.set_description(unfinished_note(tally) + &listed("", &tally.troubles));
    }
    TestCase::new("the run is complete", status)
}
