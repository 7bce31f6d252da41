//! One function's instructions, with what each has to do with dispatch.

use super::Subject;
use serde::{Deserialize, Serialize};

/// The assembly of one function. It holds no address, so two builds of the same code are equal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assembly {
    /// Which function, compiled how.
    pub subject: Subject,
    /// In the order of their addresses; a part that the compiler moved out of line comes last.
    pub instructions: Vec<Instruction>,
    /// The bytes between instructions that only align them. They depend on where the function lies,
    /// and are not listed.
    pub padding: usize,
    /// The user's lines that the instructions come from, and the rest of a short function, in order.
    pub source: Vec<SourceLine>,
    /// The functions whose code the compiler put into this one.
    pub inlined: Vec<String>,
    /// What the reader must know, such as that the function was inlined or merged.
    pub notes: Vec<String>,
}

/// One instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instruction {
    /// Its name, if something jumps to it.
    pub label: Option<String>,
    /// Such as `mov`.
    pub mnemonic: String,
    /// With names in place of addresses.
    pub operands: String,
    /// The value of the string or number that it refers to, if that is a constant.
    pub constant: Option<String>,
    /// Its length in bytes.
    pub size: usize,
    /// How many times it reads memory, the stack included.
    pub loads: usize,
    /// The position of the instruction that it jumps to, if that is in this function.
    pub jumps_to: Option<usize>,
    /// The position of its line in [`Assembly::source`].
    pub line: Option<usize>,
    /// Its parts in a call.
    pub marks: Vec<Mark>,
}

/// One line of the user's source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceLine {
    /// The file's name.
    pub file: String,
    /// Counted from 1.
    pub number: u32,
    /// The line itself.
    pub text: String,
}

/// An instruction's part in a call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mark {
    /// Loads the pointer to a method table.
    TablePointer,
    /// Loads from a table the distance to a virtual base.
    BaseOffset,
    /// Loads the slot that lies this many bytes from the table pointer.
    Slot(i64),
    /// Loads a function's address from anywhere but a method table.
    FunctionPointer,
    /// Loads the named function's address from the global offset table.
    GotEntry(String),
    /// Compares a slot with the named function, which the compiler guesses that it holds.
    Guard(String),
    /// Tests whether a pointer to a member names a virtual method.
    MemberTest,
    /// Loads the slot that a pointer to a member names.
    MemberSlot,
    /// Branches to a failure if a check of control-flow integrity rejects a table or a function.
    CfiCheck,
    /// Jumps to one case of a `switch` or a `match`, or to the label of a computed `goto`.
    JumpTable,
    /// Calls a function.
    Call(Call),
    /// Enters a retpoline, or is part of one.
    Retpoline,
}

/// A call, or a jump to another function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Call {
    /// How the callee is found.
    pub callee: Callee,
    /// Whether it is a jump, so that the callee returns to this function's caller.
    pub is_tail: bool,
    /// The compiler's guesses at the callee. If there are any, this call runs only when all fail.
    pub guesses: Vec<String>,
}

/// How a call finds its callee.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Callee {
    /// The code names it.
    Direct(String),
    /// The code names its entry in the global offset table. This too is a direct call.
    ThroughGot(String),
    /// It is in a method table, this many bytes from the table pointer.
    Slot(i64),
    /// It is in some other data.
    Pointer,
}

impl Assembly {
    /// Each instruction as one line of text.
    pub fn listing(&self) -> Vec<String> {
        self.instructions.iter().map(Instruction::text).collect()
    }

    /// How many instructions there are.
    pub fn instruction_count(&self) -> usize {
        self.instructions.len()
    }

    /// The function's length in bytes, padding included.
    pub fn size(&self) -> usize {
        self.padding + self.instructions.iter().map(|it| it.size).sum::<usize>()
    }

    /// How many instructions have a mnemonic that starts with `prefix`, such as `cmov`.
    pub fn count_of(&self, prefix: &str) -> usize {
        let instructions = self.instructions.iter();
        (instructions.filter(|it| it.mnemonic.starts_with(prefix))).count()
    }

    /// How many reads of memory the instructions hold, those of the stack included.
    pub fn loads(&self) -> usize {
        self.instructions.iter().map(|it| it.loads).sum()
    }

    /// Whether any instruction jumps backwards. Code that does not has no loop.
    pub fn jumps_backwards(&self) -> bool {
        let mut instructions = self.instructions.iter().enumerate();
        instructions.any(|(position, it)| {
            it.jumps_to.is_some_and(|target| target <= position)
                && !it.marks.contains(&Mark::Retpoline)
        })
    }

