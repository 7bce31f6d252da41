//! One piece of Rust from text to effect. The session changes only once the runner has lived through it.

use super::compiler::{Compiler, Diagnostic, Library, Repairs, Runtime, diagnostics};
use super::error::{Error, ErrorKind, Result};
use super::plan::{Facts, Outcome, Plan, Program, Tools, plan};
use super::runner::{RunEnding, Runner};
use super::runtime::wire::{Data, Done, Fault, Run};
use super::syntax::{Cell, Mentions, Names, Origin, lexical};
use super::{Bindable, Engine, Listener, Reply, commands, reports};
use dispatch_lab::toolchain::{Stamps, Workspace};
use std::path::PathBuf;
use std::sync::Arc;

/// Each round mends at least one fault, and most cells need only one.
const ROUNDS: usize = 1000;
const ALWAYS_THERE: [&str; 7] = [
    "std",
    "core",
    "alloc",
    "proc_macro",
    "self",
    "dispatch_lab",
    "plotters",
];
const TOKIO: &str = r#"{ version = "1", features = ["rt", "rt-multi-thread"] }"#;

/// A cell that has compiled.
struct Prepared {
    cell: Arc<Cell>,
    plan: Plan,
    probe: Option<Library>,
    library: Option<Library>,
    diagnostics: Vec<Diagnostic>,
    warnings: Vec<String>,
}

impl Engine {
    /// Makes a variable that holds a copy of `value`.
    pub fn bind<T: Bindable>(
        &mut self,
        name: &str,
        value: &T,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        self.run_cell(String::new(), Names::new(), workspace, listener)?;
        let number = self.add_origin(String::new()).number;
        let slot = format!("{name}@{number}");
        let request = Run {
            data: Some(Data {
                slot: slot.clone(),
                type_path: T::PATH.into(),
                json: dispatch_lab::json::to_line(value)?,
            }),
            ..Run::default()
        };
        if let Some(fault) = self.run(request, None, workspace, listener)?.fault {
            return Err(self.describe_fault(fault, number));
        }
        listener.note(&reports::losses(&self.session.add_data(
            name,
            number,
            slot,
            T::PATH,
        )));
        Ok(())
    }

    /// `forgets` has the labels of definitions to remove.
    pub(super) fn run_cell(
        &mut self,
        code: String,
        forgets: Names,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        let origin = self.add_origin(code);
        let mut facts = Facts {
            tools: self.update_tools(workspace, listener)?,
            files_changed: !self.session.files.0.are_fresh(),
            forgets,
            neighbours: self.transaction.definitions.clone(),
            formats: self.formats.clone(),
            ..Facts::default()
        };
        let mut prepared = self.compile(&origin, &mut facts, workspace, listener)?;
        let result = self.run_prepared(&mut prepared, &facts, workspace, listener);
        self.last_program = prepared.plan.program.or(self.last_program.take());
        result
    }

