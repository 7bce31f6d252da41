//! Each instruction's part in a call, from the flow of data to that call.

use super::flow::{Flow, Origin};
use super::image::Image;
use super::tables::{Lookups, Marks, loaded};
use super::values::Values;
use crate::inspect::code::debug::Parameters;
use crate::inspect::code::{Call, Callee, Mark};
use crate::inspect::cpu::{Decoded, Operand, Operation, Register, WORD};
use std::collections::{BTreeSet, HashMap, HashSet};

/// How many instructions before a call are searched for its guard.
const GUARD_REACH: usize = 64;

/// What was learnt of one function. Instructions go by their positions.
pub struct Analysis {
    /// Sorted by position, and for one instruction in the order in which things happen.
    pub marks: BTreeSet<(usize, Mark)>,
    /// The targets of each jump through a jump table.
    pub cases: HashMap<usize, Vec<usize>>,
}

pub fn analyse(
    code: &[Decoded],
    positions: &HashMap<u64, usize>,
    image: &Image,
    is_rust: bool,
    parameters: &dyn Fn() -> Option<Parameters>,
) -> Analysis {
    let cases = jump_tables(
        &Flow::new(code, positions, &HashMap::new()),
        positions,
        image,
    );
    let flow = Flow::new(code, positions, &cases);
    let mut lookups = Lookups {
        flow: &flow,
        values: Values::new(&flow),
        image,
        is_rust,
        parameters,
    };
    let mut marks = BTreeSet::new();
    for (at, instruction) in code.iter().enumerate() {
        let (target, is_tail) = match instruction.operation {
            _ if cases.contains_key(&at) => {
                marks.insert((at, Mark::JumpTable));
                continue;
            }
            Operation::Call(target) => (target, false),
            Operation::Jump(target) => (target, true),
            Operation::Branch(target) => (Operand::Constant(target as i64), true),
            _ => continue,
        };
        let stays_within = match target {
            Operand::Constant(address) => positions.contains_key(&(address as u64)),
            _ => flow.is_within_frame(at),
        };
        if !(is_tail && stays_within) {
            marks.extend(call(&mut lookups, target, at, is_tail));
        }
    }
    Analysis { marks, cases }
}

fn call(lookups: &mut Lookups, mut target: Operand, at: usize, is_tail: bool) -> Marks {
    let mut fixed = fixed_function(lookups, target, at);
    if let Some((Callee::Direct(name), _)) = &fixed
        && let Some(register) = Register::of_retpoline(name)
    {
        target = Operand::Register(register);
        fixed = fixed_function(lookups, target, at);
    }
    let mut guesses = Vec::new();
    let (callee, mut marks) = if let Some(fixed) = fixed {
        fixed
    } else if let Some((offset, mut marks)) =
        (lookups.slot(target, at, at)).or_else(|| lookups.slot_of_known_table(target, at))
    {
        for (guess, guard) in guards(lookups, offset, at) {
            marks.extend(guard);
            guesses.push(guess);
        }
        guesses.sort();
        guesses.dedup();
        (Callee::Slot(offset), marks)
    } else {
        let loads = lookups
            .flow
            .sources(target, at)
            .into_iter()
            .filter_map(loaded);
        (
            Callee::Pointer,
            loads
                .map(|(site, _)| (site, Mark::FunctionPointer))
                .collect(),
        )
    };
    marks.push((
        at,
        Mark::Call(Call {
            callee,
            is_tail,
            guesses,
        }),
    ));
    marks
}

/// The function that `operand` holds at `at`, if that is the same on every path and in every run.
fn fixed_function(lookups: &Lookups, operand: Operand, at: usize) -> Option<(Callee, Marks)> {
    let (mut callees, mut marks) = (Vec::new(), Marks::new());
    for source in lookups.flow.sources(operand, at) {
        callees.push(match source.origin {
            // On the stack it is a variable, which is just what a function pointer is.
            _ if source.was_on_stack => return None,
            Origin::Zero => Callee::Direct(lookups.image.function_at(source.offset as u64)?),
            Origin::Result(site, _) => Callee::Direct(offset_target(lookups, site)?),
            _ => {
                let (site, memory) = loaded(source)?;
                let name = match memory.fixed_address() {
                    Some(address) => lookups.image.got_entry(address)?,
                    None => offset_target(lookups, site)?,
                };
                marks.extend((site != at).then(|| (site, Mark::GotEntry(name.clone()))));
                Callee::ThroughGot(name)
            }
        });
    }
    callees.dedup();
    callees
        .pop()
        .filter(|_| callees.is_empty())
        .map(|callee| (callee, marks))
}

