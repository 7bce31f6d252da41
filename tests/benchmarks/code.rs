//! How long `%asm` and `%trace` take, from the source to the finished HTML.

use dispatch_lab::Result;
use dispatch_lab::inspect::code::{Stepping, Syntax, disassemble, trace};
use dispatch_lab::render::render;
use dispatch_lab::toolchain::{Cache, Source, Workspace};
use std::time::Instant;

const REPEATS: usize = 7;
const HEADERS: &str =
    "#include <any>\n#include <functional>\n#include <iostream>\n#include <memory>
#include <string>\n#include <variant>\n#include <vector>\n";

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let workspace = Workspace::new()?.with_cache(Cache::at(folder.path())?);
    let files = [
        ("3 classes", Source::new("few.cpp", classes(3))?),
        (
            "3 classes, 7 headers",
            Source::new("headers.cpp", HEADERS.to_owned() + &classes(3))?,
        ),
        ("1,000 classes", Source::new("many.cpp", classes(1000))?),
        ("3 Rust types", Source::new("few.rs", types(3))?),
        ("1,000 Rust types", Source::new("many.rs", types(1000))?),
    ];
    println!(
        "{:22} {:14} {:>9} {:>10}",
        "file", "magic", "first ms", "cached ms"
    );
    for (label, source) in &files {
        for line in [
            "%asm one",
            "%asm inlined",
            "%asm all",
            "%trace one",
            "%trace all",
        ] {
            let answer = || -> Result<f64> {
                let start = Instant::now();
                match line.split_once(' ').unwrap_or_default() {
                    ("%asm", function) => {
                        render(disassemble(&workspace, source, function, Syntax::Intel)?)?
                    }
                    (_, function) => {
                        render(trace(&workspace, source, function, &Stepping::default())?)?
                    }
                };
                Ok(start.elapsed().as_secs_f64() * 1e3)
            };
            let first = answer()?;
            workspace.finish_warm_up();
            let mut later = (0..REPEATS).map(|_| answer()).collect::<Result<Vec<_>>>()?;
            later.sort_by(f64::total_cmp);
            println!(
                "{label:22} {line:14} {first:9.0} {:10.1}",
                later[REPEATS / 2]
            );
        }
    }
    Ok(())
}

/// `one` makes one virtual call, `all` one for each class, and `inlined` has no code of its own.
fn classes(count: usize) -> String {
    let each = |line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    format!(
        "struct Base {{ virtual int get() = 0; }};\n{}Base* objects[] = {{ {} }};
        [[gnu::noinline]] int one(Base* object) {{ return object->get(); }}
        [[gnu::noinline]] int all(Base** objects) {{ int sum = 0; {} return sum; }}
        static int inlined(Base* object) {{ return object->get() + 1; }}
        int main() {{ return one(objects[0]) + all(objects) + inlined(objects[1]); }}",
        each(|n| format!(
            "struct Class{n} : Base {{ int get() override {{ return {n}; }} }} object{n};\n"
        )),
        each(|n| format!("&object{n}, ")),
        each(|n| format!("sum += objects[{n}]->get();\n")),
    )
}

/// The same in Rust.
fn types(count: usize) -> String {
    let each = |line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    format!(
        "trait Base {{ fn get(&self) -> u32; }}\n{}
        #[inline(never)] fn one(object: &dyn Base) -> u32 {{ object.get() }}
        #[inline(never)] fn all(objects: &[&dyn Base; {count}]) -> u32 {{ let mut sum = 0; {} sum }}
        fn inlined(object: &dyn Base) -> u32 {{ object.get() + 1 }}
        fn main() {{
            let objects: [&dyn Base; {count}] = std::hint::black_box([{}]);
            std::hint::black_box(one(objects[0]) + all(&objects) + inlined(objects[1]));
        }}",
        each(|n| format!(
            "struct Type{n}; impl Base for Type{n} {{ fn get(&self) -> u32 {{ {n} }} }}\n"
        )),
        each(|n| format!("sum += objects[{n}].get();\n")),
        each(|n| format!("&Type{n}, ")),
    )
}
