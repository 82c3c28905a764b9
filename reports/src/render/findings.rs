//! Findings as a person reads them.

use std::collections::BTreeMap;

use super::{labelled, one_line, paragraphs};
use crate::iteration::seconds_between;
use crate::model::text::{count, shortened};
use crate::model::{ALLOW_KEPT, Finding, Moment};

/// Aligns a finding's further lines with its subject.
const INDENT: &str = "            ";

/// A folded namespace can hold dozens of kinds; the commonest few give the picture.
const KINDS_SHOWN: usize = 4;

/// Keeps a progress line to about two rows of a terminal. The summary has the whole message.
const BRIEF_MESSAGE: usize = 160;

/// Each finding in full, with the rule that would accept it.
pub fn findings(findings: &[Finding]) -> String {
    paragraphs(findings.iter().map(block))
}

/// A finding in one line, for progress output.
pub fn finding_line(finding: &Finding) -> String {
    let message = one_line(&shortened(&finding.message, BRIEF_MESSAGE));
    format!("{} {}: {message}", finding.type_, title(finding))
}

pub(super) fn block(finding: &Finding) -> String {
    let mut out = format!("  {:<10}{}\n", finding.type_, title(finding));
    out += &labelled(INDENT, &finding.message);
    out.extend(finding.cause.iter().map(|cause| labelled(INDENT, &format!("cause: {cause}"))));
    if let Some(writer) = &finding.writer {
        let evidence =
            finding.evidence.map(|from| format!(" (from the {from})")).unwrap_or_default();
        out += &labelled(INDENT, &format!("writer: {writer}{evidence}"));
    }
    for detail in &finding.details {
        out += &labelled(&format!("{INDENT}  "), detail);
    }
    out += &story(&finding.story, INDENT);
    if let Some(rules) = &finding.allow {
        let (how, what) = match finding.allow_by_flag {
            true => ("pass", as_flags(rules)),
            false => ("add to the scenario", rules.clone()),
        };
        out += &labelled(INDENT, &format!("to accept it, {how}:"));
        out += &labelled(&format!("{INDENT}  "), &what);
    }
    out
}

/// With the seconds since its first line, and a mark at each provocation.
pub fn story(moments: &[Moment], indent: &str) -> String {
    let Some(start) = moments.iter().filter_map(|it| it.at).min() else { return String::new() };
    let line = |Moment { at, text, is_provocation }: &Moment| {
        let time =
            at.map(|at| format!("{:+7.3} s ", seconds_between(start, at))).unwrap_or_default();
        format!("{indent}{} {time}{}\n", if *is_provocation { '>' } else { ' ' }, one_line(text))
    };
    format!("{indent}what happened:\n{}", String::from_iter(moments.iter().map(line)))
}

/// One line for each rule. Each of its keys stays as it is written, which is how redaction knows it.
fn as_flags(rules: &str) -> String {
    let flag = |rule: &str| {
        let keys = Vec::from_iter(rule.lines().skip(1)).join(", ").replace('\'', r"'\''");
        if rule == ALLOW_KEPT { "--allow-kept".to_owned() } else { format!("--allow '{keys}'") }
    };
    Vec::from_iter(rules.split("\n\n").map(flag)).join("\n")
}

pub(super) fn title(finding: &Finding) -> String {
    let mut title = finding.subject();
    // The default source is not named, nor is one that is the subject itself.
    if let Some(source) = finding.source.as_ref().filter(|s| *s != "main" && **s != title) {
        title += &format!(" in {source}");
    }
    if !finding.folded.is_empty() {
        title += &format!("  (+ {})", folded(finding));
    }
    if finding.known {
        title += "  (known)";
    } else if finding.is_warning() {
        title += "  (warning)";
    }
    one_line(&title)
}

fn folded(finding: &Finding) -> String {
    let mut by_kind = BTreeMap::<&str, usize>::new();
    for consequence in &finding.folded {
        *by_kind.entry(&consequence.id.kind).or_default() += 1;
    }
    let mut kinds: Vec<_> = by_kind.into_iter().collect();
    kinds.sort_by_key(|&(_, number)| std::cmp::Reverse(number));
    let mut parts: Vec<_> =
        kinds.iter().take(KINDS_SHOWN).map(|&(kind, number)| count(number, kind)).collect();
    let rest: usize = kinds.iter().skip(KINDS_SHOWN).map(|(_, number)| number).sum();
    if rest > 0 {
        parts.push(format!("{rest} more"));
    }
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Consequence, FindingType, Id};
    use crate::script::finding;

    #[test]
    fn a_finding_reads_as_a_block() {
        let fold = |kind| Consequence {
            type_: FindingType::Leftover,
            id: Id::new("main", "", kind, Some("demo"), "child"),
            uid: None,
        };
        let leak = Finding {
            writer: Some("helm".into()),
            details: vec!["+ a line".into()],
            folded: ["Lease", "Pod", "Pod"].map(fold).into(),
            allow: Some("[[allow]]\nname = \"settings\"\n".into()),
            ..finding(FindingType::Leftover, "settings")
        };
        let expected = "  leftover  ConfigMap demo/settings  (+ 2 Pods, 1 Lease)
            is still there
            writer: helm
              + a line
            to accept it, add to the scenario:
              [[allow]]
              name = \"settings\"
";
        assert_eq!(findings(&[leak]), expected);
    }

    #[test]
    fn outside_text_neither_steers_the_terminal_nor_starts_a_line() {
        let nasty = "a\u{1b}[2J\nclean";
        let leak = Finding {
            message: nasty.into(),
            writer: Some(nasty.into()),
            details: vec![nasty.into()],
            allow: Some(nasty.into()),
            story: vec![Moment {
                at: Some(Default::default()),
                text: nasty.into(),
                is_provocation: true,
            }],
            ..finding(FindingType::Leftover, nasty)
        };
        assert!(!finding_line(&leak).contains(['\u{1b}', '\n']));
        let text = findings(&[leak]);
        assert!(!text.contains('\u{1b}') && text.lines().all(|line| line.starts_with("  ")));
    }
}
