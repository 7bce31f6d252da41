//! Rust layouts and tables.

use crate::{check_refusal, layouts, vtables};
use dispatch_lab::inspect::structure::{Entry, Origin, split_types};
use dispatch_lab::toolchain::Source;

fn source(text: &str) -> Source {
    Source::new("types.rs", text).unwrap()
}

#[test]
fn layouts_agree_with_the_compiler_of_this_test() {
    struct Mixed {
        small: u8,
        large: u64,
        middle: (u16, u32),
    }
    let text =
        "mod inner { mod deeper { struct Mixed { small: u8, large: u64, middle: (u16, u32) } } }";
    let found = layouts(&source(text), "inner::deeper::Mixed");
    let ours = ["small", "large", "middle.0"].map(|name| found[0].offset_of(name) as usize);
    use std::mem::offset_of;
    assert_eq!(
        ours,
        [
            offset_of!(Mixed, small),
            offset_of!(Mixed, large),
            offset_of!(Mixed, middle.0)
        ]
    );
    assert_eq!(found[0].size as usize, size_of::<Mixed>());
    assert_eq!(found[0].align as usize, align_of::<Mixed>());
}

#[test]
fn enums_show_tags_and_niches() {
    let text = "#[repr(i8)] enum Sign { Minus = -1, Plus = 1 } #[repr(u8)] enum Value { Byte(u8), Word { bits: u32 } }";
    let found = layouts(&source(text), "Sign Value Option<&'static u8>");
    let tags =
        |index: usize| Vec::from_iter(found[index].variants.iter().map(|it| it.tag.as_deref()));
    assert_eq!(tags(0), [Some("-1"), Some("1")]);
    assert_eq!(tags(2), [Some("0"), None]);
    assert_eq!(
        (found[1].offset_of("Byte::0"), found[1].offset_of("bits")),
        (1, 4)
    );
}

#[test]
fn wide_pointers_show_their_table_pointer() {
    let types = "&dyn Shape Box<dyn Fn(u8) -> u8> std::sync::Arc<dyn Shape> &[u8]";
    let found = layouts(&source("trait Shape {}"), types);
    let pointers = found
        .types
        .iter()
        .map(|it| (it.size, it.table_pointers().len()));
    assert_eq!(
        Vec::from_iter(pointers),
        [(16, 1), (16, 1), (16, 1), (16, 0)]
    );
}

#[test]
fn equal_methods_keep_their_own_names() {
    let text = "#![deny(warnings)] #![forbid(unsafe_code)]
        pub trait Shape { fn hide(&self) {} fn only(self) where Self: Sized {} fn draw(&self); fn show(&self) {} }
        pub struct Dot; pub struct Label<T>(pub T);
        impl Shape for Dot { fn draw(&self) {} }
        impl<T> Shape for Label<T> { fn draw(&self) {} fn show(&self) {} }";
    let found = vtables(&source(text), "Dot as Shape Label<String> as Shape");
    for vtable in &found.types {
        assert_eq!(vtable.primary().method_names(), ["hide", "draw", "show"]);
        assert_eq!(vtable.offset_of("draw"), 32);
    }
    assert_eq!(found["Dot"].primary().entry_at(0), Some(&Entry::Drop(None)));
    assert!(matches!(
        found[1].primary().entry_at(0),
        Some(Entry::Drop(Some(_)))
    ));
    assert_eq!(found[0].method("show").origin, Origin::Inherited);
    assert_eq!(found[1].method("show").origin, Origin::Implemented);
}

#[test]
fn supertraits_have_tables_of_their_own() {
    let text = "trait A { fn a(&self) {} } trait B { fn b(&self) {} } trait Both: A {}
        trait C: A + Both + B { fn c(&self) {} }
        impl A for u8 {} impl B for u8 {} impl Both for u8 {} impl C for u8 {}";
    let found = vtables(&source(text), "u8 as C");
    let seen_as = found[0].tables.iter().map(|it| &*it.seen_as);
    assert_eq!(Vec::from_iter(seen_as), ["C", "a supertrait", "B"]);
    assert_eq!(found[0].table_for("B").method_names(), ["b"]);
}

#[test]
fn refusals_name_the_cause() {
    let source = source("trait Shape {} struct Circle;");
    check_refusal(&source, "Circle", "Write `Circle as Trait`");
    check_refusal(&source, "Cirle as Shape", "Did you mean `Circle`?");
    check_refusal(
        &source,
        "Circle as Shape",
        "`Circle: Shape` is not satisfied",
    );
}

#[test]
fn a_line_of_types_splits_as_a_reader_would_split_it() {
    let lines: [&[&str]; 3] = [
        &[
            "&'a mut dyn A + Send",
            "fn(u8) -> u8 as Fn(u8) -> u8",
            "*const [u8; 2]",
        ],
        &["const char *", "long long int", "struct pair", "int"],
        &["A<B<C, D> >", "&mut u8", "(u8, u8)"],
    ];
    for types in lines {
        assert_eq!(split_types(&types.join(" ")), types);
        assert_eq!(split_types(&types.join(", ")), types);
    }
}
