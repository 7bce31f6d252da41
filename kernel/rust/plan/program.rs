//! The source that is compiled for one cell, and the definitions in it.
//!
//! The user's text is copied as it was typed. Whatever has code in it goes into a file of its own, at
//! the place that it has in its cell, so that a panic or `dbg!` gives the right line.

use crate::rust::syntax::lexical::{blank, tokens};
use crate::rust::syntax::{
    BODY_START, Definition, Generated, Kind, Mark, Origin, with_chosen_items,
};
use dispatch_lab::toolchain::Key;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub const CRATE_NAME: &str = "notebook";
pub const MAIN_FILE: &str = "notebook.rs";
/// With a cell's number, the function that holds its statements. The number gives each cell's local
/// types identities of their own.
pub const ENTRY_PREFIX: &str = "__cell_";
/// What a later cell may yet use is not unused.
const PREAMBLE: &str = "#![allow(dead_code, unused_imports, unused_macros, unused_mut, unused_assignments, \
    private_interfaces, macro_expanded_macro_exports_accessed_by_absolute_paths)]\n";
pub const PRELUDE: &str = "use ::dispatch_lab::prelude::*;\n";

#[derive(Default)]
pub struct Program {
    pub files: BTreeMap<String, Generated>,
    pub definitions: Vec<Arc<Definition>>,
    /// For a file of an earlier cell's statements, the marks of what it is there for.
    pub subjects: BTreeMap<String, Vec<Mark>>,
    /// The variables whose types it tells, by their numbers in the debug information.
    pub described: Vec<String>,
    /// If not, it is only checked.
    pub has_entry: bool,
    pub generation: usize,
    pub uses_dependencies: bool,
    pub has_debug_info: bool,
    pub may_have_statics: bool,
    pub reads_files: bool,
    pub draws_a_plot: bool,
    pub calls_own_display: bool,
    pub catches_panics: bool,
    pub limits_unsafe_code: bool,
}

/// Where a definition goes. Where one text makes several, the least counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Attributes,
    /// Before their uses.
    Macros,
    OwnFile,
    /// A name from an included file could not hide one of a glob's in a `use`.
    Main,
}

impl Program {
    pub fn with_definitions(definitions: Vec<Arc<Definition>>) -> Self {
        let mut program = Self::default();
        let mut main = Generated::default();
        main.glue(PREAMBLE);
        let (apart, together): (Vec<_>, Vec<_>) = definitions
            .iter()
            .cloned()
            .partition(|it| needs_own_scope(it));
        for ((place, number), group) in grouped(&together) {
            if place == Place::OwnFile {
                let (name, mut file) = (format!("cell-{number}.items.rs"), Generated::default());
                copy(&group, &mut file, true);
                main.glue(&format!("include!({name:?});\n"));
                program.files.insert(name, file);
            } else {
                copy(&group, &mut main, false);
            }
        }
        for definition in &apart {
            let (name, mut file) = (Key::new(&definition.tokens).hex(), Generated::default());
            file.glue("#[allow(non_local_definitions, non_upper_case_globals)] ");
            file.glue(&format!("const {ENTRY_PREFIX}{name}: () = {{"));
            copy(&[definition], &mut file, true);
            file.glue("};");
            let (number, offset, index) = definition.id;
            let name = format!("cell-{number}.{offset}.{index}.items.rs");
            main.glue(&format!("include!({name:?});\n"));
            program.files.insert(name, file);
        }
        program.files.insert(MAIN_FILE.into(), main);
        program.definitions = definitions;
        program
    }

    /// A program that rustc only parses, for its word on a cell that does not.
    pub fn syntax_check(origin: &Arc<Origin>) -> Self {
        let (mut program, end) = (Self::default(), origin.code.trim_end().len());
        let main = program.main();
        main.glue(&format!("#[cfg(false)] {BODY_START}"));
        main.copy(origin, 0..origin.code.len());
        main.push(Mark::StandsFor(origin.clone(), end..end), "\n}\n");
        program
    }

    /// rustc would not export the statics that a function with a fixed symbol uses, so each library
    /// would have its own. Nothing outside a cell can want such a symbol.
    pub fn remove_fixed_symbols(&mut self) {
        for file in self.files.values_mut() {
            let tokens = tokens(&file.text);
            let attributes = (0..tokens.len()).filter_map(|start| {
                let [hash, _, outer, _, name, ..] = &tokens[start..] else {
                    return None;
                };
                let is_fixed = hash.text == "#"
                    && outer.text == "unsafe"
                    && ["no_mangle", "export_name"].contains(&name.text);
                let mut rest = tokens[start + 2..].iter();
                Some(
                    hash.start
                        ..is_fixed
                            .then(|| rest.find(|it| it.depth == hash.depth))??
                            .range()
                            .end,
                )
            });
            for range in attributes.collect::<Vec<_>>() {
                let spaces = blank(&file.text[range.clone()]);
                file.text.replace_range(range, &spaces);
            }
        }
    }

