//! The same erased value, built by each of the three methods.

use crate::mechanisms::shapes::Area;

/// Method 1: the compiler writes the table.
///
/// All three methods give a value that owns its shape and can be cloned:
///
/// ```
/// use dispatch_lab::mechanisms::erasure::{ByFunctions, ByTable, ByVirtual};
/// use dispatch_lab::mechanisms::shapes::{Area, TSquare};
///
/// let square = TSquare { x: 0, y: 0, height: 3 };
/// assert_eq!(ByVirtual::new(square).clone().area(), 9.0);
/// assert_eq!(ByFunctions::new(square).clone().area(), 9.0);
/// assert_eq!(ByTable::new(square).clone().area(), 9.0);
/// ```
pub struct ByVirtual(Box<dyn Concept>);

/// `Clone` cannot be called through `dyn`, so each type is given a method that can.
trait Concept: Area {
    fn clone_boxed(&self) -> Box<dyn Concept>;
}

impl<T: Area + Clone + 'static> Concept for T {
    fn clone_boxed(&self) -> Box<dyn Concept> {
        Box::new(self.clone())
    }
}

impl ByVirtual {
    /// Erases the type of `shape`.
    pub fn new<T: Area + Clone + 'static>(shape: T) -> Self {
        Self(Box::new(shape))
    }
}

impl Area for ByVirtual {
    #[inline]
    fn area(&self) -> f64 {
        self.0.area()
    }
}

impl Clone for ByVirtual {
    fn clone(&self) -> Self {
        Self(self.0.clone_boxed())
    }
}

/// Method 2: each object carries a pointer for each operation, so a call reads no table.
pub struct ByFunctions {
    shape: *mut (),
    operations: Operations,
}

impl ByFunctions {
    /// Erases the type of `shape`.
    pub fn new<T: Area + Clone + 'static>(shape: T) -> Self {
        Self {
            shape: erase(shape),
            operations: Operations::of::<T>(),
        }
    }
}

/// Method 3: each object points to a table that is shared by all objects of its type.
pub struct ByTable {
    shape: *mut (),
    operations: &'static Operations,
}

impl ByTable {
    /// Erases the type of `shape`.
    pub fn new<T: Area + Clone + 'static>(shape: T) -> Self {
        Self {
            shape: erase(shape),
            operations: const { &Operations::of::<T>() },
        }
    }
}

/// Methods 2 and 3 differ only in where `operations` lives, so they read alike.
macro_rules! dispatch_through_operations {
    ($erased:ty) => {
        impl Area for $erased {
            #[inline]
            fn area(&self) -> f64 {
                // SAFETY: `new` bound these operations to this shape, which lives until `drop`.
                unsafe { (self.operations.area)(self.shape) }
            }
        }

        impl Clone for $erased {
            fn clone(&self) -> Self {
                Self {
                    // SAFETY: As in `area`. The copy has the same type, so the operations fit it.
                    shape: unsafe { (self.operations.clone)(self.shape) },
                    operations: self.operations,
                }
            }
        }

        impl Drop for $erased {
            fn drop(&mut self) {
                // SAFETY: As in `area`. The shape has no other owner and is not used again.
                unsafe { (self.operations.destroy)(self.shape) }
            }
        }
    };
}

dispatch_through_operations!(ByFunctions);
dispatch_through_operations!(ByTable);

/// Each of these must be given a live result of [`erase`] for the type that it was made for.
#[derive(Clone, Copy)]
struct Operations {
    area: unsafe fn(*mut ()) -> f64,
    clone: unsafe fn(*mut ()) -> *mut (),
    destroy: unsafe fn(*mut ()),
}

impl Operations {
    const fn of<T: Area + Clone>() -> Self {
        Self {
            // SAFETY: The caller passes a live `T`.
            area: |shape| unsafe { &*shape.cast::<T>() }.area(),
            // SAFETY: The caller passes a live `T`.
            clone: |shape| erase(T::clone(unsafe { &*shape.cast::<T>() })),
            // SAFETY: The caller passes a `T` that `erase` boxed, and gives it up.
            destroy: |shape| drop(unsafe { Box::from_raw(shape.cast::<T>()) }),
        }
    }
}

fn erase<T>(shape: T) -> *mut () {
    Box::into_raw(Box::new(shape)).cast()
}