    fn run_prepared(
        &mut self,
        prepared: &mut Prepared,
        facts: &Facts,
        workspace: &Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        let Prepared { cell, plan, .. } = prepared;
        listener.note(
            &[prepared.warnings.clone(), plan.notes.clone()]
                .concat()
                .join("\n\n"),
        );
        let libraries = [&prepared.probe, &prepared.library];
        record_files(plan, libraries.into_iter().flatten());
        let runs = prepared
            .library
            .as_ref()
            .filter(|_| !cell.statements.is_empty());
        let mut request = Run {
            discard: plan
                .losses
                .iter()
                .filter_map(|loss| loss.slot.clone())
                .collect(),
            echo_panics: plan.program.as_ref().is_some_and(|it| it.catches_panics),
            ..Run::default()
        };
        request.discard.append(&mut plan.released);
        for (library, ending) in [(prepared.probe.as_ref(), "probe.so"), (runs, "so")] {
            if let Some(library) = library {
                let name = format!("libcell-{}.{ending}", cell.origin.number);
                request.libraries.push(self.install(library, &name, plan)?);
            }
        }
        let types =
            (plan.program.as_ref()).map(|it| diagnostics::printed_types(&prepared.diagnostics, it));
        let types = types.unwrap_or_default();
        let is_pointer =
            |text: &String| text.starts_with('*') || text.starts_with("std::ptr::NonNull<");
        let pointers = plan
            .frame
            .locals
            .iter()
            .filter(|it| types.get(&it.name).is_some_and(is_pointer));
        request.pointers = pointers.map(|local| local.slot.clone()).collect();

        let mut done = self.run(request, Some(&cell.origin), workspace, listener)?;
        let report = runs.map(|library| {
            let outcome = Outcome {
                types: &types,
                contents: &library.contents,
                done: &done,
            };
            plan.absorb(cell, facts, &outcome)
        });
        let report = report.unwrap_or_default();
        self.session = std::mem::take(&mut plan.next);
        // One that the cell has bound anew is not missed.
        let is_rebound = |name| {
            plan.frame
                .locals
                .iter()
                .any(|it| it.name == name && it.is_new && done.completed)
        };
        plan.losses
            .retain(|loss| loss.is_static || !is_rebound(loss.name.clone()));
        listener.note(&reports::losses(
            &[plan.losses.clone(), report.losses].concat(),
        ));
        listener.note(&reports::unkept(&report.unkept));
        if let Some((text, type_name)) = done.value.take() {
            let prefix = self
                .shows_types
                .then(|| format!(": {} = ", reports::without_paths(&type_name)));
            listener.reply(Reply::Value(prefix.unwrap_or_default() + &text));
        }
        let Some(fault) = done.fault else {
            return Ok(());
        };
        let mut error = self.describe_fault(fault, cell.origin.number);
        if !report.gone.is_empty() {
            let names = reports::list(&report.gone);
            error.message += &format!("\nGone, since the cell had begun to move it: {names}.");
        }
        Err(error)
    }

