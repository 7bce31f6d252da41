//! `%bench`, and the arguments that `%timeit` shares with it.

use super::arguments::Call;
use super::{Context, Magic};
use crate::interpreter::Failure;
use clap::{CommandFactory, Parser, ValueEnum};
use dispatch_lab::display::Show;
use dispatch_lab::measure::{Progress, Report, Suite, View};
use std::time::Duration;

pub(super) const MAGIC: Magic = Magic {
    name: "%bench",
    command: Arguments::command,
    run,
};

const EXAMPLES: &str = r#"A C++ file declares its cases like this:
  #include "dispatch_lab.hpp"
  DISPATCH_CASES(bench) {
      auto shapes = make(bench.parameter("n", {1024, 65536}));
      bench.items(shapes.size()).add("virtual", [&] { return total(shapes); }).run();
  }

And a Rust file:
  dispatch_lab::cases!(|bench| {
      let shapes = make(bench.parameter("n", [1024, 65536]));
      bench.items(shapes.len()).case("dyn", || total(&shapes)).run()
  });"#;

/// Time the cases that C++ and Rust files declare, all in the same shuffled rounds
#[derive(Parser)]
#[command(after_help = EXAMPLES)]
struct Arguments {
    /// Files from earlier cells
    #[arg(value_name = "FILE", required = true)]
    files: Vec<String>,
    /// Sweep a parameter over these values, in place of its defaults
    #[arg(short, long = "parameter", value_name = "NAME=V1,V2", value_parser = parse_sweep)]
    parameters: Vec<(String, Vec<String>)>,
    /// Time only this case; may be repeated
    #[arg(long, value_name = "CASE")]
    only: Vec<String>,
    /// The case that ratios refer to [default: the first of each language]
    #[arg(long, value_name = "CASE")]
    baseline: Option<String>,
    /// A heading for the table and the plot
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// What to show of the report
    #[arg(long, value_name = "PART", default_value = "all")]
    show: Part,
    #[command(flatten)]
    effort: Effort,
}

#[derive(clap::Args)]
pub(super) struct Effort {
    /// Roughly how long to time each case for
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub budget: Option<Duration>,
    /// How many instructions of each case to step, at most
    #[arg(long, value_name = "INSTRUCTIONS")]
    pub window: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    All,
    Table,
    Plot,
    None,
}

fn run(call: &Call, context: &mut Context) -> Result<(), Failure> {
    let arguments: Arguments = call.parse()?;
    for file in &arguments.files {
        let source = context.source(Some(file))?;
        context.record(&source)?;
    }
    let report = time(&arguments.suite()?, context)?.titled(&arguments.title.unwrap_or_default());
    // First, so that the samples outlive a plot that cannot be drawn.
    context.bind(call, &report)?;
    match arguments.show {
        Part::All => context.show(report),
        Part::Table => context.show(report.table()),
        Part::Plot => {
            context.show(View::Record(report.clone()))?;
            context.show(report.suitable_plot())
        }
        Part::None => context.show(View::Record(report)),
    }
}

/// Runs `suite` under a progress bar. An interrupt says what was running.
fn time(suite: &Suite, context: &mut Context) -> Result<Report, Failure> {
    let bar = Some(uuid::Uuid::new_v4().as_u64_pair().0);
    let mut doing = None;
    let suite = suite.clone().environment(&context.workspace.environment());
    let outcome = suite.run(context.workspace, &mut |progress: Progress| {
        // A bar that cannot be drawn is no reason to stop.
        let _ = context.outlet.show(progress.artifact(), bar);
        doing = Some(progress.doing);
    });
    match (outcome, doing) {
        (Err(dispatch_lab::Error::Interrupted), Some(doing)) => Err(Failure::new(
            "Interrupted",
            format!("Interrupted at this point: {doing}."),
        )),
        (outcome, _) => Ok(outcome?),
    }
}

impl Arguments {
    fn suite(&self) -> Result<Suite, Failure> {
        let mut suite = self
            .only
            .iter()
            .fold(Suite::new(&self.files), |suite, case| suite.only(case));
        for (index, (name, values)) in self.parameters.iter().enumerate() {
            if self.parameters[..index]
                .iter()
                .any(|(earlier, _)| earlier == name)
            {
                return Err(Failure::usage(format!(
                    "`-p {name}` comes twice. List its values once, as in `-p {name}=1,2`."
                )));
            }
            suite = suite.parameter(name, values);
        }
        if let Some(case) = &self.baseline {
            suite = suite.baseline(case);
        }
        if let Some(budget) = self.effort.budget {
            suite = suite.budget(budget);
        }
        if let Some(window) = self.effort.window {
            suite = suite.window(window);
        }
        Ok(suite)
    }
}

fn parse_sweep(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (name, values) = text
        .split_once('=')
        .ok_or("write it as NAME=V1,V2, with no spaces")?;
    let values = values
        .split(',')
        .map(str::trim)
        .filter(|value| !value.is_empty());
    Ok((name.to_owned(), values.map(String::from).collect()))
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("write a number of seconds, such as 0.2")
}
