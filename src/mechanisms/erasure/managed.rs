//! A stored value and its manager: one function that does whatever depends on the value's type.

use super::storage::Storage;
use std::any::TypeId;
use std::mem::ManuallyDrop;

/// A value of a forgotten type that can still be cloned, dropped and recognised.
pub(super) struct Managed<const WORDS: usize> {
    storage: Storage<WORDS>,
    /// Always `manage::<T>` for the `T` that `storage` holds.
    manager: unsafe fn(Request<'_, WORDS>),
}

/// A manager's opcodes, each with its operands. C++ needs one more, to move the value.
enum Request<'a, const WORDS: usize> {
    Type(&'a mut TypeId),
    IsInline(&'a mut bool),
    Clone(&'a Storage<WORDS>, &'a mut Storage<WORDS>),
    Destroy(&'a mut Storage<WORDS>),
}

/// # Safety
/// The first storage in the request, if it has one, must hold a `T`.
unsafe fn manage<T: Clone + 'static, const WORDS: usize>(request: Request<'_, WORDS>) {
    match request {
        Request::Type(answer) => *answer = TypeId::of::<T>(),
        Request::IsInline(answer) => *answer = Storage::<WORDS>::fits::<T>(),
        Request::Clone(original, copy) => {
            // SAFETY: The caller vouches that `original` holds a `T`.
            let value = unsafe { &*original.address::<T>() };
            *copy = Storage::new(T::clone(value));
        }
        // SAFETY: The caller vouches for the type, and asks for this last of all.
        Request::Destroy(storage) => drop(unsafe { storage.take::<T>() }),
    }
}

impl<const WORDS: usize> Managed<WORDS> {
    pub(super) fn new<T: Clone + 'static>(value: T) -> Self {
        Self {
            storage: Storage::new(value),
            manager: manage::<T, WORDS>,
        }
    }

    pub(super) fn storage(&self) -> &Storage<WORDS> {
        &self.storage
    }

    /// Comparing managers would not do: the compiler may merge equal functions, or repeat one.
    pub(super) fn holds<T: 'static>(&self) -> bool {
        let mut held = TypeId::of::<()>();
        // SAFETY: This request has no storage.
        unsafe { (self.manager)(Request::Type(&mut held)) };
        held == TypeId::of::<T>()
    }

    pub(super) fn is_inline(&self) -> bool {
        let mut inline = false;
        // SAFETY: This request has no storage.
        unsafe { (self.manager)(Request::IsInline(&mut inline)) };
        inline
    }

    pub(super) fn into_value<T: 'static>(self) -> Result<T, Self> {
        if !self.holds::<T>() {
            return Err(self);
        }
        // SAFETY: The type was just checked, and `ManuallyDrop` prevents a second drop.
        Ok(unsafe { ManuallyDrop::new(self).storage.take() })
    }
}

impl<const WORDS: usize> Clone for Managed<WORDS> {
    fn clone(&self) -> Self {
        // The copy gets its manager last, so that a panic in `clone` leaves nothing to destroy.
        let mut storage = Storage::empty();
        // SAFETY: The manager was made for the value in this storage.
        unsafe { (self.manager)(Request::Clone(&self.storage, &mut storage)) };
        Self {
            storage,
            manager: self.manager,
        }
    }
}

impl<const WORDS: usize> Drop for Managed<WORDS> {
    fn drop(&mut self) {
        // SAFETY: The manager was made for the value in this storage, which is not used again.
        unsafe { (self.manager)(Request::Destroy(&mut self.storage)) };
    }
}
