//! What the generated code of a cell calls.
//!
//! This file is the whole of the crate `dispatch_cell`. It depends on no other, and finds the runner's
//! functions by their symbols, so a small cell loads next to nothing.
//!
//! A cell copies the variables that it mentions to its stack and back, which needs no code for their
//! types. And the runner's functions cannot unwind, so a cell needs no clean-up code around them.

use std::alloc::Layout;
use std::any::TypeId;
use std::fmt::{Arguments, Debug, Display};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;

pub use std::convert::identity as same;

pub mod prelude {
    pub use std::hint::black_box;
}

#[expect(improper_ctypes, reason = "both sides are Rust")]
unsafe extern "C" {
    /// The top-level statement on `line` starts.
    #[link_name = "dispatch_lab_at"]
    pub safe fn at(line: u32);
    /// The last statement has ended.
    #[link_name = "dispatch_lab_complete"]
    pub safe fn complete();
    safe fn dispatch_lab_catch(body: &mut dyn FnMut());
    safe fn dispatch_lab_stop(message: &str, location: &Location);
    safe fn dispatch_lab_set_value(text: &str, type_name: &str);
    safe fn dispatch_lab_has_type(slot: &str, type_id: Option<&TypeId>, layout: &Layout) -> bool;
    safe fn dispatch_lab_address(slot: &str) -> *mut u8;
    safe fn dispatch_lab_vacate(slot: &str);
    safe fn dispatch_lab_describe(table: &dyn Send);
    fn dispatch_lab_renew(slot: &str, type_id: &TypeId, drop: unsafe fn(*mut u8));
    fn dispatch_lab_bind(
        slot: &str,
        type_id: &TypeId,
        layout: &Layout,
        drop: unsafe fn(*mut u8),
    ) -> *mut u8;
    safe fn dispatch_lab_lasting(type_id: &TypeId, make: &dyn Fn() -> *mut u8) -> *mut u8;
}

/// Runs the statements of a cell.
#[inline]
pub fn run<const FORMAT: usize>(body: impl FnOnce() -> Result<(), Stopped<FORMAT>>) {
    let mut body = ManuallyDrop::new(body);
    // SAFETY: the runner calls this exactly once.
    dispatch_lab_catch(&mut || drop(unsafe { ManuallyDrop::take(&mut body) }()));
}

/// The error type of a cell, which has already recorded what `?` was applied to.
pub struct Stopped<const FORMAT: usize>(());

#[inline]
pub fn success<const FORMAT: usize, T>(value: T) -> Result<T, Stopped<FORMAT>> {
    Ok(value)
}

#[track_caller]
fn stop(message: Arguments) {
    dispatch_lab_stop(&message.to_string(), Location::caller());
}

macro_rules! error_format {
    ($index:literal, $bound:ident, $format:literal) => {
        impl<E: $bound> From<E> for Stopped<$index> {
            #[track_caller]
            fn from(error: E) -> Self {
                stop(format_args!($format, error));
                Self(())
            }
        }
    };
}

error_format!(0, Display, "{}");
error_format!(1, Debug, "{:?}");
error_format!(2, Debug, "{:#?}");

/// Stands for exactly `T`. The compiler's warning that one is unused spells out `T` for the kernel.
pub struct TypeOf<T>(PhantomData<fn(T) -> T>);

impl<T> Clone for TypeOf<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for TypeOf<T> {}

pub trait Same<T> {}

impl<T> Same<T> for T {}

impl<T> TypeOf<T> {
    /// Compiles only if `T` is `U`.
    #[inline]
    pub fn is<U>(self)
    where
        T: Same<U>,
    {
    }
}

#[inline]
pub fn named<T>() -> TypeOf<T> {
    TypeOf(PhantomData)
}

#[inline]
pub fn type_of<T>(_: &T) -> TypeOf<T> {
    named()
}

/// A closure whose arguments and result are the parts of `Types`.
pub trait Signature<Types> {}

macro_rules! signatures {
    ($($($argument:ident)*;)*) => {$(
        impl<T: FnOnce($($argument),*) -> R, $($argument,)* R> Signature<($($argument,)* R,)> for T {}
    )*};
}

signatures!(; A; A B; A B C; A B C D; A B C D E; A B C D E F;);

#[inline]
pub fn signature<Types>(_: &impl Signature<Types>) -> TypeOf<Types> {
    named()
}

/// The [`TypeOf`]s that `recipe` would give. It is not called.
#[inline]
pub fn inferred<T: Copy, const FORMAT: usize>(
    recipe: impl FnOnce() -> Result<T, Stopped<FORMAT>>,
) -> T {
    const { assert!(size_of::<T>() == 0) };
    std::mem::forget(recipe);
    // SAFETY: generated code asks only for tuples of `TypeOf`, which have no bytes.
    unsafe { std::mem::zeroed() }
}

/// These three stand only in code that never runs.
pub fn diverge() -> ! {
    unreachable!()
}

pub fn conjure<T>(_: TypeOf<T>) -> T {
    diverge()
}

pub fn output<F: Future>(_: F) -> F::Output {
    diverge()
}

