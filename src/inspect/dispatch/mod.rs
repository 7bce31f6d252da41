//! The one judge of what counts as dispatch.
//!
//! A call or a tail call is dispatch if its target is data: not the same function on every path and
//! in every run. That is a fact about a place in the code, so it is decided from the function
//! around it. A listing asks [`Function`]; whatever steps a program asks [`Judge`], which looks the
//! same verdicts up.
//!
//! ```
//! use dispatch_lab::inspect::binary::Binary;
//! use dispatch_lab::inspect::dispatch::{Function, Image};
//!
//! let program = Binary::open("/bin/ls")?;
//! let mut image = Image::new(&program);
//! let mut sites = Vec::new();
//! for parts in program.functions() {
//!     let function = Function::judge(image.read(&parts).instructions, &image);
//!     sites.extend(function.indirect_calls());
//! }
//! assert!(sites.iter().all(|site| program.section_containing(*site).unwrap().is_code));
//! # Ok::<(), std::io::Error>(())
//! ```

mod cases;
pub(super) mod flow;
mod function;
mod image;
mod retpolines;
mod running;
#[cfg_attr(
    not(feature = "tools"),
    expect(dead_code, reason = "the marks of a listing use the rest")
)]
pub(super) mod values;

pub use function::Function;
pub use image::{Applied, Code, Image, Meaning};
pub use running::{Judge, Verdict};

/// What an instruction does to the flow of control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// Nothing, or a jump or a branch to a fixed place in its function.
    None,
    /// A call.
    Call(Route),
    /// A jump or a branch to another function.
    TailCall(Route),
    /// A jump to a computed place in its function: a case of a `switch`, or a computed `goto`.
    Case,
    /// A return.
    Return,
    /// It is within a retpoline. The instruction that led there has the verdict.
    Retpoline,
}

/// How a call finds its callee. Addresses are those of the [`Image`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The code names this address, perhaps by way of a register.
    Direct(u64),
    /// The code names this entry of the global offset table, so the callee is fixed too.
    Got(u64),
    /// The address is data: a slot of a method table, or a function pointer.
    Data,
}

impl Transfer {
    /// How a call or a tail call finds its callee.
    pub fn route(self) -> Option<Route> {
        match self {
            Self::Call(route) | Self::TailCall(route) => Some(route),
            _ => None,
        }
    }

    /// Whether this is dynamic dispatch.
    pub fn is_indirect_call(self) -> bool {
        self.route() == Some(Route::Data)
    }
}
