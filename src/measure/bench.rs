//! Declaring closures as cases, and timing them in this process.

use super::cores::Core;
use super::error::{Error, Result};
use super::lists::assignments;
use super::local::{LocalRig, Routine};
use super::machine::Turn;
use super::progress::Tracker;
use super::sampler::{self, Case, Effort, MOST_COMBINATIONS};
use super::{Checksum, Placement, Report, View};
use crate::display::{Live, show};
use std::cell::{OnceCell, RefCell};
use std::fmt::Display;
use std::rc::Rc;
use std::time::Duration;

/// Times closures against one another.
///
/// Each closure's result is consumed, and dropped inside the timing. `RELINKED` is true only inside
/// [`cases!`](crate::cases), where the linker moves the code.
///
/// ```
/// use dispatch_lab::prelude::*;
///
/// let numbers = permutation(64);
/// let report = Bench::new()
///     .case("sum", || numbers.iter().sum::<usize>())
///     .case("copy", || numbers.clone())
///     .run();
/// assert!(report.median_ns("sum") > 0.0);
/// ```
#[must_use = "nothing is timed until `run` is called"]
pub struct Bench<'a, const RELINKED: bool = false> {
    pub(super) declared: Declared<'a>,
    settings: Settings,
}

/// The cases so far, whatever their language.
#[derive(Default)]
pub(super) struct Declared<'a> {
    cases: Vec<Case>,
    routines: Vec<Routine<'a>>,
    /// What the next case will start from.
    next: Case,
    /// Whether `items` has been called since the last case.
    has_unused_items: bool,
    fault: Option<&'static str>,
}

/// What each point of a sweep inherits.
#[derive(Clone)]
struct Settings {
    title: String,
    effort: Effort,
    tracker: Rc<RefCell<Tracker<'static>>>,
    /// Cores may differ in speed, so every point is timed on that of the first.
    core: Rc<OnceCell<Core>>,
    /// This is one of `points` combinations, and `point` of them come before it.
    point: usize,
    points: usize,
}

impl<'a, const RELINKED: bool> Bench<'a, RELINKED> {
    /// Adds a case.
    pub fn case<R>(mut self, name: impl AsRef<str>, closure: impl FnMut() -> R + 'a) -> Self {
        self.declared
            .add(name.as_ref(), Routine::new::<RELINKED, _, R>(closure));
        self
    }

    /// Adds a case whose first call must return what that of every other checked case does.
    pub fn checked<R: Into<Checksum>>(
        mut self,
        name: impl AsRef<str>,
        closure: impl FnMut() -> R + 'a,
    ) -> Self {
        self.declared
            .add(name.as_ref(), Routine::checked::<RELINKED, _, R>(closure));
        self
    }

    /// Says how many items one call of each following case handles. Tables, plots and ratios are
    /// then for one item.
    pub fn items(mut self, count: usize) -> Self {
        self.declared.set_items(count as u64);
        self
    }

    /// Names the work of the following checked cases. Only cases with one label must agree.
    pub fn work(mut self, label: &str) -> Self {
        self.declared.set_work(label);
        self
    }

    /// Makes it an error if the case before this makes no indirect call.
    pub fn must_dispatch(mut self) -> Self {
        self.declared.require_dispatch();
        self
    }

    pub(super) fn empty() -> Self {
        let live = Live::new();
        Self {
            declared: Declared::default(),
            settings: Settings {
                title: String::new(),
                effort: Effort::default(),
                tracker: Rc::new(RefCell::new(Tracker::new(move |progress| {
                    live.show(progress)
                }))),
                core: Rc::default(),
                point: 0,
                points: 1,
            },
        }
    }
}

