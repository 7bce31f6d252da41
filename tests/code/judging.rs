//! A listing, a trace and a timing agree on what is dispatch, whatever the flags.

use super::{assembly, compiled_by, fixture, source, stdout_of};
use dispatch_lab::inspect::binary::Binary;
use dispatch_lab::inspect::code::{Mark, Stepping, Syntax, disassemble, trace};
use dispatch_lab::inspect::dispatch::{Function, Image, Route, Transfer};
use dispatch_lab::measure::{CPP_HEADER, CPP_HEADER_NAME, Suite};
use dispatch_lab::toolchain::{Source, Workspace};
use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

/// The functions of `dispatch.cpp`, and the indirect calls that its source shows each to make.
pub const INDIRECT_CALLS: [(&str, usize); 11] = [
    ("virtual_call", 1),
    ("virtual_tail", 1),
    ("pointer", 1),
    ("member_pointer", 1),
    ("cases_then_tail", 1),
    ("direct", 0),
    ("library", 0),
    ("cases", 0),
    ("label_table", 0),
    ("label_distances", 0),
    ("threaded", 0),
];
const CFI: &str = "-flto -fvisibility=hidden -fsanitize=cfi";
const RELATIVE_TABLES: &str = "-fexperimental-relative-c++-abi-vtables -fno-rtti";

pub fn workspace_with(source: &Source) -> Workspace {
    let mut workspace = Workspace::new().unwrap();
    workspace.insert(Source::new(CPP_HEADER_NAME, CPP_HEADER).unwrap());
    workspace.insert(source.clone());
    workspace
}

