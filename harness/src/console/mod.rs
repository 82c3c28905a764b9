//! Progress on stderr: a line for each iteration and, on a terminal, a live line below them.

mod lines;
mod live;

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use soakloop_reports::model::text::shortened;
use soakloop_reports::model::{Entry, Event, Phase};

use lines::Lines;
use live::LiveLine;

/// Often enough for the tenths of a second in the elapsed time.
const REDRAW: Duration = Duration::from_millis(100);

/// With no live line, what a phase has been waiting for this long is printed once.
const WORTH_A_LINE: Duration = Duration::from_secs(10);

/// The first `settle` of a run that has to wait says so sooner.
const FIRST_OF_SETTLE: Duration = Duration::from_millis(1500);

/// About two rows of a terminal.
const WAITING_CHARACTERS: usize = 200;

/// Shows a run's entries as they happen.
pub struct Console {
    lines: Lines,
    /// Absent when no person is watching.
    live: Option<LiveLine>,
    bar: Option<ProgressBar>,
    /// What the phase is waiting for, and when to print that if there is no live line.
    waiting: Option<(String, Option<Instant>)>,
    /// When the running `settle` began to wait, until a line has said for what.
    settling_since: Option<Instant>,
    /// Whether any `settle` has had such a line.
    has_told_of_settling: bool,
}

impl Console {
    /// A console that suits what stderr is connected to.
    pub fn new() -> Self {
        // Some CI systems give a job a terminal, and their logs would keep every redraw.
        let in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
        let watched = io::stderr().is_terminal() && !in_ci;
        Self {
            lines: Lines::default(),
            live: watched.then(LiveLine::default),
            bar: None,
            waiting: None,
            settling_since: None,
            has_told_of_settling: false,
        }
    }

    /// Shows the next entry.
    pub fn show(&mut self, entry: &Entry) {
        if let Some(live) = &mut self.live {
            live.apply(&entry.event, Instant::now());
        }
        let event = &entry.event;
        if matches!(event, Event::PhaseEnded { .. }) {
            (self.waiting, self.settling_since) = (None, None);
        } else if matches!(event, Event::PhaseStarted { phase: Phase::Settle, .. }) {
            self.settling_since = Some(Instant::now());
        }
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

    pub fn show_waiting(&mut self, what: Option<String>) {
        if self.waiting.as_ref().map(|(shown, _)| shown) != what.as_ref() {
            self.waiting = what.map(|what| (what, Some(Instant::now() + WORTH_A_LINE)));
        }
        if self.bar.is_some() {
            self.draw();
        } else if let Some((what, due)) = &mut self.waiting
            && due.take_if(|due| *due <= Instant::now()).is_some()
        {
            let line = format!("waiting: {what}\n");
            self.print(&line);
        }
    }

    /// What `settle` waits for may change all the time, so one line is due however it does.
    pub fn show_settling(&mut self, what: Option<String>) {
        let delay = if self.has_told_of_settling { WORTH_A_LINE } else { FIRST_OF_SETTLE };
        let what = what.map(|what| format!("for {what}"));
        self.show_waiting(what);
        if let Some((what, due)) = self.waiting.as_mut().filter(|_| self.bar.is_none())
            && self.settling_since.take_if(|since| since.elapsed() >= delay).is_some()
        {
            let line = format!("settle is waiting {what}\n");
            (*due, self.has_told_of_settling) = (None, true);
            self.print(&line);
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
        let waiting = self
            .waiting
            .iter()
            .map(|(what, _)| format!("  waiting: {}", shortened(what, WAITING_CHARACTERS)));
        let waiting: String = waiting.collect();
        // The bar calls this at each redraw, so the clock runs while no entry arrives.
        let line = move |_: &ProgressState, out: &mut dyn std::fmt::Write| {
            let _ = out.write_str(&(live.line(Instant::now()) + &waiting));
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
