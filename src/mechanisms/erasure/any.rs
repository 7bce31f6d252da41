//! A value of any type, with a manager.

use super::managed::Managed;
use std::fmt;

/// Any cloneable value, in the two words of libstdc++'s `std::any`: a buffer and a manager.
/// A value that fits in one word needs no allocation. It comes out only as its exact type.
///
/// ```
/// use dispatch_lab::mechanisms::erasure::AnyValue;
///
/// let mut any = AnyValue::new(7_i32);
/// assert_eq!(any.downcast_ref::<i32>(), Some(&7));
/// assert_eq!(any.downcast_ref::<i64>(), None);
///
/// any = AnyValue::new(String::from("seven"));
/// assert!(!any.is_inline());
/// assert_eq!(any.downcast::<String>().unwrap(), "seven");
/// ```
#[derive(Clone)]
pub struct AnyValue(Managed<1>);

impl AnyValue {
    /// Stores `value` and binds the manager for its type.
    pub fn new<T: Clone + 'static>(value: T) -> Self {
        Self(Managed::new(value))
    }

    /// Whether the value is a `T`.
    pub fn is<T: 'static>(&self) -> bool {
        self.0.holds::<T>()
    }

    /// Whether the value is in the buffer, not on the heap.
    pub fn is_inline(&self) -> bool {
        self.0.is_inline()
    }

    /// Borrows the value, if it is a `T`.
    pub fn downcast_ref<T: 'static>(&self) -> Option<&T> {
        // SAFETY: The type is checked first, and the result borrows `self`.
        (self.is::<T>()).then(|| unsafe { &*self.0.storage().address() })
    }

    /// Borrows the value to change it, if it is a `T`.
    pub fn downcast_mut<T: 'static>(&mut self) -> Option<&mut T> {
        // SAFETY: The type is checked first, and the result borrows `self` exclusively.
        (self.is::<T>()).then(|| unsafe { &mut *self.0.storage().address() })
    }

    /// Takes the value if it is a `T`, and otherwise gives `self` back.
    pub fn downcast<T: 'static>(self) -> Result<T, Self> {
        self.0.into_value().map_err(Self)
    }
}

impl fmt::Debug for AnyValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("AnyValue"))
            .field("inline", &self.is_inline())
            .finish_non_exhaustive()
    }
}
