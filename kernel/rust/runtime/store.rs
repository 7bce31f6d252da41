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

/// Moves the cell's new values into the store.
pub(super) fn settle(request: &Run) {
    let frame = &raw const request as usize;
    for (name, slot) in BOUND.with(|bound| bound.take()) {
        // SAFETY: the kernel lists only values whose first word is an address.
        let target = (request.pointers.contains(&name))
            .then(|| unsafe { slot.value.cast::<usize>().read() });
        if target.is_some_and(|target| target.abs_diff(frame) < 8 << 20) {
            slot.free();
        } else {
            STORED.with(|stored| stored.borrow_mut().insert(name.clone(), slot));
            done(|done| done.kept.insert(name));
        }
    }
}

pub(super) fn put<T: 'static>(name: &str, value: T) {
    // SAFETY: this is only called once, on the slot that is written below.
    let drop = |value: *mut u8| unsafe { value.cast::<T>().drop_in_place() };
    let place = dispatch_lab_bind(name, &TypeId::of::<T>(), &Layout::new::<T>(), drop);
    // SAFETY: the slot was allocated for a `T`.
    unsafe { place.cast::<T>().write(value) };
}

/// For a copy that has been woken: the threads of what was made to last are not there.
pub(super) fn forget_lasting() {
    LASTING.take();
}

/// With no `type_id`, the type is one that each library makes afresh.
#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_has_type(
    name: &str,
    type_id: Option<&TypeId>,
    &layout: &Layout,
) -> bool {
    let slot = STORED.with(|stored| stored.borrow().get(name).copied());
    let matches = slot
        .is_some_and(|slot| type_id.is_none_or(|id| *id == slot.type_id) && slot.layout == layout);
    if !matches {
        done(|done| done.fault = Some(Fault::Mismatch(name.into())));
    }
    matches
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_renew(name: &str, &type_id: &TypeId, drop: unsafe fn(*mut u8)) {
    STORED.with(|stored| {
        if let Some(slot) = stored.borrow_mut().get_mut(name) {
            (slot.type_id, slot.drop) = (type_id, drop);
        }
    });
}

/// Only keeps the optimiser from removing a table, whose debug information the kernel reads.
#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_describe(_: &dyn Send) {}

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

/// Frees a slot whose value has been moved out.
#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_vacate(name: &str) {
    done(|done| done.vacated.insert(name.into()));
    remove(name).into_iter().for_each(Slot::free);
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
