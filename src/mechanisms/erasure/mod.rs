//! Type erasure, built by hand.
//!
//! Every type here takes the same three steps. The compiler *generates* functions for each stored
//! type, all with one signature. A constructor *binds* a value to the functions for its type. A
//! later call *dispatches* through what was bound, and no longer knows the type.
//!
//! | Item | Modelled on | Keeps its function pointers |
//! |---|---|---|
//! | [`ByVirtual`] | a base class with virtual methods | in the compiler's table |
//! | [`ByFunctions`] | static templated functions | in the object |
//! | [`ByTable`] | a table written by hand | in one constant for each type |
//! | [`qsort`] | C's `qsort` | in an argument |
//! | [`Function`] | `std::function` | in the object |
//! | [`SharedPtr`] | `std::shared_ptr` | in the control block |
//! | [`AnyValue`] | `std::any` | in the object |
//!
//! None of these types is `Send` or `Sync`: whether the value was is erased with the rest.

mod any;
mod function;
mod managed;
mod methods;
mod shared;
mod sort;
mod storage;

pub use any::AnyValue;
pub use function::Function;
pub use methods::{ByFunctions, ByTable, ByVirtual};
pub use shared::SharedPtr;
pub use sort::{Comparator, qsort, sort};
