//! Where bases and fields go in an object.

use super::{Base, ClassLayout, Field, MethodTable};
use std::alloc::Layout;
use std::collections::HashSet;

/// An object that is being laid out, part by part.
pub(super) struct Placement {
    class: String,
    /// The end of the last part that holds data. An empty base can reach beyond it.
    data_end: usize,
    end: usize,
    align: usize,
    bases: Vec<Base>,
    fields: Vec<Field>,
}

impl Placement {
    pub(super) fn new(class: &str) -> Self {
        Self {
            class: class.into(),
            data_end: 0,
            end: 0,
            align: 1,
            bases: Vec::new(),
            fields: Vec::new(),
        }
    }

    pub(super) fn add_table_pointer(&mut self) {
        self.append(Layout::new::<*const ()>());
    }

    pub(super) fn add_field(&mut self, name: &str, shape: Layout) {
        let offset = self.append(shape);
        self.fields.push(Field {
            class: self.class.clone(),
            name: name.into(),
            offset,
            size: shape.size(),
        });
    }

    /// Returns the offset of the base.
    pub(super) fn add_base(&mut self, base: &ClassLayout) -> usize {
        let empty = base.fields.is_empty() && base.tables.is_empty();
        let offset = self.free_offset(base, empty);
        if empty {
            self.end = self.end.max(offset + base.size);
        } else {
            self.occupy(offset + base.size_as_base, base.align);
        }
        self.bases
            .extend(parts(base, offset).map(|(class, offset)| Base {
                class: class.into(),
                offset,
            }));
        self.fields.extend(base.fields.iter().map(|field| Field {
            offset: offset + field.offset,
            ..field.clone()
        }));
        offset
    }

    pub(super) fn finish(self, tables: Vec<MethodTable>) -> ClassLayout {
        let size = self.end.max(1).next_multiple_of(self.align);
        // C may copy a plain struct with its padding, so no derived class may put a field there.
        let plain = self.bases.is_empty() && tables.is_empty();
        ClassLayout {
            name: self.class,
            size,
            align: self.align,
            size_as_base: if plain { size } else { self.end },
            bases: self.bases,
            fields: self.fields,
            tables,
        }
    }

    /// Two parts of one type need different addresses, even if they hold nothing.
    fn free_offset(&self, base: &ClassLayout, empty: bool) -> usize {
        let taken: HashSet<(&str, usize)> = (self.bases.iter())
            .map(|part| (part.class.as_str(), part.offset))
            .collect();
        let clashes = |offset| parts(base, offset).any(|part| taken.contains(&part));
        if empty && !clashes(0) {
            return 0;
        }
        let mut offset = self.data_end.next_multiple_of(base.align);
        while clashes(offset) {
            offset += base.align;
        }
        offset
    }

    fn append(&mut self, shape: Layout) -> usize {
        let offset = self.data_end.next_multiple_of(shape.align());
        self.occupy(offset + shape.size(), shape.align());
        offset
    }

    fn occupy(&mut self, data_end: usize, align: usize) {
        self.data_end = data_end;
        self.end = self.end.max(data_end);
        self.align = self.align.max(align);
    }
}

/// `base` and all of its bases, with their offsets if it were put at `offset`.
fn parts(base: &ClassLayout, offset: usize) -> impl Iterator<Item = (&str, usize)> {
    let inner = (base.bases.iter()).map(move |part| (part.class.as_str(), offset + part.offset));
    [(base.name.as_str(), offset)].into_iter().chain(inner)
}
