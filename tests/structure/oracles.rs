//! Random hierarchies, against what the compilers themselves say of them.
//!
//! `HIERARCHIES=200` in the environment checks that many with each compiler.

use crate::hierarchies::{Hierarchy, generate};
use dispatch_lab::inspect::structure::{Entry, Method, Origin, Table, Vtable, vtables};
use dispatch_lab::toolchain::{Source, Workspace};
use std::collections::HashMap;
use std::fmt::Write;
use std::process::Command;

#[test]
fn random_hierarchies_match_gcc() {
    check_all("g++");
}

#[test]
fn random_hierarchies_match_clang() {
    check_all("clang++");
}

fn check_all(compiler: &str) {
    let count = std::env::var("HIERARCHIES").map_or(6, |count| count.parse().unwrap());
    let workspace = Workspace::new().unwrap().with_cpp_compiler(compiler);
    let mut words = 0;
    for seed in 0..count {
        let hierarchy = generate(seed);
        let oracle = Oracle::ask(compiler, &hierarchy);
        let names: Vec<&str> = hierarchy.classes.iter().map(|it| &*it.name).collect();
        let source = Source::new("random.cpp", &hierarchy.text).unwrap();
        let context = format!("seed {seed}\n{}", hierarchy.text);
        let found = vtables(&workspace, &source, &names).expect(&context);
        for (vtable, class) in found.types.iter().zip(&hierarchy.classes) {
            let context = format!("{} of {context}", class.name);
            oracle.check_layout(vtable, &context);
            let (ours, theirs) = match compiler {
                "g++" => (as_gcc(vtable), oracle.gcc_table(&class.name)),
                _ => (as_clang(vtable), oracle.clang_table(&class.name)),
            };
            assert_eq!(ours, theirs, "{context}");
            words += vtable.size / 8;
            for table in &vtable.tables {
                check_distances(vtable, table, &context);
                for (_, method) in table.methods().filter(|(_, it)| !it.name.starts_with('~')) {
                    let has =
                        |set: &std::collections::BTreeSet<&str>| set.contains(&*method.signature);
                    let expected = match (has(&class.declared), has(&class.inherited)) {
                        (true, true) => Origin::Overridden,
                        (true, false) => Origin::New,
                        (false, _) => Origin::Inherited,
                    };
                    let allowed = [expected, Origin::Pure, Origin::Unused];
                    assert!(allowed.contains(&method.origin), "{method:?} in {context}");
                }
            }
        }
    }
    assert!(words > 0);
    println!("{compiler}: {count} hierarchies, {words} table words, no mismatch");
}

/// Each distance must lead to the class that it is labelled with.
fn check_distances(vtable: &Vtable, table: &Table, context: &str) {
    let leads_to = |class: &str, distance: i64| {
        let offset = table.object_offset.checked_add_signed(distance).unwrap();
        let mut bases = vtable.object.bases.iter();
        (class, offset) == (&*vtable.name, 0)
            || bases.any(|it| (&*it.name, it.offset) == (class, offset))
    };
    for slot in &table.slots {
        match &slot.entry {
            Entry::VirtualBaseOffset(base, distance) => {
                assert!(leads_to(base, *distance), "{context}")
            }
            Entry::Method(method) => {
                let function = method.function.as_deref().unwrap_or_default();
                let Some((class, name)) = function.split_once("::") else {
                    continue;
                };
                assert!(
                    method.signature.starts_with(name),
                    "{method:?} in {context}"
                );
                assert!(
                    leads_to(class, method.adjustment()),
                    "{method:?} in {context}"
                );
            }
            _ => {}
        }
    }
}

struct Oracle {
    /// What a program printed from `sizeof`, `alignof` and `offsetof`.
    numbers: HashMap<String, u64>,
    dump: String,
    is_gcc: bool,
}

