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

/// The value of `--as NAME`.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &str) -> T {
    let bytes = std::fs::read(path).expect("the kernel has written this file");
    serde_json::from_slice(&bytes).expect("the kernel has written this type")
}
