//! What a library's debug information says of its variables, tables and statics.

use crate::rust::plan::{CRATE_NAME, Contents, ENTRY_PREFIX, Shape, StaticItem, Vtable};
use crate::rust::syntax::Names;
use dispatch_lab::Result;
use dispatch_lab::inspect::binary::Binary;
use dispatch_lab::inspect::structure::debug::{Node, Tree};
use dispatch_lab::text::{is_word_character, words};
use object::{Object, ObjectSymbol};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, LazyLock};

const DESCRIBED: &str = "<dispatch_cell::Described<";
const VTABLE: &str = ">::{vtable}";
/// The modules of traits whose objects cannot be cast back to their types.
const NEVER_CAST: [&str; 4] = [
    "core::fmt::",
    "core::ops::",
    "core::iter::",
    "core::future::",
];
/// A channel's list of the threads that wait on it has untyped pointers, but nothing of the user's.
const CHANNEL_WAITERS: &str = "std::sync::mpmc::waker::";
/// Crates that no session changes, and whose types call nothing of the user's unasked.
const STANDARD_CRATES: [&str; 3] = ["core", "alloc", "std"];

/// The parts of a closure's path that differ from one program to the next.
static POSITIONS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"{ENTRY_PREFIX}\w+::|\{{\w+#\d+\}}::|#\d+")).expect("a fixed pattern")
});

/// `described` has the name of each variable by its number.
pub fn read(library: &Path, described: &[String]) -> Result<Contents> {
    let binary = Binary::open(library)?;
    let tree = Tree::read(&binary, true)?;
    let (file, _) = binary.file()?;
    let exported = file
        .dynamic_symbols()
        .filter(|symbol| !symbol.is_undefined());
    let exported: HashSet<&str> = exported.filter_map(|symbol| symbol.name().ok()).collect();

    let mut contents = Contents::default();
    let mut statics: BTreeMap<String, BTreeMap<&str, &Node>> = BTreeMap::new();
    let is_global = |node: &&Node| {
        let parent = node.parent.map(|id| tree[id].tag);
        node.tag == gimli::DW_TAG_variable
            && matches!(
                parent,
                Some(gimli::DW_TAG_namespace | gimli::DW_TAG_compile_unit)
            )
    };
    for variable in tree.nodes().filter(is_global) {
        let Some(type_) = tree.declared_type(variable) else {
            continue;
        };
        if let (Some(name), Some(inside)) =
            (variable.name().strip_suffix(VTABLE), type_.containing_type)
        {
            let inside = &tree[inside];
            if let Some(rest) = name.strip_prefix(DESCRIBED) {
                let number = words(rest).next().and_then(|it| it.parse::<usize>().ok());
                let value = first_argument(&tree, inside);
                if let Some((name, value)) = number.and_then(|it| described.get(it)).zip(value) {
                    contents
                        .variables
                        .insert(name.clone(), Arc::new(shape_of(&tree, value)));
                }
            } else if let Some((_, path)) = name.rsplit_once(" as ") {
                if is_users(path) {
                    let (traits, shape) = (user_names(path), shape_of(&tree, inside));
                    contents.vtables.push(Vtable { traits, shape });
                } else if !NEVER_CAST.iter().any(|module| path.starts_with(module)) {
                    contents.erased.extend(user_names(name));
                }
            }
        } else if is_users(&path_of(&tree, variable)) {
            let symbol = variable.linkage_name.as_deref().unwrap_or(variable.name());
            let path = format!("{:#}", rustc_demangle::demangle(symbol));
            // One inside a statement belongs to its cell alone.
            if path.contains(ENTRY_PREFIX) {
                contents.has_own_statics = true;
            } else {
                statics.entry(path).or_default().insert(symbol, type_);
            }
        }
    }
    // A symbol has the number of its `impl` in it, which differs from one program to the next.
    for (path, twins) in statics {
        for (index, (symbol, type_)) in twins.into_iter().enumerate() {
            let item = StaticItem {
                symbol: exported.contains(symbol).then(|| symbol.to_owned()),
                shape: shape_of(&tree, lazy_value(&tree, type_).unwrap_or(type_)),
            };
            contents.statics.insert(format!("{path} {index}"), item);
        }
    }
    Ok(contents)
}

