//! The `compare` command: what differs between two runs.

mod facts;
mod pairing;
mod timings;

use super::results::{NotebookResult, Results};
use anyhow::Result;
use dispatch_lab::lesson::{Claim, Kind, Verdict};
use pairing::{Keyed, Pair, pair};
use similar::TextDiff;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder of one run
    #[arg(value_name = "DIR")]
    first: PathBuf,
    /// The folder of another
    #[arg(value_name = "DIR")]
    second: PathBuf,
    /// The smallest move of a ratio that is worth listing
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = percentage)]
    effect: f64,
    /// Exit with status 1 if any result differs
    #[arg(long)]
    check: bool,
}

/// One kind of thing that was compared.
struct Section {
    title: &'static str,
    compared: usize,
    differences: Vec<String>,
    /// Whether a difference here is a different result, and not merely a different circumstance.
    is_result: bool,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let runs = [Results::read(&self.first)?, Results::read(&self.second)?];
        let sections = sections(&runs, self.effect / 100.0);
        let differs = (sections.iter()).any(|it| it.is_result && !it.differences.is_empty());
        let mut report = format!(
            "From {} to {}\n",
            self.first.display(),
            self.second.display()
        );
        report.extend(sections.iter().map(Section::text));
        report += &format!(
            "\n{} A ratio is listed if it moved by over {}%, and a time by over {}%,\n\
             beyond a margin of error that allows for the number of timings compared\n\
             and, in a time, for the speed of the core.\n",
            if differs {
                "The results differ."
            } else {
                "The results match."
            },
            self.effect,
            self.effect * timings::TIME_FACTOR,
        );
        // A run may be someone else's, and its names must not drive the terminal.
        report.retain(|letter| letter == '\n' || !letter.is_control());
        match std::io::stdout().write_all(report.as_bytes()) {
            Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(ExitCode::from(u8::from(self.check && differs))),
        }
    }
}

fn sections(runs: &[Results; 2], effect: f64) -> Vec<Section> {
    let is_single = runs.iter().all(|run| run.notebooks.len() == 1);
    let notebooks = pair(runs.each_ref().map(|run| {
        let name = |it: &NotebookResult| {
            if is_single { &runs[0].notebooks[0] } else { it }
                .name
                .clone()
        };
        run.notebooks.iter().map(|it| (name(it), it)).collect()
    }));
    let outcomes = notebooks
        .iter()
        .map(|it| it.map(|notebook| notebook.status()));

    let mut environment = pair(runs.each_ref().map(facts::environment));
    environment.extend(within(&notebooks, facts::inputs));
    let (undecided, claims): (Vec<_>, Vec<_>) = (within(&notebooks, facts::claims).into_iter())
        .partition(|claim| match claim.sides {
            [Some(first), Some(second)] if first.kind == Kind::Measurement => {
                [first.verdict, second.verdict].contains(&Verdict::Inconclusive)
            }
            _ => false,
        });
    let timings = timings::compare(&within(&notebooks, timings::estimates), effect);
    vec![
        Section::exact("Environment", environment).into_context(),
        Section::exact("Notebooks", outcomes),
        Section::exact("Claims", verdicts(claims)),
        Section::exact("Claims that a run left inconclusive", verdicts(undecided)).into_context(),
        Section::exact(
            "Assembly and stepped calls",
            within(&notebooks, facts::code),
        ),
        Section::exact(
            "Layouts and method tables",
            within(&notebooks, facts::structures),
        ),
        Section::exact("Counts of timed cases", within(&notebooks, timings::counts)),
        timings,
    ]
}

fn verdicts(claims: Vec<Pair<&Claim>>) -> Vec<Pair<String>> {
    let verdict = |claim: &&Claim| facts::verdict(claim);
    claims.iter().map(|claim| claim.map(verdict)).collect()
}

/// Pairs what `list` finds in each notebook that both runs have.
fn within<'a, T>(
    notebooks: &[Pair<&'a NotebookResult>],
    list: fn(&'a NotebookResult) -> Keyed<T>,
) -> Vec<Pair<T>> {
    let mut pairs = Vec::new();
    for notebook in notebooks {
        let [Some(first), Some(second)] = notebook.sides else {
            continue;
        };
        for mut item in pair([list(first), list(second)]) {
            if notebooks.len() > 1 {
                item.key = format!("{}: {}", notebook.key, item.key);
            }
            pairs.push(item);
        }
    }
    pairs
}

impl Section {
    /// Things that must match exactly.
    fn exact(title: &'static str, pairs: impl IntoIterator<Item = Pair<String>>) -> Self {
        let outcomes: Vec<Option<String>> = pairs.into_iter().map(difference).collect();
        Self {
            title,
            compared: outcomes.len(),
            differences: outcomes.into_iter().flatten().collect(),
            is_result: true,
        }
    }

    fn into_context(mut self) -> Self {
        self.is_result = false;
        self
    }

    fn text(&self) -> String {
        let (title, compared) = (self.title, self.compared);
        let heading = match self.differences.len() {
            _ if compared == 0 => return String::new(),
            0 => format!("\n{title}: no difference in {compared}\n"),
            count => format!("\n{title}: {count} of {compared} changed\n"),
        };
        let lines = self.differences.iter().flat_map(|text| text.lines());
        lines.fold(heading, |text, line| text + "  " + line + "\n")
    }
}

fn difference(pair: Pair<String>) -> Option<String> {
    let key = &pair.key;
    match &pair.sides {
        [Some(first), Some(second)] if first == second => None,
        [Some(first), Some(second)] if !first.contains('\n') && !second.contains('\n') => {
            Some(format!("{key}: {first} -> {second}"))
        }
        [Some(first), Some(second)] => {
            let diff = TextDiff::from_lines(first.as_str(), second.as_str());
            let diff = diff.unified_diff().missing_newline_hint(false).to_string();
            Some(
                diff.lines()
                    .fold(format!("{key}:"), |text, line| text + "\n  " + line),
            )
        }
        _ => Some(pair.absence()),
    }
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    (text.trim_end_matches('%').parse().ok())
        .filter(|percent: &f64| percent.is_finite() && *percent >= 0.0)
        .ok_or("give a percentage, such as 10")
}
