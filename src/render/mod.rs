//! Data to text, HTML and SVG. Nothing here reads a binary or a clock.

mod code;
mod lesson;
mod structure;
pub mod style;
pub mod table;
mod timing;

use crate::Result;
use crate::display::{Artifact, Show};

/// One output, in each form that it has. The text carries the same facts as the rest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rendered {
    /// Plain text.
    pub text: String,
    /// A fragment with inline styles only, so that it survives a notebook's sanitiser.
    pub html: Option<String>,
    /// A whole SVG document, with its width and height in pixels.
    pub svg: Option<String>,
}

/// Draws `value` as one or more outputs, such as a table and then its plot.
pub fn render(value: impl Show) -> Result<Vec<Rendered>> {
    match &value.artifact() {
        Artifact::Code(view) => code::render(view),
        Artifact::Structure(view) => structure::render(view),
        Artifact::Timing(view) => timing::render(view),
        Artifact::Lesson(view) => lesson::render(view),
    }
}
