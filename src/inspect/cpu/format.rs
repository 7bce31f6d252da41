//! Machine code to text.

use super::Processor;
use super::aarch64::Written;
use super::x86::raw;
use iced_x86::{
    Formatter, GasFormatter, Instruction, IntelFormatter, MemorySize, MemorySizeOptions, OpKind,
    SymbolResolver, SymbolResult,
};
use std::cell::RefCell;
use std::rc::Rc;

/// A way of writing x86-64 assembly. AArch64 has only one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    /// `mov rax, [rdi]`
    #[default]
    Intel,
    /// `movq (%rdi), %rax`
    Att,
}

/// One instruction as text.
#[derive(Clone, Debug, Default)]
pub struct Text {
    /// With any prefix, as in `lock add`.
    pub mnemonic: String,
    /// With names in place of addresses.
    pub operands: String,
}

/// Writes instructions in one syntax.
pub struct Printer {
    formatter: Box<dyn Formatter>,
    names: Names,
}

/// The names of the addresses in the instruction that is being written.
#[derive(Clone, Default)]
struct Names(Rc<RefCell<Vec<(u64, String)>>>);

impl SymbolResolver for Names {
    fn symbol(
        &mut self,
        _: &Instruction,
        _: u32,
        _: Option<u32>,
        address: u64,
        _: u32,
    ) -> Option<SymbolResult<'_>> {
        let names = self.0.borrow();
        let (_, name) = names.iter().find(|(named, _)| *named == address)?;
        Some(SymbolResult::with_string(address, name.clone()))
    }
}

impl Printer {
    /// A printer for `syntax`. Numbers are decimal, as compilers write them.
    pub fn new(syntax: Syntax) -> Self {
        let names = Names::default();
        let resolver: Option<Box<dyn SymbolResolver>> = Some(Box::new(names.clone()));
        let mut formatter: Box<dyn Formatter> = match syntax {
            Syntax::Intel => Box::new(IntelFormatter::with_options(resolver, None)),
            Syntax::Att => Box::new(GasFormatter::with_options(resolver, None)),
        };
        let options = formatter.options_mut();
        options.set_number_base(iced_x86::NumberBase::Decimal);
        options.set_signed_immediate_operands(true);
        options.set_space_after_operand_separator(true);
        options.set_show_branch_size(false);
        options.set_rip_relative_addresses(true);
        options.set_gas_show_mnemonic_size_suffix(true);
        options.set_memory_size_options(MemorySizeOptions::Default);
        Self { formatter, names }
    }

    /// The x86-64 instruction at the start of `bytes`. `name_of` is asked about each number in it that may
    /// be an address, and is told whether it surely is one.
    pub fn print(
        &mut self,
        bytes: &[u8],
        address: u64,
        mut name_of: impl FnMut(u64, bool) -> Option<String>,
    ) -> Text {
        let mut text = Text::default();
        let Some(instruction) = raw(bytes, address) else {
            return text;
        };
        let numbers = (0..instruction.op_count()).filter_map(|n| match instruction.op_kind(n) {
            OpKind::NearBranch64 => Some((instruction.near_branch_target(), true)),
            OpKind::Memory => Some((
                instruction.memory_displacement64(),
                instruction.is_ip_rel_memory_operand(),
            )),
            _ => Some((instruction.try_immediate(n).ok()?, false)),
        });
        let named = numbers.filter_map(|(number, sure)| Some((number, name_of(number, sure)?)));
        self.names.0.replace(named.collect());
        (self.formatter).format_mnemonic(&instruction, &mut text.mnemonic);
        (self.formatter).format_all_operands(&instruction, &mut text.operands);
        text
    }

    /// The AArch64 instruction at the start of `bytes`, with any `name` in place of its number.
    pub fn print_aarch64(bytes: &[u8], address: u64, name: Option<&str>) -> Text {
        let Some(mut written) = Written::read(bytes, address) else {
            return Text::default();
        };
        if let Some(name) = name {
            written.set_immediate(name);
        }
        written.into_text()
    }

    /// `data` as the instruction at the start of `bytes` reads it, if that reads memory.
    pub fn constant(processor: Processor, bytes: &[u8], data: &[u8]) -> Option<String> {
        if processor == Processor::Aarch64 {
            return Written::read(bytes, 0)?.constant(data);
        }
        let size = raw(bytes, 0)?.memory_size();
        let data = data.get(..size.size()).filter(|data| !data.is_empty())?;
        let element = |bytes: &[u8]| match size.element_type() {
            MemorySize::Float32 => Some(format!("{:?}", f32::from_le_bytes(*bytes.first_chunk()?))),
            MemorySize::Float64 => Some(format!("{:?}", f64::from_le_bytes(*bytes.first_chunk()?))),
            _ => Some(in_hex(bytes)),
        };
        let elements: Option<Vec<_>> = data.chunks(size.element_size()).map(element).collect();
        Some(elements?.join(", "))
    }
}

pub(super) fn in_hex(little_endian: &[u8]) -> String {
    let most_significant_first: Vec<u8> = little_endian.iter().rev().copied().collect();
    format!("0x{}", hex::encode(most_significant_first))
}
