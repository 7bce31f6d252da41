//! Cases that run in this process.

use super::cores::Core;
use super::error::{Error, Result};
use super::sampler::{Case, Examination, OFFSETS, Rig, distinct_placements};
use super::stopwatch::{Sample, Stopwatch, Visit};
use super::{Checksum, Evidence};
use crate::inspect::cpu;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

static RUNNING: AtomicPtr<String> = AtomicPtr::new(std::ptr::null_mut());
/// Where the last padded loop ended. If the compiler has aligned the padding away, this shows it.
static LOOP_END: AtomicU64 = AtomicU64::new(0);

/// The name of the case that this process is timing, if it is in one. A signal handler may call this.
pub fn running_case() -> Option<&'static str> {
    // SAFETY: the pointer is null or comes from `intern`, whose names are never freed or changed.
    unsafe { RUNNING.load(Ordering::SeqCst).as_ref() }.map(String::as_str)
}

/// Calls a closure, given by its address, a number of times.
pub(super) type Loop = unsafe extern "C-unwind" fn(*mut c_void, u64);

/// Makes one call of a closure, given by its address, and returns the result.
pub(super) type Check = Box<dyn Fn(*mut c_void) -> Checksum>;

/// A closure of either language, with the loops that were compiled around it.
pub(super) struct Routine<'a> {
    closure: *mut c_void,
    /// One for each placement; or one alone, where the linker does the moving.
    loops: Vec<Loop>,
    check: Option<Check>,
    release: unsafe fn(*mut c_void),
    borrows: PhantomData<&'a ()>,
}

impl<'a> Routine<'a> {
    pub fn new<const RELINKED: bool, F: FnMut() -> R + 'a, R>(closure: F) -> Self {
        let loops: &[Loop] = if RELINKED {
            &[plain_loop::<F, R>]
        } else {
            &[
                padded_loop::<{ OFFSETS[0] }, F, R>,
                padded_loop::<{ OFFSETS[1] }, F, R>,
                padded_loop::<{ OFFSETS[2] }, F, R>,
                padded_loop::<{ OFFSETS[3] }, F, R>,
            ]
        };
        let closure = Box::into_raw(Box::new(closure)).cast();
        // SAFETY: each part is for an `F`, which is in a box that only `release` frees.
        unsafe { Self::from_parts(closure, loops, None, release::<F>) }
    }

    pub fn checked<const RELINKED: bool, F: FnMut() -> R + 'a, R: Into<Checksum>>(
        closure: F,
    ) -> Self {
        // SAFETY: a routine passes its own closure, which is an `F`.
        let check = |closure: *mut c_void| unsafe { (*closure.cast::<F>())() }.into();
        Self::new::<RELINKED, F, R>(closure).with_check(check)
    }

    /// # Safety
    /// The loops, `check` and `release` must be for `closure`, which must live until it is released.
    pub unsafe fn from_parts(
        closure: *mut c_void,
        loops: &[Loop],
        check: Option<Check>,
        release: unsafe fn(*mut c_void),
    ) -> Self {
        Self {
            closure,
            loops: loops.to_vec(),
            check,
            release,
            borrows: PhantomData,
        }
    }

    fn with_check(mut self, check: fn(*mut c_void) -> Checksum) -> Self {
        self.check = Some(Box::new(check));
        self
    }

    fn run(&mut self, placement: usize, calls: u64) {
        // SAFETY: the loops were compiled for this closure, which lives as long as the routine.
        unsafe { self.loops[placement](self.closure, calls) }
    }
}

impl Drop for Routine<'_> {
    fn drop(&mut self) {
        // SAFETY: `release` was made for this closure, which is not used again.
        unsafe { (self.release)(self.closure) }
    }
}

/// The closure stays behind a raw pointer, so the compiler must assume that `black_box` changes
/// all that it captured, and can move none of its work out of the loop.
#[inline(always)]
unsafe extern "C-unwind" fn plain_loop<F: FnMut() -> R, R>(closure: *mut c_void, calls: u64) {
    let mut left = calls;
    while left != 0 {
        // SAFETY: the caller passes an `F` that nothing else is using.
        std::hint::black_box(unsafe { (*closure.cast::<F>())() });
        left -= 1;
    }
}

