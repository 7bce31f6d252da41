//! Progress on standard error: a bar on a terminal, and plain lines in a log.

use crate::interpreter::Failure;
use crate::notebook::results::NotebookResult;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::time::Duration;

/// A failure's message is cut after this many lines. The page has all of it.
const MESSAGE_LINES: usize = 40;

pub struct Progress {
    bar: ProgressBar,
    label: String,
}

impl Progress {
    /// A bar over a notebook's cells. It moves only between cells, so it disturbs no timing.
    pub fn start(label: String) -> Self {
        Self::new(label, "{prefix} {bar:20} {pos}/{len} {wide_msg:.dim}")
    }

    /// A spinner for work of unknown length.
    pub fn announce(label: &str) -> Self {
        let progress = Self::new(label.to_owned(), "{prefix} {spinner} {elapsed}");
        progress.bar.enable_steady_tick(Duration::from_millis(200));
        progress
    }

    fn new(label: String, template: &str) -> Self {
        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_prefix(label.clone())
            .with_finish(ProgressFinish::AndClear);
        if bar.is_hidden() {
            eprintln!("{label} ...");
        }
        Self { bar, label }
    }

    pub fn show(&self, done: usize, total: usize, source: &str) {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        self.bar.set_message(first_line(source));
        self.bar.force_draw();
    }

    pub fn report_failure(&self, cell: usize, source: &str, failure: &Failure) {
        self.bar.suspend(|| {
            let (label, start) = (&self.label, first_line(source));
            eprintln!(
                "{label}: cell {cell} (`{start}`) failed with {}:",
                failure.name
            );
            let mut lines = failure.message.lines();
            for line in lines.by_ref().take(MESSAGE_LINES) {
                eprintln!("    {line}");
            }
            if lines.next().is_some() {
                eprintln!("    (The notebook's page has the rest.)");
            }
        });
    }

    pub fn finish(&self, result: &NotebookResult) {
        self.bar.finish_and_clear();
        let mut parts = vec![format!("{} in {:.1} s", result.status(), result.seconds)];
        parts.extend(
            result
                .findings
                .verdicts()
                .map(|tally| format!("claims ({tally})")),
        );
        eprintln!("{}: {}", self.label, parts.join("; "));
    }
}

fn first_line(source: &str) -> String {
    let line = source.trim_start().lines().next().unwrap_or_default();
    let printable = line.chars().filter(|letter| !letter.is_control());
    printable.take(60).collect()
}
