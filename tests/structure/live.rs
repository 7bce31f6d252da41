//! Live objects, made by optimised libraries as a notebook's cells make them.

use dispatch_lab::inspect::structure::{Likeness, LiveObjects, LiveSlot};
use dispatch_lab::render::render;
use dispatch_lab::toolchain::{Source, Workspace};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use std::ffi::CString;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

const METHODS: [&str; 3] = ["hide", "draw", "show"];

/// Stands for the libraries' trait of the same path. Only the table's header is read through it.
trait Shape {}

/// One value of each of the types `T0`, `T1` and so on, whose methods return these numbers.
fn load(results: &[[u8; 3]], label: &str) -> Vec<&'static dyn Shape> {
    let mut text = format!("// {label}\npub mod live {{ pub trait Shape {{");
    text.extend(METHODS.map(|name| format!("fn {name}(&self) -> u8;")));
    text += "}";
    for (index, results) in results.iter().enumerate() {
        write!(text, "struct T{index}(u8); impl Shape for T{index} {{").unwrap();
        for (name, result) in METHODS.iter().zip(results) {
            write!(text, "fn {name}(&self) -> u8 {{ {result} }}").unwrap();
        }
        text += "}";
    }
    let values: String = (0..results.len())
        .map(|index| format!("&T{index}(0),"))
        .collect();
    write!(
        text,
        "#[unsafe(no_mangle)] pub fn value(index: usize) -> &'static dyn Shape {{
            let all: &[&'static dyn Shape] = &[{values}]; all[index] }} }}"
    )
    .unwrap();
    let source = Source::new("structure.rs", text).unwrap();
    let source = source.with_flags(["--crate-type=cdylib", "-Cprefer-dynamic=no"]);
    let built = Workspace::new().unwrap().compile(&source).unwrap();
    let path = CString::new(built.path.as_os_str().as_bytes()).unwrap();
    // SAFETY: the library was just built by this test's compiler, it is never unloaded, and
    // `value` has this signature.
    let value: fn(usize) -> &'static dyn Shape = unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        std::mem::transmute(libc::dlsym(library, c"value".as_ptr()))
    };
    (0..results.len()).map(value).collect()
}

fn names(slots: &[LiveSlot]) -> Vec<(Option<&str>, Option<&str>)> {
    (slots.iter())
        .map(|slot| match slot {
            LiveSlot::Method { name, function, .. } => (name.as_deref(), function.as_deref()),
            other => panic!("{other:?} is not a method"),
        })
        .collect()
}

#[test]
fn objects_share_tables_and_each_library_has_its_copy() {
    let [first, second] = ["first", "second"].map(|label| load(&[[1, 2, 3], [1, 4, 5]], label));
    let live = LiveObjects::of(&[first[0], first[0], first[1], second[0]]);
    assert_eq!(live.objects, [0, 0, 1, 2]);
    assert_eq!(live.tables[1].type_name.as_deref(), Some("T1"));
    assert_eq!(
        names(&live.tables[1].slots)[..2],
        [
            (Some("hide"), None),
            (Some("draw"), Some("<T1 as Shape>::draw"))
        ]
    );
    let likenesses = live.tables.iter().map(|it| it.likeness);
    assert_eq!(
        Vec::from_iter(likenesses),
        [None, None, Some(Likeness::CopyOf(0))]
    );
    let picture = render(&live).unwrap().remove(0);
    assert!(picture.text.contains("a copy of table 1") && picture.text.contains("Each Rust cell"));
    crate::diagrams::check_tidy(&picture);
}

#[test]
fn merged_methods_never_lend_their_names() {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let results: Vec<[u8; 3]> = (0..40)
        .map(|_| [(); 3].map(|()| random.random_range(0..90)))
        .collect();
    let live = LiveObjects::of(&load(&results, "random"));
    let (mut named, mut withheld) = (0, 0);
    for (index, table) in live.objects.iter().map(|it| &live.tables[*it]).enumerate() {
        assert!(
            table
                .type_name
                .as_ref()
                .is_none_or(|it| *it == format!("T{index}"))
        );
        assert!(!matches!(table.likeness, Some(Likeness::CopyOf(_))));
        assert_eq!(table.slots.len(), METHODS.len());
        for ((name, function), method) in names(&table.slots).into_iter().zip(METHODS) {
            assert!(name.is_none_or(|it| it == method));
            assert!(function.is_none_or(|it| it == format!("<T{index} as Shape>::{method}")));
            *(if name.is_some() {
                &mut named
            } else {
                &mut withheld
            }) += 1;
        }
    }
    assert!(
        named > 0 && withheld > 0,
        "{named} named, {withheld} withheld"
    );
}

#[test]
#[should_panic(expected = "is not a `dyn` type")]
fn a_slice_of_strings_is_refused() {
    LiveObjects::of(&["no", "table"]);
}
