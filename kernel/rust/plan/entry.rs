//! The function that runs a cell's statements, with the code that loads and keeps its variables.

use super::Facts;
use super::facts::Unkept;
use super::frame::{Fate, Frame};
use super::program::{ENTRY_PREFIX, Program};
use super::session::{Borrower, Inputs, Recipe, Session, Type, Value, Variable};
use crate::rust::runtime::wire::ENTRY;
use crate::rust::syntax::lexical::with_static_lifetimes;
use crate::rust::syntax::{Cell, Generated, Mark};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The crate that generated code calls.
pub const SUPPORT: &str = "::dispatch_cell";

pub struct Writer<'a> {
    program: &'a mut Program,
    session: &'a Session,
    text: Generated,
    /// The recipe that is being written.
    recipe: Option<Mark>,
}

impl<'a> Writer<'a> {
    /// Starts the function of the cell with this number, and declares the types of `variables`.
    fn start(
        program: &'a mut Program,
        session: &'a Session,
        number: usize,
        variables: &Inputs,
    ) -> Self {
        let mut writer = Self {
            program,
            session,
            text: Generated::default(),
            recipe: None,
        };
        // It is public so that rustc exports each static that it can reach.
        writer.text.glue(&format!(
            "#[unsafe(no_mangle)]\npub extern \"C\" fn {ENTRY}() {{ {ENTRY_PREFIX}{number}() }}\n\
             #[doc(hidden)]\npub fn {ENTRY_PREFIX}{number}() {{\n"
        ));
        let mut recipes: BTreeMap<usize, (&Recipe, Vec<&Type>)> = BTreeMap::new();
        for type_ in session
            .types_of(variables.iter().map(|(_, it)| it))
            .into_values()
        {
            match session.recipe_of(type_) {
                Some(recipe) => recipes
                    .entry(type_.key.0)
                    .or_insert((recipe, Vec::new()))
                    .1
                    .push(type_),
                None => writer.name_type(type_),
            }
        }
        recipes
            .into_values()
            .for_each(|(recipe, types)| writer.infer_types(recipe, &types));
        writer
    }

    fn finish(mut self) {
        self.text.glue("}\n");
        self.program.main().append(&self.text);
        self.program.has_entry = true;
    }

    /// Writes a function that runs nothing of the user's. It describes each variable's type, and
    /// gives its value the destructor and the identity that it now has.
    pub fn probe(
        program: &'a mut Program,
        session: &'a Session,
        number: usize,
        variables: &Inputs,
    ) {
        let mut writer = Self::start(program, session, number, variables);
        for (name, variable) in variables {
            let (index, handle) = (writer.describe(name), handle(&variable.type_));
            let call = format!(
                "unsafe {{ {SUPPORT}::renew::<{index}, _>({handle}, {:?}, {}) }};\n",
                variable.slot,
                !variable.type_.is_local()
                    && matches!(&variable.value, Value::Stored(Some(shape)) if !shape.user_names.is_empty())
            );
            writer.text.push(type_mark(&variable.type_), &call);
        }
        writer.finish();
    }

