//! Draws: Layouts and method tables.

use super::Rendered;
use crate::Result;
use crate::inspect::structure::View;

pub(super) fn render(view: &View) -> Result<Vec<Rendered>> {
    match *view {}
}
