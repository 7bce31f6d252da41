//! The verdict on each instruction of one function.

use super::cases::Cases;
use super::flow::{Flow, Origin};
use super::retpolines::{Part, see_through};
use super::values::Values;
use super::{Image, Route, Transfer};
use crate::inspect::cpu::{Convention, Decoded, Operand, Operation, Retpoline};
use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

/// One function, judged. Instructions go by their positions.
#[derive(Debug)]
pub struct Function {
    /// Its instructions, as they would be with no retpolines.
    pub code: Vec<Decoded>,
    /// What each does to the flow of control.
    pub transfers: Vec<Transfer>,
    /// The position of the instruction at each address.
    pub positions: HashMap<u64, usize>,
    pub(super) cases: Cases,
    convention: &'static Convention,
    retpolines: BTreeMap<usize, Part>,
}

impl Function {
    /// Judges `code`, which is one whole function that was read from `image`.
    pub fn judge(mut code: Vec<Decoded>, image: &Image) -> Self {
        let mut function = Self {
            retpolines: see_through(&mut code, image),
            positions: code.iter().map(|it| it.address).zip(0..).collect(),
            code,
            transfers: Vec::new(),
            cases: Cases::default(),
            convention: image.binary.processor().convention(),
        };
        function.cases = Cases::of(&function, image);
        function.transfers = function.verdicts(image);
        function
    }

    /// The address of each call and tail call that is dynamic dispatch.
    pub fn indirect_calls(&self) -> impl Iterator<Item = u64> {
        let judged = self.code.iter().zip(&self.transfers);
        judged
            .filter(|(_, it)| it.is_indirect_call())
            .map(|(it, _)| it.address)
    }

    /// Where the call, jump or branch at `at` goes, past any retpoline.
    pub fn target(&self, at: usize) -> Option<Operand> {
        let register = self.retpolines.get(&at).and_then(|part| part.register());
        (register.map(Operand::Register)).or(self.code[at].operation.target())
    }

    /// Whether the instruction at `at` enters a retpoline, or is within one.
    pub fn has_retpoline(&self, at: usize) -> bool {
        self.retpolines.contains_key(&at)
    }

    /// The instructions that computed jumps are known to lead to.
    pub fn case_starts(&self) -> impl Iterator<Item = usize> {
        self.cases.targets.values().flatten().copied()
    }

    /// Its control flow.
    pub(in crate::inspect) fn flow(&self) -> Flow<'_> {
        self.flow_with(&self.cases)
    }

    pub(super) fn flow_with(&self, cases: &Cases) -> Flow<'_> {
        Flow::new(&self.code, self.convention, &self.positions, &cases.targets)
    }

    fn verdicts(&self, image: &Image) -> Vec<Transfer> {
        // Most functions name all their targets, and then nothing needs to be followed.
        let flow = LazyCell::new(|| self.flow());
        let mut values = None;
        let verdict = |at: usize| {
            let operation = self.code[at].operation;
            match self.retpolines.get(&at) {
                Some(Part::Inner) => return Transfer::Retpoline,
                Some(Part::Entry(Retpoline::Return)) => return Transfer::Return,
                _ if operation == Operation::Return => return Transfer::Return,
                _ if self.cases.targets.contains_key(&at) => return Transfer::Case,
                _ => {}
            }
            let Some(target) = self.target(at) else {
                return Transfer::None;
            };
            let route = Route::named_by(target, image).unwrap_or_else(|| {
                Route::of(
                    target,
                    at,
                    values.get_or_insert_with(|| Values::new(&flow)),
                    image,
                )
            });
            match (operation, route) {
                (Operation::Call(_), _) => Transfer::Call(route),
                (_, Route::Direct(address)) if self.positions.contains_key(&address) => {
                    Transfer::None
                }
                _ => Transfer::TailCall(route),
            }
        };
        (0..self.code.len()).map(verdict).collect()
    }
}

impl Route {
    /// The route that `operand` is by itself; none if that depends on a register.
    pub(super) fn named_by(operand: Operand, image: &Image) -> Option<Self> {
        match operand {
            Operand::Constant(address) => Some(Self::Direct(address as u64)),
            Operand::Memory(memory) => Some(Self::through(memory.fixed_address()?, image)),
            Operand::Register(_) => None,
        }
    }

    /// How `operand` came by what it holds when the instruction at `at` is reached.
    pub(in crate::inspect) fn of(
        operand: Operand,
        at: usize,
        values: &mut Values,
        image: &Image,
    ) -> Self {
        let sources = values.flow.sources(operand, at).into_iter();
        let mut routes = sources.map(|source| match source.origin {
            // On the stack it is a variable, which is just what a function pointer is.
            _ if source.was_on_stack => Self::Data,
            Origin::Zero => Self::Direct(source.offset as u64),
            // The large code model adds a distance to the address of the GOT.
            Origin::Result(site, place) => {
                let sum = values.defined_by(place, Some(site)).plus(source.offset);
                sum.constant().map_or(Self::Data, Self::Direct)
            }
            Origin::Load(site, memory) if source.offset == 0 => {
                let entry = values.address(memory, site).constant();
                entry.map_or(Self::Data, |entry| Self::through(entry, image))
            }
            Origin::Load(..) | Origin::Argument(_) => Self::Data,
        });
        let first = routes.next().unwrap_or(Self::Data);
        if routes.all(|route| route == first) {
            first
        } else {
            Self::Data
        }
    }

    fn through(entry: u64, image: &Image) -> Self {
        if image.is_got(entry) {
            Self::Got(entry)
        } else {
            Self::Data
        }
    }
}
