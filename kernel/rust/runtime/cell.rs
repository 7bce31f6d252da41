//! What the generated code of a cell calls.
//!
//! This file is the whole of the crate `dispatch_cell`. It depends on no other, and finds the runner's
//! functions by their symbols, since every crate that a cell loads brings `impl`s that can upset inference.
//!
//! A cell copies the variables that it mentions to its stack and back, which needs no code for their
//! types. And the runner's functions cannot unwind, so a cell needs no clean-up code around them.

use std::alloc::Layout;
use std::any::TypeId;
use std::cell::UnsafeCell;
use std::fmt::Arguments;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;

pub use std::thread_local as local_key;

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
    safe fn dispatch_lab_set_value(text: &str);
    safe fn dispatch_lab_has_type(name: &str, type_id: &TypeId, layout: &Layout) -> bool;
    safe fn dispatch_lab_address(name: &str) -> *mut u8;
    safe fn dispatch_lab_vacate(name: &str);
    safe fn dispatch_lab_vacate_if_complete(name: &str) -> bool;
    fn dispatch_lab_bind(
        name: &str,
        type_id: &TypeId,
        layout: &Layout,
        drop: unsafe fn(*mut u8),
    ) -> *mut u8;
    safe fn dispatch_lab_lasting(type_id: &TypeId, make: &dyn Fn() -> *mut u8) -> *mut u8;
}

/// Runs the statements of a cell.
#[inline]
pub fn run(body: impl FnOnce() -> Result<(), Stopped>) {
    let mut body = ManuallyDrop::new(body);
    // SAFETY: the runner calls this exactly once.
    dispatch_lab_catch(&mut || drop(unsafe { ManuallyDrop::take(&mut body) }()));
}

/// The error type of a cell, which has already recorded what `?` was applied to.
pub struct Stopped(());

impl Stopped {
    #[track_caller]
    pub fn because(message: Arguments) -> Self {
        dispatch_lab_stop(&message.to_string(), Location::caller());
        Self(())
    }
}

impl<E: std::fmt::Display> From<E> for Stopped {
    #[track_caller]
    fn from(error: E) -> Self {
        Self::because(format_args!("{error}"))
    }
}

/// Whether the variable is there and is a `T`.
#[inline]
pub fn holds<T: 'static>(name: &str) -> bool {
    dispatch_lab_has_type(name, &TypeId::of::<T>(), &Layout::new::<T>())
}

/// # Safety
/// [`holds`] must have been true for `T`, and the value must go back through [`restore`].
#[inline]
pub unsafe fn load<T>(name: &str) -> T {
    // SAFETY: the slot holds a `T`, and is not read again until it has been written.
    unsafe { dispatch_lab_address(name).cast::<T>().read() }
}

/// Gives a loaded variable to code that moves it.
///
/// # Safety
/// `*variable` must not be used again, except by [`restore`].
#[inline]
pub unsafe fn surrender<T>(name: &str, variable: &mut T) -> T {
    dispatch_lab_vacate(name);
    // SAFETY: with its slot gone, `restore` forgets the original.
    unsafe { std::ptr::read(variable) }
}

/// # Safety
/// `value` must have come from [`load`] with this name.
#[inline]
pub unsafe fn restore<T>(name: &str, value: T) {
    let value = ManuallyDrop::new(value);
    let slot = dispatch_lab_address(name);
    if !slot.is_null() {
        // SAFETY: the slot was made for a `T`, and its old bytes are the ones that were moved out.
        unsafe { slot.cast::<ManuallyDrop<T>>().write(value) }
    }
}

/// Like [`restore`], for a variable that the cell binds anew: if it did, the old value is dropped.
///
/// # Safety
/// As for [`restore`].
#[inline]
pub unsafe fn replace<T>(name: &str, value: T) {
    if dispatch_lab_vacate_if_complete(name) {
        run(|| {
            drop(value);
            Ok(())
        });
    } else {
        // SAFETY: the caller's promise is the same.
        unsafe { restore(name, value) }
    }
}

/// What [`keep`] returns. The compiler's warning that it is unused spells out `T` for the kernel.
pub struct TypeOf<T>(PhantomData<T>);

/// Hands a new binding over to later cells.
#[inline]
pub fn keep<T: 'static>(name: &str, value: T) -> TypeOf<T> {
    unsafe fn drop<T>(value: *mut u8) {
        // SAFETY: only called once, on the slot that is written below.
        unsafe { value.cast::<T>().drop_in_place() }
    }
    let value = ManuallyDrop::new(value);
    // SAFETY: the slot is allocated for a `T`, and is filled at once.
    unsafe {
        let slot = dispatch_lab_bind(name, &TypeId::of::<T>(), &Layout::new::<T>(), drop::<T>);
        slot.cast::<ManuallyDrop<T>>().write(value);
    }
    TypeOf(PhantomData)
}

/// The runner's one value of this type, made on first use.
pub fn lasting<T: 'static>(make: fn() -> T) -> &'static T {
    let make = || Box::into_raw(Box::new(make())).cast();
    // SAFETY: the runner keeps, for ever, what `make` gave for this type.
    unsafe { &*dispatch_lab_lasting(&TypeId::of::<T>(), &make).cast() }
}

/// A cell shows its value with `(&value).evcxr_display().finish_display(format)`. Method lookup prefers
/// the type's own `evcxr_display`, then the runner's `ThroughShow`, then this, in a single compilation.
pub trait ThroughFormat<'a, T: ?Sized> {
    fn evcxr_display(&mut self) -> Unshown<'a, T>;
}

impl<'a, T: ?Sized> ThroughFormat<'a, T> for &'a T {
    fn evcxr_display(&mut self) -> Unshown<'a, T> {
        Unshown(*self)
    }
}

pub struct Unshown<'a, T: ?Sized>(&'a T);

impl<'a, T: ?Sized> Unshown<'a, T> {
    #[inline]
    pub fn finish_display(self, format: impl FnOnce(&'a T)) {
        if size_of_val(self.0) > 0 || std::any::type_name::<T>() != "()" {
            format(self.0);
        }
    }
}

pub trait AlreadyShown: Sized {
    /// The closure's argument is a type that every format accepts.
    fn finish_display(self, _: impl FnOnce(&u8)) {}
}

impl<T> AlreadyShown for T {}

pub fn set_value(text: Arguments) {
    dispatch_lab_set_value(&text.to_string());
}

/// Holds a `thread_local!` key in a static whose value the compiler cannot assume, so that every
/// cell uses the first cell's key.
pub struct SharedKey<T>(UnsafeCell<T>);

// SAFETY: the cell is never written.
unsafe impl<T: Sync> Sync for SharedKey<T> {}

impl<T> SharedKey<T> {
    pub const fn new(key: T) -> Self {
        Self(UnsafeCell::new(key))
    }
}

impl<T> std::ops::Deref for SharedKey<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the cell is never written.
        unsafe { &*self.0.get() }
    }
}
