//! Reads the tables and the assembly of some C++, then times the same design in Rust, with no
//! notebook. It needs g++ or clang++.
//!
//! `cargo run --release --no-default-features --features tools --example inspect_and_time`

use dispatch_lab::inspect::code::{Syntax, disassemble};
use dispatch_lab::inspect::structure::vtables;
use dispatch_lab::mechanisms::shapes::{Area, ClosedShape, TCircle, TSquare};
use dispatch_lab::prelude::*;
use dispatch_lab::render::render;
use dispatch_lab::toolchain::{Source, Workspace};

const SHAPES: &str = "
struct TShape { int x, y; virtual void hide() {} virtual double area() const = 0; };
struct TCircle : TShape { int radius; double area() const override { return 3.14 * radius * radius; } };
struct TSquare : TShape { int height; double area() const override { return height * height; } };
double area_of(const TShape& shape) { return shape.area(); }
";

fn main() -> dispatch_lab::Result<()> {
    let workspace = Workspace::new()?;
    let source = Source::new("shapes.cpp", SHAPES)?;
    let tables = vtables(&workspace, &source, &["TCircle", "TSquare"])?;
    let call = disassemble(&workspace, &source, "area_of", Syntax::Intel)?;
    let report = time_areas();

    print(&tables)?;
    print(&call)?;
    print(report.table())?;
    print([
        Claim::abi("shapes.slot", "The call reads the slot that holds area")
            .equals([tables["TCircle"].offset_of("area")], call.slot_offsets()),
        Claim::measurement("shapes.enum", "An enum is faster than a trait object")
            .faster(report.ratio("enum", "dyn")),
    ])
}

fn time_areas() -> Report {
    let circle = TCircle {
        x: 0,
        y: 0,
        radius: 1,
    };
    let square = TSquare {
        x: 0,
        y: 0,
        height: 2,
    };
    let closed = [ClosedShape::Circle(circle), ClosedShape::Square(square)];
    let open: [&dyn Area; 2] = [&circle, &square];
    let (closed, open): (Vec<_>, Vec<_>) = type_sequence(Order::Shuffled, 2, LONG_SHUFFLE)
        .into_iter()
        .map(|kind| (closed[kind], open[kind]))
        .unzip();

    Bench::new()
        .title("Areas of shuffled shapes")
        .items(LONG_SHUFFLE)
        .checked("enum", || {
            independent(&closed, |shape, _| shape.area().to_bits())
        })
        .checked("dyn", || {
            independent(&open, |shape, _| shape.area().to_bits())
        })
        .must_dispatch()
        .run()
}

fn print(value: impl Show) -> dispatch_lab::Result<()> {
    for output in render(value)? {
        println!("{}\n", output.text);
    }
    Ok(())
}
