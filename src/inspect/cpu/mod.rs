//! All that is particular to the processor, which is x86-64.
//!
//! [`decode`] turns machine code into a few operations that any processor has, and the rest of the
//! crate reasons about those alone. [`Follower`] says how each branch of a running program found
//! its target.
//!
//! ```
//! use dispatch_lab::inspect::cpu::{Follower, Target, Transfer, decode};
//!
//! let jump_through_slot = decode(&[0xff, 0x60, 0x10], 0x1000).unwrap();
//! assert_eq!((jump_through_slot.length, jump_through_slot.loads.len()), (3, 1));
//! let transfer = Follower::default().follow(&jump_through_slot, |_| false);
//! assert_eq!(transfer, Transfer::Jump(Target::Indirect));
//! ```

mod decode;
mod follow;
#[cfg(feature = "tools")]
mod format;
#[cfg(feature = "tools")]
mod machine;
mod references;
mod registers;
mod step;

pub use decode::decode;
pub use follow::{Follower, Target, Transfer};
#[cfg(feature = "tools")]
pub use format::{Printer, Syntax, Text};
#[cfg(feature = "tools")]
pub use machine::{BREAKPOINT, Machine};
pub use references::{references, stub_slot};
pub use registers::Register;
pub use step::{Steps, pad, step};

/// The size of a pointer, in bytes.
pub const WORD: i64 = 8;
/// No instruction has more bytes than this.
pub const LONGEST_INSTRUCTION: usize = 15;

/// Why machine code cannot be read or stepped on this machine, if it cannot.
pub const UNSUPPORTED: Option<&str> = match cfg!(all(target_arch = "x86_64", target_os = "linux")) {
    true => None,
    false => Some("Machine code can be read and stepped only on Linux on x86-64."),
};

/// One instruction, by what it does.
#[derive(Clone, Debug)]
pub struct Decoded {
    /// Where it is.
    pub address: u64,
    /// Its size in bytes.
    pub length: usize,
    /// Its main effect.
    pub operation: Operation,
    /// The memory that it reads, the stack included.
    pub loads: Vec<Memory>,
    /// The memory that it writes, the stack included.
    pub stores: Vec<Memory>,
    /// The general registers that it reads, in the order of its operands.
    pub reads: Vec<Register>,
    /// The general registers that it changes. For a call, these are all that a callee may change.
    pub writes: Vec<Register>,
    /// Whether it is of the kind that fills the gaps between instructions.
    pub is_filler: bool,
    /// Whether it sets the flags, and changes nothing else.
    pub is_comparison: bool,
    /// The register that counts its repeats, if the processor repeats it.
    pub repeat_count: Option<Register>,
    /// Equal for two instructions that compute the same function of what they read. `None` if the
    /// result depends on more than general registers and memory.
    pub function: Option<[u64; 4]>,
}

/// The effects that matter for following a pointer. Operands are whole words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Copies the second operand to the first.
    Copy(Operand, Operand),
    /// Copies the operand to the register, or does not, by a condition.
    Select(Register, Operand),
    /// Puts the address of some memory in the register.
    Address(Register, Memory),
    /// Adds the operand to the register.
    Add(Register, Operand),
    /// Compares two operands, for a later branch.
    Compare(Operand, Operand),
    /// Puts a word on the stack.
    Push(Operand),
    /// Takes a word off the stack.
    Pop(Register),
    /// Calls the address that the operand holds.
    Call(Operand),
    /// Goes to the address that the operand holds.
    Jump(Operand),
    /// Goes to this address, or does not, by a condition.
    Branch(u64),
    /// Returns to the caller.
    Return,
    /// Raises a signal.
    Trap,
    /// Padding, or a marker with no effect.
    Nothing,
    /// Anything else.
    Other,
}

/// Where a word comes from or goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A general register.
    Register(Register),
    /// Memory.
    Memory(Memory),
    /// A number, or an address, in the instruction itself.
    Constant(i64),
}

/// The `size` bytes at `base + index * scale + displacement`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// The register that the address starts from.
    pub base: Option<Register>,
    /// The register that is scaled.
    pub index: Option<Register>,
    /// What the index is multiplied by.
    pub scale: i64,
    /// With no registers this is the address itself, even if the code has it relative to its own.
    pub displacement: i64,
    /// How many bytes.
    pub size: usize,
    /// Whether the address also depends on something else, such as the thread's own segment.
    pub hidden_base: bool,
}

impl Decoded {
    /// The address of the instruction that follows.
    pub fn end(&self) -> u64 {
        self.address + self.length as u64
    }
}

impl Memory {
    /// The address, if it depends on no register.
    pub fn fixed_address(&self) -> Option<u64> {
        (self.base.is_none() && self.index.is_none() && !self.hidden_base)
            .then_some(self.displacement as u64)
    }

    /// The address, given the value of each register.
    pub fn address(&self, value_of: impl Fn(Register) -> u64) -> Option<u64> {
        let base = self.base.map_or(0, &value_of);
        let index = self.index.map_or(0, &value_of);
        let sum = base.wrapping_add(index.wrapping_mul(self.scale as u64));
        (!self.hidden_base).then_some(sum.wrapping_add_signed(self.displacement))
    }
}
