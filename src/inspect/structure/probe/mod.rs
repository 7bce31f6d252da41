//! Probe builds: the user's file, unoptimised, with text appended that uses the types asked about.
//!
//! An optimised build drops unused tables and merges equal methods, but neither changes a layout or
//! the order of slots.

use crate::inspect::brackets::split_outside_brackets;

mod cpp;
mod cpp_tables;
#[doc(hidden)]
pub mod debug;
mod fields;
mod hierarchy;
mod rust;
mod spelling;

use super::{Layouts, Vtables};
use crate::inspect::binary::Binary;
use crate::toolchain::{Language, Source, Workspace};
use crate::{Error, Result, suggest};
use debug::Tree;
use fields::Subject;
use std::collections::{BTreeSet, HashMap};

/// With a number and `_`, the name of a function that takes a pointer to one of the types, and a
/// pointer to an array as long as that type's alignment.
/// It leaves out this crate's name, since a Rust file that mentions it is linked with the crate.
const MARK: &str = "subject_of_probe_";

/// The size, alignment, bases, fields and padding of each of `types`, written as `source` would
/// write them after its last line. They may be private, and need not be used.
///
/// ```
/// use dispatch_lab::inspect::structure::layouts;
/// use dispatch_lab::toolchain::{Source, Workspace};
///
/// let source = Source::new("shape.cpp", "struct Shape { virtual void draw(); int x; };")?;
/// let shape = &layouts(&Workspace::new()?, &source, &["Shape"])?[0];
/// assert_eq!((shape.size, shape.offset_of("x"), shape.padding()), (16, 8, 4));
/// # Ok::<(), dispatch_lab::Error>(())
/// ```
pub fn layouts(workspace: &Workspace, source: &Source, types: &[&str]) -> Result<Layouts> {
    let types = match source.language() {
        Language::Rust => rust::layouts(workspace, source, types)?,
        _ => cpp::layouts(workspace, source, types)?,
    };
    Ok(Layouts { types })
}

/// The method tables of each of `types`. In Rust, a type is written `Circle as Shape`.
///
/// ```
/// use dispatch_lab::inspect::structure::vtables;
/// use dispatch_lab::toolchain::{Source, Workspace};
///
/// let text = "struct A { virtual void a() {} }; struct B { virtual void b() {} };
///             struct C : A, B { void b() override {} };";
/// let c = &vtables(&Workspace::new()?, &Source::new("c.cpp", text)?, &["C"])?[0];
/// assert_eq!(c.slot_of("b"), 1);
/// assert_eq!(c.table_for("B").method("b").adjustment(), -8);
/// # Ok::<(), dispatch_lab::Error>(())
/// ```
pub fn vtables(workspace: &Workspace, source: &Source, types: &[&str]) -> Result<Vtables> {
    let types = match source.language() {
        Language::Rust => rust::vtables(workspace, source, types)?,
        _ => cpp::vtables(workspace, source, types)?,
    };
    Ok(Vtables { types })
}

/// The types in `line`, which spaces or commas separate, although a type may hold both.
///
/// ```
/// use dispatch_lab::inspect::structure::split_types;
///
/// assert_eq!(
///     split_types("&dyn Shape Circle as Shape, std::pair<int, char> unsigned long"),
///     ["&dyn Shape", "Circle as Shape", "std::pair<int, char>", "unsigned long"]
/// );
/// ```
pub fn split_types(line: &str) -> Vec<String> {
    let is_in = |list: &str, word: &str| list.split(' ').any(|it| it == word);
    let continues = |before: &str, word: &str| {
        let last = before.rsplit([' ', '&', '*']).next().unwrap_or_default();
        is_in(
            "as dyn mut const volatile struct class union enum unsafe extern + ->",
            last,
        ) || last.starts_with(['\'', '"'])
            || is_in("& *", before)
            || is_in("as + -> * ** & &&", word)
            || word.starts_with('<')
            || is_in("unsigned signed long short", last)
                && is_in("char short int long double", word)
    };
    let mut types = Vec::new();
    for list in split_outside_brackets(line, ",") {
        let mut words = split_outside_brackets(list, " ")
            .into_iter()
            .filter(|it| !it.is_empty());
        let mut group = Vec::from_iter(words.next().map(str::to_owned));
        for word in words {
            match group.last_mut() {
                Some(before) if continues(before, word) => *before = format!("{before} {word}"),
                _ => group.push(word.to_owned()),
            }
        }
        types.extend(group);
    }
    types
}

