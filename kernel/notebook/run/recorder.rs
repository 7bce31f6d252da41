//! The interpreter's events as the outputs that a notebook file stores.

use crate::interpreter::{Event, Failure, Frontend, Output, Stream};
use crate::notebook::document::Notebook;
use dispatch_lab::display::Artifact;
use dispatch_lab::measure::View;
use serde_json::{Value, json};
use std::collections::HashMap;

/// Holds a whole notebook's outputs, since a cell may update a display of an earlier one.
#[derive(Default)]
pub struct Recorder {
    cells: Vec<Executed>,
    /// Where each display id is shown: positions in `cells`, and in that cell's outputs.
    displays: HashMap<String, Vec<(usize, usize)>>,
    artifacts: Vec<Artifact>,
    /// Whether the next display is a progress bar, which a finished page has no use for.
    expects_progress: bool,
}

struct Executed {
    index: usize,
    outputs: Vec<Recorded>,
}

enum Recorded {
    Stream(Stream, String),
    Display(Output),
    Result(Output),
    Error(Failure),
}

impl Recorder {
    /// What follows belongs to the notebook's cell at `index`.
    pub fn begin_cell(&mut self, index: usize) {
        let outputs = Vec::new();
        self.cells.push(Executed { index, outputs });
    }

    pub fn fail(&mut self, failure: &Failure) {
        self.outputs().push(Recorded::Error(failure.clone()));
    }

    pub fn cells_run(&self) -> usize {
        self.cells.len()
    }

    /// The data behind the outputs since the last call.
    pub fn take_artifacts(&mut self) -> Vec<Artifact> {
        std::mem::take(&mut self.artifacts)
    }

    pub fn store_in(self, notebook: &mut Notebook) {
        for cell in notebook.cells.iter_mut().filter(|cell| cell.is_code()) {
            cell.set_outputs(None, Vec::new());
        }
        for (Executed { index, outputs }, count) in self.cells.into_iter().zip(1..) {
            let outputs = outputs.into_iter().map(|output| output.into_json(count));
            notebook.cells[index].set_outputs(Some(count), outputs.collect());
        }
    }

    fn outputs(&mut self) -> &mut Vec<Recorded> {
        &mut self.cells.last_mut().expect("a cell has begun").outputs
    }
}

impl Frontend for Recorder {
    fn emit(&mut self, event: Event) {
        let is_progress = std::mem::take(&mut self.expects_progress);
        match event {
            Event::Artifact(Artifact::Timing(View::Progress(_))) => self.expects_progress = true,
            Event::Display(..) if is_progress => {}
            Event::Stream(stream, text) => match self.outputs().last_mut() {
                Some(Recorded::Stream(last, so_far)) if *last == stream => *so_far += &text,
                _ => self.outputs().push(Recorded::Stream(stream, text)),
            },
            Event::Display(output, id) => {
                if let Some(id) = id {
                    let place = (self.cells.len() - 1, self.outputs().len());
                    self.displays.entry(id).or_default().push(place);
                }
                self.outputs().push(Recorded::Display(output));
            }
            Event::Update(output, id) => {
                for &(cell, position) in self.displays.get(&id).into_iter().flatten() {
                    self.cells[cell].outputs[position] = Recorded::Display(output.clone());
                }
            }
            Event::Result(output) => self.outputs().push(Recorded::Result(output)),
            Event::Clear => {
                let current = self.cells.len() - 1;
                for places in self.displays.values_mut() {
                    places.retain(|(cell, _)| *cell != current);
                }
                self.outputs().clear();
            }
            Event::Artifact(artifact) => self.artifacts.push(artifact),
        }
    }
}

impl Recorded {
    fn into_json(self, count: u32) -> Value {
        match self {
            Self::Stream(stream, text) => {
                let lines: Vec<&str> = text.split_inclusive('\n').collect();
                json!({"name": stream.name(), "output_type": "stream", "text": lines})
            }
            Self::Display(Output { data, metadata }) => {
                json!({"data": data, "metadata": metadata, "output_type": "display_data"})
            }
            Self::Result(Output { data, metadata }) => json!({
                "data": data,
                "execution_count": count,
                "metadata": metadata,
                "output_type": "execute_result",
            }),
            Self::Error(failure) => {
                let mut error = failure.to_json();
                error["output_type"] = "error".into();
                error
            }
        }
    }
}
