//! A shared pointer whose type does not say how its value is destroyed.

use std::cell::Cell;
use std::fmt;
use std::ops::Deref;
use std::ptr::NonNull;

/// Two pointers, as in `std::shared_ptr`: one to the value, one to a control block that counts the
/// owners and knows how to destroy what they own. It is for one thread, and has no weak form.
///
/// ```
/// use dispatch_lab::mechanisms::erasure::SharedPtr;
/// use std::sync::mpsc::channel;
///
/// let (pool, returned) = channel();
/// let pooled = SharedPtr::with_deleter(Box::new(7), move |value| pool.send(value).unwrap());
///
/// // Different deleters, one type.
/// let pointers: Vec<SharedPtr<i32>> = vec![SharedPtr::new(1), pooled.clone(), pooled];
/// assert_eq!(SharedPtr::use_count(&pointers[1]), 2);
/// drop(pointers);
/// assert_eq!(returned.try_recv(), Ok(Box::new(7)));
/// ```
pub struct SharedPtr<T: ?Sized> {
    value: NonNull<T>,
    control: NonNull<Control>,
}

/// The part of a control block that is the same for every type: the C++ base class.
struct Control {
    owners: Cell<usize>,
    release: unsafe fn(NonNull<Control>),
}

/// A whole control block. `repr(C)` puts `control` first, so that one address serves for both.
#[repr(C)]
struct Block<P> {
    control: Control,
    payload: P,
}

impl<P: 'static> Block<P> {
    fn allocate(payload: P) -> NonNull<Self> {
        let control = Control {
            owners: Cell::new(1),
            // SAFETY: Only the last owner calls this, with the address of the box made below.
            release: |control| drop(unsafe { Box::from_raw(control.cast::<Self>().as_ptr()) }),
        };
        NonNull::from(Box::leak(Box::new(Self { control, payload })))
    }
}

/// A payload that hands a value to its deleter when it is dropped.
struct Disposer<T: ?Sized, D: FnOnce(Box<T>)> {
    value: NonNull<T>,
    deleter: Option<D>,
}

impl<T: ?Sized, D: FnOnce(Box<T>)> Drop for Disposer<T, D> {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter.take() {
            // SAFETY: The value came from `Box::leak`, and its last owner has gone.
            deleter(unsafe { Box::from_raw(self.value.as_ptr()) });
        }
    }
}

impl<T: 'static> SharedPtr<T> {
    /// Puts `value` inside its control block, in one allocation, as `std::make_shared` does.
    pub fn new(value: T) -> Self {
        let block = Block::allocate(value);
        Self {
            // SAFETY: The block is live, so the address of its payload is in bounds and not null.
            value: unsafe { NonNull::new_unchecked(&raw mut (*block.as_ptr()).payload) },
            control: block.cast(),
        }
    }
}

impl<T: ?Sized + 'static> SharedPtr<T> {
    /// Shares `value`; the last owner hands it to `deleter`.
    pub fn with_deleter(value: Box<T>, deleter: impl FnOnce(Box<T>) + 'static) -> Self {
        let value = NonNull::from(Box::leak(value));
        let deleter = Some(deleter);
        Self {
            value,
            control: Block::allocate(Disposer { value, deleter }).cast(),
        }
    }

    /// Points at a part of the value, or at it as a trait object. The whole is still what is
    /// destroyed, as when a `std::shared_ptr` to a derived class becomes one to its base.
    pub fn project<U: ?Sized + 'static>(this: Self, part: impl FnOnce(&T) -> &U) -> SharedPtr<U> {
        let projected = SharedPtr {
            value: NonNull::from(part(&this)),
            control: this.control,
        };
        std::mem::forget(this);
        projected
    }
}

impl<T: ?Sized> SharedPtr<T> {
    /// How many pointers share this one's control block.
    pub fn use_count(this: &Self) -> usize {
        this.control().owners.get()
    }

    fn control(&self) -> &Control {
        // SAFETY: The block lives while it has an owner, and `self` is one.
        unsafe { self.control.as_ref() }
    }
}

impl<T: ?Sized> Deref for SharedPtr<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: The block keeps the value alive and in place, and no owner can borrow it mutably.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> Clone for SharedPtr<T> {
    fn clone(&self) -> Self {
        self.control().owners.update(|owners| owners.strict_add(1));
        Self {
            value: self.value,
            control: self.control,
        }
    }
}

impl<T: ?Sized> Drop for SharedPtr<T> {
    fn drop(&mut self) {
        let Control { owners, release } = self.control();
        owners.update(|owners| owners - 1);
        if owners.get() == 0 {
            let release = *release;
            // SAFETY: This was the last owner, and `release` was made for this block.
            unsafe { release(self.control) };
        }
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for SharedPtr<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(formatter)
    }
}
