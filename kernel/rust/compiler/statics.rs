//! Giving each static one home, however it was declared.
//!
//! rustc exports every static that a library's code can reach. In the library's copy each is renamed
//! after its number in the session. One that is alive already becomes undefined, and the dynamic
//! linker then finds it in its first library. That serves thread-local ones too.

use dispatch_lab::{Error, Result};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::BTreeMap;

/// What a function that can be inlined in another crate refers to must be exported. The older kind
/// of hash table is the one that can do without hashes.
pub const FLAGS: &str = "--crate-type=dylib -Zcross-crate-inline-threshold=always \
    -Clink-arg=-Wl,--hash-style=sysv";

const SYMBOL_SIZE: usize = 24;
/// In a symbol: its section, value and size.
const DEFINITION: std::ops::Range<usize> = 6..SYMBOL_SIZE;

pub fn share(
    library: &mut [u8],
    numbers: &BTreeMap<String, usize>,
    last_known: usize,
) -> Result<()> {
    if numbers.is_empty() {
        return Ok(());
    }
    let unreadable =
        || Error::Message("The linker made a library whose symbols cannot be read.".into());
    let file = object::File::parse(&*library).map_err(|_| unreadable())?;
    let start = |name| {
        let range = file
            .section_by_name(name)
            .and_then(|section| section.file_range());
        range
            .map(|(start, _)| start as usize)
            .ok_or_else(unreadable)
    };
    let (symbols, names, hashes) = (start(".dynsym")?, start(".dynstr")?, start(".hash")?);
    let count = file.dynamic_symbols().count() as u32 + 1;
    let statics = file.dynamic_symbols().filter_map(|symbol| {
        let (name, number) = numbers.get_key_value(symbol.name().ok()?)?;
        Some((symbols + symbol.index().0 * SYMBOL_SIZE, name, *number))
    });
    for (at, old, number) in statics.collect::<Vec<_>>() {
        let new = format!(".{number:x}\0");
        if new.len() > old.len() + 1 {
            return Err(Error::Message(format!(
                "The static `{old}` needs a longer exported name to last between cells."
            )));
        }
        let name = library[at..].first_chunk().ok_or_else(unreadable)?;
        let name = names + u32::from_ne_bytes(*name) as usize;
        library[name..][..new.len()].copy_from_slice(new.as_bytes());
        if number <= last_known {
            library[at..][DEFINITION].fill(0);
        }
    }
    // One bucket, whose chain runs down through every symbol.
    let table = [1, count, count - 1, 0].into_iter().chain(0..count - 1);
    let table: Vec<u8> = table.flat_map(u32::to_ne_bytes).collect();
    library[hashes..][..table.len()].copy_from_slice(&table);
    Ok(())
}
