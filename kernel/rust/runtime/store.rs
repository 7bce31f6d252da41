//! The variables that outlive their cells.
//!
//! A cell copies the variables that it mentions to its stack and back, which needs no code for
//! their types, so using a variable costs little to compile.

use super::ending::{done, run};
use super::wire::{Fault, Run};
use std::alloc::Layout;
use std::any::TypeId;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

thread_local! {
    // Never dropped: a cell that exits must not run the destructors of variables that will be restored.
    static STORED: ManuallyDrop<RefCell<BTreeMap<String, Slot>>> = ManuallyDrop::default();
    static BOUND: ManuallyDrop<RefCell<Vec<(String, Slot)>>> = ManuallyDrop::default();
}

#[derive(Clone, Copy)]
struct Slot {
    value: *mut u8,
    layout: Layout,
    type_id: TypeId,
    drop: unsafe fn(*mut u8),
}

/// What [`keep`] returns. The compiler's warning that it is unused spells out `T` for the kernel.
pub struct TypeOf<T>(PhantomData<T>);

/// Whether the variable is there and is a `T`.
#[inline]
pub fn holds<T: 'static>(name: &str) -> bool {
    has_type(name, TypeId::of::<T>(), Layout::new::<T>())
}

/// # Safety
/// [`holds`] must have been true for `T`, and the value must go back through [`restore`].
#[inline]
pub unsafe fn load<T>(name: &str) -> T {
    // SAFETY: the slot holds a `T`, and is not read again until it has been written.
    unsafe { address(name).cast::<T>().read() }
}

/// Gives a loaded variable to code that moves it.
///
/// # Safety
/// `*variable` must not be used again, except by [`restore`].
#[inline]
pub unsafe fn surrender<T>(name: &str, variable: &mut T) -> T {
    vacate(name);
    // SAFETY: with its slot gone, `restore` forgets the original.
    unsafe { std::ptr::read(variable) }
}

/// # Safety
/// `value` must have come from [`load`] with this name.
#[inline]
pub unsafe fn restore<T>(name: &str, value: T) {
    let value = ManuallyDrop::new(value);
    let slot = address(name);
    if !slot.is_null() {
        // SAFETY: the slot was made for a `T`, and its old bytes are the ones that were moved out.
        unsafe { slot.cast::<ManuallyDrop<T>>().write(value) }
    }
}

/// Like [`restore`], for a variable that the cell binds anew: if it did, the old value is dropped.
///
/// # Safety
/// As for [`restore`].
#[inline]
pub unsafe fn replace<T>(name: &str, value: T) {
    let value = ManuallyDrop::new(value);
    if is_replaced(name) {
        run(|| {
            drop(ManuallyDrop::into_inner(value));
            Ok(())
        });
    } else {
        // SAFETY: the caller's promise is the same.
        unsafe { restore(name, value) }
    }
}

/// Hands a new binding over to later cells.
#[inline]
pub fn keep<T: 'static>(name: &str, value: T) -> TypeOf<T> {
    unsafe fn drop<T>(value: *mut u8) {
        // SAFETY: only called once, on the slot that was written below.
        unsafe { value.cast::<T>().drop_in_place() }
    }
    let value = ManuallyDrop::new(value);
    let slot = bind(name, TypeId::of::<T>(), Layout::new::<T>(), drop::<T>);
    // SAFETY: the slot was just allocated for a `T`.
    unsafe { slot.cast::<ManuallyDrop<T>>().write(value) };
    TypeOf(PhantomData)
}

/// A value that lives as long as the runner, made on first use. Each name has one type.
pub fn lasting<T: 'static>(name: &str, make: impl FnOnce() -> T) -> &'static T {
    let found = STORED.with(|stored| stored.borrow().get(name).copied());
    let slot = found
        .filter(|slot| slot.type_id == TypeId::of::<T>())
        .unwrap_or_else(|| Slot {
            value: Box::into_raw(Box::new(make())).cast(),
            layout: Layout::new::<T>(),
            type_id: TypeId::of::<T>(),
            drop: |_| {},
        });
    STORED.with(|stored| stored.borrow_mut().insert(name.into(), slot));
    // SAFETY: the type was checked, and nothing removes this slot.
    unsafe { &*slot.value.cast() }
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

fn has_type(name: &str, type_id: TypeId, layout: Layout) -> bool {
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

// The functions that cells call are `extern "C"` so that they cannot unwind: a caller then needs no
// clean-up code, which for a map or a vector of boxes is most of the time to compile it.

#[expect(improper_ctypes_definitions, reason = "both sides are Rust")]
extern "C" fn address(name: &str) -> *mut u8 {
    STORED.with(|stored| {
        stored
            .borrow()
            .get(name)
            .map_or(std::ptr::null_mut(), |slot| slot.value)
    })
}

#[expect(improper_ctypes_definitions, reason = "both sides are Rust")]
extern "C" fn is_replaced(name: &str) -> bool {
    done(|done| done.completed) && vacate(name)
}

fn bind(name: &str, type_id: TypeId, layout: Layout, drop: unsafe fn(*mut u8)) -> *mut u8 {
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
        run(|| {
            // SAFETY: the slot is full, and is in no map any more.
            unsafe { (self.drop)(self.value) };
            Ok(())
        });
        self.free();
    }

    fn free(self) {
        // SAFETY: `bind` allocated it with this layout.
        unsafe { std::alloc::dealloc(self.value, padded(self.layout)) }
    }
}
