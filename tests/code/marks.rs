//! Each kind of call gets its own marks, and nothing that only looks like one gets them.

use super::{CPP_SETTINGS, assembly, compiled_by, fixture};
use dispatch_lab::inspect::code::{Callee, Mark};
use dispatch_lab::toolchain::Source;

#[track_caller]
fn check_slots(source: &Source, slots: &[(&str, i64)]) {
    for &(name, offset) in slots {
        let function = assembly(source, name);
        assert_eq!(function.slot_offsets(), [offset], "{function:#?}");
        assert_eq!(
            (function.indirect_calls(), function.slot_loads()),
            (1, 1),
            "{function:#?}"
        );
    }
}

#[track_caller]
fn check_no_table(source: &Source, names: &[&str], indirect_calls: usize) {
    for name in names {
        let function = assembly(source, name);
        assert_eq!(function.indirect_calls(), indirect_calls, "{function:#?}");
        let marks =
            function.virtual_calls() + function.table_pointer_loads() + function.slot_loads();
        assert_eq!(marks, 0, "{function:#?}");
    }
}

#[test]
fn cpp_calls_are_told_apart() {
    for (compiler, level) in CPP_SETTINGS {
        check_cpp_calls(&compiled_by(compiler, fixture("calls.cpp", level)));
    }
}

pub fn check_cpp_calls(source: &Source) {
    let in_slot_one = [
        "tail",
        "not_tail",
        "virtual_base",
        "indexed",
        "each",
        "either",
        "member",
        "handmade",
    ];
    check_slots(source, &in_slot_one.map(|name| (name, 8)));
    check_slots(
        source,
        &[("large_result", 16), ("second_base", 0), ("destroy", 32)],
    );
    check_no_table(source, &["direct", "qualified", "cases"], 0);
    check_no_table(source, &["pointer", "global_pointer", "function_table"], 1);
    check_no_table(source, &["field", "field_of_element", "field_of_member"], 1);
    let member = assembly(source, "member_pointer");
    assert_eq!(
        (member.indirect_calls(), member.table_pointer_loads()),
        (1, 1),
        "{member:#?}"
    );
    assert!(
        member
            .instructions
            .iter()
            .any(|it| it.marks == [Mark::MemberTest])
    );
    // Unoptimised, a recent g++ compares its way to each case.
    let cases = assembly(source, "cases");
    assert!(cases.jump_tables() == 1 || source.flags[0] == "-O0" && cases.count_of("cmp") > 5);
    assert_eq!(assembly(source, "function_table").jump_tables(), 0);
    assert_eq!(assembly(source, "member").table_pointer_loads(), 1);
    assert_eq!(assembly(source, "qualified").callees(), ["Shape::draw()"]);
    assert_eq!(
        assembly(source, "tail").tail_calls(),
        usize::from(source.flags[0] == "-O2")
    );
    let mut through_base = assembly(source, "virtual_base").instructions.into_iter();
    assert!(through_base.any(|it| it.marks == [Mark::BaseOffset]));
}

#[test]
fn rust_calls_are_told_apart() {
    for level in ["-O0", "-O3"] {
        check_rust_calls(&fixture("calls.rs", level));
    }
}

pub fn check_rust_calls(source: &Source) {
    let in_first_slot = ["not_tail", "each", "counted", "upcast", "optional"];
    check_slots(source, &in_first_slot.map(|name| (name, 24)));
    check_slots(
        source,
        &[("tail", 32), ("large_result", 48), ("closure", 40)],
    );
    check_no_table(source, &["direct", "repeated", "cases"], 0);
    check_no_table(source, &["pointer", "hidden", "field"], 1);
    assert_eq!(assembly(source, "cases").jump_tables(), 1);
    assert_eq!(assembly(source, "tail").table_pointer_loads(), 0);
    assert_eq!(assembly(source, "each").table_pointer_loads(), 1);
}

#[test]
fn a_got_entry_kept_in_a_register_is_a_direct_call() {
    let function = assembly(&fixture("calls.rs", ""), "repeated");
    let call = function
        .instructions
        .iter()
        .find(|it| it.mnemonic == "call")
        .unwrap();
    assert!(!call.operands.contains("external"), "{call:?}");
    assert_eq!(
        function.calls()[0].callee,
        Callee::ThroughGot("external".into())
    );
}

#[test]
fn a_guess_at_the_callee_is_a_guard() {
    let guarded = assembly(&fixture("calls.cpp", ""), "guarded");
    assert_eq!(guarded.calls()[0].guesses, ["Counter::step()"]);
    assert!(guarded.inlines("Counter::step"));
    let branch = guarded.instructions.iter().find_map(|it| it.jumps_to);
    assert!(guarded.instructions[branch.unwrap()].label.is_some());
    assert_eq!(guarded.count_of("nop"), 0);
    let plain = assembly(
        &fixture("calls.cpp", "-fno-devirtualize-speculatively"),
        "guarded",
    );
    assert_eq!((plain.virtual_calls(), plain.guarded_calls()), (1, 0));
}
