//! The model against g++'s own dump of its classes.

use dispatch_lab::mechanisms::tables::{Class, ClassLayout, Hierarchy, ModelError, Slot};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use std::fmt::Write;
use std::process::Command;

const HIERARCHIES: usize = 200;
const CLASSES_IN_EACH: usize = 7;

#[derive(Clone, Debug)]
struct Declaration {
    bases: Vec<usize>,
    field_sizes: Vec<usize>,
    methods: Vec<&'static str>,
}

fn declaration(earlier: usize) -> impl Strategy<Value = Declaration> {
    let bases = subsequence(Vec::from_iter(0..earlier), 0..=earlier.min(3)).prop_shuffle();
    let sizes = prop::collection::vec(prop::sample::select(vec![1, 2, 4, 8, 16]), 0..3);
    let methods = subsequence(vec!["a", "b", "c", "d", "a=0", "~"], 0..4).prop_shuffle();
    let methods = prop_oneof![Just(Vec::new()), methods]
        .prop_filter("one a", |all| !(all.contains(&"a") && all.contains(&"a=0")));
    (bases, sizes, methods).prop_map(|(bases, field_sizes, methods)| Declaration {
        bases,
        field_sizes,
        methods,
    })
}

/// The class for the model, and the same class in C++.
fn declare(name: &str, bases: &[String], declaration: &Declaration) -> (Class, String) {
    let mut class = Class::new(name).bases(bases);
    let mut body = String::new();
    for (index, size) in declaration.field_sizes.iter().enumerate() {
        let field = format!("f{index}");
        let (with_field, cpp): (fn(Class, &str) -> Class, _) = match size {
            1 => (Class::field::<u8>, "char"),
            2 => (Class::field::<u16>, "short"),
            4 => (Class::field::<u32>, "int"),
            8 => (Class::field::<u64>, "long"),
            _ => (Class::field::<u128>, "__int128"),
        };
        class = with_field(class, &field);
        body += &format!("{cpp} {field}; ");
    }
    for &method in &declaration.methods {
        let cpp;
        (class, cpp) = match method {
            "~" => (class.virtual_destructor(), format!("~{name}()")),
            "a=0" => (class.pure_method("a"), "void a() = 0".into()),
            _ => (class.methods([method]), format!("void {method}()")),
        };
        body += &format!("virtual {cpp}; ");
    }
    let colon = if bases.is_empty() { "" } else { ":" };
    let source = format!("struct {name} {colon} {} {{ {body}}};\n", bases.join(", "));
    (class, source)
}

/// Compiles `source` and returns g++'s description of every class in it.
fn dump(source: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("classes.cpp"), source).unwrap();
    let output = Command::new("g++")
        .args([
            "-w",
            "-fsyntax-only",
            "-fdump-lang-class=dump",
            "classes.cpp",
        ])
        .current_dir(&folder)
        .output()
        .expect("g++ is installed");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    std::fs::read_to_string(folder.path().join("dump")).unwrap()
}

fn paragraph<'a>(dump: &'a str, heading: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let rest = dump
        .split_once(&format!("{heading}\n"))
        .unwrap_or_default()
        .1;
    rest.lines().take_while(|line| !line.is_empty())
}

/// A slot as g++ prints it, without the signature that ends the name of a thunk.
fn in_dump(slot: &Slot, is_abstract: bool) -> String {
    match (slot.pure, -slot.this_adjustment) {
        (true, _) => "__cxa_pure_virtual".into(),
        _ if is_abstract && slot.method == "~" => "0".into(),
        (_, 0) => slot.target(),
        (_, back) => {
            let (class, method) = (&slot.class, &slot.method);
            let method = if method == "~" {
                "D".into()
            } else {
                format!("1{method}")
            };
            format!("{class}::_ZThn{back}_N{}{class}{method}", class.len())
        }
    }
}