    pub fn main(&mut self) -> &mut Generated {
        self.files.entry(MAIN_FILE.into()).or_default()
    }

    /// Every file, each under its name.
    pub fn listing(&self) -> String {
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|(name, _)| *name != MAIN_FILE);
        let files = files
            .iter()
            .map(|(name, file)| format!("// {name}\n{}\n", file.text.trim()));
        files.collect::<Vec<_>>().join("\n")
    }
}

/// `definitions` as one file that stands alone, for the inspectors and the analyser.
pub fn single_file(definitions: &[Arc<Definition>]) -> String {
    let mut text = Generated::default();
    text.glue(PREAMBLE);
    grouped(definitions)
        .values()
        .for_each(|group| copy(group, &mut text, false));
    text.text + PRELUDE
}

/// By their places and their cells.
fn grouped(definitions: &[Arc<Definition>]) -> BTreeMap<(Place, usize), Vec<&Definition>> {
    let mut by_text: BTreeMap<_, Vec<&Definition>> = BTreeMap::new();
    for definition in definitions {
        by_text
            .entry((definition.id.0, definition.id.1))
            .or_default()
            .push(definition);
    }
    let mut groups: BTreeMap<_, Vec<&Definition>> = BTreeMap::new();
    for ((number, _), siblings) in by_text {
        let place = siblings
            .iter()
            .map(|it| place_of(it))
            .min()
            .unwrap_or(Place::Main);
        groups.entry((place, number)).or_default().extend(siblings);
    }
    groups
}

/// A type inside an `impl` takes its identity from the number of that `impl` in its scope, and at the
/// top level that differs from one program to the next.
fn needs_own_scope(definition: &Definition) -> bool {
    let declares_type = ["struct ", "enum ", "union "]
        .iter()
        .any(|it| definition.tokens.contains(it));
    definition.header().is_some() && definition.call.is_none() && declares_type
}

fn place_of(definition: &Definition) -> Place {
    match definition.kind {
        Kind::CrateAttribute => Place::Attributes,
        Kind::Macro(_) => Place::Macros,
        Kind::Group | Kind::Opaque if !definition.mentions.declared_macros.is_empty() => {
            Place::Macros
        }
        Kind::Module if definition.mentions.names.contains("macro_use") => Place::Macros,
        Kind::Type | Kind::Alias | Kind::Import => Place::Main,
        _ => Place::OwnFile,
    }
}

/// Copies definitions of one cell, less the members, imports and made items that are not among them.
fn copy(definitions: &[&Definition], text: &mut Generated, in_place: bool) {
    let mut pieces: BTreeMap<usize, (&Range<usize>, Vec<&Definition>)> = BTreeMap::new();
    for definition in definitions {
        for range in definition.ranges.iter().filter(|range| !range.is_empty()) {
            pieces
                .entry(range.start)
                .or_insert((range, Vec::new()))
                .1
                .push(definition);
        }
    }
    let mut at = 0;
    for (range, owners) in pieces.into_values() {
        let (first, origin) = (owners[0], &owners[0].origin);
        let gap = &origin.code[at..range.start];
        if in_place {
            text.glue(&Generated::spaces_for(gap));
        } else if at > 0 {
            text.glue(if gap.contains('\n') { "\n" } else { " " });
        }
        match first
            .call
            .as_ref()
            .filter(|call| owners.len() < call.labels.len())
        {
            Some(call) => {
                let name = format!("{ENTRY_PREFIX}{}_items_{}", first.id.0, first.id.1);
                let is_chosen = |index| owners.iter().any(|it| it.id.2 == index);
                let chosen: Vec<bool> = (0..call.labels.len()).map(is_chosen).collect();
                text.glue(&with_chosen_items(&name, &call.rules, &chosen));
                text.copy(origin, range.start..call.path.start);
                text.push(Mark::StandsFor(origin.clone(), call.path.clone()), &name);
                text.copy(origin, call.path.end..range.end);
            }
            None => text.copy(origin, range.clone()),
        }
        if first.needs_semicolon && first.ranges.last() == Some(range) {
            text.glue(";");
        }
        at = range.end;
    }
    text.glue("\n");
}
