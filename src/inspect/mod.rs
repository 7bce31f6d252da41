//! Binaries to data: assembly, stepped calls, layouts and method tables.

pub mod binary;
pub mod code;
pub mod cpu;
pub mod structure;
