//! One function's assembly, and two side by side.

use super::sheet::{Cell, Look, Sheet};
use super::{counted, provenance};
use crate::inspect::code::{Assembly, Call, Callee, Comparison, Instruction, Mark};
use std::collections::{BTreeSet, HashMap};

/// The colours of rows that are on one side only, and of those that differ.
const LEFT_TINT: usize = 3;
const RIGHT_TINT: usize = 2;
const CHANGED_TINT: usize = 1;

pub fn single(function: &Assembly) -> Sheet {
    let mut sheet = Sheet::default();
    sheet.heading(&function.subject.function, provenance(&function.subject));
    function.notes.iter().for_each(|note| sheet.paragraph(note));
    let numbers = line_numbers(function);
    // Only the lines that have instructions get a colour, so that neighbours differ.
    let used: BTreeSet<usize> = function
        .instructions
        .iter()
        .filter_map(|it| it.line)
        .collect();
    let tints: HashMap<usize, usize> = used.into_iter().zip(0..).collect();
    let tint_of = |line: Option<usize>| tints.get(&line?).copied();
    let texts = function.source.iter().map(|line| line.text.as_str());
    let indent = |text: &str| text.find(|c| c != ' ' && c != '\t');
    let margin = texts.clone().filter_map(indent).min().unwrap_or(0);
    let lines = texts
        .zip(&numbers)
        .enumerate()
        .map(|(line, (text, number))| {
            let (text, tint) = (text.get(margin..).unwrap_or_default(), tint_of(Some(line)));
            vec![
                Cell::new(number, Look::Faint, tint),
                Cell::new(text, Look::Plain, tint),
            ]
        });
    sheet.listing(lines.collect());
    let row = |instruction: &Instruction| {
        let number = instruction.line.and_then(|line| numbers.get(line).cloned());
        let tint = tint_of(instruction.line);
        let mut row = vec![Cell::new(number.unwrap_or_default(), Look::Faint, tint)];
        row.extend(code(instruction, tint));
        row.push(remarks(instruction, None));
        row
    };
    sheet.listing(function.instructions.iter().map(row).collect());
    sheet.paragraph(summary(function));
    sheet
}

pub fn side_by_side(both: &Comparison) -> Sheet {
    let mut sheet = Sheet::default();
    let sides = [("Left", &both.left), ("Right", &both.right)];
    for (side, function) in sides {
        sheet.heading(
            format!("{side}: {}", function.subject.function),
            provenance(&function.subject),
        );
        function.notes.iter().for_each(|note| sheet.paragraph(note));
    }
    let mut rows = Vec::new();
    for row in &both.rows {
        let [left, right] = both.instructions(*row);
        let (sign, tint) = match (left, right) {
            _ if both.is_same(*row) => (" ", None),
            (Some(_), None) => ("<", Some(LEFT_TINT)),
            (None, _) => (">", Some(RIGHT_TINT)),
            _ => ("|", Some(CHANGED_TINT)),
        };
        let across = |[left, right]: [Option<[Cell; 2]>; 2], sign| -> Vec<Cell> {
            let sign = Cell::new(sign, Look::Faint, None);
            (left
                .unwrap_or_default()
                .into_iter()
                .chain([sign])
                .chain(right.unwrap_or_default()))
            .collect()
        };
        rows.push(across([left, right].map(|it| Some(code(it?, tint))), sign));
        // Remarks go below their instruction, since two functions leave no room beside it.
        let below = [left, right].map(|instruction| {
            let instruction = instruction
                .filter(|it| is_notable(it) || tint.is_some() && it.constant.is_some())?;
            let mut remarks = remarks(instruction, tint);
            remarks.text.insert_str(0, "  ↳ ");
            Some([Cell::new("", Look::Faint, tint), remarks])
        });
        rows.extend(
            below
                .iter()
                .any(Option::is_some)
                .then(|| across(below, " ")),
        );
    }
    sheet.listing(rows);
    for (side, function) in sides {
        sheet.paragraph(format!("{side}: {}", summary(function)));
    }
    sheet.paragraph(match both.differences() {
        0 => "The code is identical.".to_owned(),
        _ if both.differs_only_in_callees() => "Only the callees differ.".to_owned(),
        count => format!(
            "They differ in {}: < is on the left only, > on the right only, | changed.",
            counted(count, "row")
        ),
    });
    sheet
}

