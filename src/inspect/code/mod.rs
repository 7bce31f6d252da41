//! What a compiler made of one function: its assembly, and one real call of it, stepped.
//!
//! ```
//! use dispatch_lab::inspect::code::{Syntax, disassemble};
//! use dispatch_lab::toolchain::{Source, Workspace};
//!
//! let source = Source::new("shape.cpp", "
//!     struct Shape { virtual void hide(); virtual void draw(); };
//!     void paint(Shape& shape) { shape.draw(); }")?;
//! let paint = disassemble(&Workspace::new()?, &source, "paint", Syntax::Intel)?;
//! assert_eq!(paint.listing(), ["mov rax, [rdi]", "jmp qword ptr [rax+8]"]);
//! assert_eq!(paint.slot_offsets(), [8]);
//! # Ok::<(), dispatch_lab::Error>(())
//! ```

mod assembly;
mod comparison;
#[cfg(feature = "tools")]
mod debug;
#[cfg(feature = "tools")]
mod disassemble;
#[cfg(feature = "tools")]
mod find;
#[cfg(feature = "tools")]
mod step;
mod trace;

pub use super::cpu::Processor;
#[cfg(feature = "tools")]
pub use super::cpu::Syntax;
pub use assembly::{Assembly, Call, Callee, Instruction, Mark, SourceLine};
pub use comparison::{Comparison, Row};
#[cfg(feature = "tools")]
pub use disassemble::disassemble;
#[cfg(feature = "tools")]
pub use step::{Stepping, trace};
pub use trace::{Counts, Ending, Event, Step, Trace};

use crate::display::{Artifact, Show};
use serde::{Deserialize, Serialize};

/// What this module can show.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum View {
    /// One function.
    Assembly(Box<Assembly>),
    /// Two functions, side by side.
    Comparison(Box<Comparison>),
    /// One call.
    Trace(Box<Trace>),
}

/// Which function was read, and how it was compiled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    /// The function's whole name.
    pub function: String,
    /// The file that was compiled.
    pub file: String,
    /// The compiler's name, such as `g++`.
    pub compiler: String,
    /// The flags, defaults included.
    pub flags: Vec<String>,
    /// The processor that the code is for.
    #[serde(default)]
    pub processor: Processor,
}

impl Show for Assembly {
    fn artifact(&self) -> Artifact {
        Artifact::Code(View::Assembly(Box::new(self.clone())))
    }
}

impl Show for Comparison {
    fn artifact(&self) -> Artifact {
        Artifact::Code(View::Comparison(Box::new(self.clone())))
    }
}

impl Show for Trace {
    fn artifact(&self) -> Artifact {
        Artifact::Code(View::Trace(Box::new(self.clone())))
    }
}

/// This module's part of the crate's prelude.
pub mod prelude {
    pub use super::{Assembly, Trace};
}