impl Bench<'_> {
    /// A bench with no cases.
    pub fn new() -> Self {
        Self::empty()
    }

    /// Sets the heading of the report's tables and plots.
    pub fn title(mut self, title: &str) -> Self {
        self.settings.title = title.to_owned();
        self
    }

    /// Sets roughly how long each case is timed for. Slow cases take longer, to get enough rounds.
    pub fn budget(mut self, each_case: Duration) -> Self {
        self.settings.effort.budget = each_case;
        self
    }

    /// Sets how many instructions of each case are stepped, at most.
    pub fn window(mut self, instructions: usize) -> Self {
        self.settings.effort.window = instructions;
        self
    }

    /// Times the cases.
    ///
    /// # Panics
    /// Where [`try_run`](Self::try_run) returns an error.
    #[track_caller]
    pub fn run(self) -> Report {
        or_panic(self.try_run())
    }

    /// Times the cases, unless one panics or breaks a promise that was made for it.
    pub fn try_run(self) -> std::result::Result<Report, Error> {
        let Settings {
            effort,
            point,
            points,
            ..
        } = self.settings;
        let doing = format!("Timing {}", assignments(&self.declared.next.parameters));
        let (cases, routines) = self.declared.finish()?;
        if cases.is_empty() {
            return Err(Error::Refused(
                "There is nothing to time. Add a `case` before `run`.".into(),
            ));
        }
        effort.check()?;
        let progress = |done: f64, doing: &str| {
            let done = (point as f64 + done) / points as f64;
            self.settings
                .tracker
                .borrow_mut()
                .update(done, doing.trim_end());
        };
        let turn = Turn::take(&mut || {
            progress(0.0, Turn::WAITING);
            Ok(())
        })?;
        let core = *self.settings.core.get_or_init(Core::current);
        let mut rig = LocalRig::new(&cases, routines, core);
        let measurements = turn.watch(core, || {
            sampler::measure(&mut rig, &cases, effort, &mut |done| progress(done, &doing))
        })?;
        Ok(self
            .settings
            .conclude(Report::new(Placement::OF_CLOSURES, measurements)))
    }

    /// Calls `point` with a bench for each value of a parameter, and joins the reports. Sweeps nest.
    ///
    /// ```
    /// use dispatch_lab::prelude::*;
    ///
    /// let report = Bench::new().sweep("order", Order::ALL, |bench, order| {
    ///     let types = type_sequence(order, 4, 1000);
    ///     bench.items(1000).case("count", || types.iter().filter(|kind| **kind == 1).count()).run()
    /// });
    /// assert_eq!(report.cases.len(), 4);
    /// ```
    ///
    /// # Panics
    /// At once, if there are no values, or more than [`MOST_COMBINATIONS`] with the enclosing sweeps'.
    #[track_caller]
    pub fn sweep<V: Display>(
        self,
        parameter: &str,
        values: impl IntoIterator<Item = V>,
        mut point: impl FnMut(Bench<'static>, V) -> Report,
    ) -> Report {
        let values: Vec<V> = values.into_iter().take(MOST_COMBINATIONS + 1).collect();
        let written: Vec<String> = values.iter().map(V::to_string).collect();
        let mut values = values.into_iter();
        let mut next = |bench| point(bench, values.next().expect("each value has one bench"));
        or_panic(self.sweep_over(parameter, &written, &mut next))
    }

    fn sweep_over(
        self,
        parameter: &str,
        values: &[String],
        point: &mut dyn FnMut(Bench<'static>) -> Report,
    ) -> Result<Report> {
        let points = self.settings.points * values.len();
        sampler::check_sweep(parameter, values, points)?;
        if !self.declared.cases.is_empty() {
            return Err(Error::Refused(
                "Add the cases of a sweep inside its closure.".into(),
            ));
        }
        if self
            .declared
            .next
            .parameters
            .iter()
            .any(|(name, _)| name == parameter)
        {
            return Err(Error::Refused(format!(
                "`{parameter}` is already being swept."
            )));
        }
        let mut whole = Report::new(Placement::OF_CLOSURES, Vec::new());
        for (index, value) in values.iter().enumerate() {
            let mut bench = Bench {
                declared: Declared::default(),
                settings: Settings {
                    point: self.settings.point * values.len() + index,
                    points,
                    ..self.settings.clone()
                },
            };
            bench.declared.next = self.declared.next.clone();
            bench
                .declared
                .next
                .parameters
                .push((parameter.to_owned(), value.clone()));
            let part = point(bench);
            if part
                .cases
                .iter()
                .any(|case| case.parameter(parameter) != Some(value))
            {
                return Err(Error::Refused(
                    "A sweep's closure must run the bench that it is given.".into(),
                ));
            }
            whole.cases.extend(part.cases);
            (whole.title, whole.baseline) = (part.title, part.baseline);
        }
        Ok(self.settings.conclude(whole))
    }
}

impl Default for Bench<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl Settings {
    fn conclude(&self, mut report: Report) -> Report {
        if !self.title.is_empty() {
            report.title.clone_from(&self.title);
        }
        // The benches of a sweep share its tracker, and the outermost ends last.
        if Rc::strong_count(&self.tracker) == 1 {
            self.tracker.borrow_mut().finish();
            show(View::Record(report.clone()));
        }
        report
    }
}

impl<'a> Declared<'a> {
    pub fn add(&mut self, name: &str, routine: Routine<'a>) {
        self.cases.push(Case {
            name: name.to_owned(),
            ..self.next.clone()
        });
        self.routines.push(routine);
        self.has_unused_items = false;
    }

    pub fn set_items(&mut self, count: u64) {
        self.next.items = Some(count);
        self.has_unused_items = true;
    }

    pub fn set_work(&mut self, label: &str) {
        self.next.work = label.to_owned();
    }

    pub fn require_dispatch(&mut self) {
        match self.cases.last_mut() {
            Some(case) => case.must_dispatch = true,
            None => self.fault = Some("`must_dispatch` goes after the case that it is about."),
        }
    }

    pub fn finish(mut self) -> Result<(Vec<Case>, Vec<Routine<'a>>)> {
        // After the last case, `items` has one clear meaning only if no case has any yet.
        if self.has_unused_items {
            for case in &mut self.cases {
                if std::mem::replace(&mut case.items, self.next.items).is_some() {
                    self.fault = Some("`items` goes before the cases that it is about.");
                }
            }
        }
        match self.fault {
            Some(fault) => Err(Error::Refused(fault.into())),
            None => Ok((self.cases, self.routines)),
        }
    }
}

#[track_caller]
fn or_panic(result: Result<Report>) -> Report {
    match result {
        Ok(report) => report,
        Err(error) => panic!("{error}"),
    }
}
