//! One cell from text to effect. The session's state changes only once the runner has lived through it.

use super::builder::Compiled;
use super::diagnostics::{Diagnostic, without_prelude_paths};
use super::program::{Program, Writer};
use super::repairs::{Repairs, Unkept};
use super::runner::{Ending, Runner};
use super::runtime::wire::{Done, Fault, Run};
use super::state::{Loss, State, Variable};
use super::syntax::{Cell, Generated, Mark};
use super::{Engine, reports};
use crate::interpreter::Failure;
use crate::interpreter::outlet::Outlet;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Each round mends at least one fault, and most cells need only one.
const ROUNDS: usize = 256;

/// A cell that has compiled.
pub(super) struct Prepared {
    pub state: State,
    losses: Vec<Loss>,
    program: Program,
    pub repairs: Repairs,
    library: PathBuf,
    diagnostics: Vec<Diagnostic>,
}

impl Engine {
    pub(super) fn run_cell(&mut self, cell: &Cell, outlet: &mut Outlet) -> Result<(), Failure> {
        let prepared = self.compile(cell, outlet)?;
        let (program, number) = (&prepared.program, cell.origin.number);
        let warnings = prepared
            .diagnostics
            .iter()
            .filter(|found| found.warns_of(number, program));
        let mut notes: Vec<String> = warnings
            .map(|warning| warning.render(number, program))
            .collect();
        notes.dedup();
        notes.extend(reports::set_aside(&prepared.repairs));
        notes.extend(reports::surprises(cell, &prepared.state));
        outlet.note(&notes.join("\n\n"));

        let types: BTreeMap<&str, &str> = prepared
            .diagnostics
            .iter()
            .filter_map(|found| found.kept_type(program))
            .collect();
        let names_where = |test: fn(Option<&str>) -> bool| -> Vec<String> {
            let names = program.bindings.iter().map(|binding| binding.name.clone());
            names
                .filter(|name| test(types.get(name.as_str()).copied()))
                .collect()
        };
        let dropped = prepared
            .losses
            .iter()
            .filter(|loss| !loss.is_static)
            .map(|loss| loss.name.clone());
        let statics = program
            .definitions
            .iter()
            .flat_map(|(definition, ..)| &definition.statics);
        let request = Run {
            library: (!cell.statements.is_empty()).then(|| prepared.library.clone()),
            discard: dropped.collect(),
            unnameable: names_where(|text| text.is_none_or(|text| why_unnameable(text).is_some())),
            pointers: names_where(|text| {
                text.is_some_and(|text| {
                    text.starts_with('*') || text.starts_with("std::ptr::NonNull<")
                })
            }),
            statics: statics.map(|item| item.symbol.clone()).collect(),
            echo_panics: program.names.contains("catch_unwind")
                || program.names.contains(".catch_unwind"),
        };
        let mut done = self.run(request, cell, outlet)?;

        let mut state = prepared.state;
        let mut losses = prepared.losses;
        losses.retain(|loss| loss.is_static || !done.kept.contains(&loss.name));
        let kept = program
            .bindings
            .iter()
            .filter(|binding| done.kept.contains(&binding.name))
            .filter_map(|binding| {
                let variable = Variable::new(
                    types.get(binding.name.as_str())?.to_string(),
                    binding.is_mutable,
                );
                Some((binding.name.clone(), variable))
            });
        state.absorb(
            cell,
            kept.collect(),
            &done.gone,
            std::mem::take(&mut done.statics),
        );
        self.state = state;
        self.report_losses(&losses, outlet);
        self.account_for_bindings(&done, program, &prepared.repairs, &types, outlet);
        if let Some(value) = done.value {
            outlet.result(value);
        }
        let Some(fault) = done.fault else {
            return Ok(());
        };
        if let Fault::Mismatch(names) = &fault {
            self.drop_variables(names, "its type changed", cell, outlet)?;
        }
        let mut failure = reports::fault(fault, cell, program);
        let lost: Vec<&String> = done.gone.iter().filter(|_| !done.completed).collect();
        if !lost.is_empty() {
            failure.message += &format!(
                "\nGone, since the cell had begun to move it: {}.",
                reports::list(lost)
            );
        }
        Err(failure)
    }

