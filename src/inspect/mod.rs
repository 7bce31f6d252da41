//! Binaries to data: assembly, stepped calls, layouts and method tables.

pub mod binary;
mod brackets;
pub mod code;
pub mod cpu;
pub mod dispatch;
pub mod structure;
