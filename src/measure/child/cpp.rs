//! The functions through which `dispatch_lab.hpp` declares cases.

use crate::measure::Checksum;
use crate::measure::bench::Declared;
use crate::measure::local::{Check, Loop, Routine};
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_void};

/// `Host` in the header has the same fields, in the same order.
#[repr(C)]
pub(super) struct Host {
    offer: extern "C" fn(Text),
    choose: extern "C" fn(Text) -> *const c_char,
    refuse: extern "C" fn(Text, Text),
    items: extern "C" fn(u64),
    work: extern "C" fn(Text),
    add: extern "C" fn(Text, *mut c_void, Loop, Option<Report>),
    must_dispatch: extern "C" fn(),
    run: extern "C" fn(),
    signed_result: extern "C" fn(i64),
    unsigned_result: extern "C" fn(u64),
    float_result: extern "C" fn(f32),
    double_result: extern "C" fn(f64),
    text_result: extern "C" fn(*const u8, usize),
}

pub(super) static HOST: Host = Host {
    offer,
    choose,
    refuse,
    items,
    work,
    add,
    must_dispatch,
    run,
    signed_result: result,
    unsigned_result: result,
    float_result: result,
    double_result: result,
    text_result,
};

/// Makes one call of a closure, and passes its result to the host.
type Report = unsafe extern "C" fn(*mut c_void);

/// A terminated string from the header.
#[repr(transparent)]
struct Text(*const c_char);

thread_local! {
    static DECLARED: RefCell<Declared<'static>> = RefCell::default();
    /// The defaults of the parameter that is about to be chosen.
    static OFFERED: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
    static RESULT: Cell<Option<Checksum>> = const { Cell::new(None) };
}

impl Text {
    fn read(self) -> String {
        // SAFETY: only the header makes a `Text`, from a string that outlives the call.
        unsafe { CStr::from_ptr(self.0) }
            .to_string_lossy()
            .into_owned()
    }
}

extern "C" fn offer(value: Text) {
    OFFERED.with_borrow_mut(|offered| offered.push(value.read()));
}

/// The value is never freed, since the block may keep it.
extern "C" fn choose(parameter: Text) -> *const c_char {
    let value = super::choose(&parameter.read(), OFFERED.take());
    CString::new(value).unwrap_or_default().into_raw()
}

extern "C" fn refuse(parameter: Text, reason: Text) {
    super::refuse_value(&parameter.read(), &reason.read());
}

extern "C" fn items(count: u64) {
    DECLARED.with_borrow_mut(|declared| declared.set_items(count));
}

extern "C" fn work(label: Text) {
    DECLARED.with_borrow_mut(|declared| declared.set_work(&label.read()));
}

extern "C" fn add(name: Text, closure: *mut c_void, repeat: Loop, report: Option<Report>) {
    let check = report.map(|report| -> Check {
        Box::new(move |closure| {
            // SAFETY: the header compiled `report` for this closure.
            unsafe { report(closure) };
            RESULT.take().expect("the header reports each result")
        })
    });
    // SAFETY: the header compiled the loop for this closure, and never frees the closure.
    let routine = unsafe { Routine::from_parts(closure, &[repeat], check, |_| ()) };
    DECLARED.with_borrow_mut(|declared| declared.add(&name.read(), routine));
}

extern "C" fn must_dispatch() {
    DECLARED.with_borrow_mut(Declared::require_dispatch);
}

extern "C" fn run() {
    super::answer(DECLARED.take());
}

extern "C" fn result<T: Into<Checksum>>(value: T) {
    RESULT.set(Some(value.into()));
}

extern "C" fn text_result(start: *const u8, length: usize) {
    // SAFETY: the header passes a string's own bytes. An empty view may have no address.
    let bytes = (length > 0).then(|| unsafe { std::slice::from_raw_parts(start, length) });
    result(&*String::from_utf8_lossy(bytes.unwrap_or_default()));
}
