//! AArch64 instructions as Capstone writes them, taken apart.
//!
//! The operands are read from the text, which is the architecture's own syntax. Capstone's
//! structured operands leave out sizes, and say what an alias such as `cmp` writes wrongly.

use crate::inspect::brackets::split_outside_brackets;
use crate::inspect::cpu::{Register, Text};
use capstone::Capstone;
use capstone::arch::{BuildsCapstone, arm64::ArchMode};

/// Every instruction has this many bytes.
pub const LENGTH: usize = 4;

/// One instruction.
pub struct Written {
    pub mnemonic: String,
    /// Such as `x0`, `#8`, `lsl #3` and `[sp, #-16]!`. Numbers are decimal.
    pub operands: Vec<String>,
}

impl Written {
    pub fn read(bytes: &[u8], address: u64) -> Option<Self> {
        thread_local! {
            static CAPSTONE: Capstone =
                (Capstone::new().arm64().mode(ArchMode::Arm).build()).expect("AArch64 is built in");
        }
        CAPSTONE.with(|capstone| {
            let decoded = capstone
                .disasm_count(bytes.get(..LENGTH)?, address, 1)
                .ok()?;
            let instruction = decoded.first()?;
            let operands = in_decimal(instruction.op_str()?);
            let operands = split_outside_brackets(&operands, ", ").into_iter();
            Some(Self {
                mnemonic: instruction.mnemonic()?.to_owned(),
                operands: operands
                    .filter(|it| !it.is_empty())
                    .map(String::from)
                    .collect(),
            })
        })
    }

    /// Puts `text` in the place of the operand that a relocation would fill.
    pub fn set_immediate(&mut self, text: &str) {
        let mut operands = self.operands.iter_mut();
        if let Some(operand) = operands.rfind(|it| it.starts_with(['#', '['])) {
            *operand = match address_parts(operand) {
                Some(parts) => format!("[{}, {text}]", parts[0]),
                None => text.to_owned(),
            };
        }
    }

    pub fn into_text(self) -> Text {
        Text {
            mnemonic: self.mnemonic,
            operands: self.operands.join(", "),
        }
    }

    /// `data` as this instruction loads it.
    pub fn constant(&self, data: &[u8]) -> Option<String> {
        let register = self.operands.first().filter(|_| self.mnemonic == "ldr")?;
        Some(match register.chars().next()? {
            's' => format!("{:?}", f32::from_le_bytes(*data.first_chunk()?)),
            'd' => format!("{:?}", f64::from_le_bytes(*data.first_chunk()?)),
            _ => crate::inspect::cpu::format::in_hex(data.get(..size_of_register(register))?),
        })
    }
}

/// What is between the brackets of an address.
pub fn address_parts(operand: &str) -> Option<Vec<&str>> {
    let (inside, _) = operand.strip_prefix('[')?.split_once(']')?;
    Some(inside.split(", ").collect())
}

/// The general register that `operand` is, or is the low half of.
pub fn register(operand: &str) -> Option<Register> {
    Register::named(&operand.replacen('w', "x", 1))
}

pub fn number(operand: &str) -> Option<i64> {
    Some(operand.strip_prefix('#')?.parse::<i128>().ok()? as i64)
}

/// In bytes. A list of vectors counts as one.
pub fn size_of_register(operand: &str) -> usize {
    match operand.chars().next() {
        Some('b') => 1,
        Some('h') => 2,
        Some('w' | 's') => 4,
        Some('x' | 'd') => 8,
        _ => 16,
    }
}

fn in_decimal(operands: &str) -> String {
    let mut pieces = operands.split("0x");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|it: char| it.is_ascii_hexdigit());
        match u64::from_str_radix(&piece[..piece.len() - rest.len()], 16) {
            Ok(number) => text += &format!("{number}{rest}"),
            Err(_) => text += &format!("0x{piece}"),
        }
    }
    text
}
