//! Annotations for GitHub Actions.

use super::findings::finding_line;
use super::one_line;
use super::summary::first_caveats;
use crate::model::text::variant_mark;
use crate::tally::Tally;

/// GitHub shows this many of each level for a step.
const SHOWN: usize = 10;

/// A workflow command for each trouble, signature and caveat.
pub fn annotations(tally: &Tally) -> String {
    let (mut errors, mut warnings) = (Vec::new(), Vec::new());
    for group in tally.groups() {
        let finding = group.first;
        let cause = group.fault.cause.map(|it| format!("{}: ", one_line(it))).unwrap_or_default();
        let variant = one_line(&variant_mark(group.fault.variant));
        let message = format!("{}\n{cause}{}{variant}", finding_line(finding), group.frequency());
        (if finding.is_warning() { &mut warnings } else { &mut errors }).push(message);
    }
    errors.extend(tally.troubles.iter().map(|trouble| one_line(trouble)));
    let notices = tally.bundles.left_out_line().into_iter().chain(first_caveats(tally));
    let title = escaped(&format!("soakloop {}", one_line(&tally.scenario)));
    let title = title.replace(':', "%3A").replace(',', "%2C");
    let lines = |level: &str, messages: Vec<String>| -> String {
        let line = |message: &String| format!("::{level} title={title}::{}\n", escaped(message));
        messages.iter().take(SHOWN).map(line).collect()
    };
    lines("error", errors) + &lines("warning", warnings) + &lines("notice", notices.collect())
}

fn escaped(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FindingType;
    use crate::script::{Script, finding};

    #[test]
    fn each_annotation_is_one_line_and_there_are_at_most_ten() {
        let script = (0..12).fold(Script::named("r", "a,b::c").begin(), |script, number| {
            script.found(finding(FindingType::Lost, &format!("{number}%0A\n::error::x")))
        });
        let text = annotations(&script.tally());
        let expected = "::error title=soakloop a%2Cb%3A%3Ac::lost ConfigMap demo/0%250A\\n::error::x: \
                        is still there%0A1 in 1: 100%25 (2.5%25 to 100%25)";
        assert_eq!((text.lines().next(), text.lines().count()), (Some(expected), 10));
    }
}
