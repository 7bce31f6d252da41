//! Layouts, method tables, live objects and their diagrams.

mod cpp;
mod diagrams;
mod hierarchies;
mod live;
mod oracles;
mod rust;

use dispatch_lab::inspect::structure::{Layouts, Vtables, split_types};
use dispatch_lab::toolchain::{Source, Workspace};

type Inspector<T> = fn(&Workspace, &Source, &[&str]) -> dispatch_lab::Result<T>;

fn inspect<T>(inspector: Inspector<T>, source: &Source, types: &str) -> Result<T, String> {
    let types = split_types(types);
    let types: Vec<&str> = types.iter().map(String::as_str).collect();
    inspector(&Workspace::new().unwrap(), source, &types).map_err(|error| error.to_string())
}

fn layouts(source: &Source, types: &str) -> Layouts {
    inspect(dispatch_lab::inspect::structure::layouts, source, types).unwrap()
}

fn vtables(source: &Source, types: &str) -> Vtables {
    inspect(dispatch_lab::inspect::structure::vtables, source, types).unwrap()
}

#[track_caller]
fn check_refusal(source: &Source, types: &str, expected: &str) {
    let message = inspect(dispatch_lab::inspect::structure::vtables, source, types).unwrap_err();
    assert!(message.contains(expected), "{message}");
}