    pub fn cell(
        program: &'a mut Program,
        session: &'a Session,
        cell: &Cell,
        frame: &Frame,
        facts: &Facts,
    ) {
        let mut writer = Self::start(program, session, cell.origin.number, &frame.inputs);
        let stored = || {
            frame
                .inputs
                .iter()
                .filter(|(_, variable)| variable.is_stored())
        };
        for (_, Variable { slot, type_, .. }) in stored().map(|(name, it)| (name, &**it)) {
            let (handle, is_exact) = (handle(type_), !type_.is_local());
            let check =
                format!("if !{SUPPORT}::holds({handle}, {slot:?}, {is_exact}) {{ return; }}\n");
            writer.text.push(type_mark(type_), &check);
        }
        for (name, variable) in stored() {
            let mutable = mutability(variable.is_mutable || frame.surrendered.contains_key(name));
            let (handle, slot) = (handle(&variable.type_), &variable.slot);
            let load = format!(
                "let {mutable}r#{name} = unsafe {{ {SUPPORT}::load({handle}, {slot:?}) }};\n"
            );
            writer.text.glue(&load);
        }
        writer.text.glue(&format!("{SUPPORT}::run(|| "));
        if facts.awaits {
            let runtime = "|| ::tokio::runtime::Runtime::new().unwrap()";
            writer.text.push(
                Mark::Runtime,
                &format!("unsafe {{ {SUPPORT}::lasting({runtime}) }}.block_on(async "),
            );
        }
        writer.text.glue("{\n");
        surrender(&mut writer.text, frame, 0);
        for (name, variable) in frame.inputs.iter().filter(|(_, it)| !it.is_stored()) {
            writer.declare(name, variable);
            if let Some(borrower) = variable.borrower().filter(|_| frame.alive.contains(name)) {
                hold(&mut writer.text, name, borrower);
            }
        }
        let body = writer.body(cell, frame, facts);
        writer.include(Mark::Glue, format!("cell-{}.rs", cell.origin.number), body);
        writer
            .text
            .glue(if facts.awaits { "\n}));\n" } else { "\n});\n" });
        for (name, variable) in stored() {
            let (handle, slot) = (handle(&variable.type_), &variable.slot);
            let restore =
                format!("unsafe {{ {SUPPORT}::restore({handle}, {slot:?}, r#{name}) }};\n");
            writer.text.push(Mark::Restore(name.clone()), &restore);
        }
        writer.finish();
    }

    fn name_type(&mut self, type_: &Type) {
        let text = if type_.is_static {
            with_static_lifetimes(&type_.text)
        } else {
            type_.text.clone()
        };
        let line = format!(
            "#[allow(non_snake_case)]\nlet {} = {SUPPORT}::named::<{text}>();\n",
            handle(type_)
        );
        self.text.push(type_mark(type_), &line);
    }

    /// The statements come after a call that never returns, so rustc infers their types, checks no
    /// borrows and makes no code.
    fn infer_types(&mut self, recipe: &Recipe, types: &[&Type]) {
        let (origin, mark) = (&recipe.cell.origin, Mark::Recipe(recipe.cell.origin.number));
        let handles: String = types.iter().map(|it| handle(it) + ", ").collect();
        let opening = if recipe.awaits {
            "output(async "
        } else {
            "same("
        };
        let start = format!(
            "#[allow(warnings)]\nlet ({handles}) = {SUPPORT}::inferred(|| {SUPPORT}::{opening}{{\n\
             {SUPPORT}::diverge();\n"
        );
        let before = std::mem::take(&mut self.text);
        self.recipe = Some(mark.clone());
        self.text.glue(&start);
        recipe
            .inputs
            .iter()
            .for_each(|(name, variable)| self.declare(name, variable));
        let mut body = Generated::default();
        copy_statements(&recipe.cell, &mut body, |_, _| {}, ("let _ = &(", ");"));
        let values: String = types
            .iter()
            .map(|it| format!("{SUPPORT}::type_of(&r#{}), ", it.key.1))
            .collect();
        body.glue(&format!(
            "\n;{SUPPORT}::success::<{}, _>(({values})) }}",
            recipe.error_format
        ));
        self.include(Mark::Glue, format!("cell-{}.rs", origin.number), body);
        self.recipe = None;
        let whole = std::mem::replace(&mut self.text, before).text;
        self.text.push(mark, &format!("{whole}\n}}));\n"));
    }

