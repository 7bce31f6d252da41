//! `grades.csv`, and a page of feedback for each student.

use super::marker::Mark;
use super::master::Master;
use crate::notebook::document::Notebook;
use crate::notebook::handout::page::{Layout, Page, Solutions};
use crate::notebook::{counted, spreadsheet};
use anyhow::Result;
use serde_json::{Value, json};
use std::path::Path;

pub const CSV_FILE: &str = "grades.csv";

pub struct Graded<'a> {
    pub path: &'a Path,
    /// One for each marked exercise, or why the submission could not be read.
    pub marks: Result<Vec<Mark>, String>,
}

impl Graded<'_> {
    fn points(&self, master: &Master) -> Vec<f64> {
        let marks = self.marks.as_deref().unwrap_or_default();
        let is_earned = |at: usize| marks.get(at).is_some_and(|mark| mark.is_earned);
        let points = master.marked().enumerate();
        points
            .map(|(at, exercise)| if is_earned(at) { exercise.points } else { 0.0 })
            .collect()
    }

    /// `2 of 3`.
    pub fn score(&self, master: &Master) -> String {
        format!("{} of {}", total(self.points(master)), out_of(master))
    }

    pub fn page(&self, master: &Master) -> Result<String> {
        let markdown = |source: String| json!({"cell_type": "markdown", "source": source});
        let name = as_text(&self.path.to_string_lossy());
        let mut cells = vec![markdown(format!(
            "# {name}\n\nScore: **{}**",
            self.score(master)
        ))];
        let marks = match &self.marks {
            Ok(marks) => marks.as_slice(),
            Err(problem) => {
                cells.push(markdown(format!(
                    "Nothing was marked: {}",
                    as_text(problem)
                )));
                &[]
            }
        };
        for ((exercise, mark), points) in master.marked().zip(marks).zip(self.points(master)) {
            let (number, out_of) = (exercise.number, exercise.points);
            let mut remarks = mark.remarks.join(" ");
            if mark.is_earned && !exercise.checks.is_empty() {
                remarks = format!("It passes {}.", counted(exercise.checks.len(), "check"));
            }
            let remarks = as_text(&remarks);
            cells.push(markdown(format!(
                "## Exercise {number}: {points} of {out_of}\n\n{remarks}"
            )));
            for (source, reply) in &mark.cells {
                let printed =
                    json!({"output_type": "stream", "name": "stdout", "text": reply.output});
                let error = |message| json!({"output_type": "error", "traceback": [message]});
                let outputs: Value = [printed]
                    .into_iter()
                    .chain(reply.failure.iter().map(error))
                    .collect();
                cells.push(json!({"cell_type": "code", "source": source, "outputs": outputs}));
            }
        }
        let notebook = json!({"nbformat": 4, "nbformat_minor": 4, "cells": cells});
        let page = Page {
            layout: Layout::Document,
            solutions: Solutions::Omitted,
            siblings: &Default::default(),
            index: None,
        };
        Ok(page
            .render(&Notebook::parse(
                Path::new("feedback"),
                &serde_json::to_vec(&notebook)?,
            )?)?
            .html)
    }
}

pub fn table(master: &Master, all: &[Graded]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let columns = master
        .marked()
        .map(|exercise| format!("exercise_{}", exercise.number));
    writer.write_record(
        ["submission", "score", "out_of"]
            .map(String::from)
            .into_iter()
            .chain(columns),
    )?;
    for graded in all {
        let points = graded.points(master);
        let numbers = [total(points.clone()), out_of(master)]
            .into_iter()
            .chain(points);
        let path = spreadsheet::text(&graded.path.to_string_lossy());
        writer.write_record([path].into_iter().chain(numbers.map(|it| it.to_string())))?;
    }
    Ok(writer.into_inner()?)
}

fn out_of(master: &Master) -> f64 {
    total(master.marked().map(|exercise| exercise.points))
}

/// Rounded, so that 0.1 and 0.2 make 0.3.
fn total(points: impl IntoIterator<Item = f64>) -> f64 {
    (points.into_iter().sum::<f64>() * 1e6).round() / 1e6
}

/// Markdown that reads as `text`, whatever is in it.
fn as_text(text: &str) -> String {
    let escaped = |letter: char| {
        if letter.is_alphanumeric() || letter == ' ' {
            letter.into()
        } else {
            format!("&#{};", letter as u32)
        }
    };
    text.chars().map(escaped).collect::<Vec<String>>().concat()
}
