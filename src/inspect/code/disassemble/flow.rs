//! Which instructions can have produced what an operand holds.

use crate::inspect::cpu::{Decoded, Memory, Operand, Operation, Register, WORD};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

/// A search that takes more steps than this is going round a loop that changes the value.
const MOST_DEFINITIONS: usize = 256;
/// A stack pointer that was realigned starts again this far from any other.
const FAR: i64 = 1 << 32;

/// One function's control flow and stack frame. Instructions go by their positions.
pub struct Flow<'a> {
    pub code: &'a [Decoded],
    pub predecessors: Vec<Vec<usize>>,
    frames: Vec<Frame>,
    /// The places in the frame whose address is taken, and which anything may therefore change.
    escaped: HashSet<i64>,
    /// A search ends where an earlier one began, or a long function would be walked once for each call.
    searched: RefCell<HashMap<Search, BTreeSet<Definition>>>,
}

/// A place, the instruction that reads it, and whether calls are taken to leave it alone.
type Search = (Place, usize, bool);

/// The stack pointer and the frame pointer, as distances from the stack pointer at entry.
#[derive(Clone, Copy, Default)]
struct Frame {
    stack: i64,
    base: Option<i64>,
}

/// Somewhere that holds a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    Register(Register),
    Stack(i64),
}

/// The instruction that last wrote a place; none if the caller did.
pub type Definition = Option<usize>;

/// One value that an operand can hold: an origin, plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    pub origin: Origin,
    pub offset: i64,
    pub was_on_stack: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Zero,
    Argument(Place),
    /// The word that this instruction read from this memory.
    Load(usize, Memory),
    /// Whatever else this instruction put in this place.
    Result(usize, Place),
}

impl<'a> Flow<'a> {
    /// `cases` holds the targets of each jump through a jump table, as far as they are known.
    pub fn new(
        code: &'a [Decoded],
        positions: &HashMap<u64, usize>,
        cases: &HashMap<usize, Vec<usize>>,
    ) -> Self {
        let successors = |at: usize| -> Vec<usize> {
            let next = positions.get(&code[at].end()).copied();
            let target = |address: u64| positions.get(&address).copied();
            match code[at].operation {
                Operation::Jump(Operand::Constant(to)) => Vec::from_iter(target(to as u64)),
                Operation::Jump(_) => cases.get(&at).cloned().unwrap_or_default(),
                Operation::Branch(to) => next.into_iter().chain(target(to)).collect(),
                Operation::Return | Operation::Trap => Vec::new(),
                _ => Vec::from_iter(next),
            }
        };
        let mut flow = Self {
            code,
            predecessors: vec![Vec::new(); code.len()],
            frames: frames(code, successors),
            escaped: HashSet::new(),
            searched: RefCell::default(),
        };
        for (at, instruction) in code.iter().enumerate() {
            for next in successors(at) {
                flow.predecessors[next].push(at);
            }
            let taken = match instruction.operation {
                Operation::Address(_, memory) => flow.frame_offset(memory, at),
                Operation::Copy(to, Operand::Register(Register::STACK))
                    if to != Operand::Register(Register::FRAME) =>
                {
                    Some(flow.frames[at].stack)
                }
                _ => None,
            };
            // A pointer to a trait object takes two words.
            flow.escaped
                .extend(taken.into_iter().flat_map(|offset| [offset, offset + WORD]));
        }
        flow
    }

    /// Whether the function surely still has a frame at `at`, so that a jump there is no tail call.
    pub fn is_within_frame(&self, at: usize) -> bool {
        (-FAR / 2..0).contains(&self.frames[at].stack)
    }

    /// Where `register` points in the frame, if it is the stack pointer or the frame pointer.
    pub fn frame_register(&self, register: Register, at: usize) -> Option<i64> {
        self.frames[at].value(register)
    }

    /// The place that `operand` is, unless it is a constant or memory that others can change.
    pub fn place(&self, operand: Operand, at: usize) -> Option<Place> {
        match operand {
            Operand::Register(register) => Some(Place::Register(register)),
            Operand::Memory(memory) => (self.frame_offset(memory, at))
                .filter(|offset| !self.escaped.contains(offset) && *offset < 0)
                .map(Place::Stack),
            Operand::Constant(_) => None,
        }
    }

    /// What can have written `place` last, when the instruction at `at` is reached.
    pub fn definitions(&self, place: Place, at: usize) -> BTreeSet<Definition> {
        // Code never reads what a call has spoilt. Either that call does not return, or the
        // compiler knows that this callee leaves the register alone.
        let definitions = self.search(place, at, false);
        match definitions.is_empty() {
            true => self.search(place, at, true),
            false => definitions,
        }
    }

    /// The operand that the instruction at `at` copies, whole, to `place`.
    pub fn copied_to(&self, place: Place, at: usize) -> Option<Operand> {
        match self.code[at].operation {
            Operation::Copy(to, from) if self.place(to, at) == Some(place) => Some(from),
            Operation::Push(from) if place == Place::Stack(self.frames[at].stack - WORD) => {
                Some(from)
            }
            Operation::Pop(to) if place == Place::Register(to) => {
                self.code[at].loads.first().copied().map(Operand::Memory)
            }
            _ => None,
        }
    }