/// The value of a `LazyLock`. Its function can only be the one that the static was declared with.
fn lazy_value<'a>(tree: &'a Tree, type_: &'a Node) -> Option<&'a Node> {
    let path = path_of(tree, type_);
    (path.starts_with("std::") && type_.name().starts_with("LazyLock<"))
        .then(|| first_argument(tree, type_))?
}

fn first_argument<'a>(tree: &'a Tree, type_: &'a Node) -> Option<&'a Node> {
    tree.declared_type(
        tree.children(type_, gimli::DW_TAG_template_type_parameter)
            .next()?,
    )
}

fn shape_of(tree: &Tree, root: &Node) -> Shape {
    let (mut shape, mut layouts) = (Shape::default(), BTreeSet::new());
    let (mut unread, mut seen) = (vec![root], HashSet::from([root.id]));
    while let Some(type_) = unread.pop() {
        let path = path_of(tree, type_);
        if path.starts_with(CHANNEL_WAITERS) {
            continue;
        }
        classify(tree, type_, &path, &mut shape);
        let (mut layout, mut parts) = (path, vec![type_]);
        while let Some(part) = parts.pop() {
            let inner = tree.declared_type(part);
            let facts = (
                part.name(),
                part.size,
                part.alignment,
                part.offset,
                part.count,
                part.value,
            );
            layout += &format!(
                "{facts:?}{}",
                inner.map(|it| path_of(tree, it)).unwrap_or_default()
            );
            // A fat pointer's second half says only how long the trait's table is.
            let is_table = part.name() == "vtable" && type_.name().contains("dyn ");
            unread.extend(inner.filter(|it| !is_table && seen.insert(it.id)));
            let is_part = |it: &&Node| it.tag != gimli::DW_TAG_subprogram && !it.is_record();
            parts.extend(tree.all_children(part).filter(is_part));
        }
        layouts.insert(POSITIONS.replace_all(&layout, "").into_owned());
    }
    let mut hasher = DefaultHasher::new();
    layouts.hash(&mut hasher);
    shape.layout = hasher.finish();
    shape
}

/// Adds to `shape` what one type shows, apart from the types inside it.
fn classify(tree: &Tree, type_: &Node, path: &str, shape: &mut Shape) {
    shape.user_names.extend(user_names(path));
    if let Some(bounds) = path
        .trim_start_matches('(')
        .strip_prefix("dyn ")
        .filter(|_| tree.all_children(type_).next().is_none())
    {
        shape.hides_anything |= !is_users(bounds);
        shape.traits.extend(user_names(bounds));
    }
    if type_.tag == gimli::DW_TAG_pointer_type {
        let target = tree.declared_type(type_);
        shape.hides_anything |= target.is_none_or(|it| {
            it.tag == gimli::DW_TAG_subroutine_type || ["()", "c_void"].contains(&it.name())
        });
    }
    shape.has_references |= path.starts_with('&') && path != "&str";
    if type_
        .parent
        .is_none_or(|id| tree[id].tag != gimli::DW_TAG_namespace)
    {
        return;
    }
    let mut segments = words(path);
    match (segments.next().unwrap_or_default(), segments.next()) {
        ("alloc" | "std", Some("collections")) | ("hashbrown", _) => {
            shape.keys.extend(user_names(path))
        }
        (name, _) if name == CRATE_NAME || STANDARD_CRATES.contains(&name) => {}
        (name, _) => {
            shape.crates.insert(name.into());
            shape.arguments.extend(user_names(path));
        }
    }
}

fn path_of(tree: &Tree, node: &Node) -> String {
    let outer = std::iter::successors(Some(node), |it| it.parent.map(|id| &tree[id]));
    let outer = outer.filter(|it| it.tag != gimli::DW_TAG_compile_unit);
    let mut segments: Vec<&str> = outer.map(Node::name).collect();
    segments.reverse();
    segments.join("::")
}

fn is_users(path: &str) -> bool {
    path.strip_prefix(CRATE_NAME)
        .is_some_and(|rest| rest.starts_with("::"))
}

/// The first segment of each path into the user's crate. That of an `impl` is the empty name.
fn user_names(text: &str) -> Names {
    let prefix = format!("{CRATE_NAME}::");
    let rests = text.split(&prefix).skip(1);
    rests
        .filter_map(|rest| rest.split(|c| !is_word_character(c)).next())
        .map(String::from)
        .collect()
}
