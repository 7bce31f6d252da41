//! The source that is compiled for one cell.
//!
//! Whatever has code in it goes into a file of its own, on the lines that it has in its cell, so that
//! a panic or `dbg!` gives the right line.

use super::commands::Formats;
use super::repairs::{Repairs, Unkept};
use super::runtime::wire::ENTRY;
use super::state::{Follow, State, reach};
use super::syntax::{Binding, Cell, Definition, Generated, Kind, Mark, Names};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

pub const MAIN_FILE: &str = "notebook.rs";
/// What a later cell may yet use is not unused.
pub const PREAMBLE: &str = "#![allow(dead_code, unused_imports, unused_macros, unused_mut, unused_assignments, \
    private_interfaces, macro_expanded_macro_exports_accessed_by_absolute_paths)]\n";
pub const PRELUDE: &str = "use ::dispatch_lab::prelude::*;\n";

pub struct Program {
    pub files: BTreeMap<String, Generated>,
    /// Each definition with its file and its place there.
    pub definitions: Vec<(Arc<Definition>, String, Range<usize>)>,
    /// The bindings that the program tries to keep.
    pub bindings: Vec<Binding>,
    /// All that the program mentions.
    pub names: Names,
    pub calls_own_display: bool,
    /// Loading the companion crate takes time, and its serde_json makes comparisons such as
    /// `6 == v.iter().sum()` ambiguous, so a cell gets it only if it needs it.
    pub has_companion: bool,
}

pub struct Writer<'a> {
    pub cell: &'a Cell,
    pub state: &'a State,
    pub repairs: &'a Repairs,
    pub formats: &'a Formats,
    pub companion_names: &'a Names,
}

impl Program {
    /// A program of nothing but `text`.
    pub fn of(text: Generated) -> Self {
        Self {
            files: BTreeMap::from([(MAIN_FILE.into(), text)]),
            definitions: Vec::new(),
            bindings: Vec::new(),
            names: Names::new(),
            calls_own_display: false,
            has_companion: false,
        }
    }

    pub fn add_to_main(&mut self, text: &Generated) {
        self.files.entry(MAIN_FILE.into()).or_default().append(text);
    }

    fn add_definition(&mut self, definition: &Arc<Definition>) {
        let mut main = Generated::default();
        // A name from an included file could not hide one of the prelude's in a `use`.
        let has_code = matches!(
            definition.kind,
            Kind::Value | Kind::Trait | Kind::Member(_) | Kind::Impl(_) | Kind::Module
        );
        let place = if has_code && !definition.plain.starts_with("#[macro_use]") {
            let name = format!(
                "cell-{}.{}.rs",
                definition.origin.number,
                self.definitions.len()
            );
            let mut file = Generated::default();
            file.glue(&"\n".repeat(definition.line - 1));
            file.append(&definition.text);
            main.glue(&format!("include!({name:?});"));
            self.files.insert(name.clone(), file);
            (name, 0..usize::MAX)
        } else {
            let start = self.files[MAIN_FILE].text.len();
            main.append(&definition.text);
            (MAIN_FILE.into(), start..start + main.text.len())
        };
        main.glue("\n");
        self.add_to_main(&main);
        self.definitions
            .push((definition.clone(), place.0, place.1));
    }
}

/// Attributes of the crate come first, and macros before their uses.
pub fn position(definition: &Definition) -> u8 {
    match definition.kind {
        Kind::CrateAttribute => 0,
        Kind::Macro(_) => 1,
        _ if definition.plain.contains("#[macro_use]") => 1,
        _ => 2,
    }
}

