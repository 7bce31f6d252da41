//! Draws: Cases to samples to statistics.

use super::Rendered;
use crate::Result;
use crate::measure::View;

pub(super) fn render(view: &View) -> Result<Vec<Rendered>> {
    match *view {}
}
