//! Seeded sequences of types, and loops over them. `dispatch_lab.hpp` makes the same ones for C++.

use crate::settings;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The length of a shuffle that is too long for a branch predictor to learn.
pub const LONG_SHUFFLE: usize = 1 << 18;

/// How the types of a sequence of objects follow one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// Type 0 throughout.
    OneType,
    /// All of one type, then all of the next.
    Sorted,
    /// Each type in turn.
    RoundRobin,
    /// The same objects as in the other two, in a seeded random order.
    Shuffled,
}

impl Order {
    /// Every order, from the easiest to predict to the hardest.
    pub const ALL: [Self; 4] = [
        Self::OneType,
        Self::Sorted,
        Self::RoundRobin,
        Self::Shuffled,
    ];

    fn name(self) -> &'static str {
        ["one-type", "sorted", "round-robin", "shuffled"][self as usize]
    }
}

impl fmt::Display for Order {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl std::str::FromStr for Order {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = || super::lists::quoted(Self::ALL.map(Self::name));
        (Self::ALL.into_iter().find(|order| order.name() == text))
            .ok_or_else(|| format!("the orders are {}", known()))
    }
}

/// `length` type numbers, each below `types`.
///
/// ```
/// use dispatch_lab::prelude::*;
///
/// assert_eq!(type_sequence(Order::Sorted, 3, 7), [0, 0, 0, 1, 1, 2, 2]);
/// assert_eq!(type_sequence(Order::RoundRobin, 3, 7), [0, 1, 2, 0, 1, 2, 0]);
/// ```
///
/// # Panics
/// If `types` is zero.
#[track_caller]
pub fn type_sequence(order: Order, types: usize, length: usize) -> Vec<usize> {
    assert!(types > 0, "a type sequence needs at least one type");
    let in_turn = || (0..length).map(|index| index % types).collect();
    match order {
        Order::OneType => vec![0; length],
        Order::Sorted => (0..types.min(length))
            .flat_map(|kind| std::iter::repeat_n(kind, (length - kind).div_ceil(types)))
            .collect(),
        Order::RoundRobin => in_turn(),
        Order::Shuffled => {
            let mut sequence: Vec<usize> = in_turn();
            Random(settings::seed()).shuffle(&mut sequence);
            sequence
        }
    }
}

/// The numbers below `length` in a seeded random order, unrelated to that of [`type_sequence`].
pub fn permutation(length: usize) -> Vec<usize> {
    let mut numbers: Vec<usize> = (0..length).collect();
    Random(!settings::seed()).shuffle(&mut numbers);
    numbers
}

/// Calls `call` with each item and its index, and adds up the results. No call waits for the one
/// before, so this measures throughput.
///
/// ```
/// assert_eq!(dispatch_lab::measure::independent(&[5, 7], |item, x| item * x + 1), 9);
/// ```
#[inline(always)]
pub fn independent<I: IntoIterator>(items: I, mut call: impl FnMut(I::Item, u64) -> u64) -> u64 {
    let mut sum = 0u64;
    for (index, item) in items.into_iter().enumerate() {
        sum = sum.wrapping_add(call(item, index as u64));
    }
    sum
}

/// Calls `call` with each item and the result before, starting from 1. Each call waits for the one
/// before, so this measures latency.
///
/// ```
/// assert_eq!(dispatch_lab::measure::chained(&[5, 7], |item, x| item * x + 1), 43);
/// ```
#[inline(always)]
pub fn chained<I: IntoIterator>(items: I, mut call: impl FnMut(I::Item, u64) -> u64) -> u64 {
    let mut x = 1;
    for item in items {
        x = call(item, x);
    }
    x
}

/// SplitMix64. It is spelled out because the C++ header must give the same numbers.
pub(super) struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for count in (2..=items.len()).rev() {
            items.swap(count - 1, (self.next() % count as u64) as usize);
        }
    }
}
