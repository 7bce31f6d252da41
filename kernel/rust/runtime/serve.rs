//! The runner's processes: a supervisor that outlives the rest, and a worker that runs cells.

use super::ending::{self, done, last_words};
use super::snapshot::{self, Snapshot};
use super::wire::{CONTROL_DESCRIPTOR, ENTRY, Fault, Reply, Request, Run};
use super::{store, value};
use dispatch_lab::json;
use std::ffi::{CStr, CString};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

unsafe extern "C" {
    #[link_name = "stdout"]
    static C_STDOUT: *mut libc::FILE;
}

/// The runner's `main`.
pub fn serve() -> io::Result<()> {
    last_words();
    // Whatever started the kernel may have left descriptors open, which are not the user's.
    for (descriptor, _) in snapshot::user_descriptors()? {
        // SAFETY: nothing in this process owns it.
        unsafe { libc::close(descriptor) };
    }
    // SAFETY: the kernel opened this descriptor for us, and there is only one thread yet.
    let (socket, worker) = unsafe {
        libc::fcntl(CONTROL_DESCRIPTOR, libc::F_SETFD, libc::FD_CLOEXEC);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::setbuf(C_STDOUT, std::ptr::null_mut());
        (UnixStream::from_raw_fd(CONTROL_DESCRIPTOR), libc::fork())
    };
    match worker {
        -1 => Err(io::Error::last_os_error()),
        0 => work(&socket),
        _ => supervise(&socket),
    }
}

fn supervise(socket: &UnixStream) -> io::Result<()> {
    loop {
        let mut status = 0;
        // SAFETY: `status` is valid for the call.
        let process = unsafe { libc::wait(&mut status) };
        if process == -1 {
            return Ok(());
        }
        let (signal, line) = (
            last_words().signal.load(Relaxed),
            last_words().line.load(Relaxed),
        );
        // A wait status that is a signal's number means death by that signal.
        let status = if signal == 0 { status } else { signal };
        let _ = send(
            socket,
            &Reply::Died {
                process,
                status,
                line,
            },
        );
    }
}

fn work(socket: &UnixStream) -> io::Result<()> {
    ending::install_handlers();
    let mut snapshot = park(socket, None)?;
    for line in BufReader::new(socket).lines() {
        match json::from_str(&line?)? {
            Request::Prepare(number) => {
                // Other threads can change variables between cells, and so put the copy out of date.
                if snapshot.parked.lacks_threads {
                    snapshot = park(socket, Some(snapshot))?;
                }
                send(socket, &Reply::Ready(number))?;
            }
            Request::Run(request) => {
                run(&request);
                if std::process::id() as i32 != snapshot.parked.worker {
                    // SAFETY: the cell forked, and this is its child, which has nothing left to do.
                    unsafe { libc::_exit(0) };
                }
                send(socket, &Reply::Done(done(std::mem::take)))?;
            }
            Request::Commit => snapshot = park(socket, Some(snapshot))?,
        }
    }
    Ok(())
}

/// Replaces the parked copy. A copy that has been woken is the worker now, and parks one of its own.
fn park(socket: &UnixStream, mut earlier: Option<Snapshot>) -> io::Result<Snapshot> {
    loop {
        last_words()
            .worker
            .store(std::process::id() as i32, Relaxed);
        ending::begin(false);
        let taken = snapshot::take(earlier.as_ref())?;
        let earlier = earlier.take();
        if let Some(snapshot) = taken {
            send(socket, &Reply::Parked(snapshot.parked.clone()))?;
            earlier.into_iter().for_each(Snapshot::dismiss);
            return Ok(snapshot);
        }
        store::forget_lasting();
    }
}

fn run(request: &Run) {
    ending::begin(request.echo_panics);
    for (name, value) in &request.environment {
        // SAFETY: the standard library's lock covers Rust code, and C code that reads the environment
        // on another thread meanwhile runs the same risk in evcxr.
        unsafe { std::env::set_var(name, value) };
    }
    request.discard.iter().for_each(|slot| store::discard(slot));
    let loaded = request.data.iter().try_for_each(value::store);
    if let Err(message) =
        loaded.and_then(|()| request.libraries.iter().try_for_each(|it| load_and_run(it)))
    {
        done(|done| done.fault = Some(Fault::Load(message)));
    }
    store::settle(request);
    let _ = io::stdout().flush();
}

fn load_and_run(path: &Path) -> Result<(), String> {
    let c_string = |bytes: &[u8]| CString::new(bytes).unwrap_or_default();
    // Later libraries find this one's statics. Each looks in itself and in what it links first, so it
    // never finds an older version of a function.
    let flags = libc::RTLD_NOW | libc::RTLD_GLOBAL | libc::RTLD_DEEPBIND;
    // SAFETY: the kernel has just built this library, with an entry of this signature. It is never
    // unloaded, since values that outlive the cell point into it.
    unsafe {
        let library = libc::dlopen(
            c_string(path.as_os_str().as_encoded_bytes()).as_ptr(),
            flags,
        );
        let entry =
            (!library.is_null()).then(|| libc::dlsym(library, c_string(ENTRY.as_bytes()).as_ptr()));
        let Some(entry) = entry.filter(|entry| !entry.is_null()) else {
            let message = CStr::from_ptr(libc::dlerror()).to_string_lossy();
            return Err(message.replace(&format!("{}: ", path.display()), ""));
        };
        std::mem::transmute::<*mut libc::c_void, extern "C" fn()>(entry)();
    }
    Ok(())
}

fn send(mut socket: &UnixStream, reply: &Reply) -> io::Result<()> {
    // The first newline ends any line that a dying worker left unfinished.
    socket.write_all(format!("\n{}", json::to_line(reply)?).as_bytes())
}