    /// Compiles the cell, and again for as long as the errors can be mended.
    pub(super) fn compile(
        &mut self,
        cell: &Cell,
        outlet: &mut Outlet,
    ) -> Result<Prepared, Failure> {
        if !cell.parsed_cleanly {
            self.check_syntax(cell, outlet)?;
        }
        let mut repairs = Repairs::default();
        for _ in 0..ROUNDS {
            let forgotten = self
                .state
                .definitions
                .iter()
                .filter(|old| cell.forgets.contains(&old.label));
            let removed: Vec<_> = forgotten.chain(&repairs.superseded).cloned().collect();
            let (mut state, mut losses) = self.state.with_definitions(&cell.definitions, &removed);
            losses.extend(repairs.unloadable.iter().filter_map(|name| {
                let cause = format!(
                    "its type `{}` cannot be named",
                    without_prelude_paths(&state.variables.remove(name)?.type_text)
                );
                Some(Loss::of_variable(name, &cause))
            }));
            let writer = Writer {
                cell,
                state: &state,
                repairs: &repairs,
                formats: &self.formats,
                companion_names: &self.companion_names,
            };
            let program = writer.write();
            let Some(Compiled {
                library,
                diagnostics,
            }) = self
                .builder
                .compile(&program, &state, !cell.statements.is_empty(), outlet)?
            else {
                self.update_tools(cell, outlet)?;
                repairs = Repairs::default();
                continue;
            };
            if let Some(library) = library {
                if repairs.try_next_suspect() {
                    continue;
                }
                return Ok(Prepared {
                    state,
                    losses,
                    program,
                    repairs,
                    library,
                    diagnostics,
                });
            }
            let errors: Vec<&Diagnostic> = diagnostics
                .iter()
                .filter(|found| found.is_error())
                .collect();
            if !repairs.learn(&errors, &program, cell) {
                let mut departed = self.departed.clone();
                departed.extend(losses.into_iter().map(|loss| (loss.name, loss.cause)));
                let mut failure =
                    reports::compile_failure(&errors, &program, cell, &repairs, &departed);
                failure.message += &reports::near_names(&errors, &state);
                self.last_errors = errors.into_iter().cloned().collect();
                return Err(failure);
            }
            if !program.has_companion {
                let missing = errors.iter().filter_map(|error| error.unresolved_name());
                self.companion_names.extend(missing.map(String::from));
            }
        }
        Err(Failure::new(
            "CompileError",
            "The cell's variables could not be sorted out. Put some of its code in a block.",
        ))
    }

    /// Drops whatever the old compiler or the old dependencies had made.
    pub(super) fn update_tools(&mut self, cell: &Cell, outlet: &mut Outlet) -> Result<(), Failure> {
        let change = self.builder.update_tools(outlet)?;
        self.source = None;
        if change.is_new_compiler {
            self.runner = None;
            let losses = self.state.lose_all("the toolchain changed");
            self.report_losses(&losses, outlet);
        } else if !change.changed.is_empty() {
            let losses = self
                .state
                .change_dependencies(&change.changed, &change.unchanged);
            self.report_losses(&losses, outlet);
            let discard = losses
                .into_iter()
                .filter(|loss| !loss.is_static)
                .map(|loss| loss.name)
                .collect();
            self.run(
                Run {
                    discard,
                    ..Run::default()
                },
                cell,
                outlet,
            )?;
        }
        Ok(())
    }

    fn check_syntax(&mut self, cell: &Cell, outlet: &mut Outlet) -> Result<(), Failure> {
        let (origin, end) = (&cell.origin, cell.origin.code.trim_end().len());
        let mut text = Generated::default();
        text.glue("#[cfg(false)] fn cell() {");
        text.copy(origin, 0..origin.code.len());
        text.push(Mark::StandsFor(origin.clone(), end..end), "\n}\n");
        let program = Program::of(text);
        let compiled = loop {
            match self.builder.compile(&program, &self.state, false, outlet)? {
                Some(compiled) => break compiled,
                None => self.update_tools(cell, outlet)?,
            }
        };
        let errors: Vec<&Diagnostic> = compiled
            .diagnostics
            .iter()
            .filter(|found| found.is_error())
            .collect();
        match compiled.library {
            Some(_) if super::syntax::lexical::open_brackets(&origin.code) == Some(0) => Ok(()),
            Some(_) => Err(Failure::new(
                "CompileError",
                "error: the cell closes a bracket that it did not open",
            )),
            None => Err(reports::compile_failure(
                &errors,
                &program,
                cell,
                &Repairs::default(),
                &BTreeMap::new(),
            )),
        }
    }

