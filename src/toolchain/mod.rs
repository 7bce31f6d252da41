//! Source files to objects and programs, through g++, clang++ and rustc, cached by content.
//!
//! ```
//! use dispatch_lab::toolchain::{Source, Workspace};
//!
//! let workspace = Workspace::new()?;
//! let source = Source::new("answer.cpp", "int main() { return 42; }")?.with_flags(["-O0"]);
//! let program = workspace.build(&source)?;
//! assert_eq!(std::process::Command::new(&program.path).status()?.code(), Some(42));
//! # Ok::<(), dispatch_lab::Error>(())
//! ```

mod build_settings;
mod cache;
mod cargo;
mod companion;
mod compiler;
mod cpp;
mod dependencies;
mod folders;
mod machine;
mod precompiled;
mod rust;
mod rustc;
mod source;
mod standby;
mod warm_up;
mod workspace;

pub use build_settings::BuildSettings;
pub use cache::{Cache, Entry, Key, Made, PREBUILT_VARIABLE, Stamps};
pub use companion::Companion;
pub use compiler::Compiler;
pub(crate) use cpp::without_link_time_optimisation;
pub use dependencies::{Crate, Dependencies};
pub use folders::check_folder;
pub use rustc::Compilation;
pub use source::{Language, Source};
pub use warm_up::WarmUp;
pub use workspace::{Added, Built, Workspace};
