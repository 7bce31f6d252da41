//! A small buffer that holds a value if it fits, and a pointer to it if not.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

/// Room for one value, whose type the owner must remember. Dropping it leaks the value.
///
/// The cell lets a value with interior mutability change behind a shared reference.
pub(super) struct Storage<const WORDS: usize>(UnsafeCell<MaybeUninit<[*mut (); WORDS]>>);

impl<const WORDS: usize> Storage<WORDS> {
    /// Any Rust value may be moved by copying its bytes, so size and alignment alone decide.
    pub(super) const fn fits<T>() -> bool {
        size_of::<T>() <= size_of::<Self>() && align_of::<T>() <= align_of::<Self>()
    }

    pub(super) fn empty() -> Self {
        const { assert!(WORDS > 0, "the buffer must be able to hold a pointer") };
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    pub(super) fn new<T>(value: T) -> Self {
        let storage = Self::empty();
        if Self::fits::<T>() {
            // SAFETY: The buffer is new, and large and aligned enough for a `T`.
            unsafe { storage.buffer::<T>().write(value) };
        } else {
            let pointer = Box::into_raw(Box::new(value));
            // SAFETY: The buffer is new, and is an array of at least one pointer.
            unsafe { storage.buffer::<*mut T>().write(pointer) };
        }
        storage
    }

    /// The value's address, which is good until this storage moves or gives the value up.
    ///
    /// # Safety
    /// The storage must hold a `T`.
    pub(super) unsafe fn address<T>(&self) -> *mut T {
        if Self::fits::<T>() {
            return self.buffer();
        }
        // SAFETY: For a `T` that does not fit, `new` wrote a pointer here.
        unsafe { self.buffer::<*mut T>().read() }
    }

    /// Moves the value out, and frees its allocation if it has one.
    ///
    /// # Safety
    /// The storage must hold a `T`. It holds nothing afterwards.
    pub(super) unsafe fn take<T>(&mut self) -> T {
        // SAFETY: The caller vouches for the type and never uses the value again; a value that
        // does not fit came from `Box::into_raw`.
        unsafe {
            match Self::fits::<T>() {
                true => self.address::<T>().read(),
                false => *Box::from_raw(self.address::<T>()),
            }
        }
    }

    fn buffer<T>(&self) -> *mut T {
        self.0.get().cast()
    }
}