    /// Plans and compiles the cell, and again for as long as the errors teach something.
    fn compile(
        &mut self,
        origin: &Arc<Origin>,
        facts: &mut Facts,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<Prepared> {
        let mut cell = Arc::new(Cell::parse(
            origin,
            &self.session.definitions,
            &facts.statement_calls,
        ));
        self.check_text(&cell, workspace)?;
        let (mut repairs, mut probe, mut warnings) = (Repairs::default(), None, Vec::new());
        for _ in 0..ROUNDS {
            self.add_implied_dependencies(&cell, facts, workspace, listener)?;
            let mut plan = plan(&self.session, &cell, facts);
            let (mut library, mut diagnostics) = (None, Vec::new());
            if let Some(program) = &plan.program {
                let compiled = self.compiler(workspace)?.compile(program, workspace)?;
                (library, diagnostics) = (compiled.library, compiled.diagnostics);
                if library.is_none() {
                    let errors: Vec<&Diagnostic> =
                        diagnostics.iter().filter(|it| it.is_error()).collect();
                    let calls = facts.statement_calls.len();
                    if !repairs.learn(facts, &errors, &plan, &cell) {
                        let error = reports::compile_failure(
                            &errors,
                            &compiled.other_output,
                            &plan,
                            origin.number,
                        );
                        self.last_errors = errors.into_iter().cloned().collect();
                        self.last_program = plan.program.take();
                        return Err(error);
                    }
                    if facts.statement_calls.len() > calls {
                        cell = Arc::new(Cell::parse(
                            origin,
                            &self.session.definitions,
                            &facts.statement_calls,
                        ));
                    }
                    continue;
                }
                listener.note(&compiled.other_output);
                let names: Vec<&str> = plan
                    .frame
                    .locals
                    .iter()
                    .map(|local| local.name.as_str())
                    .collect();
                let own = diagnostics
                    .iter()
                    .filter(|it| it.warns_of(origin.number, program, &names));
                warnings = own
                    .map(|warning| warning.render(origin.number, program))
                    .collect();
                warnings.dedup();
            }
            if plan.is_probe {
                facts.probe = library.as_ref().map(|it| it.contents.clone());
                (probe, self.last_program) = (library, plan.program);
            } else if !repairs.try_next_suspect(facts) {
                return Ok(Prepared {
                    probe: probe.filter(|_| facts.probe.is_some()),
                    cell,
                    plan,
                    library,
                    diagnostics,
                    warnings,
                });
            }
        }
        let message =
            "The cell's variables could not be sorted out. Put some of its code in a block.";
        Err(Error::new(ErrorKind::Compile, message))
    }

    /// Refuses what does not parse, in rustc's words, and what plain cells cannot do.
    fn check_text(&mut self, cell: &Cell, workspace: &Workspace) -> Result<()> {
        if !cell.is_clean {
            let program = Program::syntax_check(&cell.origin);
            let compiled = self.compiler(workspace)?.compile(&program, workspace)?;
            let errors: Vec<&Diagnostic> = compiled
                .diagnostics
                .iter()
                .filter(|it| it.is_error())
                .collect();
            let message = if compiled.library.is_none() {
                reports::errors(
                    &errors,
                    &compiled.other_output,
                    &program,
                    cell.origin.number,
                )
                .join("\n\n")
            } else if lexical::open_brackets(&cell.origin.code) != Some(0) {
                "error: the cell closes a bracket that it did not open".into()
            } else if !cell.is_whole {
                "error: the kernel cannot read the cell's syntax, though rustc can. Try a `%%rust` cell.".into()
            } else {
                String::new()
            };
            if !message.is_empty() {
                return Err(Error::new(ErrorKind::Compile, message));
            }
        }
        if cell
            .definitions
            .iter()
            .any(|it| it.tokens.contains("# [ global_allocator ]"))
        {
            return Err(Error::usage(
                "Plain cells share one standard library, and so its allocator. Put `#[global_allocator]` in a `%%rust` cell.",
            ));
        }
        match cell.repeated_macro() {
            Some(name) => Err(Error::usage(format!(
                "The cell defines the macro `{name}` twice, and a session keeps one of each name. Rename one."
            ))),
            None => Ok(()),
        }
    }

    /// As in evcxr, `extern crate` adds a dependency, and `.await` adds tokio.
    fn add_implied_dependencies(
        &mut self,
        cell: &Cell,
        facts: &mut Facts,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<()> {
        let named = cell.crates.iter().map(|name| (name.as_str(), "\"*\""));
        for (name, requirement) in named.chain(facts.awaits.then_some(("tokio", TOKIO))) {
            let mut aliases = workspace
                .dependencies()
                .crates()
                .iter()
                .flat_map(|it| &it.alias);
            if !ALWAYS_THERE.contains(&name) && aliases.all(|alias| alias != name) {
                commands::configure(workspace, listener, |settings| {
                    settings
                        .dependencies
                        .insert(name.into(), requirement.into());
                })?;
                (facts.tools, facts.probe) = (self.update_tools(workspace, listener)?, None);
            }
        }
        Ok(())
    }

    /// Catches up with the workspace's compiler and dependencies.
    fn update_tools(
        &mut self,
        workspace: &mut Workspace,
        listener: &mut dyn Listener,
    ) -> Result<Tools> {
        self.refresh(workspace, listener)?;
        let rustc = workspace.rustc()?;
        if self
            .compiler
            .as_ref()
            .is_none_or(|old| old.runtime.rustc != rustc)
        {
            if !Runtime::is_cached(workspace) {
                listener.note("Building the dispatch_lab crate for cells. This happens once, and takes about a minute.");
            }
            if self.compiler.replace(Compiler::new(workspace)?).is_some() {
                listener.note(&reports::losses(&self.lose_values("the toolchain changed")));
            }
        }
        Ok(self.compiler(workspace)?.tools(workspace)?)
    }

    fn compiler(&mut self, workspace: &Workspace) -> Result<&mut Compiler> {
        let compiler = self
            .compiler
            .take()
            .map_or_else(|| Compiler::new(workspace), Ok)?;
        Ok(self.compiler.insert(compiler))
    }

    fn install(&self, library: &Library, name: &str, plan: &mut Plan) -> Result<PathBuf> {
        let last_known = plan.next.statics_made;
        let numbers = plan.next.add_statics(&library.contents);
        let path = self.work.join(name);
        dispatch_lab::settings::private_folder(self.work.clone())?;
        library.install(&path, &numbers, last_known)?;
        Ok(path)
    }

    /// After an `Err`, the runner and the session are as they were before the whole cell, or both
    /// are without values.
    pub(super) fn run(
        &mut self,
        mut request: Run,
        origin: Option<&Origin>,
        workspace: &Workspace,
        listener: &mut dyn Listener,
    ) -> Result<Done> {
        if request.libraries.is_empty() && request.discard.is_empty() && request.data.is_none() {
            return Ok(Done::default());
        }
        request.environment = workspace
            .settings()
            .environment
            .clone()
            .into_iter()
            .collect();
        let runner = match self.runner.take() {
            Some(runner) => runner,
            None => {
                Runner::spawn(workspace.prepare(&mut self.compiler(workspace)?.runtime.runner()))?
            }
        };
        match self.runner.insert(runner).run(request, listener)? {
            RunEnding::Done(done) => Ok(done),
            RunEnding::Restored(restored) => {
                self.session = self.transaction.start.clone();
                Err(reports::restored(
                    &restored,
                    origin.map_or("", |it| &it.code),
                ))
            }
            RunEnding::Lost => {
                self.report_lost_runner(listener);
                Err(Error::new(
                    ErrorKind::Crash,
                    "The process that runs cells was killed. Definitions are kept.",
                ))
            }
        }
    }

    pub(super) fn report_lost_runner(&mut self, listener: &mut dyn Listener) {
        listener.note(&reports::losses(
            &self.lose_values("the process that held it was killed"),
        ));
    }

    /// `number` is that of the cell that was running.
    pub(super) fn describe_fault(&mut self, fault: Fault, number: usize) -> Error {
        let located = |place| reports::locate(place, number, &self.origins);
        match &fault {
            Fault::Panic { message, place } => Error::new(
                ErrorKind::Panic,
                format!("panicked: {message}{}", located(place)),
            ),
            Fault::QuestionMark { message, place } => Error::new(
                ErrorKind::Stopped,
                format!("`?` met an error: {message}{}", located(place)),
            ),
            Fault::Load(message) => Error::new(ErrorKind::Link, message),
            Fault::Mismatch(slot) => {
                let name = self.session.abandon(slot);
                Error::other(format!(
                    "The cell did not run. Dropped `{name}`, because its type changed."
                ))
            }
        }
    }
}

/// Notes the files that the definitions of `plan` have read, so that an edit is noticed.
fn record_files<'a>(plan: &mut Plan, libraries: impl Iterator<Item = &'a Library>) {
    if !plan
        .next
        .definitions
        .iter()
        .any(|it| it.mentions.reads_files)
    {
        plan.next.files = Default::default();
        return;
    }
    let (known, _) = &*plan.next.files;
    let mut paths: Vec<PathBuf> = known.paths().cloned().collect();
    let read = libraries.flat_map(|library| library.built.inputs().paths());
    let new: Vec<PathBuf> = read.filter(|path| !paths.contains(path)).cloned().collect();
    if known.are_fresh() && new.is_empty() || !plan.has_checked_all {
        return;
    }
    paths.extend(new);
    let mut mentions = Mentions::default();
    // One that is not text is not code either.
    for text in paths
        .iter()
        .filter_map(|path| std::fs::read_to_string(path).ok())
    {
        mentions.extend(&Mentions::of(&text));
    }
    plan.next.files = Arc::new((Stamps::of(paths), mentions));
}
