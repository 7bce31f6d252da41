//! The general registers.

const NAMES: [&str; Register::COUNT] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

/// A whole general register. The constants are those of x86-64, the processor that can be stepped.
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

    /// On x86-64, a number below [`COUNT`](Self::COUNT).
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Its name in assembly.
    pub fn name(self) -> String {
        match self.index().checked_sub(Self::COUNT) {
            None => NAMES[self.index()].to_owned(),
            Some(31) => "sp".to_owned(),
            Some(number) => format!("x{number}"),
        }
    }

    /// The one that has this [`name`](Self::name).
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.strip_prefix('x') {
            Some(number) => number.parse().ok().filter(|it| *it < 31).map(Self::aarch64),
            None if name == "sp" => Some(Self::aarch64(31)),
            None => Some(Self(NAMES.iter().position(|it| *it == name)? as u8)),
        }
    }

    /// `x0` to `x30`, and then `sp`.
    pub(super) const fn aarch64(number: u8) -> Self {
        Self(Self::COUNT as u8 + number)
    }

    pub(super) fn containing(register: iced_x86::Register) -> Option<Self> {
        let whole = register.full_register();
        whole.is_gpr64().then(|| Self(whole.number() as u8))
    }

    pub(super) fn changed_by_calls() -> Vec<Self> {
        [0, 1, 2, 6, 7, 8, 9, 10, 11].map(Self).to_vec()
    }
}
