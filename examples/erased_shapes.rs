//! Erasure by hand, with no notebook and no feature of the crate.
//!
//! `cargo run --no-default-features --example erased_shapes`

use dispatch_lab::mechanisms::erasure::{ByFunctions, ByTable, ByVirtual, Function};
use dispatch_lab::mechanisms::shapes::{Area, TCircle, TSquare};

const CIRCLE: TCircle = TCircle {
    x: 20,
    y: 20,
    radius: 10,
};
const SQUARE: TSquare = TSquare {
    x: 50,
    y: 50,
    height: 10,
};

fn main() {
    report(
        "virtual methods",
        &[ByVirtual::new(CIRCLE), ByVirtual::new(SQUARE)],
    );
    report(
        "function pointers",
        &[ByFunctions::new(CIRCLE), ByFunctions::new(SQUARE)],
    );
    report(
        "a hand-made table",
        &[ByTable::new(CIRCLE), ByTable::new(SQUARE)],
    );

    report_capture(CIRCLE);
    report_capture([CIRCLE; 2]);
}

fn report<Erased: Area>(method: &str, shapes: &[Erased]) {
    let total: f64 = shapes.iter().map(Area::area).sum();
    println!(
        "{method:17}  {} bytes a handle, total area {total:.2}",
        size_of::<Erased>()
    );
}

fn report_capture<T: Copy + 'static>(capture: T) {
    let function = Function::new(move |()| capture);
    let place = if function.is_inline() {
        "in the buffer"
    } else {
        "on the heap"
    };
    println!("a closure of {} bytes is kept {place}", size_of::<T>());
}
