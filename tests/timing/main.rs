//! Timing closures and files, and drawing the reports. No test asserts on a time.

mod bench;
mod pictures;
mod suite;
