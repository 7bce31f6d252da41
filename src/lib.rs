//! See and measure method dispatch in C++ and Rust.
//!
//! Data flows one way: [`toolchain`] turns source into binaries, [`inspect`] and [`measure`] turn
//! binaries and closures into typed data, and [`render`] turns that data into text and pictures.
//! [`mechanisms`] holds the dispatch techniques themselves, and [`lesson`] checks claims about them.
//!
//! With no feature, this is the small library that a notebook cell links. The `tools` feature adds
//! whatever runs a compiler, reads debug information or draws.

#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

pub mod display;
pub mod inspect;
#[doc(hidden)]
pub mod json;
pub mod lesson;
pub mod measure;
pub mod mechanisms;
#[doc(hidden)]
pub mod process_tree;
pub mod settings;
#[doc(hidden)]
pub mod text;

#[cfg(feature = "tools")]
mod error;
mod flags;
#[cfg(feature = "tools")]
pub mod process;
#[cfg(feature = "tools")]
pub mod render;
#[cfg(feature = "tools")]
pub mod toolchain;

#[cfg(feature = "tools")]
pub use error::{Error, Result, suggest};
pub use plotters;

/// What every plain Rust cell has in scope.
pub mod prelude {
    pub use crate::display::{Live, Show, clear_output, show};
    pub use crate::inspect::code::prelude::*;
    pub use crate::inspect::structure::prelude::*;
    pub use crate::lesson::prelude::*;
    pub use crate::measure::prelude::*;
    pub use std::hint::black_box;
}
