//! Draws: Assembly and stepped calls.

use super::Rendered;
use crate::Result;
use crate::inspect::code::View;

pub(super) fn render(view: &View) -> Result<Vec<Rendered>> {
    match *view {}
}
