//! Code for other machines: AArch64 is listed with the same marks, and the rest are refused.

use super::judging::{INDIRECT_CALLS, workspace_with};
use super::marks::{check_cpp_calls, check_rust_calls};
use super::{assembly, check_mentions, compiled_by, fixture, source, stdout_of, try_assembly};
use dispatch_lab::inspect::code::{
    Assembly, Comparison, Mark, Processor, Stepping, Syntax, disassemble, trace,
};
use dispatch_lab::inspect::structure::vtables;
use dispatch_lab::toolchain::{Source, Workspace};
use std::process::Command;

const GCC: &str = "aarch64-linux-gnu-g++";
/// For this processor g++ makes no jump table of a few cases unless it is told to.
const SETTINGS: [(&str, &str); 4] = [
    (GCC, "-O0 --param=case-values-threshold=4"),
    (
        GCC,
        "-O2 -mbranch-protection=standard --param=case-values-threshold=4",
    ),
    ("clang++", "-O0 --target=aarch64-linux-gnu"),
    ("clang++", "-O2 --target=aarch64-linux-gnu"),
];
const RUST_TARGET: &str = "--target=aarch64-unknown-linux-gnu";

#[test]
fn aarch64_calls_have_the_same_marks() {
    for (compiler, flags) in SETTINGS {
        check_cpp_calls(&compiled_by(compiler, fixture("calls.cpp", flags)));
    }
    for level in ["-O0", "-O3"] {
        let small_tables = "-Cllvm-args=-aarch64-min-jump-table-entries=4";
        check_rust_calls(&fixture(
            "calls.rs",
            &format!("{level} {RUST_TARGET} {small_tables}"),
        ));
    }
    let guarded = assembly(&compiled_by(GCC, fixture("calls.cpp", "")), "guarded");
    assert_eq!(guarded.calls()[0].guesses, ["Counter::step()"]);
}

#[test]
fn aarch64_jumps_are_told_from_calls_linked_or_not() {
    for (compiler, flags) in SETTINGS
        .into_iter()
        .chain([(GCC, "-flto -fno-plt"), (GCC, "-flto")])
    {
        let source = compiled_by(compiler, fixture("dispatch.cpp", flags));
        let workspace = workspace_with(&source);
        for (name, expected) in INDIRECT_CALLS {
            let listed = disassemble(&workspace, &source, name, Syntax::Intel).unwrap();
            assert_eq!(listed.indirect_calls(), expected, "{listed:#?}");
            assert!(
                name != "library" || listed.callees() == ["strlen"; 2],
                "{listed:#?}"
            );
        }
    }
}

#[test]
fn aarch64_addresses_have_names() {
    let text = "extern \"C\" int puts(const char*); static int own[9]; extern int other;
                double f(int i, double x) { puts(\"hello\"); return own[i]++ + other + x * 0.1; }
                int other; int main(int count, char**) { return f(count, count); }";
    let listed = |compiler, flags| {
        assembly(
            &compiled_by(compiler, source("names.cpp", text, flags)),
            "f",
        )
    };
    let object = listed("clang++", "--target=aarch64-linux-gnu -fPIC");
    for operand in [":lo12:own", ":got:other", ":got_lo12:other]", "bl puts"] {
        check_mentions(&object.listing().join("\n"), operand);
    }
    let constants =
        |it: &Assembly| Vec::from_iter(it.instructions.iter().filter_map(|it| it.constant.clone()));
    assert!(
        constants(&object).contains(&"0.1".to_owned()),
        "{object:#?}"
    );
    let linked = listed(GCC, "-flto -fno-inline");
    assert_eq!(
        (linked.callees(), &constants(&linked)[0][..]),
        (vec!["puts"], "\"hello\"")
    );
    let pages = linked
        .instructions
        .iter()
        .filter(|it| it.mnemonic == "adrp");
    assert!(pages.clone().count() > 1 && pages.clone().all(|it| !it.operands.contains('#')));
}

/// An instruction's mnemonic, registers and numbers. The two tools choose different bases and signs.
fn essence(mnemonic: &str, operands: &str, has_address: bool) -> Vec<String> {
    let words = operands.split(|c: char| !c.is_alphanumeric() && !"#-".contains(c));
    let essential = |word: &str| {
        let Some(digits) = word.strip_prefix('#') else {
            let is_numbered =
                word.starts_with(['x', 'w', 'q', 'v']) && word[1..].parse::<u8>().is_ok();
            return (is_numbered || ["sp", "xzr", "wzr"].contains(&word)).then(|| word.to_owned());
        };
        let number = match digits.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok()?,
            None => digits.parse().ok()?,
        };
        (!has_address && number != 0).then(|| (number as u32).to_string())
    };
    let mnemonic = mnemonic.replace(".cs", ".hs").replace(".cc", ".lo");
    [mnemonic]
        .into_iter()
        .chain(words.filter_map(essential))
        .collect()
}

fn check_against_objdump(source: &Source) {
    let workspace = workspace_with(source);
    let object = workspace.compile(source).unwrap();
    let dump = stdout_of(
        Command::new("aarch64-linux-gnu-objdump")
            .arg("-drCw")
            .arg(&object.path),
    );
    let functions = dump.split("\n\n").filter_map(|block| {
        let (heading, code) = block.split_once(">:\n")?;
        Some((heading.split_once(" <")?.1, code))
    });
    let is_own =
        |name: &str| !name.contains('<') && !name.contains("core::") && !name.contains("alloc::");
    let functions: Vec<_> = functions.filter(|(name, _)| is_own(name)).collect();
    assert!(functions.len() >= 12, "{dump}");
    for (name, code) in functions {
        let ours = disassemble(&workspace, source, name, Syntax::Intel).unwrap();
        let ours = Vec::from_iter(ours.instructions.iter().filter(|it| it.mnemonic != "nop"));
        let theirs = code
            .lines()
            .map(|line| Vec::from_iter(line.split('\t').skip(2)));
        let theirs = Vec::from_iter(theirs.filter(|it| it.first().is_some_and(|it| *it != "nop")));
        assert_eq!(ours.len(), theirs.len(), "{name}");
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let operands = theirs
                .get(1)
                .and_then(|it| it.split(['<', '/']).next())
                .unwrap_or_default();
            let has_address = theirs.iter().any(|it| it.contains("R_AARCH64"));
            assert_eq!(
                essence(&ours.mnemonic, &ours.operands, has_address),
                essence(theirs[0], operands, has_address),
                "{name}: {ours:?} {theirs:?}"
            );
            let symbol = theirs
                .last()
                .filter(|it| has_address && it.contains("external"));
            assert!(
                symbol.is_none_or(|it| ours.operands.contains(it)),
                "{ours:?} {theirs:?}"
            );
        }
    }
}