/// Each source line's number, with its file's name if that is not the compiled file.
fn line_numbers(function: &Assembly) -> Vec<String> {
    let numbers = function
        .source
        .iter()
        .map(|line| match line.file == function.subject.file {
            true => line.number.to_string(),
            false => format!("{}:{}", line.file, line.number),
        });
    numbers.collect()
}

fn code(instruction: &Instruction, tint: Option<usize>) -> [Cell; 2] {
    let label = instruction.label.as_ref().map(|label| format!("{label}:"));
    let look = if is_notable(instruction) {
        Look::Strong
    } else {
        Look::Plain
    };
    let text = format!("{:7} {}", instruction.mnemonic, instruction.operands);
    [
        Cell::new(label.unwrap_or_default(), Look::Faint, tint),
        Cell::new(text.trim_end(), look, tint),
    ]
}

/// Whether it has a part in anything but a direct call.
fn is_notable(instruction: &Instruction) -> bool {
    instruction.marks.iter().any(|mark| match mark {
        Mark::Call(call) => call.name().is_none(),
        other => !matches!(other, Mark::GotEntry(_) | Mark::Retpoline),
    })
}

fn remarks(instruction: &Instruction, tint: Option<usize>) -> Cell {
    let remarks: Vec<String> = instruction
        .marks
        .iter()
        .map(|mark| remark(mark, instruction))
        .chain(instruction.constant.clone())
        .collect();
    let look = if is_notable(instruction) {
        Look::Strong
    } else {
        Look::Faint
    };
    Cell::new(remarks.join("; "), look, tint)
}

fn remark(mark: &Mark, instruction: &Instruction) -> String {
    match mark {
        Mark::TablePointer => "loads the table pointer".into(),
        Mark::BaseOffset => "loads the offset of a virtual base".into(),
        Mark::Slot(offset) => format!("loads the slot at {offset:+}"),
        Mark::FunctionPointer => "loads a function pointer".into(),
        Mark::GotEntry(_) => "fixed address, from the GOT".into(),
        Mark::Guard(guess) => format!("guard: is it {guess}?"),
        Mark::MemberTest => "tests the member pointer: is its method virtual?".into(),
        Mark::MemberSlot => "loads the slot that the member pointer names".into(),
        Mark::CfiCheck => "CFI check: is the target of an allowed type?".into(),
        Mark::Retpoline => "retpoline".into(),
        Mark::JumpTable => "jump table, not a call".into(),
        Mark::Call(call) => call_remark(call, &instruction.operands),
    }
}

fn call_remark(
    Call {
        callee,
        is_tail,
        guesses,
    }: &Call,
    operands: &str,
) -> String {
    let call = if *is_tail { "tail call" } else { "call" };
    match callee {
        Callee::Direct(name) if operands.contains(name) => format!("direct {call}"),
        Callee::Direct(name) => format!("direct {call} of {name}, through a register"),
        Callee::ThroughGot(name) if operands.contains(name) => {
            format!("direct {call}, through the GOT")
        }
        Callee::ThroughGot(name) => format!("direct {call} of {name}, through the GOT"),
        Callee::Slot(_) if !guesses.is_empty() => {
            format!("guarded indirect {call}, if the guess was wrong")
        }
        Callee::Slot(_) => format!("indirect {call}"),
        Callee::Pointer => format!("indirect {call} through a pointer"),
    }
}

fn summary(function: &Assembly) -> String {
    let mut parts = vec![
        counted(function.instruction_count(), "instruction"),
        counted(function.size(), "byte"),
    ];
    let kinds = [
        (function.direct_calls(), "direct call"),
        (
            function.indirect_calls() - function.guarded_calls(),
            "indirect call",
        ),
        (function.guarded_calls(), "guarded indirect call"),
        (function.jump_tables(), "jump table"),
        (function.cfi_checks(), "CFI check"),
    ];
    parts.extend(
        kinds
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, kind)| counted(count, kind)),
    );
    parts.extend(function.calls().is_empty().then(|| "no calls".to_owned()));
    format!("{}.", parts.join(", "))
}