    /// An `Err` leaves the runner as it was before, or gone with `self.state` emptied to match.
    fn run(&mut self, request: Run, cell: &Cell, outlet: &mut Outlet) -> Result<Done, Failure> {
        let has_work = request.library.is_some() || !request.discard.is_empty();
        let Some((_, runtime)) = self.builder.tools().filter(|_| has_work) else {
            return Ok(Done::default());
        };
        let runner = match self.runner.take() {
            Some(runner) => runner,
            None => Runner::spawn(self.options.apply_to(&mut runtime.runner()))?,
        };
        match self.runner.insert(runner).run(request, outlet)? {
            Ending::Done(done) => Ok(done),
            Ending::Restored {
                status,
                line,
                lacks,
            } => Err(reports::restored(status, line, &lacks, cell)),
            Ending::Lost => {
                self.runner = None;
                let losses = self.state.lose_all("the process that held it was killed");
                self.report_losses(&losses, outlet);
                Err(Failure::new(
                    "Crash",
                    "The process that runs cells was killed. Definitions are kept.",
                ))
            }
        }
    }

    fn drop_variables(
        &mut self,
        names: &[String],
        cause: &str,
        cell: &Cell,
        outlet: &mut Outlet,
    ) -> Result<(), Failure> {
        self.state.variables.retain(|name, _| !names.contains(name));
        let losses: Vec<Loss> = names
            .iter()
            .map(|name| Loss::of_variable(name, cause))
            .collect();
        self.report_losses(&losses, outlet);
        self.run(
            Run {
                discard: names.to_vec(),
                ..Run::default()
            },
            cell,
            outlet,
        )
        .map(drop)
    }

    fn report_losses(&mut self, losses: &[Loss], outlet: &mut Outlet) {
        outlet.note(&reports::losses(losses).join("\n"));
        self.departed.extend(
            losses
                .iter()
                .map(|loss| (loss.name.clone(), loss.cause.clone())),
        );
    }

    /// Says which bindings were not kept, and remembers why each name is gone.
    fn account_for_bindings(
        &mut self,
        done: &Done,
        program: &Program,
        repairs: &Repairs,
        types: &BTreeMap<&str, &str>,
        outlet: &mut Outlet,
    ) {
        self.departed.extend(
            done.gone
                .iter()
                .map(|name| (name.clone(), "an earlier cell moved it".into())),
        );
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for name in program
            .bindings
            .iter()
            .rev()
            .map(|binding| &binding.name)
            .filter(|name| !done.kept.contains(*name))
        {
            let reason = match repairs.unkept.get(name).copied() {
                _ if !done.completed => Some("the cell that bound it did not finish"),
                _ if done.dangling.contains(name) => {
                    Some("it points to a variable, and variables move between cells")
                }
                Some(unkept) => Unkept::reason(unkept),
                None => Some(
                    types
                        .get(name.as_str())
                        .and_then(|text| why_unnameable(text))
                        .unwrap_or("its type is not known"),
                ),
            };
            self.departed.insert(
                name.clone(),
                reason.unwrap_or("an earlier cell moved it").into(),
            );
            if let Some(reason) = reason.filter(|_| done.completed || done.fault.is_none()) {
                by_reason.entry(reason).or_default().push(name);
            }
        }
        for (reason, names) in by_reason {
            outlet.note(&format!(
                "Not kept for later cells: {} ({reason}).",
                reports::list(names)
            ));
        }
    }
}

fn why_unnameable(type_text: &str) -> Option<&'static str> {
    if type_text.contains("dispatch_lab_cell::") {
        Some("its type is local to a block")
    } else if type_text.contains("{closure") || type_text.contains("{async") {
        Some("a closure's type has no name; a `Box<dyn Fn>` or an `fn` pointer would be kept")
    } else if type_text.contains('{') {
        Some("a function item's type has no name; an `fn` pointer would be kept")
    } else {
        type_text
            .contains("impl ")
            .then_some("an `impl Trait` type has no name; a `Box<dyn Trait>` would be kept")
    }
}
