//! The process in which plain cells run, and the functions that their generated code calls.
//!
//! This folder is compiled on the user's machine as the shared library `dispatch_cell`, which also
//! holds `dispatch_lab`. Every cell links to it, so all share one store and one standard library.

mod ending;
mod serve;
mod snapshot;
mod store;
mod value;
pub mod wire;

pub use ending::*;
pub use serve::serve;
pub use store::*;
pub use value::*;
