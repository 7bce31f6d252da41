//! Cases to samples to statistics, with one sampler for C++ and Rust.
//!
//! [`Bench`] times closures in this process. A `Suite` times the cases that source files declare,
//! with [`cases!`](crate::cases) or the C++ header, in child processes. Both give a [`Report`].
//!
//! ```
//! use dispatch_lab::prelude::*;
//!
//! let numbers: Vec<u64> = (0..100).collect();
//! let step: fn(&u64, u64) -> u64 = black_box(|number, x| number ^ x);
//! let report = Bench::new()
//!     .items(numbers.len())
//!     .checked("inlined", || independent(&numbers, |number, x| number ^ x))
//!     .checked("pointer", || independent(&numbers, step))
//!     .must_dispatch()
//!     .run();
//! println!("{} ns a call", report.per_item_ns("pointer"));
//! println!("{} times as long", report.ratio("pointer", "inlined"));
//! ```

mod bench;
mod checksum;
#[doc(hidden)]
pub mod child;
mod cores;
mod counters;
mod error;
mod evidence;
pub(crate) mod lists;
mod local;
mod machine;
mod measurement;
mod notes;
mod processor;
mod progress;
mod report;
mod sampler;
mod speed;
pub(crate) mod statistics;
mod stopwatch;
#[cfg(feature = "tools")]
mod suite;
mod uncertainty;
mod view;
mod wire;
mod workload;

pub use bench::Bench;
pub use checksum::Checksum;
pub use counters::Counters;
pub use error::Error;
pub use evidence::Evidence;
pub use local::running_case;
pub use measurement::{Measurement, Noise, Origin};
pub use processor::ProcessorFacts;
pub use progress::Progress;
pub use report::{Placement, Report};
pub use sampler::{MOST_COMBINATIONS, OFFSETS};
pub use statistics::{Interval, Ratio};
#[cfg(feature = "tools")]
pub use suite::Suite;
pub use view::{Figure, Plot, PlotKind, View, figure};
pub use workload::{LONG_SHUFFLE, Order, chained, independent, permutation, type_sequence};

/// The name by which C++ files include [`CPP_HEADER`].
pub const CPP_HEADER_NAME: &str = "dispatch_lab.hpp";
/// The header with which C++ files declare cases and make workloads.
pub const CPP_HEADER: &str = include_str!("dispatch_lab.hpp");

/// This module's part of the crate's prelude.
pub mod prelude {
    pub use super::{Bench, LONG_SHUFFLE, Order, Ratio, Report};
    pub use super::{chained, figure, independent, permutation, type_sequence};
}
