//! The general registers, and what the System V calling convention does with them.

const NAMES: [&str; Register::COUNT] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

/// A whole general register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Register(u8);

impl Register {
    /// How many there are.
    pub const COUNT: usize = 16;
    /// The stack pointer.
    pub const STACK: Self = Self(4);
    /// The frame pointer, in code that keeps one.
    pub const FRAME: Self = Self(5);
    /// Those that carry arguments, in order.
    pub const ARGUMENTS: [Self; 6] = [Self(7), Self(6), Self(2), Self(1), Self(8), Self(9)];
    /// Those that carry a result of one or two words.
    pub const RESULTS: [Self; 2] = [Self(0), Self(2)];
    pub(super) const REPEAT_COUNT: Self = Self(1);

    /// A number below [`COUNT`](Self::COUNT).
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Its name in assembly.
    pub fn name(self) -> &'static str {
        NAMES[self.index()]
    }

    /// The register whose target a retpoline goes to, if `function` names one. Compilers call
    /// these in place of an indirect branch when asked to guard against speculation.
    pub fn of_retpoline(function: &str) -> Option<Self> {
        let name = (function.strip_prefix("__x86_indirect_thunk_"))
            .or_else(|| function.strip_prefix("__llvm_retpoline_"))?;
        let index = NAMES.iter().position(|known| *known == name)?;
        Some(Self(index as u8))
    }

    pub(super) fn containing(register: iced_x86::Register) -> Option<Self> {
        let whole = register.full_register();
        whole.is_gpr64().then(|| Self(whole.number() as u8))
    }

    pub(super) fn changed_by_calls() -> Vec<Self> {
        [0, 1, 2, 6, 7, 8, 9, 10, 11].map(Self).to_vec()
    }
}
