//! Checks against objdump and against the compilers themselves, which share none of our code.

use super::{CPP_SETTINGS, assembly, compiled_by, fixture, hierarchies, source, stdout_of};
use dispatch_lab::inspect::code::{Syntax, disassemble};
use dispatch_lab::toolchain::{Source, Workspace};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;

/// How the name ends of a part that g++ has moved out of line.
const COLD: &str = " [clone .cold]";

/// An instruction as objdump has it.
#[derive(Debug)]
struct Dumped {
    size: usize,
    text: String,
    relocation: Option<String>,
}

/// Each function of `source`, compiled as the user would, with no debug information.
fn objdump(source: &Source, syntax: &str) -> BTreeMap<String, Vec<Dumped>> {
    let object = Workspace::new().unwrap().compile(source).unwrap();
    let dump = stdout_of(
        Command::new("objdump")
            .args(["-drCw", "-M", syntax])
            .arg(&object.path),
    );
    let parse = |line: &str| {
        let fields: Vec<&str> = line.split('\t').collect();
        Some(Dumped {
            size: fields.get(1)?.split_whitespace().count(),
            text: fields
                .get(2)?
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            relocation: fields
                .get(4)
                .map(|name| name.trim_end_matches("-0x4").to_owned()),
        })
    };
    let functions = dump.split("\n\n").filter_map(|block| {
        let (heading, code) = block.split_once(">:\n")?;
        Some((
            heading.split_once(" <")?.1.to_owned(),
            code.lines().filter_map(parse).collect(),
        ))
    });
    let mut functions: BTreeMap<String, Vec<Dumped>> = functions.collect();
    let parts: Vec<_> = functions
        .extract_if(.., |name, _| name.ends_with(COLD))
        .collect();
    for (name, part) in parts {
        let whole = functions.get_mut(name.trim_end_matches(COLD)).unwrap();
        whole.extend(part);
    }
    functions
}

fn is_padding(text: &str) -> bool {
    text.contains("nop") || text.starts_with("xchg")
}

/// The registers in `text`, in order. The two tools write numbers and sizes differently.
fn registers(text: &str) -> Vec<&str> {
    let is_register = |word: &&str| {
        let kinds = ["ax", "bx", "cx", "dx", "si", "di", "sp", "bp"];
        word.len() == 3 && kinds.contains(&&word[1..])
            || word
                .strip_prefix('r')
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let words = text.split(|c: char| !c.is_alphanumeric());
    let mut registers: Vec<&str> = words.filter(is_register).collect();
    // We write `imul eax, eax, 3` in its short form.
    registers.dedup();
    registers
}

fn check_against_objdump(source: &Source, (syntax, syntax_name): (Syntax, &str)) {
    let workspace = Workspace::new().unwrap();
    let mut functions = objdump(source, syntax_name);
    functions.retain(|name, _| {
        !name.contains('<') && !name.contains("core::") && !name.contains("alloc::")
    });
    assert!(functions.len() >= 12, "{functions:?}");
    for (name, mut dumped) in functions {
        let ours = disassemble(&workspace, source, &name, syntax).unwrap();
        dumped.retain(|it| !is_padding(&it.text));
        let ours: Vec<_> = ours
            .instructions
            .iter()
            .filter(|it| it.mnemonic != "nop")
            .collect();
        assert_eq!(ours.len(), dumped.len(), "{name}");
        for (ours, theirs) in ours.iter().zip(&dumped) {
            assert_eq!(ours.size, theirs.size, "{name}: {ours:?} {theirs:?}");
            // A prefix, such as `notrack`, is a word of the mnemonic.
            let mut words = theirs.text.split(' ');
            let mnemonic =
                Vec::from_iter(words.by_ref().take(ours.mnemonic.split(' ').count())).join(" ");
            let operands = Vec::from_iter(words).join(" ");
            let stem = |mnemonic: &str| {
                mnemonic
                    .trim_end_matches(['b', 'w', 'l', 'q'])
                    .replace("abs", "")
            };
            assert_eq!(stem(&ours.mnemonic), stem(&mnemonic), "{name}");
            let operands = operands.split(['#', '<']).next().unwrap();
            assert_eq!(registers(&ours.operands), registers(operands), "{name}");
            if let Some(target) = theirs
                .relocation
                .as_ref()
                .filter(|it| it.contains("external"))
            {
                assert!(
                    ours.operands.contains(target),
                    "{name}: {ours:?} {theirs:?}"
                );
            }
        }
    }
}

#[test]
fn cpp_instructions_are_those_of_objdump() {
    let syntaxes = [(Syntax::Intel, "intel"), (Syntax::Att, "att")];
    for (compiler, level) in CPP_SETTINGS {
        for syntax in syntaxes {
            check_against_objdump(&compiled_by(compiler, fixture("calls.cpp", level)), syntax);
        }
    }
}

#[test]
fn rust_instructions_are_those_of_objdump() {
    for level in ["-O0", "-O3"] {
        check_against_objdump(&fixture("calls.rs", level), (Syntax::Intel, "intel"));
    }
}

/// A pointer to a virtual method holds its slot's offset, plus one.
#[test]
fn slots_are_those_of_pointers_to_members() {
    let seeds = std::env::var("HIERARCHIES").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let hierarchy = hierarchies::generate(seed);
        let (mut text, mut main) = (
            format!("#include <stdio.h>\n{}", hierarchy.text),
            String::new(),
        );
        let methods = (hierarchy.classes.iter()).flat_map(|class| {
            class
                .declared
                .iter()
                .map(move |method| (&class.name, *method))
        });
        for (number, (class, method)) in methods.enumerate() {
            let (name, signature) = method.split_at(1);
            let qualifier = if signature.ends_with("const") {
                "const"
            } else {
                ""
            };
            let argument = signature
                .split(['(', ')'])
                .nth(1)
                .filter(|it| !it.is_empty());
            let argument = argument.map(|kind| format!("{kind}()")).unwrap_or_default();
            writeln!(
                text,
                "void call{number}({qualifier} {class}& object) {{ object.{name}({argument}); }}"
            )
            .unwrap();
            writeln!(
                main,
                "{{ void ({class}::*method){signature} = &{class}::{name};"
            )
            .unwrap();
            writeln!(
                main,
                "long word; __builtin_memcpy(&word, &method, 8); printf(\"%ld \", word - 1); }}"
            )
            .unwrap();
        }
        let (compiler, level) = CPP_SETTINGS[usize::from(seed / 4 + seed) % CPP_SETTINGS.len()];
        let text = format!("{text}int main() {{ {main} }}");
        let source = compiled_by(compiler, source("random.cpp", &text, level));
        let program = Workspace::new().unwrap().build(&source).unwrap();
        let printed = stdout_of(&mut Command::new(&program.path));
        for (number, offset) in printed.split_whitespace().enumerate() {
            let call = assembly(&source, &format!("call{number}"));
            assert_eq!(
                call.slot_offsets(),
                [offset.parse::<i64>().unwrap()],
                "seed {seed}: {call:#?}"
            );
        }
    }
}
