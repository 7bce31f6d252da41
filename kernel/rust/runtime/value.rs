//! What cells need of the runner to use the companion crate.

use super::wire::Data;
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
}

macro_rules! bindable {
    ($($path:ty),* $(,)?) => {
        $(impl Bindable for $path {
            const PATH: &str = concat!("::", stringify!($path));
        })*

        /// Fills a slot with no compiler's help.
        pub(super) fn store(data: &Data) -> Result<(), String> {
            $(if data.type_path == <$path>::PATH {
                let value: $path = dispatch_lab::json::from_str(&data.json).map_err(|it| it.to_string())?;
                super::store::put(&data.slot, value);
            })*
            Ok(())
        }
    };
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
