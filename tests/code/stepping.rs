//! Stepped calls.

use super::{CPP_SETTINGS, assembly, check_mentions, compiled_by, fixture, source};
use dispatch_lab::Error;
use dispatch_lab::inspect::code::{Ending, Stepping, Trace, trace};
use dispatch_lab::toolchain::{Source, Workspace};

fn try_trace(source: &Source, function: &str, limit: usize) -> Result<Trace, String> {
    let stepping = Stepping {
        limit,
        ..Stepping::default()
    };
    trace(&Workspace::new().unwrap(), source, function, &stepping)
        .map_err(|error| error.to_string())
}

#[track_caller]
fn stepped(source: &Source, function: &str) -> Trace {
    try_trace(source, function, Stepping::DEFAULT_LIMIT).unwrap()
}

#[test]
fn a_call_through_a_second_base_is_told_step_by_step() {
    let call = stepped(&fixture("program.cpp", ""), "through_second_base");
    let table = "vtable for C (its table for the base at +16)";
    assert_eq!(
        call.listing(),
        [
            format!("mov rax, [rdi]: reads word 2 of object 1: the table pointer, to {table}"),
            format!(
                "jmp qword ptr [rax]: reads slot 0 (+0) of {table}; jumps indirectly and lands in \
                 non-virtual thunk to C::bm1(), whose job is to move the pointer by -16"
            ),
            "mov eax, [rdi+12]: reads 4 bytes at +28 of object 1: 3".into(),
            "ret: returns".into(),
        ]
    );
    assert_eq!(call.objects, ["of type C, on the heap, passed in rdi"]);
    assert_eq!(
        (call.instructions(), call.loads(), call.indirect_branches()),
        (4, 4, 1)
    );
}

/// Code with no branches runs each instruction once, so the listings give the counts.
#[test]
fn counts_are_those_of_the_listings() {
    for (compiler, level) in CPP_SETTINGS {
        let source = compiled_by(compiler, fixture("program.cpp", level));
        let call = stepped(&source, "through_second_base");
        let functions = ["through_second_base"].into_iter().chain(call.callees());
        let listings: Vec<_> = functions.map(|name| assembly(&source, name)).collect();
        let instructions: usize = listings.iter().map(|it| it.instruction_count()).sum();
        let loads: usize = listings.iter().map(|it| it.loads()).sum();
        assert_eq!((call.instructions(), call.loads()), (instructions, loads));
        assert_eq!(
            (call.table_pointer_loads(), call.slot_offsets()),
            (1, vec![0])
        );
        assert!(level != "-O0" || call.adjustments() == [-16], "{call:#?}");
        assert_eq!(call, stepped(&source, "through_second_base"));
    }
}

#[test]
fn rust_tables_are_named() {
    for level in ["-O0", "-O3"] {
        let call = stepped(&fixture("program.rs", level), "total");
        assert_eq!(
            (call.table_pointer_loads(), call.slot_offsets()),
            (2, vec![32, 32])
        );
        assert_eq!(call.indirect_calls(), 2);
        let mut areas = call
            .callees()
            .into_iter()
            .filter(|name| name.ends_with("::area"));
        assert_eq!(areas.next_back(), Some("<Rectangle as Shape>::area"));
        let slot = call
            .listing()
            .into_iter()
            .find(|line| line.contains("slot 4 (+32)"));
        check_mentions(&slot.unwrap(), "Square");
    }
    let merged = stepped(&fixture("program.rs", ""), "corners")
        .listing()
        .concat();
    check_mentions(&merged, "which rustc merged with the equal method of");
}

#[test]
fn equal_methods_of_one_type_are_said_to_share_a_name() {
    let rust = "trait T { fn a(&self) -> u8; fn b(&self) -> u8; fn c(&self) -> u8; }
                impl T for u8 { fn a(&self) -> u8 { 1 } fn b(&self) -> u8 { 1 } fn c(&self) -> u8 { 2 } }
                fn second(t: &dyn T) -> u8 { t.b() }
                fn third(t: &dyn T) -> u8 { t.c() }";
    let rust = source("notebook.rs", rust, "");
    let told = |call| stepped(&rust, call).listing().concat();
    check_mentions(&told("second(&0u8)"), "equal methods in slots 3 and 4");
    assert!(!told("third(&0u8)").contains("equal methods"));
}