/// The types that the probe's marker functions take.
fn subjects<'a>(tree: &'a Tree, names: &[&'a str]) -> Result<Vec<Subject<'a>>> {
    let markers = tree.nodes().filter(|it| it.name().starts_with(MARK));
    let markers: HashMap<&str, _> = markers.map(|it| (it.name(), it)).collect();
    let subject = |index: usize, name| {
        let marker = markers.get(&*format!("{MARK}{index}_"))?;
        let mut pointees = (tree.children(marker, gimli::DW_TAG_formal_parameter))
            .map(|parameter| tree.type_of(tree.type_of(parameter)?));
        Some(Subject {
            name,
            node: pointees
                .next()?
                .filter(|it| it.tag != gimli::DW_TAG_subroutine_type)?,
            align: tree.size_of(pointees.next()??),
        })
    };
    (names.iter().enumerate())
        .map(|(index, name)| {
            subject(index, *name).ok_or_else(|| {
                Error::Message(format!(
                    "`{name}` is not the type of an object, so it has no layout."
                ))
            })
        })
        .collect()
}

/// None if the compiler refused; other failures stay errors.
fn unless_refused(built: Result<Binary>) -> Result<Option<Binary>> {
    match built {
        Err(Error::Compile(_)) => Ok(None),
        built => built.map(Some),
    }
}

/// The section of a linked program that `address` ends up in.
fn linked_section(binary: &Binary, address: u64) -> String {
    let name = binary.section_containing(address).map_or("", |it| &it.name);
    let linked = [".data.rel.ro", ".rodata"]
        .into_iter()
        .find(|it| name.starts_with(it));
    linked.unwrap_or(name).to_owned()
}

fn identifiers(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty()).collect()
}

/// Why a file that compiles did not compile with `names` after it; `known` are its own types.
fn unknown_type(
    source: &Source,
    names: &[&str],
    diagnostics: &str,
    known: impl Iterator<Item = String>,
) -> Error {
    let complaint = (diagnostics.lines())
        .find_map(|line| line.split_once("error")?.1.split_once(": "))
        .map_or(diagnostics, |(_, complaint)| complaint);
    let complaint = complaint.split("; did you mean").next().unwrap_or_default();
    let quoted: Vec<&str> = complaint.split(['\'', '`']).skip(1).step_by(2).collect();
    let culprit = quoted.iter().find_map(|quoted| {
        let word = *identifiers(quoted).last()?;
        Some((
            names
                .iter()
                .find(|name| identifiers(name).contains(&word))?,
            word,
        ))
    });
    let file = source.name();
    let Some((name, word)) = culprit else {
        let names = names.join("`, `");
        return Error::Message(format!(
            "Cannot inspect `{names}` in `{file}`: {complaint}."
        ));
    };
    let known: BTreeSet<String> = known
        .filter(|it| !it.contains("__") && !it.contains("::_"))
        .collect();
    let ending = format!("::{word}");
    let is_unknown = [
        "not declared",
        "not been declared",
        "undeclared",
        "cannot find",
        "not a member",
        "no member",
        "unknown",
    ];
    let advice = match known.iter().find(|it| it.ends_with(&ending) && it != name) {
        _ if !is_unknown.iter().any(|it| complaint.contains(it)) => String::new(),
        _ if known.contains(word) => {
            " Give its whole path; if it is declared inside a function, move it out.".into()
        }
        Some(qualified) => format!(" Did you mean `{qualified}`?"),
        None => suggest(if name.ends_with(word) { name } else { word }, &known),
    };
    Error::Message(format!(
        "Cannot inspect `{name}` in `{file}`: {complaint}.{advice}"
    ))
}