impl Oracle {
    fn ask(compiler: &str, hierarchy: &Hierarchy) -> Self {
        let mut text = format!(
            "{}extern \"C\" int printf(const char*, ...);\n",
            hierarchy.text
        );
        text += "template <class T> auto make(int) -> decltype(new T) { return new T; }\n";
        text += "template <class T> void make(long) {}\n";
        let mut main = String::new();
        for class in &hierarchy.classes {
            let name = &class.name;
            // clang dumps only the tables that it has to work out.
            writeln!(
                text,
                "struct Use{name} : {name} {{ Use{name}(); }}; Use{name}::Use{name}() {{}}"
            )
            .unwrap();
            writeln!(
                text,
                "template <int> struct Heir{name} : {name} {{}}; template struct Heir{name}<0>;"
            )
            .unwrap();
            writeln!(main, "make<{name}>(0);").unwrap();
            let offsets = class
                .fields
                .iter()
                .map(|it| (it.clone(), format!("__builtin_offsetof({name}, {it})")));
            let sizes =
                ["sizeof", "alignof"].map(|it| (format!("{it}-{name}"), format!("{it}({name})")));
            for (label, value) in offsets.chain(sizes) {
                writeln!(main, "printf(\"{label} %zu\\n\", {value});").unwrap();
            }
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(
            folder.path().join("oracle.cpp"),
            format!("{text}int main() {{ {main} }}"),
        )
        .unwrap();
        let is_gcc = compiler == "g++";
        let flags = match is_gcc {
            true => "-fdump-lang-class=stdout",
            false => {
                "-Xclang -fdump-vtable-layouts -Xclang -fdump-record-layouts -g -fstandalone-debug"
            }
        };
        let run = |command: &mut Command| {
            let output = command.current_dir(folder.path()).output().unwrap();
            assert!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            String::from_utf8(output.stdout).unwrap()
        };
        let dump = run(Command::new(compiler)
            .args(["-w", "oracle.cpp"])
            .args(flags.split(' ')));
        let numbers = (run(&mut Command::new(folder.path().join("a.out"))).lines())
            .map(|line| line.split_once(' ').unwrap())
            .map(|(label, number)| (label.to_owned(), number.parse().unwrap()))
            .collect();
        Self {
            numbers,
            dump,
            is_gcc,
        }
    }

    /// The lines after `heading`, up to a blank one.
    fn section(&self, heading: &str) -> impl Iterator<Item = &str> {
        let rest = self.dump.split_once(heading).map_or("", |(_, rest)| rest);
        rest.lines()
            .skip(1)
            .map(str::trim)
            .take_while(|line| !line.is_empty())
    }

    fn bases(&self, class: &str) -> Vec<(String, u64)> {
        let mut bases = Vec::new();
        if self.is_gcc {
            for line in self.section(&format!("Class {class}\n")) {
                if let [name, address, offset, ..] = line.split(' ').collect::<Vec<_>>()[..]
                    && address.starts_with("(0x")
                    && name.starts_with('K')
                    && name != class
                    && let Ok(offset) = offset.parse()
                {
                    bases.push((name.to_owned(), offset));
                }
            }
        } else {
            let heading = format!("Layout\n         0 | struct {class}");
            for line in self.section(&heading).filter(|line| line.contains("base)")) {
                let words: Vec<&str> = line.split_whitespace().collect();
                bases.push((words[3].to_owned(), words[0].parse().unwrap()));
            }
        }
        bases.sort();
        bases
    }

    fn check_layout(&self, vtable: &Vtable, context: &str) {
        let (layout, name) = (&vtable.object, &vtable.name);
        assert_eq!(
            layout.size,
            self.numbers[&format!("sizeof-{name}")],
            "{context}"
        );
        assert_eq!(
            layout.align,
            self.numbers[&format!("alignof-{name}")],
            "{context}"
        );
        let mut bases: Vec<_> = layout
            .bases
            .iter()
            .map(|it| (it.name.clone(), it.offset))
            .collect();
        bases.sort();
        assert_eq!(bases, self.bases(name), "{context}");

        let mut expected = Vec::new();
        for (class, start) in bases.iter().chain([&(name.clone(), 0)]) {
            let own = self
                .numbers
                .iter()
                .filter(|(label, _)| label.starts_with(&format!("{class}_")));
            expected.extend(own.map(|(field, offset)| (start + offset, field)));
        }
        expected.sort();
        let declared = layout.fields.iter().filter(|it| it.name.starts_with('K'));
        assert_eq!(
            declared.map(|it| (it.offset, &it.name)).collect::<Vec<_>>(),
            expected,
            "{context}"
        );
        assert_eq!(
            layout.fields.iter().map(|it| it.size).sum::<u64>(),
            layout.size,
            "{context}"
        );
    }

    fn gcc_table(&self, class: &str) -> Vec<String> {
        let word = |line: &str| {
            let word = line
                .split_once(' ')
                .unwrap()
                .1
                .trim()
                .trim_start_matches("(int (*)(...))");
            match (word.parse::<u64>(), word.split_once("::_ZT")) {
                (Ok(number), _) => number.cast_signed().to_string(),
                // A thunk is given by its adjustment, which for a virtual one is the slot it reads.
                (_, Some((class, thunk))) => {
                    let parts: Vec<&str> = thunk.split('_').collect();
                    let number = if thunk.starts_with('v') {
                        parts[1]
                    } else {
                        &parts[0][1..]
                    };
                    format!("{class} thunk {}", number.replace('n', "-"))
                }
                _ => word.to_owned(),
            }
        };
        self.section(&format!("Vtable for {class}\n"))
            .map(word)
            .collect()
    }

    /// For an abstract class with no methods of its own, clang dumps only a derived class's table.
    fn clang_table(&self, class: &str) -> Vec<String> {
        let own = self.clang_table_named(class);
        let of_heir = self.clang_table_named(&format!("Heir{class}"));
        match own.is_empty() {
            true => of_heir
                .iter()
                .map(|word| word.replace("Heir", "").replace("<0>", ""))
                .collect(),
            false => own,
        }
    }

    fn clang_table_named(&self, class: &str) -> Vec<String> {
        let mut words: Vec<String> = Vec::new();
        for line in self.section(&format!("Vtable for '{class}'")) {
            if let Some((_, word)) = line.split_once(" | ") {
                let unqualified = word.split_once("::").map(|(_, method)| method);
                words.push(match unqualified {
                    Some(method) if word.contains("[unused]") => {
                        format!("null {method}").replace(" [pure]", "")
                    }
                    Some(method) if word.contains("[pure]") => method.to_owned(),
                    _ => word.trim_start_matches("void ").to_owned(),
                });
            } else if let Some(adjustment) = line.strip_prefix("[this adjustment: ") {
                let last = adjustment.rsplit(", ").next().unwrap();
                let word = words.last_mut().unwrap();
                if !word.contains("[pure]") {
                    write!(word, " thunk {}", last.split(' ').next().unwrap()).unwrap();
                }
            }
        }
        words
    }
}

fn entries(vtable: &Vtable) -> impl Iterator<Item = &Entry> {
    vtable
        .tables
        .iter()
        .flat_map(|table| &table.slots)
        .map(|slot| &slot.entry)
}

fn thunk(method: &Method) -> Option<i64> {
    method
        .thunk
        .map(|thunk| thunk.looked_up_at.unwrap_or(thunk.this))
}

fn as_gcc(vtable: &Vtable) -> Vec<String> {
    let word = |entry: &Entry| match entry {
        Entry::OffsetToTop(n) | Entry::VirtualBaseOffset(_, n) | Entry::VirtualCallOffset(_, n) => {
            n.to_string()
        }
        Entry::TypeInfo(Some(class)) => format!("(& _ZTI{}{class})", class.len()),
        Entry::Method(method) => match (&method.function, thunk(method)) {
            (None, _) => "0".into(),
            (Some(function), None) => function.split('(').next().unwrap().into(),
            (Some(function), Some(by)) => {
                format!("{} thunk {by}", function.split("::").next().unwrap())
            }
        },
        other => panic!("{other:?} in a C++ table"),
    };
    entries(vtable).map(word).collect()
}

fn as_clang(vtable: &Vtable) -> Vec<String> {
    let word = |entry: &Entry| match entry {
        Entry::OffsetToTop(distance) => format!("offset_to_top ({distance})"),
        Entry::VirtualBaseOffset(_, distance) => format!("vbase_offset ({distance})"),
        Entry::VirtualCallOffset(_, distance) => format!("vcall_offset ({distance})"),
        Entry::TypeInfo(Some(class)) => format!("{class} RTTI"),
        Entry::Method(method) => {
            let role = ["complete", "deleting"]
                .into_iter()
                .find(|it| method.signature.ends_with(it));
            let role = role.map(|role| format!(" [{role}]")).unwrap_or_default();
            let thunk = thunk(method)
                .map(|by| format!(" thunk {by}"))
                .unwrap_or_default();
            match (method.origin, &method.function) {
                (Origin::Pure, _) => format!("{} [pure]", method.signature),
                (_, Some(function)) => format!("{function}{role}{thunk}"),
                (_, None) => format!("null {}", method.signature),
            }
        }
        other => panic!("{other:?} in a C++ table"),
    };
    entries(vtable).map(word).collect()
}
