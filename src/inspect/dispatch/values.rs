//! Whether two operands hold the same value, however each was computed.
//!
//! Unoptimised code computes an object's address once to read its table pointer, and again to pass
//! it as `this`. Both come out here as the same sum of the same atoms.

use super::flow::{Definition, Flow, Origin, Place};
use crate::inspect::cpu::{Memory, Operand, Operation};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Deeper than this, a value is just the result of its instruction.
const DEEPEST: usize = 48;
/// How many joins of control flow are looked through.
const MOST_JOINS: usize = 3;

/// A sum of multiples of atoms, which go by their numbers, plus a constant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value {
    pub terms: BTreeMap<usize, i64>,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    /// The word at an address. Memory is taken not to change between two loads for one call.
    Load(Value),
    Computed([u64; 4], Vec<Value>),
    /// Whatever one of these put in the place.
    OneOf(Place, BTreeSet<Definition>),
}

/// The values of one function's operands, worked out as they are asked for.
pub struct Values<'a> {
    pub flow: &'a Flow<'a>,
    atoms: Vec<Atom>,
    numbers: HashMap<Atom, usize>,
    defined: HashMap<(Place, usize), Value>,
    /// The instructions that load each atom.
    sites: HashMap<usize, BTreeSet<usize>>,
    depth: usize,
}

impl Value {
    pub fn plus(mut self, offset: i64) -> Self {
        self.offset = self.offset.wrapping_add(offset);
        self
    }

    /// Whether this is `part` plus something else.
    pub fn includes(&self, part: &Self) -> bool {
        !part.terms.is_empty()
            && (part.terms.iter()).all(|(atom, times)| self.terms.get(atom) == Some(times))
    }

    /// The number, if it is the same in every run.
    pub fn constant(&self) -> Option<u64> {
        self.terms.is_empty().then_some(self.offset as u64)
    }

    /// The one atom, if this is that plus a constant.
    pub fn sole_atom(&self) -> Option<usize> {
        let (atom, times) = self.terms.first_key_value()?;
        (self.terms.len() == 1 && *times == 1).then_some(*atom)
    }

    fn plus_multiple(mut self, other: Self, times: i64) -> Self {
        for (atom, more) in other.terms {
            let sum = self.terms.entry(atom).or_default();
            *sum = sum.wrapping_add(more.wrapping_mul(times));
        }
        self.plus(other.offset.wrapping_mul(times))
    }
}

impl<'a> Values<'a> {
    pub fn new(flow: &'a Flow<'a>) -> Self {
        Self {
            flow,
            atoms: Vec::new(),
            numbers: HashMap::new(),
            defined: HashMap::new(),
            sites: HashMap::new(),
            depth: 0,
        }
    }

    /// What `operand` holds when the instruction at `at` is reached.
    pub fn of(&mut self, operand: Operand, at: usize) -> Value {
        if let Operand::Register(register) = operand
            && let Some(offset) = self.flow.frame_register(register, at)
        {
            return self
                .left_by(Place::Register(self.flow.convention.stack), None)
                .plus(offset);
        }
        match (self.flow.place(operand, at), operand) {
            (Some(place), _) => {
                let definitions = self.flow.definitions(place, at);
                match (definitions.len(), definitions.first()) {
                    (1, Some(only)) => self.defined_by(place, *only),
                    _ => match self.constant_on_all_paths(operand, at) {
                        Some(constant) => Value::default().plus(constant),
                        None => self.atom(Atom::OneOf(place, definitions)),
                    },
                }
            }
            (None, Operand::Memory(memory)) => {
                let address = self.address(memory, at);
                let loaded = self.atom(Atom::Load(address));
                for atom in loaded.terms.keys() {
                    self.sites.entry(*atom).or_default().insert(at);
                }
                loaded
            }
            (None, Operand::Constant(value)) => Value::default().plus(value),
            (None, Operand::Register(_)) => Value::default(),
        }
    }

    pub fn address(&mut self, memory: Memory, at: usize) -> Value {
        let mut address = Value::default().plus(memory.displacement);
        for (register, times) in [(memory.base, 1), (memory.index, memory.scale)] {
            if let Some(register) = register {
                address = address.plus_multiple(self.of(Operand::Register(register), at), times);
            }
        }
        address
    }

    /// What `definition` left in `place`, without looking at how.
    pub fn left_by(&mut self, place: Place, definition: Definition) -> Value {
        self.atom(Atom::OneOf(place, BTreeSet::from([definition])))
    }

    /// `value`, and what it is on each of the paths that join before it.
    pub fn alternatives(&mut self, value: Value) -> Vec<Value> {
        let (mut all, mut start) = (vec![value], 0);
        for _ in 0..MOST_JOINS {
            let end = all.len();
            for position in start..end {
                let Some(Atom::OneOf(place, definitions)) =
                    all[position].sole_atom().map(|it| self.atoms[it].clone())
                else {
                    continue;
                };
                for definition in definitions {
                    let alternative = self
                        .defined_by(place, definition)
                        .plus(all[position].offset);
                    if !all.contains(&alternative) {
                        all.push(alternative);
                    }
                }
            }
            start = end;
        }
        all
    }

    /// The address that `atom` is loaded from, if it is loaded.
    pub fn loaded_from(&self, atom: usize) -> Option<&Value> {
        match &self.atoms[atom] {
            Atom::Load(address) => Some(address),
            _ => None,
        }
    }

    /// The instructions that were seen to load `atom`.
    pub fn sites(&self, atom: usize) -> impl Iterator<Item = usize> {
        self.sites.get(&atom).into_iter().flatten().copied()
    }

    pub fn atom(&mut self, atom: Atom) -> Value {
        let number = *self.numbers.entry(atom).or_insert_with_key(|new| {
            self.atoms.push(new.clone());
            self.atoms.len() - 1
        });
        Value {
            terms: BTreeMap::from([(number, 1)]),
            offset: 0,
        }
    }

    /// What `definition` left in `place`.
    pub fn defined_by(&mut self, place: Place, definition: Definition) -> Value {
        let Some(at) = definition.filter(|_| self.depth < DEEPEST) else {
            return self.left_by(place, definition);
        };
        if let Some(known) = self.defined.get(&(place, at)) {
            return known.clone();
        }
        self.depth += 1;
        let value = self.compute(place, at);
        self.depth -= 1;
        self.defined.insert((place, at), value.clone());
        value
    }

    /// A compiler takes an address again where that is cheaper than keeping it.
    fn constant_on_all_paths(&self, operand: Operand, at: usize) -> Option<i64> {
        let sources = self.flow.sources(operand, at);
        let first = sources.first()?.offset;
        (sources
            .iter()
            .all(|it| it.origin == Origin::Zero && it.offset == first))
        .then_some(first)
    }

    fn compute(&mut self, place: Place, at: usize) -> Value {
        let instruction = &self.flow.code[at];
        match (
            self.flow.operation_on(place, at),
            instruction.function,
            place,
        ) {
            (Some(Operation::Copy(_, from)), ..) => self.of(from, at),
            (Some(Operation::Address(_, memory)), ..) => self.address(memory, at),
            (Some(Operation::Add(to, more)), ..) => {
                let more = self.of(more, at);
                self.of(Operand::Register(to), at).plus_multiple(more, 1)
            }
            (_, Some(function), Place::Register(_)) => {
                let inputs = instruction
                    .reads
                    .iter()
                    .map(|it| self.of(Operand::Register(*it), at));
                let computed = Atom::Computed(function, inputs.collect());
                self.atom(computed)
            }
            _ => self.left_by(place, Some(at)),
        }
    }
}
