//! How long `%layout` and `%vtable` take, from the source to the finished SVG.

use dispatch_lab::display::{Artifact, Show};
use dispatch_lab::inspect::structure::{layouts, vtables};
use dispatch_lab::render::render;
use dispatch_lab::toolchain::{Cache, Source, Workspace};
use std::time::Instant;

const REPEATS: usize = 11;

fn main() -> dispatch_lab::Result<()> {
    let folder = tempfile::tempdir()?;
    let workspace = Workspace::new()?.with_cache(Cache::at(folder.path())?);
    let headers = [
        "any",
        "functional",
        "iostream",
        "memory",
        "string",
        "variant",
        "vector",
    ];
    let headers = headers.map(|name| format!("#include <{name}>\n")).concat();
    let files = [
        ("3 classes", "small.cpp", cpp(3), "Shape2"),
        (
            "3 classes, 7 headers",
            "headers.cpp",
            headers + &cpp(3),
            "Shape2",
        ),
        ("1,000 classes", "large.cpp", cpp(1000), "Shape999"),
        ("3 Rust types", "small.rs", rust(3), "Shape2 as Shape"),
        (
            "1,000 Rust types",
            "large.rs",
            rust(1000),
            "Shape999 as Shape",
        ),
    ];
    println!(
        "{:22} {:8} {:>9} {:>10}",
        "file", "magic", "first ms", "cached ms"
    );
    for (label, name, text, subject) in files {
        let source = Source::new(name, text)?;
        let concrete = subject.trim_end_matches(" as Shape");
        let layout = || Ok(layouts(&workspace, &source, &[concrete])?.artifact());
        let vtable = || Ok(vtables(&workspace, &source, &[subject])?.artifact());
        for (magic, inspect) in [("%layout", &layout as &dyn Fn() -> _), ("%vtable", &vtable)] {
            let first = milliseconds(inspect)?;
            workspace.finish_warm_up();
            let cached = (0..REPEATS).map(|_| milliseconds(inspect));
            let mut cached = cached.collect::<Result<Vec<f64>, _>>()?;
            cached.sort_by(f64::total_cmp);
            println!(
                "{label:22} {magic:8} {first:9.0} {:10.1}",
                cached[REPEATS / 2]
            );
        }
    }
    Ok(())
}

fn milliseconds(inspect: &dyn Fn() -> dispatch_lab::Result<Artifact>) -> dispatch_lab::Result<f64> {
    let start = Instant::now();
    render(inspect()?)?;
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

/// A tree of classes, every one of which `main` constructs.
fn cpp(count: usize) -> String {
    let mut text =
        String::from("struct Shape0 { virtual ~Shape0() {} virtual int area() { return 0; } };\n");
    let mut main = String::new();
    for index in 1..count {
        text += &format!(
            "struct Shape{index} : Shape{} {{ int field{index}; int area() override {{ return {index}; }} \
             virtual void own{index}() {{}} }};\n",
            index / 2
        );
        main += &format!("delete new Shape{index};\n");
    }
    format!("{text}int main() {{ {main} }}")
}

/// Types of one trait, every one of which is used through `dyn`.
fn rust(count: usize) -> String {
    let types = (0..count).map(|index| {
        format!(
            "pub struct Shape{index}(u32);
             impl Shape for Shape{index} {{ fn area(&self) -> u32 {{ self.0 + {index} }} }}
             pub fn make{index}() -> &'static dyn Shape {{ &Shape{index}(1) }}\n"
        )
    });
    types
        .chain(["pub trait Shape { fn area(&self) -> u32; }".into()])
        .collect()
}
