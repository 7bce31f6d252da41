//! Probe builds of C and C++ files.

use super::cpp_tables::Group;
use super::debug::Tree;
use super::fields::{Subject, layout};
use super::hierarchy::{Class, Classes};
use super::{MARK, subjects, unknown_type, unless_refused};
use crate::inspect::binary::{Binary, demangle};
use crate::inspect::structure::{Layout, Vtable};
use crate::toolchain::{Language, Source, Workspace, without_link_time_optimisation};
use crate::{Error, Result};
use object::{Object, ObjectSymbol};
use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::rc::Rc;

const HELPERS: &str = include_str!("probe.hpp");
/// These follow the user's flags, and undo any that would hide or pad what the probe reads.
const FLAGS: &str = "-O0 -w -gdwarf-5 -g2 -gno-split-dwarf -fno-debug-types-section";

/// How hard a probe tries to make the compiler emit tables. Later ways are likelier to be refused,
/// are slower, or give a stand-in.
#[derive(Clone, Copy, PartialEq)]
enum Effort {
    /// Only names the types.
    Name,
    /// Constructs and destroys those that plainly allow it.
    Use,
    /// Calls their move or copy constructors.
    Move,
    /// Derives a class from each.
    Derive,
    /// Keeps every inline function of the file, and so every constructor.
    KeepAll,
}

pub(super) fn layouts(
    workspace: &Workspace,
    source: &Source,
    names: &[&str],
) -> Result<Vec<Layout>> {
    let probe = Probe::new(workspace, source, names)?;
    let has_virtual_bases = |class: &Class| !class.virtual_bases.is_empty();
    let read = probe.read(&probe.describe()?, has_virtual_bases)?;
    Ok(read.into_iter().map(|vtable| vtable.object).collect())
}

pub(super) fn vtables(
    workspace: &Workspace,
    source: &Source,
    names: &[&str],
) -> Result<Vec<Vtable>> {
    let probe = Probe::new(workspace, source, names)?;
    let binary = match unless_refused(probe.compile(Effort::Use, 0..names.len()))? {
        Some(binary) => binary,
        None => probe.describe()?,
    };
    probe.read(&binary, |class| class.is_dynamic)
}

struct Probe<'a> {
    workspace: &'a Workspace,
    source: &'a Source,
    names: &'a [&'a str],
    is_clang: bool,
}

/// A class whose table is still to be found.
struct Wanted {
    /// Its position among the names.
    index: usize,
    class: Rc<Class>,
    /// Its mangled name, as it appears in `_ZTV` and the like.
    mangled: String,
}

