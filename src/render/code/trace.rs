//! A stepped call.

use super::sheet::{Cell, Look, Sheet};
use super::{counted, provenance};
use crate::inspect::code::{Counts, Ending, Event, Step, Trace};

pub fn steps(trace: &Trace) -> Sheet {
    let mut sheet = Sheet::default();
    sheet.heading(
        format!("One call of {}", trace.subject.function),
        provenance(&trace.subject),
    );
    trace.notes.iter().for_each(|note| sheet.paragraph(note));
    let (mut rows, mut function, mut number) = (Vec::new(), None, 1);
    for step in &trace.steps {
        if function.replace(&step.function) != Some(&step.function) {
            rows.push(vec![Cell::new(
                format!("in {}", step.function),
                Look::Faint,
                None,
            )]);
        }
        rows.push(row(step, number));
        number += step.counts.instructions;
    }
    sheet.listing(rows);
    let objects = trace.objects.iter().zip(1..).map(|(object, number)| {
        vec![
            Cell::new(format!("object {number}"), Look::Faint, None),
            Cell::new(object, Look::Plain, None),
        ]
    });
    sheet.listing(objects.collect());
    let ending = match &trace.ending {
        Ending::Returned => "The call returned after".to_owned(),
        Ending::Unwound => "An exception, a panic or a long jump left the call after".to_owned(),
        Ending::Limit(limit) => format!(
            "Stopped at the limit of {} (`--steps` raises it), before the call returned. So far:",
            counted(*limit, "step")
        ),
        Ending::Exited(how) => format!("The program {how}, before the call returned. So far:"),
    };
    sheet.paragraph(format!("{ending} {}.", totals(trace.counts())));
    if trace.own_counts() != trace.counts() {
        sheet.paragraph(format!(
            "Outside libraries: {}.",
            totals(trace.own_counts())
        ));
    }
    if !trace.output.is_empty() {
        sheet.paragraph("Up to then the program printed:");
        sheet.listing(
            trace
                .output
                .lines()
                .map(|line| vec![Cell::new(line, Look::Plain, None)])
                .collect(),
        );
    }
    sheet
}

fn row(step: &Step, number: usize) -> Vec<Cell> {
    let tint = step.events.iter().find_map(|event| match event {
        Event::TablePointer(_) => Some(0),
        Event::Slot(_) => Some(1),
        Event::Adjustment(_) => Some(2),
        Event::Landing(_) => (step.counts.indirect_calls > 0).then_some(5),
    });
    let (instruction, meaning, look) = match &step.instruction {
        Some(text) => (
            text.clone(),
            step.meaning.clone(),
            tint.map_or(Look::Plain, |_| Look::Strong),
        ),
        None => (
            "…".to_owned(),
            format!("{}: {}", step.meaning, totals(step.counts)),
            Look::Faint,
        ),
    };
    vec![
        Cell::new(format!("{number:3}"), Look::Faint, tint),
        Cell::new(instruction, look, tint),
        Cell::new(meaning, look, tint),
    ]
}

fn totals(counts: Counts) -> String {
    let mut text = [
        counted(counts.instructions, "instruction"),
        counted(counts.loads, "load"),
        counted(counts.indirect_branches(), "indirect branch"),
    ]
    .join(", ");
    if counts.jump_tables > 0 {
        text += &format!(" ({} through a jump table)", counts.jump_tables);
    }
    text
}
