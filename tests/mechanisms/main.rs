//! The mechanisms, with no feature of the crate. They also run clean under valgrind.

mod erasure;
mod loggers;
mod shapes;
mod tables;
mod tracked;
