use super::*;
use crate::model::Action;
use crate::script::{Script, finding, frozen};

fn verdict(events: impl IntoIterator<Item = Event>) -> Option<Verdict> {
    events.into_iter().fold(Script::new().passing(1), Script::then).tally().verdict()
}

fn found(type_: FindingType, action: Action) -> Event {
    Event::Found { finding: Box::new(Finding { action, ..finding(type_, "thing") }) }
}

#[test]
fn there_is_no_verdict_until_the_loop_ends() {
    assert_eq!(verdict([]), None);
    assert_eq!(verdict([found(FindingType::Leftover, Action::Capture)]), None);
}

#[test]
fn warnings_and_notes_leave_a_run_clean() {
    let note = Event::Note { text: "by the way".into() };
    let events = [found(FindingType::Leftover, Action::Warn), note, Event::Finished];
    assert_eq!(verdict(events), Some(Verdict::Clean));
}

#[test]
fn anomaly_outranks_unknown_which_outranks_interrupted() {
    assert_eq!(verdict([Event::Interrupted, Event::Finished]), Some(Verdict::Interrupted));
    for doubt in [
        found(FindingType::Blind, Action::Warn),
        Event::Trouble { text: "teardown failed".into() },
        Event::IterationEnded { number: 2, seconds: 1.0, outcome: IterationOutcome::Unknown },
    ] {
        assert_eq!(verdict([doubt.clone(), Event::Interrupted]), Some(Verdict::Unknown));
        let leak = found(FindingType::Leftover, Action::Capture);
        assert_eq!(verdict([leak, doubt, Event::Interrupted]), Some(Verdict::Anomaly));
    }
}

#[test]
fn a_freeze_lasts_until_it_is_released() {
    let script = Script::new().passing(1).then(frozen()).then(Event::Interrupted);
    let held = script.tally();
    let released = script.then(Event::Finished).tally();
    assert_eq!((held.state(), released.state()), (State::Frozen, State::Finished));
    assert_eq!(held.seconds(), released.seconds());
}
