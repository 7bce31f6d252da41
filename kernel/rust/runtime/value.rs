//! Showing the value that ends a cell, and other helpers of generated code.
//!
//! The cell calls `(&value).evcxr_display().finish_display(format)`. Method lookup then prefers the
//! type's own `evcxr_display`, then [`Show`], then the format, in a single compilation.

use super::ending::done;
use dispatch_lab::display::{Show, show};
use std::cell::UnsafeCell;

pub use std::thread_local as local_key;

pub trait ThroughShow {
    fn evcxr_display(&self);
}

impl<T: Show + ?Sized> ThroughShow for &T {
    fn evcxr_display(&self) {
        show(self);
    }
}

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
        if const { size_of::<&T>() > size_of::<usize>() }
            || size_of_val(self.0) > 0
            || std::any::type_name::<T>() != "()"
        {
            format(self.0);
        }
    }
}

pub trait AlreadyShown: Sized {
    /// The closure's argument is a type that every format accepts.
    fn finish_display(self, _: impl FnOnce(&u8)) {}
}

impl<T> AlreadyShown for T {}

pub fn set_value(text: std::fmt::Arguments) {
    let text = text.to_string();
    done(|done| done.value = Some(text));
}

/// The value of `--as NAME`.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &str) -> T {
    let bytes = std::fs::read(path).expect("the kernel has written this file");
    serde_json::from_slice(&bytes).expect("the kernel has written this type")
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