    /// Declares a variable without loading it.
    fn declare(&mut self, name: &str, variable: &Variable) {
        let (mutable, handle) = (mutability(variable.is_mutable), handle(&variable.type_));
        let value = format!("{SUPPORT}::conjure({handle})");
        let (mark, text) = match &variable.value {
            Value::Borrower(borrower) => return self.rebind(name, borrower, &variable.type_),
            Value::Stored(_) => (Mark::Glue, format!("let {mutable}r#{name} = {value};\n")),
            Value::Moved => (
                Mark::Moved(name.into()),
                format!(
                    "let {mutable}r#{name}; if false {{ r#{name} = {value}; {SUPPORT}::end(r#{name}); }}\n"
                ),
            ),
            Value::Unset => (
                Mark::Moved(name.into()),
                format!(
                    "let {mutable}r#{name}; if false {{ {SUPPORT}::diverge(); r#{name} = {value}; }}\n"
                ),
            ),
        };
        self.text.push(mark, &text);
    }

    fn rebind(
        &mut self,
        name: &str,
        Borrower {
            origin, binding, ..
        }: &Borrower,
        type_: &Type,
    ) {
        let mark = Mark::Rebind(name.into());
        let mut value = Generated::default();
        value.glue(&Generated::spaces_for(&origin.code[..binding.value.start]));
        value.copy(origin, binding.value.clone());
        let file = format!("cell-{}.{}.rs", origin.number, binding.value.start);
        self.text
            .push(mark.clone(), &origin.code[binding.head.clone()]);
        self.include(mark.clone(), file, value);
        // Later statements of its own cell may have settled its type.
        let read = if binding.is_closure {
            "signature"
        } else {
            "type_of"
        };
        let pin = format!(";\n{SUPPORT}::{read}(&r#{name}).is::<{}>();\n", type_.text);
        self.text.push(mark, &pin);
    }

    fn include(&mut self, mark: Mark, name: String, file: Generated) {
        let subjects = self.program.subjects.entry(name.clone()).or_default();
        subjects.push(self.recipe.clone().unwrap_or(mark.clone()));
        self.text.push(mark, &format!("include!({name:?})"));
        self.program.files.insert(name, file);
    }

    fn describe(&mut self, name: &str) -> usize {
        self.program.described.push(name.into());
        self.program.described.len() - 1
    }

    fn body(&mut self, cell: &Cell, frame: &Frame, facts: &Facts) -> Generated {
        let mut text = Generated::default();
        let (before, after) = self.display(facts);
        let (mut at, mut line) = (0, 1);
        let between = |text: &mut Generated, index: usize| {
            for local in &frame.locals {
                if let Fate::Borrower(borrower, statement) = &local.fate
                    && statement + 1 == index
                {
                    hold(text, &local.name, borrower);
                }
            }
            if let Some(statement) = cell.statements.get(index) {
                line += cell.origin.code[at..statement.range.start]
                    .matches('\n')
                    .count();
                at = statement.range.start;
                text.glue(&format!("{SUPPORT}::at({line});"));
                surrender(text, frame, index + 1);
            }
        };
        copy_statements(cell, &mut text, between, (&before, &after));
        text.glue(&format!("\n{SUPPORT}::complete();\n"));
        print_types(&mut text, frame);
        let new = frame.locals.iter().filter_map(|local| match &local.fate {
            Fate::Borrower(borrower, _) => Some((&local.name, borrower)),
            _ => None,
        });
        let older = frame
            .alive
            .iter()
            .filter_map(|name| Some((name, self.session.variables[name].borrower()?)));
        for (name, borrower) in new.chain(older) {
            let holds = borrower.owners.difference(&borrower.exclusive);
            let holds: String = holds
                .map(|owner| format!(", __hold_{name}_{owner}"))
                .collect();
            text.push(
                Mark::Alive(name.clone()),
                &format!("{SUPPORT}::end((r#{name}{holds},));\n"),
            );
        }
        for local in &frame.locals {
            let name = &local.name;
            let call = match local.fate {
                Fate::Kept => format!(
                    "keep::<{}, _>({:?}, r#{name})",
                    self.describe(name),
                    local.slot
                ),
                Fate::Unkept(Unkept::BorrowsUntilDropped) => format!("end(r#{name})"),
                _ => continue,
            };
            text.push(Mark::Keep(name.clone()), &format!("{SUPPORT}::{call};\n"));
        }
        text.glue(&format!(
            "{SUPPORT}::success::<{}, _>(()) }}",
            facts.formats.error
        ));
        text
    }

