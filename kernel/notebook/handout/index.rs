//! The page that lists the handouts of one command.

use super::links::{Sibling, Siblings};
use super::page::fill;
use crate::notebook::document::read_limited;
use minijinja::{Value, context};
use std::path::Path;

/// In every page that [`render`] makes.
const MARK: &[u8] = b"<main class=\"handouts\">";

pub fn render(siblings: &Siblings) -> anyhow::Result<String> {
    let entry = |page: &Sibling| context!(file => &page.file, title => &page.title);
    let pages: Value = siblings.all().iter().map(entry).collect();
    fill("handouts.html", context!(title => "Notebooks", pages))
}

/// Whether `file` is free. Anyone else's index, or the page of a notebook so named, serves instead.
pub fn may_write(file: &str, siblings: &Siblings, folder: &Path) -> bool {
    let path = folder.join(file);
    let is_ours = |page: Vec<u8>| page.windows(MARK.len()).any(|part| part == MARK);
    let is_free = path.symlink_metadata().is_err() || read_limited(&path, 1).is_ok_and(is_ours);
    is_free && siblings.all().iter().all(|page| page.file != file)
}
