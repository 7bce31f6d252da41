// The work that the calibration times: in its own process, in a cell, in a program and under %bench.
use dispatch_lab::prelude::*;

pub const OBJECTS: usize = 1200;

pub trait Step {
    fn step(&self, x: u64) -> u64;
}

struct Mix<const SHIFT: u32>(u64);

impl<const SHIFT: u32> Step for Mix<SHIFT> {
    fn step(&self, x: u64) -> u64 {
        (x ^ x >> SHIFT).wrapping_mul(self.0)
    }
}

pub fn objects(order: Order, count: usize) -> Vec<Box<dyn Step>> {
    let make = |kind: usize| -> Box<dyn Step> {
        match kind {
            0 => Box::new(Mix::<29>(3)),
            1 => Box::new(Mix::<30>(5)),
            _ => Box::new(Mix::<31>(7)),
        }
    };
    type_sequence(order, 3, count)
        .into_iter()
        .map(make)
        .collect()
}

/// Virtual calls that overlap, which code placement and branch prediction affect most.
/// `COPY` keeps the compiler from merging two copies.
#[inline]
pub fn overlapping<const COPY: u64>(objects: &[Box<dyn Step>]) -> u64 {
    independent(objects, |object, x| object.step(x)) ^ COPY
}

/// Virtual calls that each wait for the one before.
#[inline]
pub fn waiting<const COPY: u64>(objects: &[Box<dyn Step>]) -> u64 {
    chained(objects, |object, x| object.step(x)) ^ COPY
}
