//! The engine's core: from a session, a cell and what the compiler has said so far, to the program
//! to compile and the session that follows. It starts no process and reads no file.

mod constants;
mod entry;
mod facts;
mod frame;
mod outcome;
mod prelude;
mod program;
mod reach;
mod redefine;
mod session;
mod stale;
mod takeover;
#[cfg(test)]
mod tests;

pub use facts::{Contents, Facts, Formats, Shape, StaticItem, Tools, Unkept, Vtable};
pub use frame::{Fate, Local};
pub use outcome::Outcome;
pub use program::{CRATE_NAME, ENTRY_PREFIX, MAIN_FILE, PRELUDE, Program, single_file};
pub use reach::{Follow, Reach};
pub use session::{Loss, Session, Value};

use super::syntax::{Cell, Definition, DefinitionId, Kind, Mentions};
use entry::{SUPPORT, Writer};
use frame::Frame;
use session::{Inputs, LiveVtable};
use stale::Change;
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Plan {
    /// `None` if there is nothing to compile.
    pub program: Option<Program>,
    /// The program only asks what has become of the variables' types; the rest of the plan follows
    /// once its answer is among the facts.
    pub is_probe: bool,
    /// The session before the cell's statements run.
    pub next: Session,
    pub losses: Vec<Loss>,
    /// Values to drop without a word, as no name leads to them.
    pub released: Vec<String>,
    pub notes: Vec<String>,
    /// Those of the notes that are on definitions which do not compile.
    pub set_aside: Vec<String>,
    /// Whether every definition has been compiled with it.
    pub has_checked_all: bool,
    /// As in [`redefine::Redefinition`].
    pub may_break: BTreeSet<DefinitionId>,
    pub frame: Frame,
    /// The tables that it may make without the debug information saying so.
    constant_tables: Vec<LiveVtable>,
    /// What the statements, and the code that declares their variables, mention.
    pub roots: Mentions,
}

pub fn plan(session: &Session, cell: &Cell, facts: &Facts) -> Plan {
    let mut next = session.clone();
    let redefinition = redefine::redefine(&mut next, cell, facts);
    next.tools = Some(facts.tools.clone());
    next.nameless.extend(facts.nameless.iter().cloned());
    let mut change = Change::between(session, &next, facts);
    change.renew_identities(&mut next);
    let mut plan = Plan {
        program: None,
        is_probe: false,
        losses: remove_unloadable(&mut next, cell, facts, &change),
        next,
        released: Vec::new(),
        set_aside: Vec::new(),
        has_checked_all: false,
        notes: redefinition.notes,
        may_break: redefinition.may_break,
        frame: Frame::default(),
        constant_tables: Vec::new(),
        roots: Mentions::default(),
    };
    let has_values =
        !(session.variables.is_empty() && session.statics.is_empty() && session.hidden.is_empty());
    let mut needs_check = change.is_any() || !cell.definitions.is_empty() || facts.files_changed;
    plan.has_checked_all = needs_check;
    if has_values && change.could_matter() {
        plan.losses
            .extend(change.remove_stale_closures(&mut plan.next));
        let Some(probe) = &facts.probe else {
            plan.write_probe(cell, facts);
            return plan;
        };
        plan.losses
            .extend(change.remove_stale(&mut plan.next, probe));
        // These have not been looked at, so they must not come back.
        plan.released = plan.next.release_hidden();
        needs_check = false;
    }
    // An attribute of the crate is tried on generated code too, or it could stop every later cell.
    let has_attribute = cell
        .definitions
        .iter()
        .any(|it| matches!(it.kind, Kind::CrateAttribute));
    if !cell.statements.is_empty() || has_attribute {
        plan.write_cell(cell, facts, needs_check);
    } else if needs_check {
        plan.program = Some(start_program(&plan.next, &plan.roots, true, facts).0);
    }
    plan
}

impl Plan {
    fn write_probe(&mut self, cell: &Cell, facts: &Facts) {
        let mut variables: Inputs = self.next.variables.clone().into_iter().collect();
        // A type that is made of the standard library's alone cannot have changed.
        variables.retain(|(_, variable)| match &variable.value {
            Value::Stored(shape) => {
                self.next.recipe_of(&variable.type_).is_some()
                    || shape
                        .as_ref()
                        .is_none_or(|it| !it.user_names.is_empty() || !it.crates.is_empty())
            }
            _ => false,
        });
        let mut roots = self.next.mentions_of(variables.iter().map(|(_, it)| it));
        roots.has_static |= !self.next.statics.is_empty();
        let (mut program, _) = start_program(&self.next, &roots, true, facts);
        Writer::probe(&mut program, &self.next, cell.origin.number, &variables);
        program.has_debug_info = true;
        (self.program, self.is_probe) = (Some(program), true);
    }

