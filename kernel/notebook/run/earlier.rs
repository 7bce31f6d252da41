//! What earlier runs left in the output folder, which this run adds to.

use super::index;
use crate::notebook::destination::{Destination, distinct};
use crate::notebook::document::{Notebook, is_notebook};
use crate::notebook::record::{Record, hash_sources, without_home};
use crate::notebook::results::{CSV_FILE, JSON_FILE, NotebookResult, Results};
use anyhow::Result;
use std::path::{Component, Path, PathBuf};

const GENERATOR: &str = r#"<meta name="generator" content="dispatch-lab">"#;

/// The notebooks in the folder's `results.json`, each with the record of its own run.
pub fn results(destination: &Destination) -> Result<Vec<NotebookResult>> {
    // One that cannot be read is not ours, and is refused with the other files.
    let Ok(mut results) = Results::read(destination.folder()) else {
        return Ok(Vec::new());
    };
    if !destination.has_ledger() {
        adopt(destination)?;
    }
    for notebook in &mut results.notebooks {
        notebook
            .started
            .get_or_insert_with(|| results.started.clone());
        notebook
            .environment
            .get_or_insert_with(|| results.environment.clone());
    }
    Ok(results.notebooks)
}

/// Knows a run's files by their contents, in a folder that was copied or written without a ledger.
fn adopt(destination: &Destination) -> Result<()> {
    for entry in destination.folder().read_dir()?.flatten() {
        let (path, name) = (
            entry.path(),
            entry.file_name().to_string_lossy().into_owned(),
        );
        let is_ours = if !path.is_file() {
            false
        } else if is_notebook(&path) {
            let is_unedited = |notebook: Notebook| {
                Record::of(&notebook)
                    .is_some_and(|it| it.inputs.sources_sha256 == hash_sources(&notebook))
            };
            Notebook::read(&path).is_ok_and(is_unedited)
        } else if name.ends_with(".html") {
            std::fs::read_to_string(&path).is_ok_and(|page| page.contains(GENERATOR))
        } else {
            [JSON_FILE, CSV_FILE].contains(&name.as_str())
        };
        if is_ours {
            destination.enter(&name, &std::fs::read(path)?)?;
        }
    }
    Ok(())
}

/// The path of `notebook` from the output folder, or from `~` if only the notebook is there.
pub fn source(notebook: &Notebook, destination: &Destination) -> Result<String> {
    let path = notebook
        .path
        .canonicalize()
        .unwrap_or_else(|_| notebook.path.clone());
    let folder = destination.folder().canonicalize()?;
    let shared = path
        .components()
        .zip(folder.components())
        .take_while(|(a, b)| a == b)
        .count();
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let source: PathBuf = match home.filter(|home| !folder.starts_with(home)) {
        Some(home) if let Ok(rest) = path.strip_prefix(&home) => Path::new("~").join(rest),
        _ => {
            let up = folder
                .components()
                .skip(shared)
                .map(|_| Component::ParentDir);
            up.chain(path.components().skip(shared)).collect()
        }
    };
    // As it will be read back.
    Ok(serde_json::from_value(without_home(
        &source.to_string_lossy(),
    )?)?)
}

/// The name of each notebook's files: that of its last run here, or else one that is free.
pub fn names(
    notebooks: &[Notebook],
    sources: &[String],
    earlier: &[NotebookResult],
) -> Vec<String> {
    let last_name = |source: &String| {
        let last = earlier.iter().find(|it| it.source.as_ref() == Some(source));
        last.map(|it| it.name.clone())
    };
    // A result with no source can only be taken for the notebook that has its name.
    let taken = earlier.iter().filter(|it| it.source.is_some());
    let mut taken: Vec<&str> = taken.map(|it| it.name.as_str()).collect();
    taken.push(index::FILE.trim_end_matches(".html"));
    let new = notebooks
        .iter()
        .zip(sources)
        .filter(|(_, source)| last_name(source).is_none());
    let mut free = distinct(
        &Vec::from_iter(new.map(|(notebook, _)| notebook.stem())),
        &taken,
    )
    .into_iter();
    sources
        .iter()
        .filter_map(|source| last_name(source).or_else(|| free.next()))
        .collect()
}
