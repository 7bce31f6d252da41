//! Which instructions can have produced what an operand holds.

use crate::inspect::cpu::{Convention, Decoded, Memory, Operand, Operation, Register, WORD};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

/// A search that takes more steps than this is going round a loop that changes the value.
const MOST_DEFINITIONS: usize = 256;
/// A stack pointer that was realigned starts again this far from any other.
const FAR: i64 = 1 << 32;

/// One function's control flow and stack frame. Instructions go by their positions.
pub struct Flow<'a> {
    pub code: &'a [Decoded],
    pub convention: &'static Convention,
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

impl Source {
    /// The instruction and the memory that it comes from, if it is a loaded word, unchanged.
    #[cfg(feature = "tools")]
    pub fn loaded(self) -> Option<(usize, Memory)> {
        match self.origin {
            Origin::Load(site, memory) if self.offset == 0 => Some((site, memory)),
            _ => None,
        }
    }
}

impl<'a> Flow<'a> {
    /// `cases` holds the targets of each jump through a jump table, as far as they are known.
    pub fn new(
        code: &'a [Decoded],
        convention: &'static Convention,
        positions: &HashMap<u64, usize>,
        cases: &BTreeMap<usize, Vec<usize>>,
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
            convention,
            predecessors: vec![Vec::new(); code.len()],
            frames: frames(code, convention, successors),
            escaped: HashSet::new(),
            searched: RefCell::default(),
        };
        for (at, instruction) in code.iter().enumerate() {
            for next in successors(at) {
                flow.predecessors[next].push(at);
            }
            for operation in instruction.operations() {
                // A pointer to a trait object takes two words.
                let taken = flow.frame_address_taken(operation, at);
                flow.escaped
                    .extend(taken.into_iter().flat_map(|offset| [offset, offset + WORD]));
            }
        }
        flow
    }

    /// Whether the function surely still has a frame at `at`, so that a jump there is no tail call.
    pub fn is_within_frame(&self, at: usize) -> bool {
        let Frame { stack, base } = self.frames[at];
        (-FAR / 2..0).contains(&stack) || stack < 0 && base.is_some()
    }

    /// For each instruction, whether any known path leads there from the function's entry.
    pub fn reached(&self) -> Vec<bool> {
        let mut successors = vec![Vec::new(); self.code.len()];
        for (at, predecessors) in self.predecessors.iter().enumerate() {
            predecessors
                .iter()
                .for_each(|before| successors[*before].push(at));
        }
        let (mut reached, mut pending) = (vec![false; self.code.len()], vec![0]);
        while let Some(at) = pending.pop() {
            if !std::mem::replace(&mut reached[at], true) {
                pending.extend(&successors[at]);
            }
        }
        reached
    }

    /// Where `register` points in the frame, if it is the stack pointer or the frame pointer.
    pub fn frame_register(&self, register: Register, at: usize) -> Option<i64> {
        self.frames[at].value(register, self.convention)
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

    /// How the instruction at `at` writes the whole of `place`. A push or a pop comes as a copy.
    pub fn operation_on(&self, place: Place, at: usize) -> Option<Operation> {
        let instruction = &self.code[at];
        instruction.operations().find_map(|operation| {
            let (to, operation) = match operation {
                Operation::Copy(to, _) => (to, operation),
                Operation::Push(from) => {
                    let to = Operand::Memory(*instruction.stores.first()?);
                    (to, Operation::Copy(to, from))
                }
                Operation::Pop(to) => {
                    let (to, from) = (Operand::Register(to), *instruction.loads.first()?);
                    (to, Operation::Copy(to, Operand::Memory(from)))
                }
                Operation::Select(to, ..) | Operation::Address(to, _) | Operation::Add(to, _) => {
                    (Operand::Register(to), operation)
                }
                _ => return None,
            };
            (self.place(to, at) == Some(place)).then_some(operation)
        })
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
                match self.operation_on(place, site) {
                    Some(Operation::Copy(_, from)) => follow(from, 0),
                    Some(Operation::Add(_, Operand::Constant(more))) => follow(operand, more),
                    Some(Operation::Select(_, one, other)) => {
                        [one, other].into_iter().for_each(|it| follow(it, 0))
                    }
                    Some(Operation::Address(_, memory)) if memory.index.is_none() => follow(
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
                    && matches!(place, Place::Register(it) if !self.convention.results.contains(&it));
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

    /// The place in the frame whose address `operation` hands to another register or to memory.
    fn frame_address_taken(&self, operation: Operation, at: usize) -> Option<i64> {
        let Convention { stack, frame, .. } = *self.convention;
        match operation {
            Operation::Address(to, memory) if to != stack => self.frame_offset(memory, at),
            Operation::Copy(to, from) if from == Operand::Register(stack) => {
                (to != Operand::Register(frame)).then_some(self.frames[at].stack)
            }
            _ => None,
        }
    }

    fn frame_offset(&self, memory: Memory, at: usize) -> Option<i64> {
        self.frames[at].address(memory, self.convention)
    }
}

impl Frame {
    fn value(self, register: Register, convention: &Convention) -> Option<i64> {
        if register == convention.stack {
            return Some(self.stack);
        }
        self.base.filter(|_| register == convention.frame)
    }

    fn address(self, memory: Memory, convention: &Convention) -> Option<i64> {
        let base = self.value(memory.base?, convention)?;
        memory.index.is_none().then_some(base + memory.displacement)
    }

    fn after(self, instruction: &Decoded, at: usize, convention: &Convention) -> Self {
        let value = |register| self.value(register, convention);
        let written = |register| {
            if !instruction.writes.contains(&register) {
                return value(register);
            }
            instruction
                .operations()
                .find_map(|operation| match operation {
                    Operation::Push(_) => Some(self.stack - WORD),
                    Operation::Pop(to) if to != register => Some(self.stack + WORD),
                    Operation::Add(to, Operand::Constant(more)) if to == register => {
                        Some(value(to)? + more)
                    }
                    Operation::Copy(Operand::Register(to), Operand::Register(from))
                        if to == register =>
                    {
                        value(from)
                    }
                    Operation::Address(to, memory) if to == register => {
                        self.address(memory, convention)
                    }
                    _ => None,
                })
        };
        Self {
            stack: written(convention.stack).unwrap_or(-FAR * (at as i64 + 1)),
            base: written(convention.frame),
        }
    }
}

/// The frame before each instruction.
fn frames(
    code: &[Decoded],
    convention: &Convention,
    successors: impl Fn(usize) -> Vec<usize>,
) -> Vec<Frame> {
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
                let entry = (next, frame.after(&code[at], at, convention));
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