    /// What goes before and after the final expression.
    fn display(&self, facts: &Facts) -> (String, String) {
        if self.program.calls_own_display {
            return ("(".into(), ").evcxr_display();".into());
        }
        let show = format!(
            "use {SUPPORT}::display::{{AlreadyShown as _, Nothing as _, ThroughFormat as _}}; use crate::__show::*; \
             __value.evcxr_display().finish_display(|__value| \
             {SUPPORT}::display::set_value(::std::format_args!({:?}, __value), ::std::any::type_name_of_val(__value)))",
            facts.formats.value
        );
        (
            "match &(".into(),
            format!(") {{ mut __value => {{ {show} }} }};"),
        )
    }
}

/// Opens a block and copies the statements into it. `between` is called before each with its index,
/// and after the last.
fn copy_statements(
    cell: &Cell,
    text: &mut Generated,
    mut between: impl FnMut(&mut Generated, usize),
    around_value: (&str, &str),
) {
    let (origin, mut at) = (&cell.origin, 0);
    text.glue("{");
    for (index, statement) in cell.statements.iter().enumerate() {
        let range = statement.range.clone();
        text.glue(&Generated::spaces_for(&origin.code[at..range.start]));
        between(text, index);
        let is_value = cell.ends_in_value && index + 1 == cell.statements.len();
        let (before, after) = if is_value { around_value } else { ("", "") };
        text.push(Mark::Display(origin.clone(), range.clone()), before);
        text.copy(origin, range.clone());
        text.push(Mark::Display(origin.clone(), range.clone()), after);
        at = range.end;
    }
    between(text, cell.statements.len());
}

/// Each unused result draws a warning that spells out a type. The `@` refuses a name that is a
/// constant's or a variant's.
fn print_types(text: &mut Generated, frame: &Frame) {
    if frame.locals.is_empty() {
        return;
    }
    text.glue(&format!(
        "#[allow(unreachable_code, unused_variables)]\nif false {{\n{SUPPORT}::diverge();\n"
    ));
    for local in &frame.locals {
        let is_closure = matches!(&local.fate, Fate::Borrower(it, _) if it.binding.is_closure);
        let (name, read) = (
            &local.name,
            if is_closure { "signature" } else { "type_of" },
        );
        let line = format!("{SUPPORT}::{read}(&r#{name}); let r#{name} @ _ = ();\n");
        text.push(Mark::Print(name.clone()), &line);
    }
    text.glue("}\n");
}

/// Hands over the older variables that are due at `place`.
fn surrender(text: &mut Generated, frame: &Frame, place: usize) {
    for (name, variable) in &frame.inputs {
        if frame.surrendered.get(name) == Some(&place) {
            let (mutable, slot) = (mutability(variable.is_mutable), &variable.slot);
            let take = format!(
                "let {mutable}r#{name} = unsafe {{ {SUPPORT}::surrender({slot:?}, &mut r#{name}) }};"
            );
            text.push(Mark::Surrender(name.clone()), &take);
        }
    }
}

/// Borrows whatever a borrower names, so that rustc says if any of it changes.
fn hold(text: &mut Generated, name: &str, borrower: &Arc<Borrower>) {
    for owner in borrower.owners.difference(&borrower.exclusive) {
        let line = format!("#[allow(non_snake_case)] let __hold_{name}_{owner} = &r#{owner};");
        text.push(Mark::Hold(name.into(), owner.clone()), &line);
    }
}

/// The variable that stands for a type.
fn handle(type_: &Type) -> String {
    format!("__type_{}_{}", type_.key.0, type_.key.1)
}

fn type_mark(type_: &Type) -> Mark {
    Mark::Type(type_.key.0, type_.key.1.clone())
}

fn mutability(is_mutable: bool) -> &'static str {
    if is_mutable { "mut " } else { "" }
}
