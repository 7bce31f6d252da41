//! The ways to look at a report, as data. Nothing here draws a report.

use super::lists::numbers;
use super::{Progress, Report};
use crate::display::{Artifact, Show};
use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, IntoDrawingArea, SVGBackend, WHITE};
use serde::{Deserialize, Serialize};

/// What this module can show.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    /// A report's table, and the plot that suits it.
    Report(Report),
    /// A report's table alone.
    Table(Report),
    /// One plot of a report.
    Plot(Plot),
    /// A report that has just been made, for whoever keeps a record of the run. It draws nothing.
    Record(Report),
    /// How far a long timing has got.
    Progress(Progress),
    /// A figure that the user drew.
    Figure(Figure),
}

/// One plot of a report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plot {
    /// What is plotted.
    pub report: Report,
    /// How.
    pub kind: PlotKind,
    /// Whether it shows ratios to the baseline in place of times.
    pub relative: bool,
    /// Whether the horizontal axis is logarithmic; if not said, the range of the values decides.
    pub log_x: Option<bool>,
    /// The same for the vertical axis, or for a heat map's colours.
    pub log_y: Option<bool>,
}

/// The kinds of plot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlotKind {
    /// A row for each case, with its interval.
    Intervals,
    /// A line with a band for each case, along this parameter.
    Sweep(String),
    /// A grid over two parameters, either of which may be [`Plot::CASE`].
    HeatMap {
        /// The parameter of the columns.
        across: String,
        /// The parameter of the rows.
        down: String,
    },
    /// A row for each case, with every sample.
    Distribution,
}

/// A figure drawn with plotters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figure {
    /// The whole SVG document.
    pub svg: String,
    /// Its width and height in pixels.
    pub size: (u32, u32),
}

/// Lets `draw` draw with [`plotters`] on a white area of `size` pixels.
///
/// ```
/// use dispatch_lab::{plotters::prelude::*, prelude::figure};
///
/// let squares = figure((400, 300), |root| {
///     let mut chart = ChartBuilder::on(&root).build_cartesian_2d(0..10, 0..100)?;
///     chart.draw_series(LineSeries::new((0..10).map(|x| (x, x * x)), BLUE))?;
///     Ok(())
/// });
/// assert!(squares.svg.contains("<polyline"));
/// ```
///
/// # Panics
/// If `draw` returns an error.
#[track_caller]
pub fn figure(
    size: (u32, u32),
    draw: impl FnOnce(DrawingArea<SVGBackend, Shift>) -> Result<(), Box<dyn std::error::Error>>,
) -> Figure {
    let mut svg = String::new();
    let root = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    if let Err(error) = root
        .fill(&WHITE)
        .map_err(Into::into)
        .and_then(|()| draw(root))
    {
        panic!("cannot draw the figure: {error}");
    }
    Figure { svg, size }
}

impl Report {
    /// The table, without a plot.
    pub fn table(&self) -> View {
        View::Table(self.clone())
    }

    /// The plot that shows under the table: a sweep if a number was swept, or else a row for each
    /// case, or a heat map if there would be too many rows.
    pub fn suitable_plot(&self) -> Plot {
        const READABLE_ROWS: usize = 40;
        let swept = self.varying_parameters().into_iter().map(|name| {
            let values = self.values(&name);
            (
                numbers(&values).is_some() && values.len() > 2,
                values.len(),
                name,
            )
        });
        match swept.max() {
            Some((true, _, name)) => self.plot_sweep(&name),
            Some((_, _, name)) if self.cases.len() > READABLE_ROWS && name != Plot::CASE => {
                self.heat_map(&name, Plot::CASE)
            }
            _ => self.plot(),
        }
    }

    /// Each case's time, with its interval and its range over the placements.
    pub fn plot(&self) -> Plot {
        self.plot_as(PlotKind::Intervals)
    }

    /// Each case's ratio to the [`baseline`](Self::baseline), with its interval.
    pub fn plot_ratios(&self) -> Plot {
        self.plot().relative()
    }

    /// Time against `parameter`, with a panel for each language and each value of other parameters.
    #[track_caller]
    pub fn plot_sweep(&self, parameter: &str) -> Plot {
        self.expect_parameter(parameter);
        self.plot_as(PlotKind::Sweep(parameter.to_owned()))
    }

    /// Time over two parameters. Either may be `"case"`; whatever else varies gets panels.
    #[track_caller]
    pub fn heat_map(&self, across: &str, down: &str) -> Plot {
        assert!(across != down, "a heat map needs two different axes");
        for axis in [across, down] {
            if axis != Plot::CASE {
                self.expect_parameter(axis);
            }
        }
        let (across, down) = (across.to_owned(), down.to_owned());
        self.plot_as(PlotKind::HeatMap { across, down })
    }

    /// Every sample of each case, by placement.
    pub fn plot_distribution(&self) -> Plot {
        self.plot_as(PlotKind::Distribution)
    }

    fn plot_as(&self, kind: PlotKind) -> Plot {
        Plot {
            report: self.clone(),
            kind,
            relative: false,
            log_x: None,
            log_y: None,
        }
    }
}

impl Plot {
    /// Stands for the cases' names, as an axis of a heat map.
    pub const CASE: &str = "case";

    /// Sets the heading.
    pub fn title(mut self, title: &str) -> Self {
        self.report.title = title.to_owned();
        self
    }

    /// Shows ratios to the baseline in place of times. A distribution always shows times.
    pub fn relative(mut self) -> Self {
        self.relative = self.kind != PlotKind::Distribution;
        self
    }

    /// Makes the horizontal axis logarithmic, or linear.
    pub fn log_x(mut self, logarithmic: bool) -> Self {
        self.log_x = Some(logarithmic);
        self
    }

    /// Makes the vertical axis, or a heat map's colours, logarithmic or linear.
    pub fn log_y(mut self, logarithmic: bool) -> Self {
        self.log_y = Some(logarithmic);
        self
    }
}

impl View {
    /// The report that this shows, if it shows one.
    pub fn report(&self) -> Option<&Report> {
        match self {
            Self::Report(report)
            | Self::Table(report)
            | Self::Record(report)
            | Self::Plot(Plot { report, .. }) => Some(report),
            Self::Progress(_) | Self::Figure(_) => None,
        }
    }
}

impl Show for View {
    fn artifact(&self) -> Artifact {
        Artifact::Timing(self.clone())
    }
}

impl Show for Report {
    fn artifact(&self) -> Artifact {
        Artifact::Timing(View::Report(self.clone()))
    }
}

impl Show for Plot {
    fn artifact(&self) -> Artifact {
        Artifact::Timing(View::Plot(self.clone()))
    }
}

impl Show for Figure {
    fn artifact(&self) -> Artifact {
        Artifact::Timing(View::Figure(self.clone()))
    }
}