#[test]
fn an_inlined_function_is_stepped_with_a_note() {
    for compiler in ["g++", "clang++"] {
        let call = stepped(
            &compiled_by(compiler, fixture("program.cpp", "")),
            "inlined",
        );
        check_mentions(&call.notes[0], "inlined into `main`");
        assert_eq!(call.callees(), ["D::bm4()"]);
    }
}

#[test]
fn a_file_with_no_main_is_given_one() {
    let rust = "trait T { fn m(&self) -> u8; } impl T for u8 { fn m(&self) -> u8 { *self } }
                fn call(t: &dyn T, more: u8) -> u8 { t.m() + more }
                fn nothing() {}";
    let rust = source("notebook.rs", rust, "");
    assert_eq!(stepped(&rust, "call(&3u8, 4)").slot_offsets(), [24]);
    assert_eq!(stepped(&rust, "nothing").instructions(), 1);
    check_mentions(
        &try_trace(&rust, "call", 10).unwrap_err(),
        "Give the arguments",
    );
    check_mentions(
        &try_trace(&rust, "nothin", 10).unwrap_err(),
        "Did you mean `nothing`?",
    );
    let calls = fixture("calls.cpp", "").text;
    let cases = &calls[calls.find("int cases").unwrap()..];
    let text = format!("[[gnu::weak]] int external(int x) {{ return x; }}\n{cases}");
    for flags in ["-pie", "-no-pie -fno-pic"] {
        let counts = stepped(&source("cases.cpp", &text, flags), "cases(2)").counts();
        assert_eq!((counts.jump_tables, counts.indirect_calls), (1, 0));
    }
}

#[test]
fn libraries_and_threads_are_followed() {
    let program = fixture("program.cpp", "");
    let call = stepped(&program, "prints");
    assert_eq!(
        (call.callees(), call.output.as_str()),
        (vec!["printf"], "number 6\n")
    );
    assert!(call.is_complete() && call.instructions() > 100);
    assert_eq!(
        (
            call.own_counts().instructions,
            call.own_counts().indirect_calls
        ),
        (4, 0)
    );
    assert_eq!(stepped(&program, "in_thread").callees(), ["D::bm4()"]);
}

#[test]
fn a_call_that_does_not_return_says_why() {
    let program = fixture("program.cpp", "");
    let cut = try_trace(&program, "spins", 50).unwrap();
    assert_eq!((cut.instructions(), cut.ending), (50, Ending::Limit(50)));
    let crash = stepped(&program, "crashes").ending;
    assert!(
        matches!(&crash, Ending::Exited(how) if how.contains("SIGSEGV")),
        "{crash:?}"
    );
    assert_eq!(
        try_trace(&program, "throws", 200_000).unwrap().ending,
        Ending::Unwound
    );
    check_mentions(
        &try_trace(&program, "never_called", 10).unwrap_err(),
        "without calling `never_called(B*)`",
    );
    check_mentions(
        &try_trace(&program, "spins", 0).unwrap_err(),
        "from 1 to 1000000",
    );
}

#[test]
fn a_program_that_never_gets_there_can_be_interrupted() {
    let folder = tempfile::tempdir().unwrap();
    let workspace = Workspace::new().unwrap().in_folder(folder.path());
    let text = "#include <stdio.h>\n#include <unistd.h>\nvoid late() {}\n\
                int main() { fopen(\"started\", \"w\"); pause(); late(); }";
    let (cancel, started) = (workspace.cancel().clone(), folder.path().join("started"));
    std::thread::spawn(move || {
        while !started.exists() {
            std::thread::sleep(dispatch_lab::process::POLL_INTERVAL);
        }
        cancel.cancel();
    });
    let result = trace(
        &workspace,
        &source("waits.cpp", text, "-O0"),
        "late",
        &Stepping::default(),
    );
    assert!(matches!(result, Err(Error::Interrupted)), "{result:?}");
}