fn check_tables(layout: &ClassLayout, dump: &str) {
    let name = &layout.name;
    let is_abstract = (layout.tables.iter()).any(|table| table.slots.iter().any(|slot| slot.pure));
    let mut predicted = Vec::new();
    for table in &layout.tables {
        predicted.push(table.offset_to_top().to_string());
        predicted.push(format!("(& _ZTI{}{name})", name.len()));
        predicted.extend(table.slots.iter().map(|slot| in_dump(slot, is_abstract)));
    }
    let observed: Vec<String> = (paragraph(dump, &format!("Vtable for {name}")).skip(1))
        .map(|line| {
            let entry = line.split_once(' ').unwrap().1.trim_start();
            let entry = entry.trim_start_matches("(int (*)(...))");
            let entry = entry.replace("D0Ev", "D").replace("D1Ev", "D");
            entry.trim_end_matches("Ev").to_owned()
        })
        .collect();
    assert_eq!(predicted, observed, "tables of {name}");
}

fn check_bases(layout: &ClassLayout, dump: &str) {
    let mut observed: Vec<(&str, usize)> = paragraph(dump, &format!("Class {}", layout.name))
        .filter_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                [class, node, offset, ..] if node.starts_with("(0x") && class != "primary-for" => {
                    Some((class, offset.parse().unwrap()))
                }
                _ => None,
            },
        )
        .skip(1)
        .collect();
    let mut predicted: Vec<(&str, usize)> = (layout.bases.iter())
        .map(|base| (base.class.as_str(), base.offset))
        .collect();
    predicted.sort_unstable();
    observed.sort_unstable();
    assert_eq!(predicted, observed, "bases of {}", layout.name);
}

/// C++ that compiles only if the size, the alignment and the class's own fields are as predicted.
fn assertions(layout: &ClassLayout) -> String {
    let ClassLayout {
        name, size, align, ..
    } = layout;
    let mut source =
        format!("static_assert(sizeof({name}) == {size} && alignof({name}) == {align}");
    for field in layout.fields.iter().filter(|field| field.class == *name) {
        let (field, offset) = (&field.name, field.offset);
        write!(
            source,
            " && __builtin_offsetof({name}, {field}) == {offset}"
        )
        .unwrap();
    }
    source + ");\n"
}

#[test]
fn random_hierarchies_match_gcc() {
    let mut runner = TestRunner::deterministic();
    let (mut model, mut source, mut layouts) = (Hierarchy::new(), String::new(), Vec::new());
    for hierarchy in 0..HIERARCHIES {
        let name = |index: &usize| format!("H{hierarchy}C{index}");
        for index in 0..CLASSES_IN_EACH {
            let declaration = declaration(index).new_tree(&mut runner).unwrap().current();
            let bases: Vec<String> = declaration.bases.iter().map(name).collect();
            let (class, cpp) = declare(&name(&index), &bases, &declaration);
            model = model.with(class).unwrap();
            let layout = model.layout(&name(&index)).unwrap();
            source += &(cpp + &assertions(&layout));
            layouts.push(layout);
        }
    }
    let dump = dump(&source);
    for layout in &layouts {
        check_bases(layout, &dump);
        check_tables(layout, &dump);
    }
    assert!(
        layouts
            .iter()
            .filter(|layout| layout.tables.len() > 2)
            .count()
            > 50
    );
}

#[test]
fn unknown_and_repeated_names_are_refused() {
    let model = Hierarchy::new().with(Class::new("A")).unwrap();
    let refusal = |class| model.clone().with(class).unwrap_err();
    let repeated = |name: &str| ModelError::Repeated(name.into());
    assert_eq!(model.layout("B"), Err(ModelError::UnknownClass("B".into())));
    assert_eq!(
        refusal(Class::new("B").bases(["B"])),
        ModelError::UnknownClass("B".into())
    );
    assert_eq!(refusal(Class::new("A")), repeated("A"));
    assert_eq!(refusal(Class::new("B").bases(["A", "A"])), repeated("B::A"));
    assert_eq!(
        refusal(Class::new("B").methods(["m"]).pure_method("m")),
        repeated("B::m")
    );
}

#[test]
fn a_ladder_of_diamonds_is_refused_before_it_explodes() {
    let ladder = (0..64).try_fold(Hierarchy::new(), |model, level: usize| {
        let below = |side| level.checked_sub(1).map(|below| format!("{side}{below}"));
        let rung = |side| {
            Class::new(&format!("{side}{level}")).bases(["L", "R"].into_iter().filter_map(below))
        };
        model.with(rung("L"))?.with(rung("R"))
    });
    assert_eq!(ladder.unwrap_err(), ModelError::TooLarge("L9".into()));
}
