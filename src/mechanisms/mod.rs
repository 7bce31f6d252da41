//! The dispatch techniques that the course teaches, as library code.
//!
//! | Module | Follows | Holds |
//! |---|---|---|
//! | [`loggers`] | *Replacing Virtual Methods with Templates* | One logger, dispatched four ways |
//! | [`shapes`] | *Virtual Method Tables* | The shapes, open and closed |
//! | [`tables`] | *Virtual Method Tables* | A model of how a compiler builds tables |
//! | [`erasure`] | Notes on *C++ Type Erasure Demystified* | Three methods, and four erased types |

pub mod erasure;
pub mod loggers;
pub mod shapes;
pub mod tables;
