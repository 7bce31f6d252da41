//! What cells need of the runner to use the companion crate.

use dispatch_lab::display::{Show, show};

/// Shows a cell's value as a table or a picture; see `ThroughFormat`.
pub trait ThroughShow {
    fn evcxr_display(&self);
}

impl<T: Show + ?Sized> ThroughShow for &T {
    fn evcxr_display(&self) {
        show(self);
    }
}

/// A type that `--as NAME` can bind.
pub trait Bindable: serde::Serialize {
    /// How a cell names the type.
    const PATH: &str;
    fn read_json(file: &str) -> Self;
}

// Not a blanket impl, or each cell would spend a second on compiling the deserialiser.
macro_rules! bindable {
    ($($path:ty),* $(,)?) => {$(
        impl Bindable for $path {
            const PATH: &str = stringify!($path);

            #[inline(never)]
            fn read_json(file: &str) -> Self {
                let bytes = std::fs::read(file).expect("the kernel has written this file");
                serde_json::from_slice(&bytes).expect("the kernel has written this type")
            }
        }
    )*};
}

bindable![
    dispatch_lab::display::Outcome,
    dispatch_lab::inspect::code::Assembly,
    dispatch_lab::inspect::code::Comparison,
    dispatch_lab::inspect::code::Trace,
    dispatch_lab::inspect::structure::Layouts,
    dispatch_lab::inspect::structure::Vtables,
    dispatch_lab::measure::Report,
];
