use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn only_an_iteration_that_asks_for_it_is_compared_and_rolled_back() {
    let asked = [Input::Compare, Input::RollBack];
    check("1", &asked, "up test compare rollback down settle [ok] again teardown finish");
}

/// Runs two iterations. `inputs` arrive during the first task called `during`.
#[track_caller]
fn check(during: &str, inputs: &[Input], expected: &str) {
    use Phase::*;
    let mut machine = Machine::new(Course {
        until_anomaly: false,
        is_resumed: false,
        phases: vec![Setup, Up, Test, Down, Reset, Teardown],
    });
    let mut trace: Vec<String> = Vec::new();
    let mut numbers = 1..=2;
    loop {
        let task = machine.next(|| numbers.next());
        let word = match task {
            Task::Run(phase) => phase.to_string(),
            Task::Settle(Patience::Full) => "settle".into(),
            Task::Settle(_) => "judge".into(),
            Task::End(_, outcome) => format!("[{outcome}]"),
            Task::Begin(number) => number.to_string(),
            other @ (Task::Baseline
            | Task::Recover
            | Task::Compare
            | Task::Freeze
            | Task::Finish) => format!("{other:?}").to_lowercase(),
        };
        machine.hear(Input::Ended(Outcome::Ok));
        if word == during && !trace.contains(&word) {
            inputs.iter().for_each(|input| machine.hear(*input));
        }
        trace.push(word);
        if matches!(task, Task::Freeze | Task::Finish) {
            break;
        }
    }
    assert_eq!(
        trace
            .join(" ")
            .replace("setup baseline 1 ", "")
            .replace("2 up test down settle [ok]", "again"),
        expected
    );
}

fn found(action: Action, outcome: Outcome) -> [Input; 2] {
    [Input::Found { action, anomaly: action != Action::Warn }, Input::Ended(outcome)]
}

#[test]
fn each_action_does_what_its_row_says() {
    check("", &[], "up test down settle [ok] again teardown finish");
    check("up", &found(Action::Freeze, Outcome::Failed), "up [anomaly] freeze");
    check("up", &found(Action::Abort, Outcome::Failed), "up down settle [anomaly] teardown finish");
    check(
        "up",
        &found(Action::Capture, Outcome::Failed),
        "up down settle reset [anomaly] again teardown finish",
    );
    check(
        "up",
        &found(Action::Capture, Outcome::Ok),
        "up test down settle reset [anomaly] again teardown finish",
    );
    check("up", &found(Action::Warn, Outcome::Failed), "up down settle [ok] again teardown finish");
}

#[test]
fn a_down_that_went_wrong_is_judged_before_the_freeze() {
    check("down", &found(Action::Freeze, Outcome::Failed), "up test down judge [anomaly] freeze");
    check("down", &found(Action::Freeze, Outcome::Timeout), "up test down judge [anomaly] freeze");
    check("down", &found(Action::Freeze, Outcome::Held), "up test down [anomaly] freeze");
}

#[test]
fn an_interrupt_uninstalls_and_tears_down() {
    check(
        "up",
        &[Input::Interrupt, Input::Ended(Outcome::Interrupted)],
        "up down [interrupted] teardown finish",
    );
    check("setup", &[Input::Interrupt], "setup teardown finish");
}

#[test]
fn blindness_is_never_ok_and_a_lost_cluster_ends_the_loop() {
    check("settle", &[Input::Blind], "up test down settle [unknown] again teardown finish");
    check("settle", &[Input::Blind, Input::Halt], "up test down settle [unknown] teardown finish");
    check("setup", &[Input::Ended(Outcome::Failed)], "setup teardown finish");
}

#[test]
fn own_trouble_uninstalls_and_ends_the_loop_with_no_verdict() {
    check("up", &[Input::Abandon], "up down judge [unknown] teardown finish");
    check("settle", &[Input::Abandon], "up test down settle [unknown] teardown finish");
}

#[test]
fn a_reinstall_comes_once_and_before_any_waiting() {
    check("1", &[Input::Reinstall], "up test down up test down settle [ok] again teardown finish");
}

fn input() -> impl Strategy<Value = Input> {
    let found = select(&Action::ALL[..])
        .prop_map(|action| Input::Found { action, anomaly: action != Action::Warn });
    let outcomes = select(&[Outcome::Failed, Outcome::Timeout, Outcome::Interrupted][..]);
    let rest = select(
        &[
            Input::Blind,
            Input::Reinstall,
            Input::Compare,
            Input::RollBack,
            Input::Interrupt,
            Input::Halt,
            Input::Abandon,
        ][..],
    );
    prop_oneof![30 => Just(Input::Ended(Outcome::Ok)), 3 => found, 3 => outcomes.prop_map(Input::Ended), 2 => rest]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::with_cases(2000)
    })]

    #[test]
    fn whatever_happens_the_loop_ends_in_good_order(inputs in vec(input(), 0..60), is_resumed: bool) {
        use Phase::*;
        let phases = vec![Setup, Up, Test, Down, Reset, Teardown];
        let mut machine = Machine::new(Course { until_anomaly: false, is_resumed, phases });
        let (mut inputs, mut numbers) = (inputs.into_iter(), 1..=4);
        let (mut open, mut installed, mut judged, mut doubt, mut frozen) = (None, false, false, false, false);
        for steps in 0.. {
            prop_assert!(steps < 200);
            let task = machine.next(|| numbers.next());
            match task {
                Task::Begin(number) => {
                    prop_assert!(open.replace(number).is_none() && !installed && !frozen);
                    (judged, doubt) = (false, false);
                }
                Task::End(number, outcome) => {
                    prop_assert_eq!(open.take(), Some(number));
                    prop_assert!(outcome != IterationOutcome::Ok || (judged && !doubt));
                }
                Task::Run(phase) => {
                    prop_assert!(!frozen && open.is_some() != matches!(phase, Setup | Teardown));
                    installed = matches!(phase, Up | Test | Rollback);
                }
                Task::Settle(_) => judged = true,
                Task::Freeze | Task::Finish => {
                    prop_assert!(open.is_none() && frozen == (task == Task::Freeze) && (frozen || !installed));
                    break;
                }
                Task::Compare => prop_assert!(installed && !frozen),
 Task::Baseline | Task::Recover => {}
            }
            // Findings come only from within an iteration.
            let input = inputs.next().filter(|it| open.is_some() || !matches!(it, Input::Found { .. }));
            machine.hear(Input::Ended(Outcome::Ok));
            input.into_iter().for_each(|input| machine.hear(input));
            doubt |= matches!(input, Some(Input::Blind | Input::Abandon | Input::Found { anomaly: true, .. }));
            frozen |= matches!(input, Some(Input::Found { action: Action::Freeze, .. }));
        }
    }
}
