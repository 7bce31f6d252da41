//! The process in which plain cells run.
//!
//! This folder is compiled on the user's machine as the shared library `dispatch_runtime`, which also
//! holds `dispatch_lab`, so all cells share one store and one copy of that crate.

#![expect(improper_ctypes_definitions, reason = "both sides are Rust")]

// A crate of its own; it is named here only so that it is checked.
#[cfg(clippy)]
mod cell;
mod ending;
mod serve;
mod snapshot;
mod store;
mod value;
pub mod wire;

pub use serve::serve;
pub use value::{Bindable, ThroughShow};
