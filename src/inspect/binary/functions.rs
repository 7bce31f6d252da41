//! Where each function starts and ends, with or without a symbol.

use super::{Binary, Symbol};
use crate::inspect::cpu::Retpoline;
use std::ops::Range;

/// How `.eh_frame_hdr` starts when it has its usual table: pairs of 32-bit distances from itself,
/// of which the first leads to a function. The table is sorted, and follows two more such numbers.
const UNWIND_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
/// What g++ adds to the name of the part of a function that it expects to run rarely.
const COLD: &str = ".cold";

impl Binary {
    /// The code of the function that holds `address`: its main part, then any that was moved out of
    /// line. Where there is no symbol, the unwind tables tell one function from the next.
    pub fn function_containing(&self, address: u64) -> Vec<Range<u64>> {
        let symbol = self.symbol_containing(address);
        let Some(symbol) = symbol.filter(|it| it.is_function && it.size > 0) else {
            return Vec::from_iter(self.unnamed_function(address));
        };
        let main = (symbol.mangled.strip_suffix(COLD)).and_then(|name| self.symbol(name));
        let whole = main.map(|main| self.parts_of(main));
        // Local functions of two source files can have the same name.
        (whole.filter(|parts| parts.contains(&symbol.range())))
            .unwrap_or_else(|| self.parts_of(symbol))
    }

    /// The code of `function`: its main part, then any that was moved out of line.
    pub fn parts_of(&self, function: &Symbol) -> Vec<Range<u64>> {
        let mut names = self.symbols_at(function.address).iter();
        let cold = names.find_map(|it| self.symbol(&format!("{}{COLD}", it.mangled)));
        [function]
            .into_iter()
            .chain(cold)
            .map(Symbol::range)
            .collect()
    }

    /// Every function, as [`function_containing`](Self::function_containing) gives it, by address.
    pub fn functions(&self) -> impl Iterator<Item = Vec<Range<u64>>> {
        let named = self.symbols.iter().filter(|it| it.is_function);
        let (index, entries) = self.unwind_index();
        let mut starts: Vec<u64> = named.map(|it| it.address).collect();
        starts.extend(entries.iter().map(|entry| start_of(index, entry)));
        starts.extend(
            self.sections
                .iter()
                .filter(|it| it.is_code)
                .map(|it| it.address),
        );
        starts.sort_unstable();
        starts.dedup();
        starts.into_iter().filter_map(|start| {
            let parts = self.function_containing(start);
            (parts.first()?.start == start).then_some(parts)
        })
    }

    /// g++ gives its retpolines no size. Any other function with none may really be empty.
    pub(super) fn size_retpolines(&mut self) {
        for position in 0..self.symbols.len() {
            let symbol = &self.symbols[position];
            if symbol.size == 0
                && Retpoline::named(&symbol.mangled).is_some()
                && let Some(code) = self.unnamed_function(symbol.address)
            {
                self.symbols[position].size = code.end - code.start;
            }
        }
    }

    fn unnamed_function(&self, address: u64) -> Option<Range<u64>> {
        let section = self.section_containing(address).filter(|it| it.is_code)?;
        let (index, entries) = self.unwind_index();
        let entry = entries.partition_point(|it| start_of(index, it) <= address);
        let symbol = self.symbols.partition_point(|it| it.address <= address);
        let (mut start, mut end) = (section.address, section.address + section.size);
        let near = |position: usize| [position.wrapping_sub(1), position].into_iter();
        let unwound = near(entry).filter_map(|it| Some(start_of(index, entries.get(it)?)));
        let named = near(symbol).filter_map(|it| Some(self.symbols.get(it)?.address));
        for bound in unwound.chain(named) {
            if bound <= address {
                start = start.max(bound);
            } else {
                end = end.min(bound);
            }
        }
        Some(start..end)
    }

    /// The address of the unwind tables' index, and its entries.
    fn unwind_index(&self) -> (u64, &[[u8; 8]]) {
        let index = || {
            let section = self.sections.iter().find(|it| it.name == ".eh_frame_hdr")?;
            let numbers = self
                .bytes_from(section.address)?
                .strip_prefix(&UNWIND_INDEX)?;
            let count = u32::from_le_bytes(*numbers.get(4..)?.first_chunk()?);
            Some((
                section.address,
                numbers[8..].as_chunks().0.get(..count as usize)?,
            ))
        };
        index().unwrap_or_default()
    }
}

impl Symbol {
    fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }
}

fn start_of(index: u64, &[a, b, c, d, ..]: &[u8; 8]) -> u64 {
    index.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())
}
