//! The process that holds one block's cases, and runs them when the sampler asks.
//!
//! It is public only for [`cases!`](crate::cases) and for the `main` that a `Suite` links in.

mod cpp;

use super::bench::{Bench, Declared};
use super::cores::Core;
use super::local::LocalRig;
use super::sampler::{Examination, Rig};
use super::wire::{self, Reply, Request, Sweep};
use std::cell::RefCell;
use std::fmt::Display;
use std::io::{BufRead, BufReader};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::str::FromStr;

/// Declares cases in a Rust file, for `%bench`. A file may have any number of these blocks.
///
/// The block is the set-up. It runs in a new process for each combination of the
/// [parameters](Bench::parameter) that it reads, and up to twice for each placement of the code.
///
/// ```
/// use dispatch_lab::prelude::*;
///
/// dispatch_lab::cases!(|bench| {
///     let numbers = permutation(bench.parameter("n", [100, 10_000]));
///     bench.items(numbers.len()).case("sum", || numbers.iter().sum::<usize>()).run()
/// });
/// ```
#[macro_export]
macro_rules! cases {
    ($declare:expr $(,)?) => {
        const _: () = {
            extern "C-unwind" fn declare(_: *const ()) {
                $crate::measure::child::declare($declare)
            }

            #[used]
            #[unsafe(link_section = "dispatch_lab_blocks")]
            static BLOCK: $crate::measure::child::Block = $crate::measure::child::Block {
                declare,
                line: line!() as u64,
            };
        };
    };
}

/// One block, as the macros of both languages leave it for the linker to gather.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Block {
    /// Runs the block. Its argument is the table through which C++ declares cases.
    pub declare: extern "C-unwind" fn(*const ()),
    /// Where the block starts in its file.
    pub line: u64,
}

struct Session {
    socket: BufReader<UnixStream>,
    core: Core,
    given: Vec<(String, String)>,
    read: Vec<Sweep>,
}

thread_local! {
    static SESSION: RefCell<Option<Session>> = const { RefCell::new(None) };
}

impl Bench<'_, true> {
    /// The value of a parameter. The block runs for each of `values`, or for each that `%bench -p`
    /// gives in their place.
    pub fn parameter<T>(&self, name: &str, values: impl IntoIterator<Item = T>) -> T
    where
        T: Display + FromStr<Err: Display>,
    {
        let values = values.into_iter().take(super::MOST_COMBINATIONS + 1);
        let chosen = choose(name, values.map(|value| value.to_string()).collect());
        (chosen.parse()).unwrap_or_else(|error: T::Err| refuse_value(name, &error.to_string()))
    }

    /// Times the cases. The process ends here, while all that they borrow is still alive.
    pub fn run(self) {
        answer(self.declared)
    }
}

/// Runs a Rust block.
pub fn declare(block: fn(Bench<'static, true>)) {
    block(Bench::empty());
}

/// Serves the sampler, whose socket is standard input, with one of `blocks`.
pub fn serve(blocks: &[Block]) -> ! {
    let socket = take_standard_input().expect("standard input can be replaced");
    SESSION.set(Some(Session {
        socket: BufReader::new(socket),
        core: Core::current(),
        given: Vec::new(),
        read: Vec::new(),
    }));
    let mut blocks = blocks.to_vec();
    blocks.sort_by_key(|block| block.line);
    let lines = blocks.iter().map(|block| block.line).collect();
    if let Request::Start {
        block,
        core,
        parameters,
    } = exchange(&Reply::Blocks(lines))
    {
        session(|session| (session.core, session.given) = (core, parameters));
        core.enter();
        let host = (&raw const cpp::HOST).cast();
        if std::panic::catch_unwind(|| (blocks[block].declare)(host)).is_err() {
            end_with(&Reply::Panicked);
        }
    }
    answer(Declared::default())
}

fn take_standard_input() -> std::io::Result<UnixStream> {
    let socket = std::io::stdin().as_fd().try_clone_to_owned()?;
    let nothing = std::fs::File::open("/dev/null")?;
    // SAFETY: neither call takes a pointer. The second ends a case that outlives the sampler.
    unsafe {
        libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
    Ok(socket.into())
}

/// Reports the declared cases, and then runs them on request.
fn answer(declared: Declared) -> ! {
    let (cases, routines) =
        (declared.finish()).unwrap_or_else(|error| end_with(&Reply::Refused(error.to_string())));
    let mut rig = LocalRig::new(&cases, routines, session(|session| session.core));
    let mut reply = Reply::Started(session(|session| session.read.clone()), cases);
    loop {
        let outcome = match exchange(&reply) {
            Request::Examine { case, window } => rig.examine(case, window).map(examined),
            Request::Sample { case, visit } => rig.sample(case, 0, visit).map(Reply::Sampled),
            Request::Start { .. } => unreachable!("a process runs one block"),
        };
        reply = outcome.unwrap_or(Reply::Panicked);
    }
}

/// The loader has moved the program, so its addresses travel as distances from its entry point.
fn examined(mut examination: Examination) -> Reply {
    // SAFETY: getauxval takes no pointers.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
    for address in &mut examination.ran {
        *address = address.wrapping_sub(entry);
    }
    Reply::Examined(examination)
}

fn choose(name: &str, defaults: Vec<String>) -> String {
    session(|session| {
        if session.read.iter().all(|(known, _)| known != name) {
            session.read.push((name.to_owned(), defaults));
        }
    });
    value_of(name).unwrap_or_else(|| {
        end_with(&Reply::Refused(format!(
            "The sweep over `{name}` has no values."
        )))
    })
}

fn value_of(name: &str) -> Option<String> {
    session(|session| {
        let given = session.given.iter().find(|(known, _)| known == name);
        let default = || {
            session
                .read
                .iter()
                .find(|(known, _)| known == name)?
                .1
                .first()
        };
        given.map(|(_, value)| value).or_else(default).cloned()
    })
}

fn refuse_value(name: &str, reason: &str) -> ! {
    let value = value_of(name).unwrap_or_default();
    end_with(&Reply::Refused(format!(
        "`{name}` cannot be `{value}`: {reason}."
    )))
}

fn session<T>(action: impl FnOnce(&mut Session) -> T) -> T {
    SESSION.with_borrow_mut(|session| {
        action(
            session
                .as_mut()
                .expect("a bench is used on its block's own thread"),
        )
    })
}

/// Sends `reply` and waits for the next request. The process ends when the sampler hangs up.
fn exchange(reply: &Reply) -> Request {
    let request = session(|session| {
        // The sampler waits on the same core, so neither has to wake another.
        let _pinned = session.core.pin();
        wire::send(session.socket.get_ref(), reply).ok()?;
        let mut line = String::new();
        session.socket.read_line(&mut line).ok()?;
        crate::json::from_str(&line).ok()
    });
    request.unwrap_or_else(|| std::process::exit(0))
}

fn end_with(reply: &Reply) -> ! {
    exchange(reply);
    std::process::exit(1)
}
