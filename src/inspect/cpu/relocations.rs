//! What a linker would write into an instruction.

use super::Processor;
use object::elf;

const PAGE: u64 = 4096;

/// One kind of relocation of code.
#[derive(Clone, Copy, Debug)]
pub struct Fixup {
    /// What it refers to.
    pub refers_to: Referent,
    /// How that becomes a number.
    pub form: Form,
    /// How many bytes hold the number. None do on AArch64, which spreads it over the instruction.
    pub width: usize,
}

/// What a relocation of a symbol refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Referent {
    /// The symbol.
    Symbol,
    /// The symbol, as the target of a call.
    Callee,
    /// The symbol's entry in the global offset table.
    GotEntry,
    /// The entry in that table whose function finds this thread's copy of the symbol.
    TlsDescriptor,
    /// Some other number that stands for it, such as the offset of a thread's variable.
    Number,
}

/// How an address is put into an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// As it is.
    Whole,
    /// As a distance from the relocation's place.
    Relative,
    /// As a distance from the global offset table.
    FromGot,
    /// The start of its page.
    Page,
    /// Its offset within its page.
    InPage,
}

impl Form {
    /// The number for `address`, in a relocation at `place`.
    pub fn number(self, address: u64, place: u64, got: u64) -> u64 {
        match self {
            Self::Whole => address,
            Self::Relative => address.wrapping_sub(place),
            Self::FromGot => address.wrapping_sub(got),
            Self::Page => address - address % PAGE,
            Self::InPage => address % PAGE,
        }
    }
}

impl Fixup {
    /// What a relocation with these flags asks for; none if it only marks an instruction.
    pub fn of(processor: Processor, flags: object::RelocationFlags) -> Option<Self> {
        let object::RelocationFlags::Elf { r_type } = flags else {
            return None;
        };
        let (refers_to, form, width) = match processor {
            Processor::X86_64 => x86(r_type)?,
            Processor::Aarch64 => aarch64(r_type).map(|(refers_to, form)| (refers_to, form, 0))?,
        };
        Some(Self {
            refers_to,
            form,
            width,
        })
    }
}

fn x86(kind: elf::RelocationType) -> Option<(Referent, Form, usize)> {
    use {Form::*, Referent::*};
    Some(match kind {
        elf::R_X86_64_NONE | elf::R_X86_64_TLSDESC_CALL => return None,
        elf::R_X86_64_32 | elf::R_X86_64_32S => (Symbol, Whole, 4),
        elf::R_X86_64_64 => (Symbol, Whole, 8),
        elf::R_X86_64_PC32 | elf::R_X86_64_GOTPC32 => (Symbol, Relative, 4),
        elf::R_X86_64_PC64 | elf::R_X86_64_GOTPC64 => (Symbol, Relative, 8),
        elf::R_X86_64_PLT32 => (Callee, Relative, 4),
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
            (GotEntry, Relative, 4)
        }
        elf::R_X86_64_GOTPC32_TLSDESC => (TlsDescriptor, Relative, 4),
        elf::R_X86_64_GOTOFF64 => (Symbol, FromGot, 8),
        elf::R_X86_64_PLTOFF64 => (Callee, FromGot, 8),
        elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => (GotEntry, FromGot, 8),
        elf::R_X86_64_TLSGD | elf::R_X86_64_TLSLD | elf::R_X86_64_GOTTPOFF => (Number, Relative, 4),
        elf::R_X86_64_8 => (Number, Whole, 1),
        elf::R_X86_64_16 => (Number, Whole, 2),
        _ => (Number, Whole, 4),
    })
}

fn aarch64(kind: elf::RelocationType) -> Option<(Referent, Form)> {
    use {Form::*, Referent::*};
    Some(match kind {
        elf::R_AARCH64_NONE | elf::R_AARCH64_TLSDESC_CALL => return None,
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => (Callee, Whole),
        elf::R_AARCH64_CONDBR19
        | elf::R_AARCH64_TSTBR14
        | elf::R_AARCH64_ADR_PREL_LO21
        | elf::R_AARCH64_LD_PREL_LO19 => (Symbol, Whole),
        elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADR_PREL_PG_HI21_NC => (Symbol, Page),
        elf::R_AARCH64_ADD_ABS_LO12_NC
        | elf::R_AARCH64_LDST8_ABS_LO12_NC
        | elf::R_AARCH64_LDST16_ABS_LO12_NC
        | elf::R_AARCH64_LDST32_ABS_LO12_NC
        | elf::R_AARCH64_LDST64_ABS_LO12_NC
        | elf::R_AARCH64_LDST128_ABS_LO12_NC => (Symbol, InPage),
        elf::R_AARCH64_GOT_LD_PREL19 => (GotEntry, Whole),
        elf::R_AARCH64_ADR_GOT_PAGE => (GotEntry, Page),
        elf::R_AARCH64_LD64_GOT_LO12_NC => (GotEntry, InPage),
        elf::R_AARCH64_TLSDESC_ADR_PAGE21 => (TlsDescriptor, Page),
        elf::R_AARCH64_TLSDESC_LD64_LO12 | elf::R_AARCH64_TLSDESC_ADD_LO12 => {
            (TlsDescriptor, InPage)
        }
        elf::R_AARCH64_LD64_GOTPAGE_LO15 => (GotEntry, FromGot),
        _ => (Number, Whole),
    })
}