    /// Every call and tail call, in order.
    pub fn calls(&self) -> Vec<&Call> {
        let calls = self.marks().filter_map(|mark| match mark {
            Mark::Call(call) => Some(call),
            _ => None,
        });
        calls.collect()
    }

    /// The name of each direct call's callee, in order.
    pub fn callees(&self) -> Vec<&str> {
        self.calls().into_iter().filter_map(Call::name).collect()
    }

    /// Whether a direct call goes to a function whose name contains `text`.
    pub fn calls_to(&self, text: &str) -> bool {
        self.callees().iter().any(|name| name.contains(text))
    }

    /// Whether a function whose name contains `text` was inlined into this one.
    pub fn inlines(&self, text: &str) -> bool {
        self.inlined.iter().any(|name| name.contains(text))
    }

    /// How many calls have a fixed callee, those through the GOT included.
    pub fn direct_calls(&self) -> usize {
        self.callees().len()
    }

    /// How many calls find their callee in data. A jump table is not a call.
    pub fn indirect_calls(&self) -> usize {
        self.count_calls(|call| call.name().is_none())
    }

    /// How many of the indirect calls go through a method table.
    pub fn virtual_calls(&self) -> usize {
        self.slot_offsets().len()
    }

    /// How many calls are jumps.
    pub fn tail_calls(&self) -> usize {
        self.count_calls(|call| call.is_tail)
    }

    /// How many indirect calls run only if a guess fails.
    pub fn guarded_calls(&self) -> usize {
        self.count_calls(|call| !call.guesses.is_empty())
    }

    /// For each call through a method table, the bytes from the table pointer to its slot.
    pub fn slot_offsets(&self) -> Vec<i64> {
        let offset = |call: &Call| match call.callee {
            Callee::Slot(offset) => Some(offset),
            _ => None,
        };
        self.calls().into_iter().filter_map(offset).collect()
    }

    /// How many instructions load a table pointer.
    pub fn table_pointer_loads(&self) -> usize {
        self.count_marks(|mark| *mark == Mark::TablePointer)
    }

    /// How many instructions load a slot.
    pub fn slot_loads(&self) -> usize {
        self.count_marks(|mark| matches!(mark, Mark::Slot(_)))
    }

    /// How many jumps go through a jump table.
    pub fn jump_tables(&self) -> usize {
        self.count_marks(|mark| *mark == Mark::JumpTable)
    }

    /// How many branches are checks of control-flow integrity.
    pub fn cfi_checks(&self) -> usize {
        self.count_marks(|mark| *mark == Mark::CfiCheck)
    }

    fn marks(&self) -> impl Iterator<Item = &Mark> {
        self.instructions.iter().flat_map(|it| &it.marks)
    }

    fn count_marks(&self, wanted: impl Fn(&Mark) -> bool) -> usize {
        self.marks().filter(|mark| wanted(mark)).count()
    }

    fn count_calls(&self, wanted: impl Fn(&Call) -> bool) -> usize {
        self.count_marks(|mark| matches!(mark, Mark::Call(call) if wanted(call)))
    }
}

impl Instruction {
    /// How each label starts. A jump's label is the end of its operands.
    #[cfg(feature = "tools")]
    pub(super) const LABEL: &str = ".L";

    /// The mnemonic and the operands.
    pub fn text(&self) -> String {
        let text = format!("{} {}", self.mnemonic, self.operands);
        text.trim_end().to_owned()
    }

    /// Gives the instruction at each position the label with that number, and makes the jumps name them.
    #[cfg(feature = "tools")]
    pub(super) fn set_labels(code: &mut [Self], numbers: impl IntoIterator<Item = (usize, usize)>) {
        for (position, number) in numbers {
            code[position].label = Some(format!("{}{number}", Self::LABEL));
        }
        for position in 0..code.len() {
            if let Some(label) = code[position]
                .jumps_to
                .and_then(|to| code[to].label.clone())
            {
                let operands = &mut code[position].operands;
                operands.replace_range(operands.rfind(Self::LABEL).unwrap_or(0).., &label);
            }
        }
    }
}

impl Call {
    /// The callee's name, if the call is direct.
    pub fn name(&self) -> Option<&str> {
        match &self.callee {
            Callee::Direct(name) | Callee::ThroughGot(name) => Some(name),
            Callee::Slot(_) | Callee::Pointer => None,
        }
    }
}