/// Each function that the call's slot is compared with on the way to it, and the marks of that.
fn guards(lookups: &mut Lookups, offset: i64, call: usize) -> Vec<(String, Marks)> {
    let flow = lookups.flow;
    let (mut guards, mut seen) = (Vec::new(), HashSet::new());
    let mut pending = std::collections::VecDeque::from([call]);
    while let Some(at) = pending.pop_front().filter(|_| seen.len() < GUARD_REACH) {
        if let Operation::Compare(left, right) = flow.code[at].operation {
            guards.extend(
                [(left, right), (right, left)]
                    .into_iter()
                    .find_map(|(slot, guess)| {
                        let (Callee::Direct(guess) | Callee::ThroughGot(guess)) =
                            fixed_function(lookups, guess, at)?.0
                        else {
                            return None;
                        };
                        let (_, mut marks) =
                            lookups.slot(slot, at, call).filter(|it| it.0 == offset)?;
                        marks.push((at, Mark::Guard(guess.clone())));
                        Some((guess, marks))
                    }),
            );
        }
        let is_call = |at: usize| matches!(flow.code[at].operation, Operation::Call(_));
        pending.extend(
            flow.predecessors[at]
                .iter()
                .filter(|it| !is_call(**it) && seen.insert(**it)),
        );
    }
    guards
}

/// The large code model adds the distance to a callee, or to its GOT entry, to the GOT's address.
fn offset_target(lookups: &Lookups, at: usize) -> Option<String> {
    let mut terms = constant_terms(lookups.flow, at).into_iter();
    terms.find_map(|term| lookups.image.offset_target(term))
}

/// The constants among the registers that the instruction at `at` reads.
fn constant_terms(flow: &Flow, at: usize) -> Vec<u64> {
    let registers = flow.code[at].reads.iter();
    let sources = registers.flat_map(|register| flow.sources(Operand::Register(*register), at));
    let constants = sources.filter(|it| it.origin == Origin::Zero);
    constants.map(|it| it.offset as u64).collect()
}

/// A table that a jump may go through.
struct Candidate {
    jump: usize,
    start: u64,
    /// Whether its entries are distances from its start, and not whole addresses.
    is_relative: bool,
}

/// The targets of each jump that goes through a table of places within the function itself.
fn jump_tables(
    flow: &Flow,
    positions: &HashMap<u64, usize>,
    image: &Image,
) -> HashMap<usize, Vec<usize>> {
    let mut candidates = candidates(flow);
    candidates.retain(|table| image.binary.section_containing(table.start).is_some());
    let starts: BTreeSet<u64> = candidates.iter().map(|table| table.start).collect();
    let ends: HashSet<u64> = flow.code.iter().map(Decoded::end).collect();
    let targets = |&Candidate {
                       start, is_relative, ..
                   }: &Candidate|
     -> Vec<usize> {
        let room = start
            ..starts
                .range(start + 1..)
                .next()
                .copied()
                .unwrap_or(u64::MAX);
        let entries = room.step_by(if is_relative {
            size_of::<i32>()
        } else {
            WORD as usize
        });
        // A case that cannot happen may point just past the code, so these are ends and not starts.
        // That also leaves out the function's own address, which a table of functions may hold.
        (entries.map_while(|entry| image.table_entry(entry, is_relative.then_some(start))))
            .take_while(|address| ends.contains(address) || positions.get(address) > Some(&0))
            .filter_map(|address| positions.get(&address).copied())
            .collect()
    };
    let cases = candidates.iter().map(|table| (table.jump, targets(table)));
    cases.filter(|(_, targets)| !targets.is_empty()).collect()
}

fn candidates(flow: &Flow) -> Vec<Candidate> {
    let (mut candidates, mut values) = (Vec::new(), Values::new(flow));
    for (jump, instruction) in flow.code.iter().enumerate() {
        let Operation::Jump(target) = instruction.operation else {
            continue;
        };
        for source in flow.sources(target, jump) {
            let (starts, is_relative) = match source.origin {
                Origin::Result(at, _) => (constant_terms(flow, at), true),
                Origin::Load(at, memory) => (vec![values.address(memory, at).offset as u64], false),
                Origin::Zero | Origin::Argument(_) => continue,
            };
            candidates.extend(starts.into_iter().map(|start| Candidate {
                jump,
                start,
                is_relative,
            }));
        }
    }
    candidates
}
