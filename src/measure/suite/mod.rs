//! Timing the cases that C++ and Rust files declare.

mod link;
mod placement;
mod remote;

use super::cores::Core;
use super::error::{Error, Result};
use super::lists::assignments;
use super::machine::Turn;
use super::progress::Tracker;
use super::report::{answers_to, not_among};
use super::sampler::{self, Case, Effort};
use super::wire::Sweep;
use super::{Measurement, Origin, Placement, Progress, Report};
use crate::settings;
use crate::toolchain::Workspace;
use placement::CodeMap;
use remote::{Launcher, Linked, RemoteRig, SetUp};
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::time::Duration;

/// Times the cases of some files against one another, with all of their code placed several ways.
///
/// Each file is linked, with its own flags, into programs that run as child processes. The first
/// run on a machine also builds this crate for them, which takes about a minute.
///
/// ```
/// use dispatch_lab::measure::{CPP_HEADER, CPP_HEADER_NAME, Suite};
/// use dispatch_lab::toolchain::{Source, Workspace};
///
/// let mut workspace = Workspace::new()?;
/// workspace.insert(Source::new(CPP_HEADER_NAME, CPP_HEADER)?);
/// workspace.insert(Source::new("shuffle.cpp", r#"
///     #include "dispatch_lab.hpp"
///     DISPATCH_CASES(bench) {
///         size_t n = bench.parameter("n", 100);
///         bench.items(n).add("shuffle", [&] { return dispatch_lab::permutation(n); }).run();
///     }"#)?);
/// let report = Suite::new(["shuffle.cpp"]).parameter("n", [10, 1000]).run(&workspace, &mut drop)?;
/// println!("{} ns an item", report.at("n", 1000).per_item_ns("shuffle"));
/// # Ok::<(), dispatch_lab::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing is timed until `run` is called"]
pub struct Suite {
    files: Vec<String>,
    sweeps: Vec<Sweep>,
    only: Vec<String>,
    baseline: Option<String>,
    budget: Option<Duration>,
    window: Option<usize>,
    environment: Vec<(String, String)>,
}

