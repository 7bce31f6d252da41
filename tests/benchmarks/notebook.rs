//! How `run`, `handout` and `compare` grow with the size of a notebook.
//!
//! `cargo bench --bench notebook`

mod command;

use command::seconds;
use serde_json::{Value, json};

const SIZES: [usize; 3] = [50, 500, 5000];
/// A larger notebook would take minutes to compile.
const LARGEST_RUN: usize = 500;

const CPP: &str = r#"%%cpp
#include <cstdio>
// A shape knows its own area.
struct Shape { virtual double area() const = 0; virtual ~Shape() = default; };
template <typename T> class Circle final : public Shape {
    T radius = NUMBER;
public:
    double area() const override { return 3.14 * radius * radius; }
};
int main() { Circle<double> circle; std::printf("area: %f\n", circle.area()); }"#;

const RUST: &str = r#"trait ShapeNUMBER { fn area(&self) -> f64; }
/// A circle knows its own area.
struct CircleNUMBER { radius: f64 }
impl ShapeNUMBER for CircleNUMBER {
    fn area(&self) -> f64 { 3.14 * self.radius * self.radius }
}
let shape: Box<dyn ShapeNUMBER> = Box::new(CircleNUMBER { radius: 2.0 });
Claim::language("S.NUMBER", "A circle has an area").that(shape.area() > 0.0, shape.area())"#;

const PROSE: &str = "## Part NUMBER\n\nA call through `&dyn Shape` takes $t = a + b/n$, *here*.";

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let write =
        |cells| std::fs::write(folder.join("a.ipynb"), notebook(cells).to_string()).unwrap();
    write(3);
    seconds(folder, "run a.ipynb");
    println!("{:>6}  {:<28}  seconds", "cells", "command");
    for cells in SIZES {
        write(cells);
        let report = |line: &str| println!("{cells:>6}  {line:<28}  {:.3}", seconds(folder, line));
        report("handout a.ipynb");
        if cells <= LARGEST_RUN {
            report("handout a.ipynb --format pdf");
            report("run a.ipynb");
            report("compare out out");
        }
    }
}

/// Prose, C++ and Rust in turn, each cell new to the compiler's cache.
fn notebook(cells: usize) -> Value {
    let cell = |index: usize| {
        let number = format!("{}{cells}{index}", std::process::id());
        let source = [PROSE, CPP, RUST][index % 3].replace("NUMBER", &number);
        let outputs = json!([{"output_type": "stream", "name": "stdout", "text": "area: 12.56\n"}]);
        match index % 3 {
            0 => json!({"cell_type": "markdown", "source": source}),
            _ => json!({"cell_type": "code", "source": source, "outputs": outputs}),
        }
    };
    json!({"nbformat": 4, "nbformat_minor": 5, "cells": Vec::from_iter((0..cells).map(cell))})
}
