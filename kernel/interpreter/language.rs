//! The language of plain cells, as Jupyter is told of it.

use dispatch_lab::toolchain::Compiler;
use serde_json::{Value, json};

/// How the kernel describes its language to Jupyter.
pub fn language_info() -> Value {
    let rustc = Compiler::rustc().ok();
    json!({
        "name": "rust",
        "version": rustc.as_ref().map_or("", version_number),
        "mimetype": "text/rust",
        "file_extension": ".rs",
        "pygments_lexer": "rust",
        "codemirror_mode": "rust",
    })
}

/// The `1.95.0` of `rustc 1.95.0 (...)`.
pub fn version_number(rustc: &Compiler) -> &str {
    rustc.version.split(' ').nth(1).unwrap_or_default()
}
