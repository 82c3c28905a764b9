//! The geometry of the charts. Lengths are percentages of a chart's box, from its bottom left.

use std::collections::{BTreeMap, BTreeSet};

use crate::iteration::Iteration;
use crate::model::text::one_line;
use crate::model::text::{amount, seconds, variant_mark};
use crate::model::{IterationOutcome, Phase};
use crate::run::Run;
use crate::timings::{Percentile, Series};

/// The most columns of the stack, and points of a gauge: about what a phone can show.
const COLUMNS: usize = 400;

/// The most cells in a row of the grid.
const CELLS: usize = 50;

const BINS: usize = 40;

/// A slow limit further away than this many times the longest sample would squash the histogram.
const FARTHEST_LIMIT: f64 = 4.0;

/// Phase times, stacked for each iteration.
pub struct StackedChart {
    pub columns: Vec<Column>,
    /// How many iterations a column stands for.
    pub each: usize,
    pub top: String,
    pub first: u64,
    pub last: u64,
    pub phases: BTreeSet<Phase>,
}

pub struct Column {
    pub label: String,
    /// Each phase with its height.
    pub parts: Vec<(Phase, f64)>,
    /// The class of its mark, if it did not pass.
    pub mark: Option<&'static str>,
    pub link: Option<u64>,
}

impl StackedChart {
    /// `linked` are the iterations that have a section.
    pub fn new(run: &Run, linked: &[u64]) -> Option<Self> {
        let mut all: Vec<&Iteration> = run.iterations.iter().collect();
        all.sort_by_key(|one| one.number);
        let top = all.iter().map(|one| total(one)).reduce(f64::max)?.max(1e-6);
        let each = all.len().div_ceil(COLUMNS);
        let column = |one: &&Iteration| {
            let times = one.phases.iter().map(|p| format!(", {} {}", p.name, seconds(p.seconds)));
            let times = String::from_iter(times);
            let variant = one_line(&variant_mark(one.variant.as_deref()));
            Column {
                label: format!("iteration {}{variant}: {}{times}", one.number, one.outcome),
                parts: one.phases.iter().map(|p| (p.name, 100.0 * p.seconds / top)).collect(),
                mark: mark(one),
                link: linked.contains(&one.number).then_some(one.number),
            }
        };
        let columns: Vec<Column> = worst_of_each(&all, each, linked).map(column).collect();
        let phases = columns.iter().flat_map(|c| &c.parts).map(|p| p.0).collect();
        let (first, last) = (all.first()?.number, all.last()?.number);
        Some(Self { columns, each, top: seconds(top), first, last, phases })
    }
}

fn total(iteration: &Iteration) -> f64 {
    iteration.phases.iter().map(|phase| phase.seconds).sum()
}

/// The class of an iteration that did not pass, or had a finding.
fn mark(iteration: &Iteration) -> Option<&'static str> {
    match iteration.outcome {
        IterationOutcome::Anomaly => Some("bad"),
        IterationOutcome::Ok if iteration.found.is_empty() => None,
        IterationOutcome::Ok | IterationOutcome::Unknown | IterationOutcome::Interrupted => {
            Some("doubt")
        }
    }
}

/// The worst of each so many iterations stands for them, so that no anomaly and no spike is lost.
fn worst_of_each<'a>(
    all: &'a [&'a Iteration],
    each: usize,
    linked: &'a [u64],
) -> impl Iterator<Item = &'a &'a Iteration> {
    let rank = |one: &Iteration| {
        let is_bad = one.outcome == IterationOutcome::Anomaly;
        (is_bad, one.outcome != IterationOutcome::Ok, linked.contains(&one.number))
    };
    all.chunks(each).filter_map(move |chunk| {
        chunk.iter().max_by(|a, b| rank(a).cmp(&rank(b)).then(total(a).total_cmp(&total(b))))
    })
}

/// One row of the grid of variants.
pub struct VariantRow {
    pub name: String,
    pub cells: Vec<Cell>,
}

/// One iteration in the grid.
pub struct Cell {
    pub label: String,
    pub tone: &'static str,
    pub link: Option<u64>,
}