impl<'a> Probe<'a> {
    fn new(workspace: &'a Workspace, source: &'a Source, names: &'a [&'a str]) -> Result<Self> {
        if let Some(name) = names.iter().find(|name| name.ends_with('&')) {
            return Err(Error::Message(format!(
                "`{name}` is a reference, which has no layout of its own. Ask for a pointer, or leave out the `&`."
            )));
        }
        Ok(Self {
            workspace,
            source,
            names,
            is_clang: workspace.compiler_of(source)?.is_clang(),
        })
    }

    /// Everything about the named types, with the tables of those that `needs_table` picks.
    fn read(&self, binary: &Binary, needs_table: impl Fn(&Class) -> bool) -> Result<Vec<Vtable>> {
        let tree = Tree::read(binary, false)?;
        let mut classes = Classes::new(&tree);
        let subjects = subjects(&tree, self.names)?;
        let mut wanted = Vec::new();
        for (index, subject) in subjects
            .iter()
            .enumerate()
            .filter(|(_, it)| it.node.is_record())
        {
            let class = classes.get(subject.node)?;
            if needs_table(&class) {
                let mangled = mangled_type(binary, index).unwrap_or_default();
                wanted.push(Wanted {
                    index,
                    class,
                    mangled,
                });
            }
        }
        let groups = self.find_tables(binary, wanted)?;
        (subjects.iter().enumerate())
            .map(|(index, subject)| vtable(&mut classes, subject, groups.get(&index)))
            .collect()
    }

    fn find_tables(
        &self,
        first: &Binary,
        mut wanted: Vec<Wanted>,
    ) -> Result<HashMap<usize, Group>> {
        let mut groups = HashMap::new();
        wanted.retain(|it| {
            it.real_table(first)
                .map(|group| groups.insert(it.index, group))
                .is_none()
        });
        for effort in [Effort::Use, Effort::Move, Effort::Derive, Effort::KeepAll] {
            if wanted.is_empty() {
                break;
            }
            let indices = wanted.iter().map(|it| it.index);
            let Some(binary) = unless_refused(self.compile(effort, indices))? else {
                continue;
            };
            for class in std::mem::take(&mut wanted) {
                match self.table_from(&binary, effort, &class)? {
                    Some(group) => drop(groups.insert(class.index, group)),
                    None => wanted.push(class),
                }
            }
        }
        match wanted.first() {
            None => Ok(groups),
            Some(Wanted { class, .. }) => Err(Error::Message(format!(
                "Nothing makes the compiler emit the table of `{}`. Construct one somewhere in `{}`.",
                class.name,
                self.source.name()
            ))),
        }
    }

    fn table_from(
        &self,
        binary: &Binary,
        effort: Effort,
        wanted: &Wanted,
    ) -> Result<Option<Group>> {
        if let Some(group) = wanted.real_table(binary) {
            return Ok(Some(group));
        }
        let undefined = undefined_symbols(binary)?;
        let stand_in = wanted.stand_in_table(binary);
        // A stand-in's table refers to every method, and a full build defines every inline one.
        let missing = wanted.first_method(|is_its_symbol| match effort {
            Effort::KeepAll => !binary.symbols().iter().any(|it| is_its_symbol(&it.mangled)),
            _ => stand_in.is_some() && undefined.iter().any(|it| is_its_symbol(it)),
        });
        if (missing.is_some() || undefined.contains(&wanted.table_symbol()))
            && let Some(group) = self.table_elsewhere(wanted)?
        {
            return Ok(Some(group));
        }
        match missing {
            None => Ok(stand_in),
            Some(method) => Err(Error::Message(format!(
                "`{class}::{method}` is declared but not defined, so `{class}` has no table: the \
                 compiler emits it beside that key function. Define the function, make it pure with \
                 `= 0`, or name the file that defines it with `--with`.",
                class = wanted.class.name
            ))),
        }
    }

    /// The table, from the standard library or from a file that shares the class with this one.
    fn table_elsewhere(&self, wanted: &Wanted) -> Result<Option<Group>> {
        if ["std::", "__"]
            .iter()
            .any(|it| wanted.class.name.starts_with(it))
        {
            let libraries: &[&str] = if self.uses_libcxx()? {
                &["libc++.so.1", "libc++abi.so.1"]
            } else {
                &["libstdc++.so.6"]
            };
            for library in libraries {
                let mut command = self.workspace.compiler_of(self.source)?.command();
                command
                    .args(&self.source.flags)
                    .arg(format!("-print-file-name={library}"));
                let output = self.workspace.cancel().output(&mut command)?;
                let library = Binary::open(String::from_utf8_lossy(&output.stdout).trim());
                if let Some(group) = library.ok().and_then(|it| wanted.real_table(&it)) {
                    return Ok(Some(group));
                }
            }
            return Ok(None);
        }
        let unqualified = wanted.class.name.split('<').next().unwrap_or_default();
        let unqualified = unqualified.rsplit("::").next().unwrap_or_default();
        let headers: Vec<&str> = (self.workspace.sources())
            .filter(|it| it.language() == Language::Header && it.text.contains(unqualified))
            .map(Source::name)
            .filter(|name| *name == self.source.name() || self.source.text.contains(name))
            .collect();
        let linked = self
            .source
            .with
            .iter()
            .flat_map(|it| self.workspace.source(it));
        let including = (self.workspace.sources()).filter(|it| {
            headers
                .iter()
                .any(|name| it.text.contains(&format!("\"{name}\"")))
        });
        for other in linked
            .chain(including)
            .filter(|it| it.language() == Language::Cpp)
        {
            if !other.text.contains(unqualified) {
                continue;
            }
            let probe = Probe::new(self.workspace, other, &[])?;
            let binary = unless_refused(probe.compile(Effort::Name, 0..0))?;
            if let Some(group) = binary.and_then(|it| wanted.real_table(&it)) {
                return Ok(Some(group));
            }
        }
        Ok(None)
    }

    /// The file's flags may choose LLVM's C++ library, and so may the compiler's own defaults.
    fn uses_libcxx(&self) -> Result<bool> {
        let mut asking = self.source.clone();
        asking.text = "#include <cstddef>\nstatic_assert(_LIBCPP_VERSION, \"\");\n".into();
        Ok(self.is_clang && unless_refused(self.build(asking))?.is_some())
    }

    /// The build that only names the types, or the reason why they cannot be named.
    fn describe(&self) -> Result<Binary> {
        match self.compile(Effort::Name, 0..self.names.len()) {
            Err(Error::Compile(diagnostics)) => {
                let flags = ["-fno-eliminate-unused-debug-types"];
                let whole = self.build(self.source.clone().with_flags(flags))?;
                let tree = Tree::read(&whole, false)?;
                let is_named_type =
                    |tag| [gimli::DW_TAG_typedef, gimli::DW_TAG_enumeration_type].contains(&tag);
                let known = (tree.nodes())
                    .filter(|it| it.name.is_some() && (it.is_record() || is_named_type(it.tag)))
                    .map(|it| super::spelling::tidy(&tree.qualified_name(it)));
                Err(unknown_type(self.source, self.names, &diagnostics, known))
            }
            result => result,
        }
    }

    fn compile(&self, effort: Effort, indices: impl Iterator<Item = usize>) -> Result<Binary> {
        let mut source = self.source.clone();
        let is_cpp = source.language() != Language::C;
        source.text += "\n\n";
        if is_cpp && effort != Effort::Name {
            source.text += HELPERS;
        }
        for index in indices {
            let (name, alias) = (self.names[index], format!("dispatch_lab_type_{index}"));
            let (in_function, after) = match effort {
                Effort::Use if is_cpp => ("dispatch_lab_probe::use_safely_(it_);", None),
                Effort::Move => ("", Some("mover_")),
                Effort::Derive => ("", Some("heir_")),
                _ => ("", None),
            };
            let _ = writeln!(
                source.text,
                "typedef __typeof__({name}) {alias};\n\
                 __attribute__((used)) void {MARK}{index}_({alias}* it_, \
                 char (*align_)[__alignof__({alias})]) {{ {in_function} }}"
            );
            if let Some(helper) = after {
                let _ = writeln!(
                    source.text,
                    "template struct dispatch_lab_probe::{helper}<{alias}, {index}>;"
                );
            }
        }
        if effort == Effort::KeepAll {
            let flag = if self.is_clang {
                "-femit-all-decls"
            } else {
                "-fkeep-inline-functions"
            };
            source.flags.push(flag.into());
        }
        self.build(source)
    }

    fn build(&self, source: Source) -> Result<Binary> {
        // Tuned for LLDB, clang places bit-fields in the standard way, as g++ does.
        let own = match (self.is_clang, source.language()) {
            (true, _) => "-glldb -fstandalone-debug -fno-access-control",
            (false, Language::C) => "",
            (false, _) => "-femit-class-debug-always -fno-access-control",
        };
        let source = without_link_time_optimisation(source)
            .with_flags([FLAGS, own].into_iter().flat_map(str::split_whitespace));
        Ok(Binary::open(&self.workspace.compile(&source)?.path)?)
    }
}

