//! The one error type of the tools.

use crate::settings;
use std::path::Path;

/// The result of anything that runs a compiler or reads a binary.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a tool could not do its job. Every message is written for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The compiler refused the source; holds its diagnostics.
    #[error("{0}")]
    Compile(String),
    /// The linker refused the objects; holds its diagnostics.
    #[error("{0}")]
    Link(String),
    /// The job was stopped through its [`Cancel`](crate::process::Cancel).
    #[error("interrupted")]
    Interrupted,
    /// Anything else, with its cause and its fix.
    #[error("{0}")]
    Message(String),
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// The error for a folder of builds that cannot be written to.
    pub fn unwritable(folder: &Path, cause: &std::io::Error) -> Self {
        Self::folder("write to", folder, &cause.to_string())
    }

    pub(crate) fn folder(action: &str, folder: &Path, cause: &str) -> Self {
        let is_cache = folder.starts_with(settings::cache_folder());
        let variable = if is_cache {
            settings::CACHE_VARIABLE
        } else {
            "TMPDIR"
        };
        Self::Message(format!(
            "Cannot {action} {}: {cause}. Mend that, or set {variable} to another folder and restart.",
            folder.display()
        ))
    }

    /// Whether a program could not be built because its source has no `main`.
    pub fn is_missing_main(&self) -> bool {
        match self {
            Self::Compile(text) => text.contains("error[E0601]"),
            Self::Link(text) => text.contains("undefined reference to `main'"),
            _ => false,
        }
    }
}

/// A sentence that offers the names nearest to `wanted`, with a leading space; empty if none is near.
///
/// ```
/// assert_eq!(dispatch_lab::suggest("drw", ["draw", "hide"]), " Did you mean `draw`?");
/// ```
pub fn suggest<S: AsRef<str>>(wanted: &str, known: impl IntoIterator<Item = S>) -> String {
    let wanted = wanted.to_lowercase();
    let mut near: Vec<(f64, String)> = known
        .into_iter()
        .map(|name| {
            let name = name.as_ref();
            let likeness = strsim::jaro_winkler(&wanted, &name.to_lowercase());
            (likeness, format!("`{name}`"))
        })
        .filter(|(likeness, _)| *likeness > 0.75)
        .collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    near.dedup();
    let names: Vec<String> = near.into_iter().take(3).map(|(_, name)| name).collect();
    if names.is_empty() {
        return String::new();
    }
    format!(" Did you mean {}?", names.join(" or "))
}
