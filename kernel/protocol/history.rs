//! The cells that this kernel has run. Nothing is kept from one kernel to the next.

use crate::interpreter::Failure;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::HashSet;

const SESSION: i64 = 1;

#[derive(Default)]
pub struct History {
    /// The cell with execution count `n` is at `n - 1`.
    cells: Vec<Cell>,
}

#[derive(Deserialize)]
pub struct Query {
    hist_access_type: Access,
    #[serde(default)]
    output: bool,
    session: Option<i64>,
    start: Option<usize>,
    stop: Option<usize>,
    n: Option<usize>,
    pattern: Option<String>,
    #[serde(default)]
    unique: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Access {
    Range,
    Tail,
    Search,
}

struct Cell {
    code: String,
    result: Option<String>,
}

impl History {
    /// The execution count of the last cell.
    pub fn count(&self) -> usize {
        self.cells.len()
    }

    pub fn record(&mut self, code: String, result: Option<String>) {
        self.cells.push(Cell { code, result });
    }

    /// The content of a `history_reply`.
    pub fn answer(&self, query: Query) -> Result<Value, Failure> {
        let mut found: Vec<(usize, &Cell)> = (1..).zip(&self.cells).collect();
        found.reverse();
        let mut limit = query.n;
        match query.hist_access_type {
            Access::Tail => {}
            Access::Range => {
                // Session 0 means the current one.
                let is_this_session = matches!(query.session, None | Some(0 | SESSION));
                let range = query.start.unwrap_or(0)..query.stop.unwrap_or(usize::MAX);
                found.retain(|(count, _)| is_this_session && range.contains(count));
                limit = None;
            }
            Access::Search => {
                let pattern = glob(query.pattern.as_deref().unwrap_or("*"))?;
                let mut seen = HashSet::new();
                found.retain(|(_, cell)| {
                    pattern.is_match(&cell.code) && (!query.unique || seen.insert(&cell.code))
                });
            }
        }
        found.truncate(limit.unwrap_or(usize::MAX));
        let entries = found.iter().rev().map(|(count, cell)| match query.output {
            true => json!([SESSION, count, [cell.code, cell.result]]),
            false => json!([SESSION, count, cell.code]),
        });
        Ok(json!({ "status": "ok", "history": entries.collect::<Value>() }))
    }
}

fn glob(pattern: &str) -> Result<regex::Regex, Failure> {
    let pieces = pattern.chars().map(|character| match character {
        '*' => ".*".into(),
        '?' => ".".into(),
        other => regex::escape(&other.to_string()),
    });
    regex::Regex::new(&format!("(?s)^{}$", pieces.collect::<String>()))
        .map_err(|error| Failure::usage(format!("cannot search for that pattern: {error}")))
}
