//! Each instruction's part in a call, from the flow of data to that call.

use super::flow::{Flow, Origin, Source};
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
            _ => {
                let (site, memory) = loaded(source)?;
                let name = lookups.image.got_entry(memory.fixed_address()?)?;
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
                            guessed(lookups, guess, at)?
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

fn guessed(lookups: &Lookups, operand: Operand, at: usize) -> Option<Callee> {
    fixed_function(lookups, operand, at).map(|(callee, _)| callee)
}

/// The targets of each jump that goes through a table of places within the function itself.
fn jump_tables(
    flow: &Flow,
    positions: &HashMap<u64, usize>,
    image: &Image,
) -> HashMap<usize, Vec<usize>> {
    let constants = |operand, at| -> Vec<u64> {
        let sources = flow.sources(operand, at).into_iter();
        sources
            .filter(|it| it.origin == Origin::Zero)
            .map(|it| it.offset as u64)
            .collect()
    };
    // Each candidate is the address of a table, and whether its entries are relative to that.
    let candidates = |source: Source| -> Vec<(u64, bool)> {
        let (starts, is_relative) = match source.origin {
            Origin::Result(at, _) => match flow.code[at].operation {
                Operation::Add(sum, more) => (
                    [constants(Operand::Register(sum), at), constants(more, at)].concat(),
                    true,
                ),
                _ => return Vec::new(),
            },
            Origin::Load(at, memory) => {
                let mut values = Values::new(flow);
                (vec![values.address(memory, at).offset as u64], false)
            }
            _ => return Vec::new(),
        };
        starts
            .into_iter()
            .map(|start| (start, is_relative))
            .collect()
    };
    let tables: Vec<(usize, (u64, bool))> = (flow.code.iter().enumerate())
        .filter_map(|(at, instruction)| match instruction.operation {
            Operation::Jump(Operand::Constant(_)) => None,
            Operation::Jump(target) => Some((at, flow.sources(target, at))),
            _ => None,
        })
        .flat_map(|(at, sources)| {
            sources
                .into_iter()
                .flat_map(candidates)
                .map(move |table| (at, table))
        })
        .collect();
    let starts: BTreeSet<u64> = tables.iter().map(|(_, (start, _))| *start).collect();
    let mut cases = HashMap::new();
    for (at, (start, is_relative)) in tables
        .into_iter()
        .filter(|(_, (start, _))| image.binary.section_containing(*start).is_some())
    {
        let (entries, width): (Box<dyn Iterator<Item = u64>>, _) = match is_relative {
            true => (Box::new(image.relative_entries(start)), size_of::<i32>()),
            false => (Box::new(image.absolute_entries(start)), WORD as usize),
        };
        let room = starts
            .range(start + 1..)
            .next()
            .map_or(usize::MAX, |next| (next - start) as usize / width);
        // A case that cannot happen may point just past the code. A table of functions may hold this one.
        let end = |address: u64| flow.code.iter().rev().any(|it| it.end() == address);
        let targets: Vec<usize> = (entries.take(room))
            .take_while(|address| positions.contains_key(address) || is_relative && end(*address))
            .filter_map(|address| {
                positions
                    .get(&address)
                    .copied()
                    .filter(|target| is_relative || *target > 0)
            })
            .collect();
        if !targets.is_empty() {
            cases.insert(at, targets);
        }
    }
    cases
}
