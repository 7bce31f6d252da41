//! C++ types that are awkward to reach, with both compilers.

use crate::{check_refusal, layouts, vtables};
use dispatch_lab::inspect::structure::{self, Entry, Origin};
use dispatch_lab::toolchain::{Source, Workspace};

fn with_each_compiler(text: &str, check: impl Fn(Source)) {
    for compiler in ["g++", "clang++"] {
        let mut source = Source::new("types.cpp", text).unwrap();
        source.compiler = Some(compiler.into());
        check(source);
    }
}

#[test]
fn types_that_nothing_constructs_have_tables() {
    let text = "
        struct Pinned { Pinned(); Pinned(const Pinned&) = delete; };
        struct Base { virtual void draw() = 0; virtual int size() const { return 0; } };
        namespace geo { class Outer { struct Private : Base { void draw() override {} }; }; }
        namespace { struct Hidden : Base { Hidden(int) {} void draw() override {} }; }
        template <class T, int N> struct Grid : Base { T cells[N]; void draw() override {} };
        using Alias = const Grid<Base*, 2>;
        struct Stuck : Base { Stuck(int) {} Pinned pinned; void draw() override {} };
        struct Last final : Base { Last(int) {} Pinned pinned; void draw() override {} };";
    with_each_compiler(text, |source| {
        let found = vtables(&source, "Base geo::Outer::Private Hidden Alias Stuck Last");
        assert_eq!(found["Base"].method("draw").origin, Origin::Pure);
        assert_eq!(found["Alias"].object.size, 24);
        for vtable in &found.types[1..] {
            let draw = format!("{}::draw()", vtable.object.full_name);
            let function = vtable.method("draw").function.as_ref().unwrap();
            assert_eq!(function.replace(' ', ""), draw.replace(' ', ""));
            assert_eq!(vtable.method("draw").origin, Origin::Overridden);
            assert_eq!(vtable.method("size").origin, Origin::Inherited);
            assert_eq!((vtable.size, &*vtable.section), (32, ".data.rel.ro"));
        }
    });
}

#[test]
fn covariant_deleted_and_renamed_overriders_are_recognised() {
    let text = "
        typedef unsigned long Count;
        struct A { virtual ~A() = 0; virtual void never() = delete; };
        struct B { virtual B* clone() { return this; } virtual void take(Count) {} };
        struct C : A, B { C* clone() override { return this; } void take(const unsigned long) override {} };";
    with_each_compiler(text, |source| {
        let found = vtables(&source, "A C");
        assert_eq!(found["A"].method("~A() deleting").origin, Origin::Pure);
        let c = &found["C"];
        assert_eq!(
            c.primary().method_names(),
            ["~C", "~C", "never", "clone", "take"]
        );
        assert_eq!(c.method("never").origin, Origin::Deleted);
        assert_eq!(c.method("take").origin, Origin::Overridden);
        let thunk = c.table_for("B").method("clone").thunk.unwrap();
        assert_eq!((thunk.this, thunk.moves_result), (-8, true));
    });
}

#[test]
fn the_users_flags_count_but_cannot_spoil_the_probe() {
    let text = "struct A { virtual void f() {} \n#ifdef MORE\n virtual void g() {} \n#endif\n };";
    with_each_compiler(text, |source| {
        let flags = "-DMORE -fno-rtti -O3 -flto -g0 -Wall -Wextra -Werror -std=c++11";
        let a = &vtables(&source.with_flags(flags.split(' ')), "A")[0];
        assert_eq!(a.primary().entry_at(-8), Some(&Entry::TypeInfo(None)));
        assert_eq!(a.slot_of("g"), 1);
    });
}

#[test]
fn bit_fields_unions_and_empty_members_are_placed() {
    let text = "
        struct Empty {}; struct Point { int x; char y; };
        struct Mixed {
            unsigned low : 3, high : 7; Empty plain; Point point; union { int whole; float real; };
            void (Point::*method)(); const char* const names[2]; static int shared;
        };
        struct Tight { int value; [[no_unique_address]] Empty nothing; };";
    with_each_compiler(text, |source| {
        let found = layouts(&source, "Mixed Tight");
        let field = |name| found["Mixed"].field(name).unwrap();
        assert_eq!(field("high").bits, Some(3..10));
        assert_eq!((field("plain").offset, field("plain").size), (2, 1));
        assert_eq!((field("point.y").offset, field("real").offset), (8, 12));
        assert_eq!(
            (field("method").size, &*field("method").type_name),
            (16, "void (Point::*)()")
        );
        assert_eq!(field("names").type_name, "const char* const[2]");
        assert_eq!((found["Mixed"].size, found["Mixed"].padding()), (48, 4));
        assert_eq!(found["Tight"].field("nothing").unwrap().size, 0);
    });
}

#[test]
fn library_types_are_opened() {
    let text = "#include <any>\n#include <functional>\n#include <memory>\n#include <stdexcept>\n#include <variant>";
    with_each_compiler(text, |source| {
        let types =
            "std::function<int(int)> std::any std::variant<int, double> std::shared_ptr<int>";
        let found = layouts(&source, types);
        let parts = ["_M_invoker", "_M_storage", "_M_index", "_M_refcount._M_pi"];
        let offsets = found
            .types
            .iter()
            .zip(parts)
            .map(|(it, part)| (it.size, it.offset_of(part)));
        assert_eq!(
            Vec::from_iter(offsets),
            [(32, 24), (16, 8), (16, 8), (16, 8)]
        );
        assert_eq!(vtables(&source, "std::runtime_error")[0].slot_of("what"), 2);
    });
}

#[test]
fn a_c_struct_has_a_layout() {
    let source = Source::new("plain.c", "struct pair { char tag; long value; };").unwrap();
    assert_eq!(layouts(&source, "struct pair")[0].offset_of("value"), 8);
    assert!(vtables(&source, "struct pair")[0].tables.is_empty());
}

#[test]
fn refusals_name_the_cause() {
    let text = "namespace geo { struct Circle { virtual void hide() {} virtual void draw(int); }; }
                struct Square {};";
    with_each_compiler(text, |source| {
        check_refusal(
            &source,
            "geo::Circle",
            "`geo::Circle::draw(int)` is declared but not defined",
        );
        check_refusal(&source, "Circle", "Did you mean `geo::Circle`?");
        check_refusal(&source, "geo::Circel", "Did you mean `geo::Circle`?");
        check_refusal(&source, "Square&", "is a reference");
        check_refusal(&source, "Sqare", "Did you mean `Square`?");
        assert_eq!(layouts(&source, "geo::Circle")[0].table_pointers(), [0]);
    });
}

#[test]
fn a_key_function_is_sought_only_in_files_that_share_the_class() {
    let file = |name, text| Source::new(name, text).unwrap();
    let header = file("shape.hpp", "struct Shape { virtual void draw(); };");
    let mut workspace = Workspace::new().unwrap();
    workspace.insert(header.clone());
    workspace.insert(file(
        "other.cpp",
        "struct Shape { virtual void fly(); }; void Shape::fly() {}",
    ));
    assert!(structure::vtables(&workspace, &header, &["Shape"]).is_err());
    workspace.insert(file(
        "shape.cpp",
        "#include \"shape.hpp\"\nvoid Shape::draw() {}",
    ));
    let found = structure::vtables(&workspace, &header, &["Shape"]).unwrap();
    assert_eq!(
        found[0].method("draw").function.as_deref(),
        Some("Shape::draw()")
    );
}