    fn write_cell(&mut self, cell: &Cell, facts: &Facts, checks_all: bool) {
        let (frame, losses) = Frame::of(&mut self.next, cell, facts);
        let mut roots = self.next.mentions_of(frame.inputs.iter().map(|(_, it)| it));
        roots.extend(&cell.mentions());
        roots
            .free
            .retain(|name| frame.inputs.iter().all(|(input, _)| input != name));
        roots
            .members
            .extend(cell.ends_in_value.then(|| "evcxr_display".into()));
        roots.names.extend(facts.awaits.then(|| "tokio".into()));

        let (mut program, reached) = start_program(&self.next, &roots, checks_all, facts);
        program.calls_own_display = cell.ends_in_value
            && !facts.has_no_own_display
            && reached.names.contains("evcxr_display");
        Writer::cell(&mut program, &self.next, cell, &frame, facts);
        self.set_aside = missed(&self.next, &roots).collect();
        self.notes.retain(|note| !self.set_aside.contains(note));
        self.notes.extend(self.set_aside.iter().cloned());
        self.losses.extend(losses);
        self.constant_tables = constants::possible_tables(&self.next, &roots);
        (self.program, self.frame, self.roots) = (Some(program), frame, roots);
    }
}

/// Removes the variables that no program could declare any more.
fn remove_unloadable(next: &mut Session, cell: &Cell, facts: &Facts, change: &Change) -> Vec<Loss> {
    let values = cell
        .definitions
        .iter()
        .filter(|it| matches!(it.kind, Kind::Value | Kind::Type));
    let taken = values.flat_map(|it| &it.names);
    let mut losses: Vec<Loss> = taken
        .flat_map(|name| next.remove(name, "a definition has taken its name"))
        .collect();
    let failed = facts.failed_borrowers.iter();
    losses.extend(failed.flat_map(|name| next.remove(name, "its `let` no longer compiles")));
    if !facts.failed_recipes.is_empty() {
        for (name, variable) in next.variables.clone() {
            let has_failed = next.types_of([&variable]).into_values().any(|type_| {
                next.recipe_of(type_).is_some() && facts.failed_recipes.contains(&type_.key.0)
            });
            if has_failed {
                losses.extend(next.remove(&name, &change.type_cause(&variable)));
            }
        }
    }
    losses
}

/// A program with the definitions that `roots` needs, or with all; and what `roots` can reach.
fn start_program(
    session: &Session,
    roots: &Mentions,
    has_all: bool,
    facts: &Facts,
) -> (Program, Mentions) {
    let (usable, files) = (session.usable(), &session.files.1);
    let reach = Reach::of(roots, &usable, files, Follow::Compilation);
    let definitions = if has_all || facts.wants_everything {
        usable.clone()
    } else {
        reach.definitions.iter().copied().cloned().collect()
    };
    let is_mentioned = |name: &str| {
        let mut all = definitions
            .iter()
            .map(|it| &it.mentions)
            .chain([roots, files]);
        // A file that has not been read yet could mention anything.
        all.any(|mentions| mentions.names.contains(name) || mentions.reads_files)
    };
    let is_defined = |name: &str| {
        usable
            .iter()
            .any(|it| it.names.contains(name) && matches!(it.kind, Kind::Type | Kind::Trait))
    };
    let uses_companion = is_mentioned("dispatch_lab")
        || is_mentioned("plotters")
        || prelude::names()
            .iter()
            .any(|name| is_mentioned(name) && !is_defined(name));
    let uses_crates = facts
        .tools
        .crates
        .iter()
        .any(|(name, _)| is_mentioned(name));

    let mut program = Program::with_definitions(definitions);
    if reach.mentions.has_static {
        program.remove_fixed_symbols();
    }
    let main = program.main();
    main.glue(&format!("use {SUPPORT}::prelude::*;\n"));
    if uses_companion {
        main.glue(PRELUDE);
        main.glue("mod __show { pub use ::dispatch_runtime::ThroughShow as _; }\n");
    } else {
        main.glue("mod __show {}\n");
    }
    for library in facts
        .tools
        .libraries
        .iter()
        .filter(|_| uses_crates || facts.wants_everything)
    {
        main.glue(&format!("extern crate {library} as _;\n"));
    }
    let has_type =
        |it: &&Arc<Definition>| !matches!(it.kind, Kind::Value | Kind::Macro(_) | Kind::Import);
    let is_used = |name| reach.mentions.names.contains(name);
    let reads_files = reach.mentions.reads_files;
    program.may_have_statics = reach.mentions.has_static || reach.has_foreign_code() || reads_files;
    program.has_debug_info = program.may_have_statics
        || reach.definitions.iter().any(has_type)
        || uses_crates
            && reach
                .definitions
                .iter()
                .any(|it| matches!(it.kind, Kind::Value));
    program.reads_files =
        reads_files || program.definitions.iter().any(|it| it.mentions.reads_files);
    (program.generation, program.uses_dependencies) = (session.generation, uses_crates);
    program.catches_panics =
        is_used("catch_unwind") || reach.mentions.members.contains("catch_unwind");
    program.limits_unsafe_code = is_used("unsafe_code");
    program.draws_a_plot = is_used("plotters") && !is_used("Bench");
    (program, reach.mentions)
}

/// Notes on the definitions that `roots` would use if they compiled.
fn missed<'a>(session: &'a Session, roots: &Mentions) -> impl Iterator<Item = String> + use<'a> {
    let all = if session.broken.is_empty() {
        &[]
    } else {
        &session.definitions[..]
    };
    let reach = Reach::of(roots, all, &session.files.1, Follow::Code);
    let is_used = move |it: &&Arc<Definition>| {
        !matches!(it.kind, Kind::Import) || !it.names.is_disjoint(&reach.mentions.names)
    };
    let used = reach.definitions.into_iter().filter(is_used);
    used.filter_map(|it| Some(redefine::set_aside(it, session.broken.get(&it.id)?)))
}