impl Writer<'_> {
    pub fn write(&self) -> Program {
        let mut roots = self.cell.mentions();
        let loaded: Vec<&str> = self
            .state
            .variables
            .keys()
            .filter(|name| roots.contains(*name))
            .map(String::as_str)
            .collect();
        roots.extend(
            loaded
                .iter()
                .flat_map(|name| self.state.variables[*name].type_names().iter().cloned()),
        );
        for new in &self.cell.definitions {
            roots.extend(
                new.mentions
                    .all
                    .iter()
                    .chain(&new.names)
                    .chain(&new.members)
                    .cloned(),
            );
        }
        roots.extend(self.cell.ends_in_value.then(|| ".evcxr_display".to_owned()));
        let is_among = |list: &[Arc<Definition>], definition| {
            list.iter().any(|other| Arc::ptr_eq(other, definition))
        };
        let mut usable = self.state.definitions.clone();
        usable.retain(|definition| {
            self.repairs
                .set_aside
                .iter()
                .all(|(other, _)| !Arc::ptr_eq(other, definition))
        });
        let reached = reach(&usable, roots, Follow::Compilation);
        let mut needed: Vec<_> = reached
            .definitions
            .into_iter()
            .filter(|found| !is_among(&self.cell.definitions, found))
            .collect();
        needed.reverse();
        needed.extend(&self.cell.definitions);
        needed.sort_by_key(|definition| position(definition));

        let mut start = Generated::default();
        start.glue(PREAMBLE);
        let mut program = Program::of(start);
        program.calls_own_display = self.cell.ends_in_value
            && !self.repairs.has_no_own_display
            && needed
                .iter()
                .any(|definition| definition.tokens.contains("fn evcxr_display "));
        program.has_companion =
            self.repairs.wants_companion || !reached.names.is_disjoint(self.companion_names);
        program.names = reached.names;
        needed
            .into_iter()
            .for_each(|definition| program.add_definition(definition));
        let mut end = Generated::default();
        if program.has_companion {
            end.glue(PRELUDE);
            end.glue("use ::dispatch_runtime::ThroughShow as _;\n");
        }
        if !self.cell.statements.is_empty() {
            program.bindings = self.bindings();
            let name = format!("cell-{}.rs", self.cell.origin.number);
            self.write_entry(&mut end, &loaded, &name);
            let body = self.body(&program);
            program.files.insert(name, body);
        }
        program.add_to_main(&end);
        program
    }

    /// The bindings in force at the end of the cell, newest first, which is the order that Rust drops them in.
    fn bindings(&self) -> Vec<Binding> {
        let statements = &self.cell.statements;
        let new = statements
            .iter()
            .flat_map(|statement| &statement.binds)
            .rev()
            .cloned();
        let refilled = (self.repairs.surrendered.keys())
            .filter(|name| {
                statements
                    .iter()
                    .any(|statement| statement.assigns.contains(*name))
            })
            .filter_map(|name| {
                let is_mutable = self.state.variables.get(name)?.is_mutable;
                Some(Binding {
                    name: name.clone(),
                    is_mutable,
                })
            });
        let mut seen = BTreeSet::new();
        new.chain(refilled)
            .filter(|binding| seen.insert(binding.name.clone()))
            .collect()
    }

    fn write_entry(&self, text: &mut Generated, loaded: &[&str], body_file: &str) {
        text.glue(&format!(
            "#[unsafe(no_mangle)] pub extern \"C\" fn {ENTRY}() {{\n"
        ));
        text.glue("use ::dispatch_cell::{AlreadyShown as _, ThroughFormat as _};\n");
        for name in loaded {
            let kind = &self.state.variables[*name].type_text;
            text.push(
                Mark::Load((*name).into()),
                &format!("if !::dispatch_cell::holds::<{kind}>({name:?}) {{ return; }}\n"),
            );
        }
        for name in loaded {
            let variable = &self.state.variables[*name];
            let mutable =
                mutability(variable.is_mutable || self.repairs.surrendered.contains_key(*name));
            let line = format!(
                "let {mutable} r#{name}: {} = unsafe {{ ::dispatch_cell::load({name:?}) }};\n",
                variable.type_text
            );
            text.push(Mark::Load((*name).into()), &line);
        }
        let mut body = format!("include!({body_file:?})");
        if self.cell.awaits {
            let runtime = "::dispatch_cell::lasting(|| ::tokio::runtime::Runtime::new().unwrap())";
            body = format!("{runtime}.block_on(async {{ {body} }})");
        }
        if self.formats.error != "{}" {
            text.glue(&format!(
                "struct __Stopped(::dispatch_cell::Stopped);\n\
                 impl<E: ::std::fmt::Debug> From<E> for __Stopped {{ #[track_caller] fn from(error: E) -> Self {{\n\
                 Self(::dispatch_cell::Stopped::because(format_args!({:?}, error))) }} }}\n",
                self.formats.error
            ));
            body = format!(
                "(|| -> ::std::result::Result<(), __Stopped> {{ {body} }})().map_err(|stopped| stopped.0)"
            );
        }
        text.glue(&format!("::dispatch_cell::run(|| {body});\n"));
        let bound: Vec<&Binding> = self
            .cell
            .statements
            .iter()
            .flat_map(|statement| &statement.binds)
            .collect();
        for name in loaded {
            let is_hidden =
                bound.iter().any(|binding| binding.name == *name) && !self.repairs.is_absent(name);
            let action = if is_hidden { "replace" } else { "restore" };
            text.push(
                Mark::Restore((*name).into()),
                &format!("unsafe {{ ::dispatch_cell::{action}({name:?}, r#{name}) }};\n"),
            );
        }
        text.glue("}\n");
    }

    fn body(&self, program: &Program) -> Generated {
        let origin = &self.cell.origin;
        let mut text = Generated::default();
        text.glue("{");
        let (mut at, mut line) = (0, 1);
        for (index, statement) in self.cell.statements.iter().enumerate() {
            let range = statement.range.clone();
            text.substitute(origin, at..range.start, "");
            line += origin.code[at..range.start].matches('\n').count();
            text.glue(&format!("::dispatch_cell::at({line});"));
            for (name, _) in self
                .repairs
                .surrendered
                .iter()
                .filter(|(_, before)| **before == index)
            {
                let mutable = mutability(
                    self.state
                        .variables
                        .get(name)
                        .is_some_and(|variable| variable.is_mutable),
                );
                let take = format!(
                    "let {mutable} r#{name} = unsafe {{ ::dispatch_cell::surrender({name:?}, &mut r#{name}) }};"
                );
                text.push(Mark::Surrender(name.clone()), &take);
            }
            let shows = self.cell.ends_in_value && index + 1 == self.cell.statements.len();
            let (before, after) = if shows {
                self.display(program)
            } else {
                Default::default()
            };
            text.push(Mark::Display(origin.clone(), range.clone()), &before);
            text.copy(origin, range.clone());
            text.push(Mark::Display(origin.clone(), range.clone()), &after);
            line += origin.code[range.clone()].matches('\n').count();
            at = range.end;
        }
        text.glue("\n;::dispatch_cell::complete();\n");
        for Binding { name, .. } in &program.bindings {
            match self.repairs.unkept.get(name) {
                None => text.push(
                    Mark::Keep(name.clone()),
                    &format!("::dispatch_cell::keep({name:?}, r#{name});\n"),
                ),
                Some(Unkept::BorrowsUntilDropped) => text.push(
                    Mark::Keep(name.clone()),
                    &format!("::std::mem::drop(r#{name});\n"),
                ),
                Some(_) => {}
            }
        }
        text.glue("::std::result::Result::Ok(()) }");
        text
    }

    /// What goes before and after the final expression.
    fn display(&self, program: &Program) -> (String, String) {
        if program.calls_own_display {
            return ("(".into(), ").evcxr_display();".into());
        }
        let arguments = match self.formats.shows_types {
            true => format!(
                "{:?}, ::std::any::type_name_of_val(value), value",
                format!(": {{}} = {}", self.formats.value)
            ),
            false => format!("{:?}, value", self.formats.value),
        };
        let finish = format!(
            ".finish_display(|value| ::dispatch_cell::set_value(::std::format_args!({arguments})));"
        );
        ("(&(".into(), format!(")).evcxr_display(){finish}"))
    }
}

fn mutability(is_mutable: bool) -> &'static str {
    if is_mutable { "mut" } else { "" }
}
