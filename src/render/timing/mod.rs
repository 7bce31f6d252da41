//! Reports as tables and plots, with progress bars and users' own figures.

mod canvas;
mod heat_map;
mod marks;
mod rows;
mod scale;
mod sweep;
mod table;

use super::Rendered;
use super::style::escape;
use crate::Result;
use crate::measure::{Figure, Plot, PlotKind, Progress, View};
use marks::Marks;

pub(super) fn render(view: &View) -> Result<Vec<Rendered>> {
    let is_empty = view.report().is_some_and(|report| report.cases.is_empty());
    if is_empty && !matches!(view, View::Record(_)) {
        return Ok(vec![text_only("This report has no cases.".into())]);
    }
    Ok(match view {
        View::Report(report) => {
            // A report that is too large to plot still has its table.
            let plot =
                plot(&report.suitable_plot()).unwrap_or_else(|error| text_only(error.to_string()));
            vec![table::full(report).render(), plot]
        }
        View::Table(report) => vec![table::full(report).render()],
        View::Plot(chosen) => vec![plot(chosen)?],
        View::Record(_) => Vec::new(),
        View::Progress(progress) => vec![progress_bar(progress)],
        View::Figure(figure) => vec![own_figure(figure)],
    })
}

fn plot(plot: &Plot) -> Result<Rendered> {
    let marks = Marks::new(plot)?;
    let svg = match &plot.kind {
        PlotKind::Intervals | PlotKind::Distribution => rows::draw(&marks),
        PlotKind::Sweep(parameter) => sweep::draw(&marks, parameter),
        PlotKind::HeatMap { across, down } => heat_map::draw(&marks, across, down),
    }?;
    Ok(Rendered {
        text: table::of_plot(&marks).render().text,
        html: None,
        svg: Some(svg),
    })
}

fn progress_bar(progress: &Progress) -> Rendered {
    const BAR_LENGTH: usize = 30;
    let percent = (progress.done * 100.0).clamp(0.0, 100.0) as usize;
    let doing = &progress.doing;
    // A finished bar vanishes, so that what a notebook keeps does not depend on how long it took.
    if doing.is_empty() {
        return Rendered::default();
    }
    let bar = "#".repeat(percent * BAR_LENGTH / 100);
    Rendered {
        text: format!("[{bar:-<BAR_LENGTH$}] {percent:3}% {doing}"),
        html: Some(format!(
            "<div><span style=\"display:inline-block;width:240px;border:1px solid #888\">\
             <span style=\"display:block;height:10px;width:{percent}%;background-color:#0072b2\"></span>\
             </span> {percent}% {}</div>",
            escape(doing)
        )),
        svg: None,
    }
}

/// Its plain form is its size and its words.
fn own_figure(figure: &Figure) -> Rendered {
    let words: Vec<_> = (figure.svg.split("<text").skip(1))
        .filter_map(|element| Some(element.split_once('>')?.1.split_once("</text>")?.0))
        .map(|words| html_escape::decode_html_entities(words.trim()))
        .collect();
    let (width, height) = figure.size;
    let text = format!(
        "A figure of {width} by {height} pixels.\n{}",
        words.join(" | ")
    );
    Rendered {
        svg: Some(figure.svg.clone()),
        ..text_only(text.trim_end().into())
    }
}

fn text_only(text: String) -> Rendered {
    Rendered {
        text,
        ..Rendered::default()
    }
}
