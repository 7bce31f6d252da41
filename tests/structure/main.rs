//! Layouts, method tables, live objects and their diagrams.

mod hierarchies;
mod oracles;
