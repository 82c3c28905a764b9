//! What `compare` prints.

use serde_json::json;

use super::json::rate;
use super::paragraphs;
use super::table::Table;
use crate::compare::{Comparison, Conclusion, FaultChange, TimeChange};
use crate::model::text::{count, percent, seconds};
use crate::stats::Rate;

/// The conclusion, the change in each phase, and what became of each fault.
pub fn comparison_text(comparison: &Comparison) -> String {
    let conclusion = match comparison.regressions() {
        0 => "no regression\n".to_owned(),
        number => count(number, "regression") + "\n",
    };
    let times = ["phase", "before", "after", "change", "95% interval", ""];
    let faults = ["signature", "before", "after", "conclusion", ""];
    paragraphs([
        conclusion,
        Table::new(times, 1, comparison.times.iter().map(time_row)).text(),
        Table::new(faults, 5, comparison.faults.iter().map(fault_row)).text(),
        "Times are geometric means. Every figure assumes that iterations are independent.\n".into(),
    ])
}

fn time_row(TimeChange { key, shift, is_regression }: &TimeChange) -> Vec<String> {
    let signed =
        |change: f64| format!("{}{}", if change > 0.0 { "+" } else { "" }, percent(change));
    let interval = shift.interval.map(|(low, high)| format!("{} to {}", signed(low), signed(high)));
    vec![
        key.to_string(),
        seconds(shift.before),
        seconds(shift.after),
        signed(shift.change()),
        interval.unwrap_or("too few samples".into()),
        mark(*is_regression),
    ]
}

fn fault_row(fault: &FaultChange) -> Vec<String> {
    let cell =
        |rate: Option<Rate>| rate.map_or("-".into(), |r| format!("{} in {}", r.hits, r.trials));
    let (conclusion, mark) = (fault.conclusion.to_string(), mark(fault.is_regression));
    vec![fault.fault.to_string(), cell(fault.before), cell(fault.after), conclusion, mark]
}

fn mark(is_regression: bool) -> String {
    if is_regression { "regression" } else { "" }.to_owned()
}

/// The same for programs.
pub fn comparison_json(comparison: &Comparison) -> String {
    let time = |time: &TimeChange| {
        let (low, high) = time.shift.interval.unzip();
        json!({
            "variant": time.key.variant, "phase": time.key.phase, "step": time.key.step, "provoked": time.key.provoked,
            "before": time.shift.before, "after": time.shift.after,
            "change": time.shift.change(), "low": low, "high": high, "regression": time.is_regression,
        })
    };
    let fault = |fault: &FaultChange| {
        let more =
            if let Conclusion::TooEarly(more) = fault.conclusion { Some(more) } else { None };
        json!({
            "signature": fault.fault.signature, "cause": fault.fault.cause, "variant": fault.fault.variant,
            "before": fault.before.map(rate), "after": fault.after.map(rate),
            "conclusion": fault.conclusion.name(), "more_iterations": more, "regression": fault.is_regression,
        })
    };
    let document = json!({
        "regressions": comparison.regressions(),
        "phases": Vec::from_iter(comparison.times.iter().map(time)),
        "signatures": Vec::from_iter(comparison.faults.iter().map(fault)),
    });
    format!("{document:#}\n")
}
