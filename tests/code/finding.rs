//! Functions are found by their names, whatever the compiler did with them.

use super::{assembly, check_mentions, compiled_by, fixture, source, try_assembly};

const CPP: &str = "
namespace { struct Hidden { int triple(int x) { return x * 3; } }; }
struct Shape { virtual ~Shape(); };
Shape::~Shape() {}
int convert(int x) { return x; }
int convert(double x) { return x; }
inline int unused(int x) { return x * 9; }
template <class T> T twice(T x) { return x + x; }
int main(int count, char**) { return twice(count) + twice(1.5 * count) + Hidden().triple(count); }";

const RUST_DEFINITIONS: &str = "
trait Shape { fn area(&self) -> u32; }
#[derive(Clone)]
struct Square(u32);
impl Shape for Square { fn area(&self) -> u32 { self.0 * self.0 } }
fn area(shape: &dyn Shape) -> u32 { shape.area() }
#[inline]
fn generic<S: Shape>(shape: &S) -> u32 { shape.area() + 1 }
fn user(square: &Square) -> u32 { generic(square) }
macro_rules! define { ($name:ident) => { fn $name(x: u32) -> u32 { x * 7 } } }
define!(sevenfold);
mod inner { pub(crate) const unsafe fn next(x: u8) -> u8 { x + 1 } }";

#[test]
fn a_cpp_function_with_no_code_is_shown_with_a_note() {
    for compiler in ["g++", "clang++"] {
        let source = compiled_by(compiler, source("names.cpp", CPP, ""));
        for (name, note) in [
            ("twice<int>", "inlined into `main`"),
            ("triple", "inlined into `main`"),
            ("unused", "unused"),
        ] {
            let function = assembly(&source, name);
            assert_eq!(function.instruction_count(), 2, "{function:#?}");
            check_mentions(&function.notes[0], note);
        }
        assert_eq!(assembly(&source, "convert(double)").notes, [""; 0]);
        let deleting = assembly(&source, "_ZN5ShapeD0Ev");
        assert!(deleting.calls_to("operator delete"));
        check_mentions(&assembly(&source, "~Shape").notes.concat(), "_ZN5ShapeD0Ev");
    }
}

#[test]
fn any_rust_function_is_shown() {
    let definitions = source("notebook.rs", RUST_DEFINITIONS, "");
    assert_eq!(
        assembly(&definitions, "area").listing(),
        ["jmp qword ptr [rsi+24]"]
    );
    assert_eq!(assembly(&definitions, "area").notes, [""; 0]);
    assert!(assembly(&definitions, "generic").inlines("<Square as Shape>::area"));
    for (name, whole) in [
        ("Square::area", "<Square as Shape>::area"),
        ("sevenfold", "sevenfold"),
        ("next", "inner::next"),
    ] {
        assert_eq!(assembly(&definitions, name).subject.function, whole);
    }
    let program = fixture("program.rs", "");
    check_mentions(
        &assembly(&program, "doubled").notes[0],
        "inlined into `main`",
    );
    assert_eq!(assembly(&program, "main").source[0].file, "program.rs");
}

#[test]
fn merged_functions_are_named() {
    let program = fixture("program.rs", "");
    let notes =
        ["Square::sides", "Rectangle::sides"].map(|name| assembly(&program, name).notes.concat());
    check_mentions(
        &notes.concat(),
        "as Shape>::sides`, and equal functions are merged",
    );
}

#[test]
fn a_name_that_fits_several_functions_or_none_is_refused() {
    let (cpp, rust) = (source("names.cpp", CPP, ""), fixture("program.rs", ""));
    let refusals = [
        (&cpp, "convert", "  convert(double)\n  convert(int)"),
        (&cpp, "twice", "int twice<int>(int)"),
        (
            &cpp,
            "convert(long)",
            "It has `convert(double)`, `convert(int)`",
        ),
        (&cpp, "covert", "Did you mean `convert`?"),
        (
            &rust,
            "area",
            "  <Rectangle as Shape>::area\n  <Square as Shape>::area",
        ),
        (&rust, "twice", "twice::<Square>"),
        (&rust, "totl", "Did you mean `total`?"),
        (
            &rust,
            "never_used",
            "only for the types that it is used with",
        ),
    ];
    for (source, name, expected) in refusals {
        check_mentions(&try_assembly(source, name).unwrap_err(), expected);
    }
}

#[test]
fn link_time_optimisation_is_read_from_the_program() {
    let main = assembly(&fixture("program.cpp", "-flto"), "through_second_base");
    assert_eq!(main.slot_offsets(), [0]);
}
