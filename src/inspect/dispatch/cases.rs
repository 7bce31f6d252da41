//! Which computed jumps stay within their function, and where they go.
//!
//! Such a jump can be the very same instruction as an indirect tail call. Three things tell them
//! apart, the surest first: a table of places in the function; a sum that starts from such a place;
//! and code that nothing else leads to.

use super::flow::{Flow, Origin};
use super::values::Values;
use super::{Function, Image, Route};
use crate::inspect::cpu::{Operation, WORD};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// The computed jumps that stay within one function.
#[derive(Debug, Default)]
pub struct Cases {
    /// Where each may go.
    pub targets: BTreeMap<usize, Vec<usize>>,
    /// Those whose table was read.
    pub certain: BTreeSet<usize>,
}

/// An address that a jump's target is worked out from.
#[derive(Clone, Copy)]
struct Base {
    jump: usize,
    address: u64,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The target is this very address.
    Itself,
    /// Something is added to it.
    Sum,
    /// Something is added to it, and the target is loaded from there.
    Load,
}

impl Cases {
    pub fn of(function: &Function, image: &Image) -> Self {
        let is_computed = |at: &usize| matches!(function.code[*at].operation, Operation::Jump(target) if Route::named_by(target, image).is_none());
        let jumps: Vec<usize> = (0..function.code.len()).filter(is_computed).collect();
        let mut cases = Self::default();
        // The cases of one jump may hold the next, and what that needs may have been set before both.
        while cases.targets.len() < jumps.len() {
            let (flow, known) = (function.flow_with(&cases), cases.targets.len());
            let mut values = Values::new(&flow);
            let bases: Vec<Base> = jumps
                .iter()
                .flat_map(|jump| bases(function, *jump, &mut values))
                .collect();
            cases.read_tables(&bases, function, image);
            if cases.targets.len() == known {
                cases.infer(&jumps, &bases, function, &mut values, image);
            }
            if cases.targets.len() == known {
                break;
            }
        }
        cases
    }

    fn read_tables(&mut self, bases: &[Base], function: &Function, image: &Image) {
        let starts: BTreeSet<u64> = bases.iter().map(|base| base.address).collect();
        let ends: HashSet<u64> = function.code.iter().map(|it| it.end()).collect();
        let position = |address: u64| function.positions.get(&address).copied();
        let read = |base: &Base, entry_size: usize| -> Vec<usize> {
            let next = starts.range(base.address..).nth(1).copied();
            let entries = (base.address..next.unwrap_or(u64::MAX)).step_by(entry_size);
            let from = (base.kind == Kind::Sum).then_some(base.address);
            // A case that cannot happen may point just past the code, so these are ends and not starts.
            // That also leaves out the function's own address, which a table of functions may hold.
            (entries.map_while(|entry| image.table_entry(entry, from)))
                .take_while(|address| ends.contains(address) || position(*address) > Some(0))
                .filter_map(position)
                .collect()
        };
        let mut found: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for base in bases {
            let targets = match base.kind {
                Kind::Itself => Vec::from_iter(position(base.address).filter(|at| *at > 0)),
                _ if position(base.address).is_some() => continue,
                Kind::Load => read(base, WORD as usize),
                // The large code model has distances of a whole word.
                Kind::Sum => std::cmp::max_by_key(
                    read(base, WORD as usize),
                    read(base, size_of::<i32>()),
                    Vec::len,
                ),
            };
            if !targets.is_empty() {
                found.entry(base.jump).or_default().extend(targets);
            }
        }
        self.certain.extend(found.keys());
        self.targets.extend(found);
    }

    /// Finds the jumps that have no table to read.
    fn infer(
        &mut self,
        jumps: &[usize],
        bases: &[Base],
        function: &Function,
        values: &mut Values,
        image: &Image,
    ) {
        let (flow, reached) = (values.flow, values.flow.reached());
        let mut open = jumps.to_vec();
        open.retain(|&at| {
            !self.targets.contains_key(&at)
                && function
                    .target(at)
                    .is_some_and(|it| Route::of(it, at, values, image) == Route::Data)
        });
        let mut labels = unreached_starts(flow);
        let earlier = self
            .targets
            .iter()
            .filter(|(jump, _)| !self.certain.contains(jump));
        let sums: Vec<(usize, usize)> = (bases.iter().filter(|it| it.kind == Kind::Sum))
            .filter_map(|base| Some((base.jump, *function.positions.get(&base.address)?)))
            .collect();
        let stays = |at: &usize| {
            sums.iter().any(|(jump, _)| jump == at) || reached[*at] && flow.is_within_frame(*at)
        };
        let mut staying: Vec<usize> = open.iter().copied().filter(stays).collect();
        // With no calls there are no exception handlers, so only a jump can lead to such code.
        let has_calls = flow
            .code
            .iter()
            .any(|it| matches!(it.operation, Operation::Call(_)));
        if staying.is_empty() && !labels.is_empty() && !has_calls {
            staying = open;
        }
        labels.extend(earlier.flat_map(|(_, targets)| targets));
        labels.extend(sums.iter().map(|(_, start)| start));
        self.targets.extend(
            staying
                .into_iter()
                .map(|jump| (jump, Vec::from_iter(labels.clone()))),
        );
    }
}

fn bases(function: &Function, jump: usize, values: &mut Values) -> Vec<Base> {
    let sources = function
        .target(jump)
        .map(|target| values.flow.sources(target, jump));
    let sources = sources.unwrap_or_default().into_iter();
    sources
        .filter_map(|source| {
            let (address, kind) = match source.origin {
                Origin::Zero => (source.offset, Kind::Itself),
                Origin::Result(at, place) => {
                    let sum = values.defined_by(place, Some(at)).plus(source.offset);
                    (
                        sum.offset,
                        if sum.terms.is_empty() {
                            Kind::Itself
                        } else {
                            Kind::Sum
                        },
                    )
                }
                // A whole word may be a distance too.
                Origin::Load(..) if source.offset != 0 => (source.offset, Kind::Sum),
                Origin::Load(at, memory) => (values.address(memory, at).offset, Kind::Load),
                Origin::Argument(_) => return None,
            };
            Some(Base {
                jump,
                address: address as u64,
                kind,
            })
        })
        .collect()
}

/// Where each stretch of code starts that no known jump leads to. Padding is not code.
fn unreached_starts(flow: &Flow) -> BTreeSet<usize> {
    let (mut starts, mut is_led_to) = (BTreeSet::new(), true);
    for (at, instruction) in flow.code.iter().enumerate().skip(1) {
        let from = &flow.predecessors[at];
        is_led_to = from.iter().any(|before| before + 1 != at || is_led_to);
        // A marker with no effect starts a case only if code follows it.
        let is_nothing = |at: usize| {
            flow.code
                .get(at)
                .is_none_or(|it| it.operation == Operation::Nothing)
        };
        let is_padding = instruction.is_filler
            || instruction.operation == Operation::Trap
            || is_nothing(at) && is_nothing(at + 1);
        if !is_led_to && !is_padding {
            starts.insert(at);
            is_led_to = true;
        }
    }
    starts
}
