//! Names for the addresses in a function's code, and the constants that lie there.

use crate::inspect::binary::{Binary, Location};
use crate::inspect::code::find::Namer;
use crate::inspect::cpu::Form;
use crate::inspect::dispatch::{Image, Meaning};

const LONGEST_STRING: usize = 60;

/// Names the addresses of one file.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub image: &'a Image<'a>,
    pub namer: &'a Namer,
}

/// What is at an address.
pub enum Referent {
    Named(String),
    /// The GOT's entry for what is named.
    GotEntry(String),
    /// The descriptor of the named variable of the thread.
    TlsDescriptor(String),
    /// Data with no name, such as a string.
    Anonymous,
}

impl Referent {
    /// As an operand that takes the address in this `form`. `label` names what is anonymous.
    pub fn operand(self, form: Form, label: impl FnOnce() -> String) -> String {
        let (name, entry) = match self {
            Self::Named(name) => (name, None),
            Self::GotEntry(name) => (name, Some("got")),
            Self::TlsDescriptor(name) => (name, Some("tlsdesc")),
            Self::Anonymous => (label(), None),
        };
        match (form, entry) {
            (Form::Page, Some(kind)) => format!(":{kind}:{name}"),
            (Form::InPage, Some(kind)) => format!(":{kind}_lo12:{name}"),
            (_, Some(kind)) => format!("{name}@{}", kind.to_uppercase()),
            (Form::InPage, None) => format!(":lo12:{name}"),
            (Form::Relative | Form::FromGot, None) => format!("{name}@offset"),
            (Form::Whole | Form::Page, None) => name,
        }
    }
}

impl Names<'_> {
    pub fn referent(self, address: u64) -> Option<Referent> {
        Some(match self.image.meaning(address)? {
            Meaning::GotEntry(target) => Referent::GotEntry(self.describe(&target)),
            Meaning::TlsDescriptor(of) => Referent::TlsDescriptor(self.describe(&of)),
            Meaning::Number(of) => Referent::Named(format!("{}@offset", self.describe(&of))),
            Meaning::Place(location) if is_anonymous(&location) => Referent::Anonymous,
            Meaning::Place(location) => Referent::Named(self.describe(&location)),
        })
    }

    /// Whether `number`, which no relocation made, is taken for an address.
    pub fn is_fixed_address(self, number: u64) -> bool {
        self.binary().has_fixed_addresses() && self.binary().section_containing(number).is_some()
    }

    /// The name of the function at `address`.
    pub fn function_at(self, address: u64) -> Option<String> {
        let is_code = (self.binary().section_containing(address)).is_none_or(|it| it.is_code);
        match self.referent(address)? {
            Referent::Named(name) if is_code => Some(name),
            _ => None,
        }
    }

    /// The name of what the GOT entry at `address` holds.
    pub fn got_entry(self, address: u64) -> Option<String> {
        match self.referent(address)? {
            Referent::GotEntry(name) => Some(name),
            Referent::TlsDescriptor(name) => {
                Some(format!("the function that finds this thread's {name}"))
            }
            _ => None,
        }
    }

    /// The constant bytes from `address` on, if they have no name.
    pub fn constant_data(&self, address: u64) -> Option<&[u8]> {
        (self.binary().section_containing(address)).filter(|it| it.name.starts_with(".rodata"))?;
        self.binary().bytes_from(address)
    }

    /// The string at `address`, in quotes, if the file says that it is one.
    pub fn string_at(&self, address: u64) -> Option<String> {
        let section = &self.binary().section_containing(address)?.name;
        let mut data = self.constant_data(address)?;
        // rustc gives a string a section of its own; other compilers end it with a zero.
        if !section.starts_with(".rodata..L") {
            data = std::ffi::CStr::from_bytes_until_nul(data).ok()?.to_bytes();
            // Among other data, a small number reads as a letter, and Rust's strings run together.
            let is_doubtful = self.namer.is_rust() || data.len() < 2;
            if is_doubtful && !section.contains(".str") {
                return None;
            }
        }
        let text = str::from_utf8(data).ok().filter(|text| !text.is_empty())?;
        let start: String = text.chars().take(LONGEST_STRING).collect();
        let cut = if start.len() < text.len() { "…" } else { "" };
        (text.chars().all(|c| !c.is_control() || c.is_whitespace()))
            .then(|| format!("{start:?}{cut}"))
    }

    fn describe(&self, location: &Location) -> String {
        let name = match is_anonymous(location) {
            true => "data".to_owned(),
            false => self.namer.name(&location.symbol),
        };
        match location.offset {
            0 => name,
            offset => format!("{name}{offset:+}"),
        }
    }

    fn binary(&self) -> &Binary {
        self.image.binary
    }
}

/// Whether `location` is known only by its section, or by a name that rustc made up.
pub fn is_anonymous(location: &Location) -> bool {
    [".", "anon.", "vtable.", "alloc_"]
        .iter()
        .any(|start| location.symbol.starts_with(start))
}
