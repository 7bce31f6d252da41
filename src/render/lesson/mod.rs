//! Draws: Claims checked against live data, and tables of results.

use super::Rendered;
use crate::Result;
use crate::lesson::View;

pub(super) fn render(view: &View) -> Result<Vec<Rendered>> {
    match *view {}
}
