//! How a cell ends: at its last line, by a panic, by `?`, or by a signal.

use super::wire::{Done, Fault, Place};
use std::cell::RefCell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, Location, PanicHookInfo};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, Ordering::Relaxed};

const FATAL_SIGNALS: [i32; 6] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
    libc::SIGINT,
];

thread_local! {
    static DONE: RefCell<Done> = RefCell::default();
    /// The last panic of the cell's own thread, until it is known whether anything catches it.
    static PANIC: RefCell<Option<(String, Place)>> = RefCell::default();
}
static ECHO_PANICS: AtomicBool = AtomicBool::new(false);
static STANDARD_SEGV_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

/// Memory that the supervisor shares, and so can read after the worker has died.
pub(super) struct LastWords {
    pub worker: AtomicI32,
    pub line: AtomicU32,
    pub signal: AtomicI32,
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_at(line: u32) {
    last_words().line.store(line, Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_complete() {
    done(|done| done.completed = true);
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_set_value(text: &str, type_name: &str) {
    done(|done| done.value = Some((text.into(), type_name.into())));
}

#[unsafe(no_mangle)]
extern "C" fn dispatch_lab_stop(message: &str, location: &Location) {
    let (message, place) = (message.into(), place(Some(location)));
    done(|done| done.fault = Some(Fault::QuestionMark { message, place }));
}

pub(super) fn done<T>(change: impl FnOnce(&mut Done) -> T) -> T {
    DONE.with_borrow_mut(change)
}

pub(super) fn last_words() -> &'static LastWords {
    static PAGE: OnceLock<&'static LastWords> = OnceLock::new();
    PAGE.get_or_init(|| {
        let (access, kind) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED | libc::MAP_ANONYMOUS,
        );
        // SAFETY: a fresh mapping is zeroed, which is a valid `LastWords`, and is never unmapped.
        unsafe {
            let page = libc::mmap(
                std::ptr::null_mut(),
                size_of::<LastWords>(),
                access,
                kind,
                -1,
                0,
            );
            assert!(page != libc::MAP_FAILED, "out of memory");
            &*page.cast()
        }
    })
}

pub(super) fn begin(echo_panics: bool) {
    ECHO_PANICS.store(echo_panics, Relaxed);
    last_words().signal.store(0, Relaxed);
    dispatch_lab_at(0);
}

pub(super) fn install_handlers() {
    std::panic::set_hook(Box::new(on_panic));
    for signal in FATAL_SIGNALS {
        // SAFETY: all zeroes is a valid `sigaction`, and the handler has the signature that
        // SA_SIGINFO asks for.
        unsafe {
            let (mut action, mut before): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            action.sa_sigaction = on_fatal_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESETHAND;
            libc::sigaction(signal, &action, &mut before);
            if signal == libc::SIGSEGV {
                STANDARD_SEGV_HANDLER.get_or_init(|| before);
            }
        }
    }
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn dispatch_lab_catch(body: &mut dyn FnMut()) {
    match std::panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(()) => print_held_panic(),
        Err(payload) => {
            // `resume_unwind`, and a hook of the user's own, go round ours.
            let (message, place) = PANIC
                .take()
                .unwrap_or_else(|| (describe(&*payload), place(None)));
            done(|done| _ = done.fault.get_or_insert(Fault::Panic { message, place }));
        }
    }
}

fn place(location: Option<&Location>) -> Place {
    Place {
        file: location.map_or("", Location::file).into(),
        line: location.map_or(0, Location::line),
        statement: last_words().line.load(Relaxed),
    }
}

fn describe(payload: &(dyn std::any::Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref().copied())
        .unwrap_or("(a value that is not text)")
        .into()
}

fn on_panic(panic: &PanicHookInfo) {
    if last_words().signal.load(Relaxed) != 0 {
        // The handler below found standard output in mid-write.
        std::process::abort();
    }
    let _ = std::io::stdout().flush();
    print_held_panic();
    PANIC.set(Some((describe(panic.payload()), place(panic.location()))));
    if ECHO_PANICS.load(Relaxed) {
        PANIC.with_borrow(|held| held.iter().for_each(print_panic));
    } else if std::thread::current().name() != Some("main") {
        print_held_panic();
    }
}

fn print_held_panic() {
    if let Some(panic) = PANIC.take().filter(|_| !ECHO_PANICS.load(Relaxed)) {
        print_panic(&panic);
    }
}

fn print_panic((message, place): &(String, Place)) {
    let thread = std::thread::current();
    let name = thread.name().unwrap_or("<unnamed>");
    eprintln!(
        "thread '{name}' panicked at {}:{}:\n{message}",
        place.file, place.line
    );
}

/// Saves what the cell had printed, then dies of the signal. None of this is safe in a signal
/// handler, but the process is lost anyway, its signal is recorded first, and an alarm ends any hang.
extern "C" fn on_fatal_signal(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    let words = last_words();
    let is_worker = words.worker.load(Relaxed) == std::process::id() as i32;
    if is_worker
        && words
            .signal
            .compare_exchange(0, signal, Relaxed, Relaxed)
            .is_ok()
    {
        // SAFETY: alarm takes no pointers.
        unsafe { libc::alarm(1) };
        if let Some(case) = dispatch_lab::measure::running_case() {
            eprintln!("The case `{case}` was being timed.");
        }
        let _ = std::io::stdout().flush();
        if signal == libc::SIGABRT {
            // A panic that cannot unwind ends here, with its message still held.
            let _ = PANIC.try_with(|_| print_held_panic());
        }
    }
    // SAFETY: the system passes a valid `info`, and the saved action is the one that it returned.
    unsafe {
        match STANDARD_SEGV_HANDLER.get() {
            // The fault repeats under the standard handler, which can tell a stack overflow.
            Some(standard) if signal == libc::SIGSEGV && (*info).si_code > 0 => {
                libc::sigaction(signal, standard, std::ptr::null_mut())
            }
            _ => libc::raise(signal),
        };
    }
}