fn check_agreement(compiler: &str, flags: &str) {
    let source = compiled_by(compiler, fixture("dispatch.cpp", flags));
    let workspace = workspace_with(&source);
    let suite = Suite::new([source.name()]).budget(Duration::ZERO);
    let report = suite.run(&workspace, &mut drop).expect(flags);
    let mut wrong = Vec::new();
    for (name, expected) in INDIRECT_CALLS {
        let listed = disassemble(&workspace, &source, name, Syntax::Intel).expect(flags);
        let stepped = trace(&workspace, &source, name, &Stepping::default()).expect(flags);
        assert!(stepped.is_complete(), "{flags}: {stepped:#?}");
        // A compiler may copy the one call of a member pointer into both of its paths.
        let sites = listed.indirect_calls().min(if name == "member_pointer" {
            1
        } else {
            usize::MAX
        });
        let counts = [
            sites,
            stepped.indirect_calls(),
            report.evidence(name).indirect_calls as usize,
        ];
        let slot = if flags == RELATIVE_TABLES { 4 } else { 8 };
        let has_mark = |mark| {
            listed
                .instructions
                .iter()
                .any(|it| it.marks.contains(&mark))
        };
        let is_marked = match name {
            "virtual_call" | "virtual_tail" | "cases_then_tail" => {
                listed.slot_offsets() == [slot]
                    && stepped
                        .callees()
                        .last()
                        .is_some_and(|it| it.contains("::draw"))
            }
            "member_pointer" => has_mark(Mark::MemberTest) && has_mark(Mark::MemberSlot),
            "direct" => listed.callees() == ["twice(long)"],
            "library" => listed.callees() == ["strlen"; 2] && stepped.callees() == ["strlen"; 2],
            _ => true,
        };
        let agree_on_cases = (listed.jump_tables() > 0) == (stepped.own_counts().jump_tables > 0);
        let is_checked = flags.contains(CFI) && expected > 0;
        if counts != [expected; 3]
            || !is_marked
            || !agree_on_cases
            || has_mark(Mark::CfiCheck) != is_checked
        {
            let marked = listed
                .instructions
                .iter()
                .map(|it| format!("{} {:?}\n", it.text(), it.marks));
            let (marked, steps) = (marked.collect::<String>(), stepped.listing().join("\n"));
            wrong.push(format!(
                "{name}, {compiler} {flags}: {counts:?}\n{marked}{steps}"
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

macro_rules! grid {
    ($($test:ident: $compiler:literal, $flags:expr;)*) => {
        $(#[test] fn $test() { check_agreement($compiler, $flags) })*
    };
}

grid! {
    gcc_pie: "g++", "-fPIE -pie";
    gcc_unoptimised: "g++", "-O0 -fno-plt";
    gcc_fixed_addresses: "g++", "-fno-pie -no-pie -fcf-protection";
    gcc_thunks: "g++", "-mindirect-branch=thunk -mfunction-return=thunk -fcf-protection=none -fjump-tables";
    gcc_inline_thunks: "g++", "-mindirect-branch=thunk-inline -fno-plt -fcf-protection=none";
    gcc_large_model: "g++", "-mcmodel=large -fPIE -pie";
    gcc_large_fixed_model: "g++", "-mcmodel=large -fno-pie -no-pie";
    gcc_link_time: "g++", "-flto -fno-plt";
    clang_protected: "clang++", "-fPIE -pie -fcf-protection -fno-plt";
    clang_fixed_unoptimised: "clang++", "-O0 -fno-pie -no-pie";
    clang_retpolines: "clang++", "-mretpoline";
    clang_large_model: "clang++", "-mcmodel=large -fPIC";
    clang_relative_tables: "clang++", RELATIVE_TABLES;
    clang_integrity: "clang++", CFI;
    clang_thin_link_time: "clang++", "-flto=thin";
}

#[test]
fn a_file_with_no_main_is_listed_after_link_time_optimisation() {
    for compiler in ["g++", "clang++"] {
        let source = compiled_by(compiler, fixture("calls.cpp", "-flto"));
        assert_eq!(assembly(&source, "each").slot_offsets(), [8]);
        assert_eq!(assembly(&source, "direct").callees(), ["external(int)"]);
        assert_eq!(assembly(&source, "field_of_member").virtual_calls(), 0);
    }
}

#[test]
fn the_steps_of_a_thunk_are_its_own() {
    let source = fixture(
        "program.cpp",
        "-mindirect-branch=thunk -fcf-protection=none",
    );
    let call = trace(
        &Workspace::new().unwrap(),
        &source,
        "through_second_base",
        &Stepping::default(),
    )
    .unwrap();
    let in_thunk = call
        .steps
        .iter()
        .filter(|it| it.function.starts_with("__x86_indirect_thunk"));
    assert_eq!(
        Vec::from_iter(in_thunk.map(|it| &it.meaning)),
        ["is part of the retpoline"; 3]
    );
}

#[test]
fn rust_is_judged_alike_whatever_the_flags() {
    let text = format!(
        "{}
        dispatch_lab::cases!(|bench| {{ bench.case(\"all\", all).run() }});",
        fixture("dispatch.rs", "").text
    );
    for flags in [
        "-O0",
        "-O3",
        "-Ccode-model=large",
        "-Clto=fat -Crelocation-model=static",
    ] {
        let (plain, timed) = (
            fixture("dispatch.rs", flags),
            source("timed.rs", &text, flags),
        );
        let workspace = workspace_with(&timed);
        let listed = |name| {
            disassemble(&workspace, &plain, name, Syntax::Intel)
                .unwrap()
                .indirect_calls()
        };
        assert_eq!(
            ["cases_then_tail", "repeated", "pointer"].map(listed),
            [1, 0, 1],
            "{flags}"
        );
        let stepped = trace(&workspace, &plain, "all", &Stepping::default()).unwrap();
        assert_eq!(stepped.indirect_calls(), 2, "{flags}");
        let report = Suite::new(["timed.rs"])
            .budget(Duration::ZERO)
            .run(&workspace, &mut drop);
        assert_eq!(
            report.expect(flags).evidence("all").indirect_calls,
            2,
            "{flags}"
        );
    }
}

/// No listing can tell these two jumps apart, so the trace goes by where each one lands.
#[test]
fn a_run_settles_what_the_code_leaves_open() {
    let text = "long last(long x) { return x; }
        long both(void* volatile* program, long (*volatile* next)(long), long x) {
            program[0] = &&one, program[1] = &&other;
            goto *program[x];
            one: return x;
            other: return (*next)(x);
        }
        void* volatile program[2];
        long (*volatile next)(long) = last;";
    let (source, workspace) = (source("both.cpp", text, ""), Workspace::new().unwrap());
    let call = trace(
        &workspace,
        &source,
        "both(program, &next, 1)",
        &Stepping::default(),
    );
    let counts = call.unwrap().counts();
    assert_eq!((counts.jump_tables, counts.indirect_calls), (1, 1));
}

/// The C++ library has no symbols for its own helpers, and thousands of computed branches.
#[test]
fn every_computed_branch_of_a_library_gets_a_verdict() {
    for prefix in ["", "aarch64-linux-gnu-"] {
        let tool = |name| Command::new(format!("{prefix}{name}"));
        let path = stdout_of(tool("g++").arg("-print-file-name=libstdc++.so.6"));
        let dump = stdout_of(tool("objdump").args(["-d", "--no-show-raw-insn", path.trim()]));
        let computed = |line: &str| {
            let (address, text) = line.trim().split_once(":\t")?;
            let mut words = text
                .split_whitespace()
                .skip_while(|it| ["notrack", "bnd"].contains(it));
            let is_call = match (words.next()?, words.next()?.starts_with('*')) {
                ("call", true) | ("blr", _) => true,
                ("jmp", true) | ("br", _) => false,
                _ => return None,
            };
            Some((u64::from_str_radix(address, 16).ok()?, is_call))
        };
        let theirs: BTreeSet<(u64, bool)> = dump.lines().filter_map(computed).collect();

        let library = Binary::open(path.trim()).unwrap();
        let (mut image, mut ours) = (Image::new(&library), BTreeSet::new());
        for parts in library.functions() {
            let code = image.read(&parts);
            assert_eq!(code.unreadable, None);
            let function = Function::judge(code.instructions, &image);
            for (instruction, transfer) in function.code.iter().zip(&function.transfers) {
                if matches!(transfer, Transfer::Case)
                    || matches!(transfer.route(), Some(Route::Data | Route::Got(_)))
                {
                    ours.insert((instruction.address, matches!(transfer, Transfer::Call(_))));
                }
            }
        }
        let odd: Vec<_> = ours.symmetric_difference(&theirs).collect();
        assert!(theirs.len() > 1000 && odd.is_empty(), "{odd:x?}");
    }
}
