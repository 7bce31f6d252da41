//! The variables that outlive their cells.

use super::ending::{dispatch_lab_catch, done};
use super::wire::{Fault, Run};
use std::alloc::Layout;
use std::any::TypeId;
use std::cell::RefCell;
use std::collections::BTreeMap;

use std::mem::ManuallyDrop;

thread_local! {
    // Never dropped: a cell that exits must not run the destructors of variables that will be restored.
    static STORED: ManuallyDrop<RefCell<BTreeMap<String, Slot>>> = ManuallyDrop::default();
    static LASTING: RefCell<BTreeMap<TypeId, *mut u8>> = RefCell::default();
    static BOUND: ManuallyDrop<RefCell<Vec<(String, Slot)>>> = ManuallyDrop::default();
}

#[derive(Clone, Copy)]
struct Slot {
    value: *mut u8,
    layout: Layout,
    type_id: TypeId,
    drop: unsafe fn(*mut u8),
}

pub(super) fn discard(name: &str) {
    if let Some(slot) = remove(name) {
        slot.destroy();
    }
}

/// Moves the cell's new bindings into the store.
pub(super) fn settle(request: &Run) {
    let frame = &raw const request as usize;
    for (name, slot) in BOUND.with(|bound| bound.take()) {
        // SAFETY: the kernel lists only variables whose first word is an address.
        let target = request
            .pointers
            .contains(&name)
            .then(|| unsafe { slot.value.cast::<usize>().read() });
        if target.is_some_and(|target| target.abs_diff(frame) < 8 << 20) {
            done(|done| done.dangling.push(name));
        } else if request.unnameable.contains(&name) {
            slot.destroy();
        } else {
            STORED.with(|stored| stored.borrow_mut().insert(name.clone(), slot));
            done(|done| done.kept.insert(name));
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_has_type(name: &str, &type_id: &TypeId, &layout: &Layout) -> bool {
    let slot = STORED.with(|stored| stored.borrow().get(name).copied());
    let matches = slot.is_some_and(|slot| slot.type_id == type_id && slot.layout == layout);
    if !matches {
        done(|done| match &mut done.fault {
            Some(Fault::Mismatch(names)) => names.push(name.into()),
            fault => *fault = Some(Fault::Mismatch(vec![name.into()])),
        });
    }
    matches
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_lasting(type_id: &TypeId, make: &dyn Fn() -> *mut u8) -> *mut u8 {
    LASTING.with_borrow_mut(|values| *values.entry(*type_id).or_insert_with(make))
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_address(name: &str) -> *mut u8 {
    STORED.with(|stored| {
        stored
            .borrow()
            .get(name)
            .map_or(std::ptr::null_mut(), |slot| slot.value)
    })
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_vacate_if_complete(name: &str) -> bool {
    done(|done| done.completed) && vacate(name)
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_vacate(name: &str) {
    vacate(name);
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_bind(
    name: &str,
    &type_id: &TypeId,
    &layout: &Layout,
    drop: unsafe fn(*mut u8),
) -> *mut u8 {
    // SAFETY: the size is not zero.
    let value = unsafe { std::alloc::alloc(padded(layout)) };
    if value.is_null() {
        std::alloc::handle_alloc_error(layout);
    }
    let slot = Slot {
        value,
        layout,
        type_id,
        drop,
    };
    BOUND.with(|bound| bound.borrow_mut().push((name.into(), slot)));
    value
}

/// Frees a slot whose value has been moved out, and tells whether there was one.
fn vacate(name: &str) -> bool {
    done(|done| done.gone.insert(name.into()));
    remove(name).map(Slot::free).is_some()
}

fn remove(name: &str) -> Option<Slot> {
    STORED.with(|stored| stored.borrow_mut().remove(name))
}

fn padded(layout: Layout) -> Layout {
    Layout::from_size_align(layout.size().max(1), layout.align()).unwrap_or(layout)
}

impl Slot {
    fn destroy(self) {
        // SAFETY: the slot is full, and is in no map any more.
        dispatch_lab_catch(&mut || unsafe { (self.drop)(self.value) });
        self.free();
    }

    fn free(self) {
        // SAFETY: it was allocated with this layout.
        unsafe { std::alloc::dealloc(self.value, padded(self.layout)) }
    }
}
