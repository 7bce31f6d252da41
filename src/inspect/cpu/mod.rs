//! All that is particular to a processor. Code for x86-64 and AArch64 can be read, and x86-64 stepped.
//!
//! [`Processor::decode`] turns machine code into a few operations that any processor has, and the
//! rest of the crate reasons about those alone.
//!
//! ```
//! use dispatch_lab::inspect::cpu::{Operand, Operation, Processor};
//!
//! let jump_through_slot = Processor::X86_64.decode(&[0xff, 0x60, 0x10], 0x1000, None).unwrap();
//! assert_eq!((jump_through_slot.length, jump_through_slot.loads.len()), (3, 1));
//! assert!(matches!(jump_through_slot.operation, Operation::Jump(Operand::Memory(_))));
//! ```

#[cfg(feature = "tools")]
mod aarch64;
#[cfg(feature = "tools")]
mod format;
#[cfg(feature = "tools")]
mod machine;
mod processor;
mod references;
mod registers;
mod relocations;
mod retpoline;
mod step;
mod x86;

#[cfg(feature = "tools")]
pub use format::{Printer, Syntax, Text};
#[cfg(feature = "tools")]
pub use machine::{BREAKPOINT, Machine};
pub use processor::{Convention, Processor};
pub use references::{references, stub_slot};
pub use registers::Register;
pub use relocations::{Fixup, Form, Referent};
pub use retpoline::Retpoline;
pub use step::{FIXED_LOOP, HAS_PADDING, Steps, here, pad, step};
pub use x86::decode;

/// The size of a pointer, in bytes.
pub const WORD: i64 = 8;
/// No instruction has more bytes than this.
pub const LONGEST_INSTRUCTION: usize = 15;

/// Why running code cannot be followed on this machine, if it cannot.
pub const UNSUPPORTED: Option<&str> = match cfg!(all(target_arch = "x86_64", target_os = "linux")) {
    true => None,
    false => Some("Code can be stepped only on Linux on x86-64."),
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
    /// Its other effects, as when it loads a pair of words or steps its base. All of them work on
    /// the values from before the instruction.
    pub also: Vec<Operation>,
    /// The memory that it reads, the stack included.
    pub loads: Vec<Memory>,
    /// The memory that it writes, the stack included.
    pub stores: Vec<Memory>,
    /// The general registers that it reads, in the order of its operands.
    pub reads: Vec<Register>,
    /// The general registers that it changes. For a call, these are all that a callee may change.
    pub writes: Vec<Register>,
    /// The bytes that it changes of the first of those, if it leaves the rest as they were.
    pub writes_part: Option<std::ops::Range<usize>>,
    /// Whether it is of the kind that fills the gaps between instructions.
    pub is_filler: bool,
    /// Whether it sets the flags, and changes nothing else.
    pub is_comparison: bool,
    /// On AArch64, whether the constant that it copies is an address, or the page of one.
    pub takes_address: Option<Form>,
    /// Whether it tests or keeps only the lowest bit of an operand.
    pub tests_lowest_bit: bool,
    /// For a trap of one of clang's sanitizers, the number of the check that failed.
    pub failed_check: Option<u8>,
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
    /// Copies one operand or the other to the register, by a condition.
    Select(Register, Operand, Operand),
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

impl Operation {
    /// Whether the next instruction to run may be another than the one that follows.
    pub fn is_transfer(self) -> bool {
        matches!(
            self,
            Self::Call(_) | Self::Jump(_) | Self::Branch(_) | Self::Return | Self::Trap
        )
    }

    /// Where a call, a jump or a branch goes.
    pub fn target(self) -> Option<Operand> {
        match self {
            Self::Call(target) | Self::Jump(target) => Some(target),
            Self::Branch(address) => Some(Operand::Constant(address as i64)),
            _ => None,
        }
    }
}

impl Decoded {
    /// An instruction of which only the place is known.
    pub fn blank(address: u64, length: usize) -> Self {
        Self {
            address,
            length,
            operation: Operation::Other,
            also: Vec::new(),
            loads: Vec::new(),
            stores: Vec::new(),
            reads: Vec::new(),
            writes: Vec::new(),
            writes_part: None,
            is_filler: false,
            is_comparison: false,
            takes_address: None,
            tests_lowest_bit: false,
            failed_check: None,
            repeat_count: None,
            function: None,
        }
    }

    /// All of its effects.
    pub fn operations(&self) -> impl Iterator<Item = Operation> {
        [self.operation]
            .into_iter()
            .chain(self.also.iter().copied())
    }

    /// The address that it calls, jumps or branches to, if that is in the instruction itself.
    pub fn direct_target(&self) -> Option<u64> {
        match self.operation.target()? {
            Operand::Constant(address) => Some(address as u64),
            _ => None,
        }
    }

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
