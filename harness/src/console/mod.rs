//! Progress on stderr: a line for each iteration and, on a terminal, a live line below them.

mod lines;
mod live;

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use soakloop_reports::model::{Entry, Event};

use lines::Lines;
use live::LiveLine;

/// Often enough for the tenths of a second in the elapsed time.
const REDRAW: Duration = Duration::from_millis(100);

/// Shows a run's entries as they happen.
pub struct Console {
    lines: Lines,
    /// Absent when no person is watching.
    live: Option<LiveLine>,
    bar: Option<ProgressBar>,
}

impl Console {
    /// A console that suits what stderr is connected to.
    pub fn new() -> Self {
        // Some CI systems give a job a terminal, and their logs would keep every redraw.
        let in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
        let watched = io::stderr().is_terminal() && !in_ci;
        Self { lines: Lines::default(), live: watched.then(LiveLine::default), bar: None }
    }

    /// Shows the next entry.
    pub fn show(&mut self, entry: &Entry) {
        if let Some(live) = &mut self.live {
            live.apply(&entry.event, Instant::now());
        }
        let event = &entry.event;
        if matches!(
            event,
            Event::PhaseEnded { iteration: None, .. } | Event::Frozen { .. } | Event::Finished
        ) {
            self.clear();
        } else if self.bar.is_some() || matches!(event, Event::PhaseStarted { .. }) {
            self.draw();
        }
        if let Some(text) = self.lines.next(entry) {
            self.print(&text);
        }
    }

    /// Removes the live line until the next phase starts.
    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    fn draw(&mut self) {
        let Some(live) = self.live else { return };
        let Ok(style) = ProgressStyle::with_template("{live}") else { return };
        // The bar calls this at each redraw, so the clock runs while no entry arrives.
        let line = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = out.write_str(&live.line(Instant::now()));
        };
        let style = style.with_key("live", line);
        match &self.bar {
            Some(bar) => bar.set_style(style),
            None => {
                let bar = self.bar.insert(ProgressBar::new_spinner().with_style(style));
                bar.enable_steady_tick(REDRAW);
            }
        }
    }

    pub fn print(&self, text: &str) {
        // A reader that has gone away is no reason to end a soak.
        let write = || drop(io::stderr().write_all(text.as_bytes()));
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.clear();
    }
}

/// `iteration 3/50`, or `iteration 3` in a run that only has a duration.
fn position(number: u64, planned: Option<u64>) -> String {
    match planned {
        Some(planned) => format!("iteration {number}/{planned}"),
        None => format!("iteration {number}"),
    }
}
