//! What should be exactly the same in two like runs, as text.

use super::pairing::Keyed;
use crate::notebook::results::{NotebookResult, Results};
use dispatch_lab::display::{Artifact, Show};
use dispatch_lab::inspect::code::{self, Assembly};
use dispatch_lab::inspect::structure;
use dispatch_lab::lesson::{Claim, Kind};
use dispatch_lab::render::render;
use std::collections::BTreeSet;

/// A folder may hold the notebooks of several runs, and so several values for a fact.
pub fn environment(run: &Results) -> Keyed<String> {
    let own = run.notebooks.iter().flat_map(|it| &it.environment);
    let all: Vec<_> = own
        .chain([&run.environment])
        .map(|it| it.summary())
        .collect();
    let fact = |at: usize| {
        let values: BTreeSet<&str> = all.iter().map(|facts| &*facts[at].1).collect();
        (all[0][at].0.into(), Vec::from_iter(values).join(" and "))
    };
    (0..all[0].len()).map(fact).collect()
}

pub fn inputs(notebook: &NotebookResult) -> Keyed<String> {
    let inputs = &notebook.inputs;
    let flags: BTreeSet<&String> = inputs.compilers.values().flatten().collect();
    let mut facts = vec![
        ("Compilers".into(), lines(inputs.compilers.keys())),
        ("Flags".into(), lines(flags)),
        ("Sources".into(), inputs.short_hash()),
    ];
    let parameters = inputs.parameters.iter();
    facts.extend(parameters.map(|(name, value)| (format!("Parameter {name}"), value.to_string())));
    facts
}

pub fn claims(notebook: &NotebookResult) -> Keyed<&Claim> {
    let claims = notebook.findings.claims.iter();
    claims.map(|claim| (claim.id.clone(), claim)).collect()
}

/// The verdict, with what was observed unless that is a timing and so never the same twice.
pub fn verdict(claim: &Claim) -> String {
    match claim.kind {
        Kind::Measurement => claim.verdict.to_string(),
        _ => format!("{} (observed: {})", claim.verdict, claim.observed),
    }
}

pub fn code(notebook: &NotebookResult) -> Keyed<String> {
    let listing = |assembly: &Assembly| {
        let code::Subject { function, file, .. } = &assembly.subject;
        (format!("{function} in {file}"), lines(assembly.listing()))
    };
    let of_view = |data: &Artifact| match data {
        Artifact::Code(code::View::Assembly(assembly)) => vec![listing(assembly)],
        Artifact::Code(code::View::Comparison(both)) => {
            vec![listing(&both.left), listing(&both.right)]
        }
        Artifact::Code(code::View::Trace(trace)) => {
            let code::Subject { function, file, .. } = &trace.subject;
            vec![(
                format!("a call of {function} in {file}"),
                lines(trace.listing()),
            )]
        }
        _ => Vec::new(),
    };
    inspected(notebook).flat_map(of_view).collect()
}

pub fn structures(notebook: &NotebookResult) -> Keyed<String> {
    let of_view = |data: &Artifact| match data {
        Artifact::Structure(structure::View::Layouts(layouts)) => (layouts.types.iter())
            .map(|layout| (format!("the layout of {}", layout.name), text(layout)))
            .collect(),
        Artifact::Structure(structure::View::Vtables(tables)) => (tables.types.iter())
            .map(|table| (format!("the table of {}", table.name), text(table)))
            .collect(),
        Artifact::Structure(structure::View::Live(_)) => vec![("live objects".into(), text(data))],
        _ => Vec::new(),
    };
    inspected(notebook).flat_map(of_view).collect()
}

fn inspected(notebook: &NotebookResult) -> impl Iterator<Item = &Artifact> {
    notebook.findings.inspections.iter().map(|it| &it.data)
}

fn text(value: impl Show) -> String {
    match render(value) {
        Ok(outputs) => lines(outputs.into_iter().map(|output| output.text)),
        Err(error) => error.to_string(),
    }
}

fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    (lines.into_iter()).fold(String::new(), |text, line| text + line.as_ref() + "\n")
}