#[test]
fn aarch64_instructions_are_those_of_objdump() {
    for (compiler, flags) in SETTINGS {
        check_against_objdump(&compiled_by(compiler, fixture("calls.cpp", flags)));
    }
    for level in ["-O0", "-O3"] {
        check_against_objdump(&fixture("calls.rs", &format!("{level} {RUST_TARGET}")));
    }
}

#[test]
fn two_processors_line_up_by_their_marks() {
    let [left, right] =
        ["g++", GCC].map(|it| assembly(&compiled_by(it, fixture("calls.cpp", "")), "not_tail"));
    assert_eq!(right.subject.processor, Processor::Aarch64);
    let both = Comparison::new(left, right);
    let rows = both.rows.iter().map(|row| both.instructions(*row));
    let loads = rows.filter(|row| {
        row.iter()
            .all(|it| it.is_some_and(|it| it.marks == [Mark::TablePointer]))
    });
    assert_eq!(loads.count(), 1);
}

#[test]
fn aarch64_tables_are_read_but_its_code_is_not_stepped() {
    let workspace = Workspace::new().unwrap();
    let program = compiled_by(GCC, fixture("program.cpp", ""));
    let tables = vtables(&workspace, &program, &["C"]).unwrap();
    assert_eq!(tables[0].table_for("B").method("bm1").adjustment(), -16);
    for (program, function) in [
        (program, "inlined"),
        (fixture("program.rs", RUST_TARGET), "total"),
    ] {
        assert!(assembly(&program, function).virtual_calls() > 0);
        let refusal = trace(&workspace, &program, function, &Stepping::default()).unwrap_err();
        check_mentions(
            &refusal.to_string(),
            "so it cannot be stepped on this machine",
        );
    }
}

#[test]
fn any_other_machine_is_refused_by_name() {
    let others = [
        ("g++", "-m32", "32-bit x86"),
        ("g++", "-mx32", "X32"),
        ("clang++", "--target=riscv64-linux-gnu", "Riscv64"),
        ("clang++", "--target=armv7-linux-gnueabihf", "32-bit ARM"),
        (
            "clang++",
            "--target=aarch64_be-linux-gnu",
            "big-endian AArch64",
        ),
        ("clang++", "--target=arm64-apple-macos", "Apple"),
        ("clang++", "--target=x86_64-windows-msvc", "Windows"),
        ("clang++", "--target=wasm32", "WebAssembly"),
    ];
    for (compiler, flags, name) in others {
        let source = compiled_by(compiler, fixture("calls.cpp", flags));
        check_mentions(&try_assembly(&source, "tail").unwrap_err(), name);
        let tables = vtables(&Workspace::new().unwrap(), &source, &["Counter"]);
        check_mentions(&tables.unwrap_err().to_string(), name);
    }
}