    /// Every value that `operand` can hold at `at`, through copies and constant additions; empty if unknown.
    pub fn sources(&self, operand: Operand, at: usize) -> Vec<Source> {
        let (mut sources, mut seen) = (Vec::new(), HashSet::new());
        let mut pending = vec![(operand, at, 0i64, false)];
        while let Some((operand, at, offset, was_on_stack)) = pending.pop() {
            let mut found = |origin, offset| {
                sources.push(Source {
                    origin,
                    offset,
                    was_on_stack,
                })
            };
            let Some(place) = self.place(operand, at) else {
                match operand {
                    Operand::Constant(value) => found(Origin::Zero, offset.wrapping_add(value)),
                    Operand::Memory(memory) => found(Origin::Load(at, memory), offset),
                    Operand::Register(_) => {}
                }
                continue;
            };
            let was_on_stack = was_on_stack || matches!(place, Place::Stack(_));
            for definition in self.definitions(place, at) {
                if !seen.insert((definition, place, offset)) {
                    continue;
                }
                if seen.len() > MOST_DEFINITIONS {
                    return Vec::new();
                }
                let Some(site) = definition else {
                    found(Origin::Argument(place), offset);
                    continue;
                };
                let mut follow = |from, more| {
                    pending.push((from, site, offset.wrapping_add(more), was_on_stack))
                };
                match (self.copied_to(place, site), self.code[site].operation) {
                    (Some(from), _) => follow(from, 0),
                    (_, Operation::Add(_, Operand::Constant(more))) => follow(operand, more),
                    (_, Operation::Select(_, from)) => {
                        [operand, from].into_iter().for_each(|it| follow(it, 0))
                    }
                    (_, Operation::Address(_, memory)) if memory.index.is_none() => follow(
                        memory.base.map_or(Operand::Constant(0), Operand::Register),
                        memory.displacement,
                    ),
                    _ => found(Origin::Result(site, place), offset),
                }
            }
        }
        sources
    }

    fn search(&self, place: Place, at: usize, through_calls: bool) -> BTreeSet<Definition> {
        let (mut definitions, mut seen) = (BTreeSet::new(), HashSet::new());
        let (mut pending, mut searched) = (vec![at], self.searched.borrow_mut());
        while let Some(at) = pending.pop() {
            if let Some(known) = searched.get(&(place, at, through_calls)) {
                definitions.extend(known);
                continue;
            }
            if at == 0 {
                definitions.insert(None);
            }
            for &before in self.predecessors[at].iter().filter(|it| seen.insert(**it)) {
                let is_written = self.writes(before, place);
                let is_spoilt = is_written
                    && matches!(self.code[before].operation, Operation::Call(_))
                    && matches!(place, Place::Register(it) if !Register::RESULTS.contains(&it));
                if !is_written || is_spoilt && through_calls {
                    pending.push(before);
                } else if !is_spoilt {
                    definitions.insert(Some(before));
                }
            }
        }
        searched.insert((place, at, through_calls), definitions.clone());
        definitions
    }

    fn writes(&self, at: usize, place: Place) -> bool {
        match place {
            Place::Register(register) => self.code[at].writes.contains(&register),
            Place::Stack(offset) => self.code[at].stores.iter().any(|store| {
                let start = self.frame_offset(*store, at);
                start.is_some_and(|start| {
                    start < offset + WORD && offset < start + store.size as i64
                })
            }),
        }
    }

    fn frame_offset(&self, memory: Memory, at: usize) -> Option<i64> {
        self.frames[at].address(memory)
    }
}

impl Frame {
    fn value(self, register: Register) -> Option<i64> {
        match register {
            Register::STACK => Some(self.stack),
            Register::FRAME => self.base,
            _ => None,
        }
    }

    fn address(self, memory: Memory) -> Option<i64> {
        let base = self.value(memory.base?)?;
        memory.index.is_none().then_some(base + memory.displacement)
    }

    fn after(self, instruction: &Decoded, at: usize) -> Self {
        let written = |register| match instruction.operation {
            _ if !instruction.writes.contains(&register) => self.value(register),
            Operation::Push(_) => Some(self.stack - WORD),
            Operation::Pop(_) if register == Register::STACK => Some(self.stack + WORD),
            Operation::Add(_, Operand::Constant(more)) => Some(self.value(register)? + more),
            Operation::Copy(_, Operand::Register(from)) => self.value(from),
            Operation::Address(_, memory) => self.address(memory),
            _ => None,
        };
        Self {
            stack: written(Register::STACK).unwrap_or(-FAR * (at as i64 + 1)),
            base: written(Register::FRAME),
        }
    }
}

/// The frame before each instruction.
fn frames(code: &[Decoded], successors: impl Fn(usize) -> Vec<usize>) -> Vec<Frame> {
    let mut frames: Vec<Option<Frame>> = vec![None; code.len()];
    // Code that nothing jumps to handles an exception, in the frame that calls are made from.
    let mut at_last_call = Frame::default();
    for (start, first) in code.iter().enumerate() {
        let is_padding = start > 0 && first.operation == Operation::Nothing;
        let mut pending = VecDeque::from_iter((!is_padding).then_some((start, at_last_call)));
        while let Some((at, frame)) = pending.pop_front() {
            if frames[at].is_some() {
                continue;
            }
            frames[at] = Some(frame);
            let is_call = matches!(code[at].operation, Operation::Call(_));
            for next in successors(at) {
                let entry = (next, frame.after(&code[at], at));
                // A call may not return, so any other way to the next instruction is believed first.
                if is_call {
                    at_last_call = frame;
                    pending.push_back(entry);
                } else {
                    pending.push_front(entry);
                }
            }
        }
    }
    frames.into_iter().map(Option::unwrap_or_default).collect()
}