impl VariantRow {
    /// `linked` are the iterations that have a section.
    pub fn all(run: &Run, linked: &[u64]) -> Vec<Self> {
        let mut by_variant = BTreeMap::<_, Vec<_>>::new();
        for one in &run.iterations {
            one.variant.iter().for_each(|name| by_variant.entry(name).or_default().push(one));
        }
        let cell = |one: &&Iteration| Cell {
            label: format!("iteration {}: {}", one.number, one.outcome),
            tone: mark(one).unwrap_or("good"),
            link: linked.contains(&one.number).then_some(one.number),
        };
        let row = |(name, all): (&String, Vec<&Iteration>)| {
            let cells = worst_of_each(&all, all.len().div_ceil(CELLS), linked).map(cell).collect();
            Self { name: one_line(name), cells }
        };
        by_variant.into_iter().map(row).collect()
    }
}

/// The durations of a phase or a step.
pub struct Histogram {
    pub name: String,
    pub phase: Phase,
    /// Each bin's label and height.
    pub bins: Vec<(String, f64)>,
    pub from: String,
    pub to: String,
    pub percentiles: String,
    /// Where the slow limit is drawn, and its label.
    pub limit: Option<(f64, String)>,
}

impl Histogram {
    pub fn new(run: &Run, &Series { key, timings }: &Series) -> Option<Self> {
        let (shortest, longest) = (timings.min()?, timings.max()?);
        let limits = &run.tally.variants.get(key.variant)?.slow_limits;
        let limit = limits.get(&key.phase).filter(|_| key.step.is_none() && !key.provoked);
        let drawn_limit = limit.copied().filter(|limit| *limit <= longest * FARTHEST_LIMIT);
        let from = shortest.min(drawn_limit.unwrap_or(shortest)) * 0.95;
        let to = (longest.max(drawn_limit.unwrap_or(0.0)) * 1.05).max(from + 1e-3);
        let place = |value: f64| ((value - from) / (to - from)).clamp(0.0, 1.0);
        let mut counts = [0_u32; BINS];
        for sample in run.samples(key) {
            counts[((place(sample) * BINS as f64) as usize).min(BINS - 1)] += 1;
        }
        let most = f64::from(counts.into_iter().max()?);
        let bin = |(count, at): (u32, u32)| {
            let middle = from + (to - from) * (f64::from(at) + 0.5) / BINS as f64;
            // A single outlier stays visible beside thousands.
            let height = if count == 0 { 0.0 } else { (100.0 * f64::from(count) / most).max(3.0) };
            (format!("{count} near {}", seconds(middle)), height)
        };
        let percentile =
            |p: Percentile| Some(format!("{} {}", p.name, seconds(timings.percentile(p)?)));
        let beyond = if drawn_limit.is_none() { " →" } else { "" };
        Some(Self {
            name: one_line(&key.to_string()),
            phase: key.phase,
            bins: counts.into_iter().zip(0..).map(bin).collect(),
            from: seconds(from),
            to: seconds(to),
            percentiles: Vec::from_iter(Percentile::ALL.into_iter().filter_map(percentile))
                .join(", "),
            limit: limit
                .map(|at| (100.0 * place(*at), format!("slow at {}{beyond}", seconds(*at)))),
        })
    }
}

/// A gauge over the iterations.
pub struct Gauge {
    pub name: String,
    /// For an SVG polyline in a box of 100 by 100.
    pub points: String,
    pub range: String,
    pub first: u64,
    pub last: u64,
}

impl Gauge {
    pub fn new(name: &str, samples: &[(u64, f64)]) -> Option<Self> {
        let mut samples = samples.to_vec();
        samples.sort_by_key(|(number, _)| *number);
        let values = || samples.iter().map(|(_, value)| *value);
        let (least, most) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        let (first, last) = (samples.first()?.0, samples.last()?.0);
        // The axis includes zero, so that jitter does not look like a climb.
        let (bottom, top) = (least.min(0.0), most.max(0.0));
        let y = |value: f64| 97.0 - 94.0 * (value - bottom) / (top - bottom).max(f64::MIN_POSITIVE);
        let point = |chunk: &[(u64, f64)]| {
            let (number, value) = chunk.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
            let x = 100.0 * (number - first) as f64 / (last - first).max(1) as f64;
            Some(format!("{x:.2},{:.2} ", y(*value)))
        };
        let mut points: String =
            samples.chunks(samples.len().div_ceil(COLUMNS)).filter_map(point).collect();
        if first == last {
            points += &format!("100,{:.2}", y(most));
        }
        let range = format!("{} to {}", amount(name, least), amount(name, most));
        Some(Self { name: one_line(name), points, range, first, last })
    }
}
