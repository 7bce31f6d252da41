//! Values that count their own clones and drops, in every shape that storage treats differently.

use dispatch_lab::mechanisms::shapes::Area;
use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};

thread_local! {
    static MADE: Cell<usize> = const { Cell::new(0) };
    static DROPPED: Cell<usize> = const { Cell::new(0) };
    static FAULT: Cell<Option<Fault>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Clone,
    Drop,
    Use,
}

#[derive(Clone, Copy, Default)]
#[repr(align(16))]
pub struct Aligned16(#[expect(dead_code, reason = "it only takes up room")] u8);

#[derive(Clone, Copy, Default)]
#[repr(align(4096))]
pub struct AlignedToPage(#[expect(dead_code, reason = "it only takes up room")] u8);

#[derive(Clone, Copy, Default)]
#[repr(align(256))]
pub struct EmptyButAligned;

/// Has exactly the size and alignment of `P`.
pub struct Tracked<P>(P, PhantomData<*const ()>);

impl<P: Default> Tracked<P> {
    pub fn new() -> Self {
        MADE.set(MADE.get() + 1);
        Self(P::default(), PhantomData)
    }
}

impl<P> Tracked<P> {
    fn reach(&self, step: Fault) {
        assert!(std::hint::black_box(std::ptr::from_ref(self)).is_aligned());
        if FAULT.get() == Some(step) {
            FAULT.set(None);
            panic!("planned");
        }
    }
}

impl<P> Area for Tracked<P> {
    fn area(&self) -> f64 {
        self.reach(Fault::Use);
        size_of::<P>() as f64
    }
}

impl<P: Default> Clone for Tracked<P> {
    fn clone(&self) -> Self {
        self.reach(Fault::Clone);
        Self::new()
    }
}

impl<P> Drop for Tracked<P> {
    fn drop(&mut self) {
        DROPPED.set(DROPPED.get() + 1);
        self.reach(Fault::Drop);
    }
}

/// How many values were made and how many dropped since the last call.
pub fn take_counts() -> (usize, usize) {
    (MADE.take(), DROPPED.take())
}

/// Runs `action`, in which the first step of this kind must panic.
pub fn with_fault<R>(fault: Fault, action: impl FnOnce() -> R) {
    FAULT.set(Some(fault));
    let panic = catch_unwind(AssertUnwindSafe(action)).err();
    assert_eq!(panic.unwrap().downcast_ref(), Some(&"planned"));
}
