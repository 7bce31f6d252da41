//! Loading a file's debug information for `gimli` and `addr2line`.

use super::Binary;
use super::read::address_of;
use crate::{Error, Result};
use gimli::{DwarfSections, EndianSlice, LittleEndian};
use object::{Object, ObjectKind, ObjectSection, RelocationKind, RelocationTarget};
use std::borrow::Cow;

/// How `gimli` reads a [`DebugInfo`].
pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The DWARF sections of one file, with addresses that agree with its [`Binary`].
#[derive(Debug)]
pub struct DebugInfo<'a>(DwarfSections<Cow<'a, [u8]>>);

impl Binary {
    /// The file's debug information; empty if it was built without.
    pub fn debug_info(&self) -> Result<DebugInfo<'_>> {
        let (file, addresses) = self.file()?;
        let load = |id: gimli::SectionId| match file.section_by_name(id.name()) {
            Some(section) => relocated(&file, addresses, &section),
            None => Ok(Cow::default()),
        };
        Ok(DebugInfo(DwarfSections::load(load).map_err(unreadable)?))
    }
}

impl DebugInfo<'_> {
    /// The sections, ready to walk or to hand to `addr2line::Context::from_dwarf`.
    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        self.0.borrow(|bytes| EndianSlice::new(bytes, LittleEndian))
    }
}

impl From<gimli::Error> for Error {
    fn from(error: gimli::Error) -> Self {
        unreadable(error)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Message(format!(
        "The debug information cannot be read ({cause}). Try again without flags that start `-g`."
    ))
}

/// In an object file, every reference between sections is still a relocation.
fn relocated<'a>(
    file: &object::File<'a>,
    addresses: &[u64],
    section: &object::Section<'a, '_>,
) -> object::Result<Cow<'a, [u8]>> {
    let mut bytes = section.uncompressed_data()?;
    if file.kind() != ObjectKind::Relocatable {
        return Ok(bytes);
    }
    for (place, relocation) in section.relocations() {
        let (RelocationKind::Absolute, RelocationTarget::Symbol(index)) =
            (relocation.kind(), relocation.target())
        else {
            continue;
        };
        let address = address_of(file, addresses, &file.symbol_by_index(index)?).unwrap_or(0);
        let value = address.wrapping_add_signed(relocation.addend());
        let (place, width) = (place as usize, usize::from(relocation.size() / 8).min(8));
        if let Some(field) = bytes.to_mut().get_mut(place..place + width) {
            field.copy_from_slice(&value.to_le_bytes()[..width]);
        }
    }
    Ok(bytes)
}