impl Suite {
    /// The cases of these files of a workspace.
    pub fn new(files: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            files: super::lists::distinct(files.into_iter().map(Into::into)),
            ..Self::default()
        }
    }

    /// Sweeps a parameter over `values`, in place of the defaults in the files.
    pub fn parameter(mut self, name: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        let values = values.into_iter().take(sampler::MOST_COMBINATIONS + 1);
        self.sweeps.retain(|(known, _)| known != name);
        self.sweeps.push((
            name.to_owned(),
            values.map(|value| value.to_string()).collect(),
        ));
        self
    }

    /// Times only this case, and any others named this way.
    pub fn only(mut self, case: &str) -> Self {
        self.only.push(case.to_owned());
        self
    }

    /// Sets the report's [`baseline`](Report::baseline).
    pub fn baseline(mut self, case: &str) -> Self {
        self.baseline = Some(case.to_owned());
        self
    }

    /// As [`Bench::budget`](super::Bench::budget).
    pub fn budget(mut self, each_case: Duration) -> Self {
        self.budget = Some(each_case);
        self
    }

    /// As [`Bench::window`](super::Bench::window).
    pub fn window(mut self, instructions: usize) -> Self {
        self.window = Some(instructions);
        self
    }

    /// Gives the child processes these variables too, such as those of [`settings`].
    pub fn environment(mut self, variables: &[(String, String)]) -> Self {
        self.environment.extend_from_slice(variables);
        self
    }

    /// Links and times the cases. `progress` hears of a long run, and last of all of what was
    /// running if the workspace is cancelled.
    pub fn run(
        &self,
        workspace: &Workspace,
        progress: &mut dyn FnMut(Progress),
    ) -> crate::Result<Report> {
        self.effort().check()?;
        combinations(&self.sweeps)?;
        let sources = self.files.iter().map(|name| workspace.source(name));
        let sources = sources.collect::<crate::Result<Vec<_>>>()?;
        let runner = link::runner(workspace)?;
        let mut files = Vec::new();
        for source in sources {
            let origin = Origin {
                file: source.name().to_owned(),
                compiler: workspace.compiler_of(source)?.version,
                flags: workspace.flags_of(source),
            };
            let programs = link::programs(workspace, &runner, source)?;
            let maps = programs
                .iter()
                .map(CodeMap::read)
                .collect::<crate::Result<_>>()?;
            files.push(Linked {
                origin,
                programs,
                maps,
            });
        }
        let launcher = Launcher {
            workspace,
            environment: &self.environment,
            tracker: RefCell::new(Tracker::new(progress)),
            done: Cell::new(0.0),
            core: Core::current(),
        };
        let batches = batches(self.set_ups(&launcher, &files)?);
        let mut report = Report::new(Placement::Relinked, self.time(&launcher, &batches)?);
        report.baseline.clone_from(&self.baseline);
        launcher.tracker.borrow_mut().finish();
        Ok(report)
    }

    fn effort(&self) -> Effort {
        let quick = self
            .environment
            .iter()
            .rfind(|(name, _)| name == settings::QUICK_VARIABLE);
        let usual = Effort::usual(quick.map_or_else(settings::quick, |(_, value)| value == "1"));
        Effort {
            budget: self.budget.unwrap_or(usual.budget),
            window: self.window.unwrap_or(usual.window),
            ..usual
        }
    }

    /// Runs each block once to learn what it reads, and returns it at each combination of values.
    fn set_ups<'a>(&self, launcher: &Launcher, files: &'a [Linked]) -> Result<Vec<SetUp<'a>>> {
        let first_values = combinations(&self.sweeps)?.swap_remove(0);
        let (mut set_ups, mut read, mut cases) = (Vec::new(), Vec::new(), Vec::new());
        for file in files {
            let (mut block, mut blocks) = (0, 1);
            while block < blocks {
                let set_up = |parameters| SetUp {
                    file,
                    block,
                    parameters,
                };
                let mut started = launcher.start(&set_up(first_values.clone()), 0)?;
                for (name, values) in &mut started.sweeps {
                    if let Some((_, given)) = self.sweeps.iter().find(|(known, _)| known == name) {
                        values.clone_from(given);
                    }
                    read.push(name.clone());
                }
                let points = combinations(&started.sweeps)?;
                // A block may skip some values, but not all.
                for point in &points[1..] {
                    if started.cases.is_empty() {
                        started = launcher.start(&set_up(point.clone()), 0)?;
                    }
                }
                if started.cases.is_empty() {
                    let name = started.name;
                    return Err(Error::Refused(format!(
                        "No case came from {name}. End it with `.run()`."
                    )));
                }
                set_ups.extend(points.into_iter().map(set_up));
                cases.append(&mut started.cases);
                (block, blocks) = (block + 1, started.blocks);
            }
        }
        if let Some((unknown, _)) = self.sweeps.iter().find(|(name, _)| !read.contains(name)) {
            return Err(Error::Refused(not_among(unknown, "parameters", read)));
        }
        let check =
            |name: &String, cases: &[Case]| match cases.iter().any(|case| is_called(case, name)) {
                true => Ok(()),
                false => Err(Error::Refused(not_among(
                    name,
                    "cases",
                    cases.iter().map(|case| &case.name),
                ))),
            };
        self.only.iter().try_for_each(|name| check(name, &cases))?;
        cases.retain(|case| self.wants(case));
        self.baseline
            .iter()
            .try_for_each(|name| check(name, &cases))?;
        Ok(set_ups)
    }

    fn time(&self, launcher: &Launcher, batches: &[Vec<SetUp>]) -> Result<Vec<Measurement>> {
        let mut measurements = Vec::new();
        for (number, batch) in batches.iter().enumerate() {
            let doing = format!("Timing {}", assignments(key(batch)));
            let mut progress = |done: f64| {
                launcher
                    .done
                    .set((number as f64 + done) / batches.len() as f64);
                launcher
                    .tracker
                    .borrow_mut()
                    .update(launcher.done.get(), doing.trim_end());
            };
            let turn = Turn::take(&mut || launcher.waiting(Turn::WAITING))?;
            let (mut rig, cases) = RemoteRig::start(launcher, batch, |case| self.wants(case))?;
            if !cases.is_empty() {
                measurements.extend(turn.watch(launcher.core, || {
                    sampler::measure(&mut rig, &cases, self.effort(), &mut progress)
                })?);
            }
        }
        match measurements.is_empty() {
            true => Err(Error::Refused(
                "There is nothing to time. Name a file, and end its blocks with `.run()`.".into(),
            )),
            false => Ok(measurements),
        }
    }

    fn wants(&self, case: &Case) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| is_called(case, name))
    }
}

fn is_called(case: &Case, name: &str) -> bool {
    let file = case.source.as_ref().map(|source| source.file.as_str());
    answers_to(name, &case.name, [Some(case.language()), file])
}

/// Every way to give each parameter one of its values; the last parameter changes fastest.
fn combinations(sweeps: &[Sweep]) -> Result<Vec<Vec<(String, String)>>> {
    let mut points = vec![Vec::new()];
    for (name, values) in sweeps {
        sampler::check_sweep(name, values, points.len() * values.len())?;
        let extended = points.iter().flat_map(|point: &Vec<_>| {
            (values.iter())
                .map(move |value| [&point[..], &[(name.clone(), value.clone())]].concat())
        });
        points = extended.collect();
    }
    Ok(points)
}

/// Groups the set-ups that are timed in the same rounds: those at the same parameter values. One
/// that reads fewer parameters joins the first group that agrees with it.
fn batches(set_ups: Vec<SetUp>) -> Vec<Vec<SetUp>> {
    let mut batches: Vec<Vec<SetUp>> = Vec::new();
    for set_up in set_ups {
        let (own, fits) = (&set_up.parameters, |part: &[_], whole: &[_]| {
            part.iter().all(|pair| whole.contains(pair))
        });
        let position = |test: &dyn Fn(&Vec<SetUp>) -> bool| batches.iter().position(test);
        let equal = position(&|batch| {
            batch
                .iter()
                .any(|other| fits(own, &other.parameters) && fits(&other.parameters, own))
        });
        match equal.or_else(|| position(&|batch| fits(own, key(batch)) || fits(key(batch), own))) {
            Some(index) => batches[index].push(set_up),
            None => batches.push(vec![set_up]),
        }
    }
    batches
}

/// The parameters of the set-up that has the most.
fn key<'a>(batch: &'a [SetUp]) -> &'a [(String, String)] {
    let parameters = batch.iter().map(|set_up| &set_up.parameters[..]);
    parameters
        .max_by_key(|parameters| parameters.len())
        .unwrap_or_default()
}