/// `drop`, without the warnings about references.
#[inline]
pub fn end<T>(_: T) {}

/// Whether the slot is full and holds a `T`, or with no `is_exact` something of its size.
#[inline]
pub fn holds<T: 'static>(_: TypeOf<T>, slot: &str, is_exact: bool) -> bool {
    let type_id = TypeId::of::<T>();
    dispatch_lab_has_type(slot, is_exact.then_some(&type_id), &Layout::new::<T>())
}

/// # Safety
/// [`holds`] must have been true for `T`, and the value must go back through [`restore`].
#[inline]
pub unsafe fn load<T: 'static>(_: TypeOf<T>, slot: &str) -> T {
    // SAFETY: the slot holds a `T`, and is not read again until it has been written.
    unsafe { dispatch_lab_address(slot).cast::<T>().read() }
}

/// Gives a loaded variable to code that moves it.
///
/// # Safety
/// `*variable` must not be used again, except by [`restore`].
#[inline]
pub unsafe fn surrender<T>(slot: &str, variable: &mut T) -> T {
    dispatch_lab_vacate(slot);
    // SAFETY: with its slot gone, `restore` forgets the original.
    unsafe { std::ptr::read(variable) }
}

/// The bound is what stops a cell from leaving a borrow in an older variable.
///
/// # Safety
/// `value` must have come from [`load`] with this slot.
#[inline]
pub unsafe fn restore<T: 'static>(_: TypeOf<T>, slot: &str, value: T) {
    let value = ManuallyDrop::new(value);
    let place = dispatch_lab_address(slot);
    if !place.is_null() {
        // SAFETY: the slot was made for a `T`, and its old bytes are the ones that were moved out.
        unsafe { place.cast::<ManuallyDrop<T>>().write(value) }
    }
}

/// Its table puts `T` into the debug information, under a number that the kernel knows.
struct Described<const NUMBER: usize, T>(PhantomData<fn() -> T>);

unsafe fn drop_value<T>(value: *mut u8) {
    // SAFETY: the runner calls this once, on a slot that holds a `T`.
    unsafe { value.cast::<T>().drop_in_place() }
}

/// Hands a value over to later cells.
#[inline]
pub fn keep<const NUMBER: usize, T: 'static>(slot: &str, value: T) {
    let value = ManuallyDrop::new(value);
    dispatch_lab_describe(&Described::<NUMBER, T>(PhantomData));
    // SAFETY: the slot is allocated for a `T`, and is filled at once.
    unsafe {
        let place = dispatch_lab_bind(
            slot,
            &TypeId::of::<T>(),
            &Layout::new::<T>(),
            drop_value::<T>,
        );
        place.cast::<ManuallyDrop<T>>().write(value);
    }
}

/// Describes `T`. If it `is_users`, gives the slot's value the destructor and the identity that `T` has
/// now.
///
/// # Safety
/// The slot must be empty, or hold a value with the layout of `T`.
#[inline]
pub unsafe fn renew<const NUMBER: usize, T: 'static>(_: TypeOf<T>, slot: &str, is_users: bool) {
    dispatch_lab_describe(&Described::<NUMBER, T>(PhantomData));
    if is_users {
        // SAFETY: the caller's promise is the same.
        unsafe { dispatch_lab_renew(slot, &TypeId::of::<T>(), drop_value::<T>) }
    }
}

/// The runner's one value of this type, made on first use.
///
/// # Safety
/// The last reference that this gave must be out of use.
pub unsafe fn lasting<T: 'static>(make: fn() -> T) -> &'static mut T {
    let make = || Box::into_raw(Box::new(make())).cast();
    // SAFETY: the runner keeps, for ever, what `make` gave for this type.
    unsafe { &mut *dispatch_lab_lasting(&TypeId::of::<T>(), &make).cast() }
}

/// A cell shows its value with `(&value).evcxr_display().finish_display(format)`. Method lookup prefers
/// the type's own `evcxr_display`, then the runner's `ThroughShow`, then this, in a single compilation.
pub mod display {
    pub trait ThroughFormat<'a, T: ?Sized> {
        fn evcxr_display(&mut self) -> Unshown<'a, T>;
    }

    impl<'a, T: ?Sized> ThroughFormat<'a, T> for &'a T {
        fn evcxr_display(&mut self) -> Unshown<'a, T> {
            Unshown(*self)
        }
    }

    pub trait Nothing {
        fn evcxr_display(&self) {}
    }

    impl Nothing for () {}

    pub struct Unshown<'a, T: ?Sized>(&'a T);

    impl<'a, T: ?Sized> Unshown<'a, T> {
        #[inline]
        pub fn finish_display(self, format: impl FnOnce(&'a T)) {
            format(self.0);
        }
    }

    pub trait AlreadyShown: Sized {
        /// The closure's argument is a type that every format accepts.
        fn finish_display(self, _: impl FnOnce(&u8)) {}
    }

    impl<T> AlreadyShown for T {}

    pub fn set_value(text: std::fmt::Arguments, type_name: &str) {
        super::dispatch_lab_set_value(&text.to_string(), type_name);
    }
}
