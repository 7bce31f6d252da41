//! How tables are built: copy those of the bases, override, then append.

use super::class::{DESTRUCTOR, Method};
use super::{Class, ClassLayout, MethodTable, Slot};

/// The tables of `class`, given its bases with their offsets, the primary base first.
pub(super) fn tables(class: &Class, bases: &[(&ClassLayout, usize)]) -> Vec<MethodTable> {
    let mut tables = inherited(bases);
    let methods = with_implicit_destructor(class, &tables);
    match tables.first_mut() {
        Some(primary) => primary.base.clone_from(&class.name),
        None if methods.is_empty() => return tables,
        None => tables.push(MethodTable {
            base: class.name.clone(),
            vptr_offset: 0,
            slots: Vec::new(),
        }),
    }
    for method in &methods {
        for table in &mut tables {
            let overrider = slot(class, method, table.offset_to_top());
            let slots = table.slots.iter_mut();
            for inherited in slots.filter(|slot| slot.method == method.name) {
                inherited.clone_from(&overrider);
            }
        }
        // A method that only a secondary base had gets a primary slot too, which needs no thunk.
        let primary = &mut tables[0];
        if !has_slot(primary, &method.name) {
            let count = if method.name == DESTRUCTOR { 2 } else { 1 };
            primary.slots.extend(vec![slot(class, method, 0); count]);
        }
    }
    tables
}

fn inherited(bases: &[(&ClassLayout, usize)]) -> Vec<MethodTable> {
    let moved = bases.iter().flat_map(|&(base, offset)| {
        base.tables.iter().map(move |table| MethodTable {
            vptr_offset: offset + table.vptr_offset,
            ..table.clone()
        })
    });
    moved.collect()
}

/// A class that inherits a virtual destructor always overrides it, last if it does not say where.
fn with_implicit_destructor(class: &Class, inherited: &[MethodTable]) -> Vec<Method> {
    let mut methods = class.methods.clone();
    let declared = methods.iter().any(|method| method.name == DESTRUCTOR);
    if !declared && inherited.iter().any(|table| has_slot(table, DESTRUCTOR)) {
        methods.push(Method {
            name: DESTRUCTOR.into(),
            pure: false,
        });
    }
    methods
}

fn has_slot(table: &MethodTable, method: &str) -> bool {
    table.slots.iter().any(|slot| slot.method == method)
}

fn slot(class: &Class, method: &Method, offset_to_top: isize) -> Slot {
    Slot {
        method: method.name.clone(),
        class: class.name.clone(),
        pure: method.pure,
        this_adjustment: if method.pure { 0 } else { offset_to_top },
    }
}
