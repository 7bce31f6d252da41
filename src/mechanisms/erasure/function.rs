//! A callable with a small buffer.

use super::managed::Managed;
use super::storage::Storage;
use std::fmt;

const BUFFER_WORDS: usize = 2;

/// Any cloneable `Fn(A) -> R`, in the four words of libstdc++'s `std::function`: a buffer of two,
/// a manager and an invoker. A callable that fits the buffer needs no allocation.
///
/// ```
/// use dispatch_lab::mechanisms::erasure::Function;
///
/// let step = 10;
/// let mut function = Function::new(move |x: i32| x + step);
/// assert_eq!((function.call(1), function.is_inline()), (11, true));
///
/// let squares = [0, 1, 4, 9, 16];
/// function = Function::new(move |x: i32| squares[x as usize]);
/// assert_eq!((function.call(3), function.is_inline()), (9, false));
/// ```
pub struct Function<A, R> {
    callable: Managed<BUFFER_WORDS>,
    /// Always `invoke::<F>` for the `F` that `callable` holds.
    invoker: unsafe fn(&Storage<BUFFER_WORDS>, A) -> R,
}

impl<A, R> Function<A, R> {
    /// Stores `callable` and binds the manager and invoker for its type.
    pub fn new<F: Fn(A) -> R + Clone + 'static>(callable: F) -> Self {
        Self {
            callable: Managed::new(callable),
            invoker: invoke::<F, A, R>,
        }
    }

    /// Calls the callable. Pass several arguments as a tuple.
    pub fn call(&self, argument: A) -> R {
        // SAFETY: The invoker was made for the callable in this storage.
        unsafe { (self.invoker)(self.callable.storage(), argument) }
    }

    /// Whether the callable is in the buffer, not on the heap.
    pub fn is_inline(&self) -> bool {
        self.callable.is_inline()
    }
}

/// # Safety
/// `storage` must hold an `F`.
unsafe fn invoke<F: Fn(A) -> R, A, R>(storage: &Storage<BUFFER_WORDS>, argument: A) -> R {
    // SAFETY: The caller vouches for the type, and the storage stays borrowed during the call.
    let callable = unsafe { &*storage.address::<F>() };
    callable(argument)
}

impl<A, R> Clone for Function<A, R> {
    fn clone(&self) -> Self {
        Self {
            callable: self.callable.clone(),
            invoker: self.invoker,
        }
    }
}

impl<A, R> fmt::Debug for Function<A, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Function"))
            .field("inline", &self.is_inline())
            .finish_non_exhaustive()
    }
}