impl Wanted {
    fn table_symbol(&self) -> String {
        format!("_ZTV{}", self.mangled)
    }

    fn real_table(&self, binary: &Binary) -> Option<Group> {
        Group::read(binary, binary.symbol(&self.table_symbol())?, false)
    }

    fn stand_in_table(&self, binary: &Binary) -> Option<Group> {
        let end = format!("Li{}ELb0EEE", self.index);
        let symbol = binary.symbols().iter().find(|it| {
            it.mangled.starts_with("_ZTVN18dispatch_lab_probe5heir_") && it.mangled.ends_with(&end)
        })?;
        Group::read(binary, symbol, true)
    }

    /// The signature of the first virtual method that `is_missing`, given a test for its symbols.
    fn first_method(&self, is_missing: impl Fn(&dyn Fn(&str) -> bool) -> bool) -> Option<&str> {
        let scope = demangle(&self.table_symbol()).replace("vtable for ", "");
        let mut methods = self.class.methods.iter().filter(|it| !it.is_pure);
        let missing = methods.find(|method| {
            let start = format!("{scope}::{}(", method.name);
            is_missing(&|symbol| match &method.linkage_name {
                Some(name) => symbol == name,
                None => demangle(symbol).starts_with(&start),
            })
        })?;
        Some(&missing.signature)
    }
}

fn vtable(classes: &mut Classes, subject: &Subject, group: Option<&Group>) -> Result<Vtable> {
    let (mut tables, mut virtual_offsets, mut notes) = Default::default();
    if let Some(group) = group {
        let class = classes.get(subject.node)?;
        (tables, virtual_offsets) = (group.tables(&class)?, group.virtual_offsets(&class)?);
        notes = Vec::from_iter(group.is_stand_in.then(|| {
            format!(
                "The compiler emits no table for {} here, so this is read from a derived class that adds nothing.",
                subject.name
            )
        }));
    }
    Ok(Vtable {
        name: subject.name.to_owned(),
        as_trait: None,
        object: layout(classes, subject, &virtual_offsets)?,
        section: group.map(|it| it.section.clone()).unwrap_or_default(),
        size: group.map_or(0, Group::size),
        tables,
        notes,
    })
}

/// The mangled form of the type with this index. It is the first parameter of a global function, so
/// its back-references count from zero, as they do in the name of its table.
fn mangled_type(binary: &Binary, index: usize) -> Option<String> {
    let before = format!("{MARK}{index}_P");
    binary.symbols().iter().find_map(|symbol| {
        let (_, parameters) = symbol.mangled.split_once(&before)?;
        let (first, _) = parameters.rsplit_once("PA")?;
        Some(first.trim_start_matches(['V', 'K']).to_owned())
    })
}

fn undefined_symbols(binary: &Binary) -> Result<HashSet<String>> {
    let (file, _) = binary.file()?;
    let undefined = file.symbols().filter(ObjectSymbol::is_undefined);
    Ok(undefined
        .flat_map(|it| it.name().map(str::to_owned))
        .collect())
}