unsafe extern "C-unwind" fn padded_loop<const OFFSET: usize, F: FnMut() -> R, R>(
    closure: *mut c_void,
    calls: u64,
) {
    cpu::pad::<OFFSET>();
    // SAFETY: the caller's promise is passed on.
    unsafe { plain_loop::<F, R>(closure, calls) };
    LOOP_END.store(cpu::here(), Ordering::Relaxed);
}

unsafe fn release<F>(closure: *mut c_void) {
    // SAFETY: the caller passes the box that `Routine::new` made, once.
    drop(unsafe { Box::from_raw(closure.cast::<F>()) });
}

/// Runs routines on this thread.
pub(super) struct LocalRig<'a> {
    routines: Vec<(&'static String, Option<u64>, Routine<'a>)>,
    /// By case and placement.
    loop_ends: Vec<[u64; OFFSETS.len()]>,
    stopwatch: Stopwatch,
}

impl<'a> LocalRig<'a> {
    pub fn new(cases: &[Case], routines: Vec<Routine<'a>>, core: Core) -> Self {
        let routines = (cases.iter().zip(routines))
            .map(|(case, routine)| (intern(case.label()), case.items, routine));
        Self {
            routines: routines.collect(),
            loop_ends: vec![[0; OFFSETS.len()]; cases.len()],
            stopwatch: Stopwatch::new(core),
        }
    }
}

impl Rig for LocalRig<'_> {
    const PLACEMENTS_AT_ONCE: usize = OFFSETS.len();
    const MOST_PROCESSES: usize = 1;

    fn examine(&mut self, case: usize, window: usize) -> Result<Examination> {
        let (name, items, routine) = &mut self.routines[case];
        self.stopwatch.core.enter();
        named(name, || {
            let checksum = routine.check.as_ref().map(|check| check(routine.closure));
            // The first call binds symbols and fills caches, which no timed call will do.
            routine.run(0, 1);
            let entry = routine.loops[0] as usize as u64;
            let mut ran = BTreeSet::from([entry]);
            let run = &mut |calls| routine.run(0, calls);
            let evidence = Evidence::gather(entry, window, *items, &mut ran, run);
            Examination {
                checksum,
                evidence,
                ran: Vec::from_iter(ran),
            }
        })
    }

    fn sample(&mut self, case: usize, placement: usize, visit: Visit) -> Result<Sample> {
        let (name, _, routine) = &mut self.routines[case];
        let run = &mut |calls| routine.run(placement, calls);
        let sample = named(name, || self.stopwatch.time(visit, run))?;
        self.loop_ends[case][placement] = LOOP_END.load(Ordering::Relaxed);
        Ok(sample)
    }

    fn placements(&self, case: usize, _: &Examination) -> usize {
        distinct_placements(self.loop_ends[case])
    }
}

/// Does `work` as the case called `name`, so that a panic, a crash or an interrupt can name it.
fn named<T>(name: &'static String, work: impl FnOnce() -> T) -> Result<T> {
    RUNNING.store(std::ptr::from_ref(name).cast_mut(), Ordering::SeqCst);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    RUNNING.store(std::ptr::null_mut(), Ordering::SeqCst);
    outcome.map_err(|payload| {
        let message = (payload.downcast_ref::<String>().map(String::as_str))
            .or(payload.downcast_ref::<&str>().copied());
        Error::Failed {
            what: format!("The case `{name}`"),
            ending: message.map_or("panicked".into(), |message| format!("panicked: {message}")),
        }
    })
}

fn intern(name: String) -> &'static String {
    static NAMES: Mutex<BTreeMap<String, &'static String>> = Mutex::new(BTreeMap::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    names
        .entry(name)
        .or_insert_with_key(|name| Box::leak(Box::new(name.clone())))
}
