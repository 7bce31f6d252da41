//! The kinds of processor whose code can be read.

use super::{Decoded, Register};
use object::{Architecture, Object};
use serde::{Deserialize, Serialize};
use std::{fmt, io};

/// An instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Processor {
    /// Its code can be listed, and on such a machine stepped.
    #[default]
    X86_64,
    /// Its code can be listed.
    Aarch64,
}

/// What a processor's calling convention does with the registers.
#[derive(Debug)]
pub struct Convention {
    /// The stack pointer.
    pub stack: Register,
    /// The frame pointer, in code that keeps one.
    pub frame: Register,
    /// Those that carry arguments, in order.
    pub arguments: &'static [Register],
    /// Those that carry a result of one or two words.
    pub results: [Register; 2],
    /// Whether the place for a large result is passed as the first argument.
    pub passes_result_first: bool,
}

impl Processor {
    /// This machine's.
    pub const HOST: Option<Self> = if cfg!(target_arch = "x86_64") {
        Some(Self::X86_64)
    } else if cfg!(target_arch = "aarch64") {
        Some(Self::Aarch64)
    } else {
        None
    };

    /// The one that `file` is for. The error names any other.
    pub fn of(file: &object::File) -> io::Result<Self> {
        let name = match file.architecture() {
            Architecture::X86_64 => return Ok(Self::X86_64),
            Architecture::Aarch64 if file.is_little_endian() => return Ok(Self::Aarch64),
            Architecture::Aarch64 => "big-endian AArch64".to_owned(),
            Architecture::I386 => "32-bit x86".to_owned(),
            Architecture::Arm => "32-bit ARM".to_owned(),
            other => format!("{other:?}"),
        };
        Err(Self::refusal(&name))
    }

    /// The error for code of the kind called `name`.
    pub fn refusal(name: &str) -> io::Error {
        let message =
            format!("This code is for {name}. Only x86-64 and AArch64 code for Linux can be read.");
        io::Error::new(io::ErrorKind::Unsupported, message)
    }

    /// The System V convention, or the AAPCS64.
    pub fn convention(self) -> &'static Convention {
        const AARCH64: Convention = {
            const fn x(number: u8) -> Register {
                Register::aarch64(number)
            }
            Convention {
                stack: x(31),
                frame: x(29),
                arguments: &[x(0), x(1), x(2), x(3), x(4), x(5), x(6), x(7)],
                results: [x(0), x(1)],
                passes_result_first: false,
            }
        };
        match self {
            Self::X86_64 => &Convention {
                stack: Register::STACK,
                frame: Register::FRAME,
                arguments: &Register::ARGUMENTS,
                results: Register::RESULTS,
                passes_result_first: true,
            },
            Self::Aarch64 => &AARCH64,
        }
    }

    /// The instruction at the start of `bytes`, which lie at `address`; `None` if there is no valid
    /// one. `operand` is the number that a relocation gives it, if that is not [in its
    /// bytes](super::Fixup::width). AArch64 needs the `tools` feature.
    #[cfg_attr(not(feature = "tools"), expect(unused_variables))]
    pub fn decode(self, bytes: &[u8], address: u64, operand: Option<u64>) -> Option<Decoded> {
        match self {
            Self::X86_64 => super::x86::decode(bytes, address),
            #[cfg(feature = "tools")]
            Self::Aarch64 => super::aarch64::decode(bytes, address, operand),
            #[cfg(not(feature = "tools"))]
            Self::Aarch64 => None,
        }
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::X86_64 => "x86-64",
            Self::Aarch64 => "AArch64",
        })
    }
}
