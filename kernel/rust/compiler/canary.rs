//! A trial, once for each toolchain, of all that the kernel reads from rustc.

use super::{Compiler, Repairs, diagnostics};
use crate::rust::plan::{Facts, Session, plan};
use crate::rust::syntax::{Cell, Origin};
use dispatch_lab::toolchain::{Made, Workspace};
use dispatch_lab::{Error, Result};
use std::sync::Arc;

const CELL: &str = "trait Shape {} struct Dot(u8); impl Shape for Dot {}\n\
    thread_local!(static COUNT: std::cell::Cell<u8> = const { std::cell::Cell::new(0) });\n\
    let moved = String::new(); drop(moved); COUNT.set(1);\n\
    let kept = (Box::new(Dot(1)) as Box<dyn Shape>, String::new());";
const TYPE: &str = "(std::boxed::Box<dyn Shape>, std::string::String)";

pub fn check(compiler: &Compiler, workspace: &Workspace) -> Result<()> {
    let key = compiler.runtime.key().with("canary");
    let entry = workspace.cache().get_or_make(&key, |_| match find_fault(compiler, workspace)? {
        None => Ok(Made::default()),
        Some(fault) => Err(Error::Message(format!(
            "Plain cells cannot use {}, because it {fault}. `:toolchain` chooses another, and `%%rust` cells work with any.",
            compiler.runtime.rustc.version
        ))),
    });
    entry.map(drop)
}

fn find_fault(compiler: &Compiler, workspace: &Workspace) -> Result<Option<String>> {
    let origin = Arc::new(Origin {
        number: 0,
        id: None,
        code: CELL.into(),
    });
    let cell = Cell::parse(&origin, &[], &Default::default());
    let (mut facts, mut repairs) = (Facts::default(), Repairs::default());
    loop {
        let plan = plan(&Session::default(), &cell, &facts);
        let Some(program) = &plan.program else {
            return Ok(None);
        };
        let compiled = compiler.compile(program, workspace)?;
        let Some(library) = compiled.library else {
            let errors: Vec<_> = compiled
                .diagnostics
                .iter()
                .filter(|it| it.is_error())
                .collect();
            if repairs.learn(&mut facts, &errors, &plan, &cell) {
                continue;
            }
            let message = errors
                .first()
                .map_or(&compiled.other_output, |error| &error.message);
            return Ok(Some(format!("refuses a trial cell ({message})")));
        };
        let types = diagnostics::printed_types(&compiled.diagnostics, program);
        let contents = &library.contents;
        let shape = contents.variables.get("kept");
        let faults = [
            (
                types.get("kept").is_none_or(|it| it != TYPE),
                "words its warnings in a new way",
            ),
            (
                shape.is_none_or(|it| !it.traits.contains("Shape") || it.hides_anything)
                    || contents.vtables.is_empty(),
                "writes its debug information in a new way",
            ),
            (
                contents.statics.values().all(|it| it.symbol.is_none()),
                "does not export statics",
            ),
        ];
        return Ok(faults
            .iter()
            .find(|(is_there, _)| *is_there)
            .map(|(_, fault)| (*fault).into()));
    }
}
