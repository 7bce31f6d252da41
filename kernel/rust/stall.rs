//! Telling that a process waits for threads that are not there.
//!
//! A copy that has taken over has only the thread that ran cells. A thread pool that it inherits
//! accepts work all the same, and never does it.

use std::fs;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(250);
/// What an idle runtime polls: its own waker, and its signal pipe.
const IDLE_DESCRIPTORS: usize = 2;

/// Returns true once nothing could ever wake `process`, or false once `finished` is closed.
pub fn watch(process: i32, finished: &Receiver<()>) -> bool {
    let mut last = None;
    while finished.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
        let now = switches_if_all_wait(process);
        if now.is_some() && now == last {
            return true;
        }
        last = now;
    }
    false
}

/// Each thread's count of context switches, if every one waits for another with no time limit.
fn switches_if_all_wait(process: i32) -> Option<Vec<String>> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).ok()?;
    let counts = threads.map(|thread| {
        let thread = thread.ok()?.path();
        waits_for_ever(&thread)?.then_some(())?;
        let status = fs::read_to_string(thread.join("status")).ok()?;
        Some(
            status
                .lines()
                .filter(|line| line.contains("ctxt_switches"))
                .collect(),
        )
    });
    counts.collect()
}

fn waits_for_ever(thread: &Path) -> Option<bool> {
    let call = fs::read_to_string(thread.join("syscall")).ok()?;
    let mut fields = call.split_whitespace();
    let number: libc::c_long = fields.next()?.parse().ok()?;
    let arguments =
        fields.map(|field| u64::from_str_radix(field.trim_start_matches("0x"), 16).ok());
    let [descriptor, operation, _, timeout, ..] = arguments.collect::<Option<Vec<u64>>>()?[..]
    else {
        return None;
    };
    if number == libc::SYS_futex {
        // Another process could wake one that is not private.
        return Some(timeout == 0 && operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0);
    }
    #[cfg(target_arch = "x86_64")]
    let is_poll = [libc::SYS_epoll_wait, libc::SYS_epoll_pwait].contains(&number);
    #[cfg(not(target_arch = "x86_64"))]
    let is_poll = number == libc::SYS_epoll_pwait;
    (is_poll && timeout as i32 == -1).then_some(())?;
    let polled = fs::read_to_string(thread.join(format!("fdinfo/{descriptor}"))).ok()?;
    let has_children = !fs::read_to_string(thread.join("children")).ok()?.is_empty();
    Some(polled.matches("tfd:").count() <= IDLE_DESCRIPTORS && !has_children)
}
