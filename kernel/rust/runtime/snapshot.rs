//! A stopped copy of the worker, which takes over if the worker dies.
//!
//! The worker is the one that goes on, so its threads, children and process id are undisturbed.

use super::wire::{CONTROL_DESCRIPTOR, Parked};
use std::fs;
use std::io::{self, Write};

pub struct Snapshot {
    pub parked: Parked,
}

/// Forks the copy. In the copy this returns `None`, once the worker is dead and the kernel wakes it.
pub fn take(earlier: Option<&Snapshot>) -> io::Result<Option<Snapshot>> {
    // Holding these means that no other thread does, which in the copy would be for ever.
    let (mut stdout, _stderr) = (io::stdout().lock(), io::stderr().lock());
    let _ = stdout.flush();
    let worker = std::process::id() as i32;
    let descriptors = user_descriptors()?;
    let threads = fs::read_dir("/proc/self/task")?.count() - 1;
    let mut children = dispatch_lab::process_tree::descendants(worker);
    children.retain(|child| earlier.is_none_or(|earlier| earlier.parked.copy != *child));
    // SAFETY: until it is woken, the copy makes only system calls. After that it goes on with this
    // thread alone, for which the C library has reset its own locks.
    let copy = unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                // A socket that the copy held would stay open after the user closed it. The numbers
                // stay taken, by a file that fails every read and write.
                let dead = libc::open(c"/".as_ptr(), libc::O_PATH);
                for (descriptor, _) in &descriptors {
                    libc::dup3(dead, *descriptor, libc::O_CLOEXEC);
                }
                libc::close(dead);
                while libc::getppid() == worker {
                    libc::raise(libc::SIGSTOP);
                }
                return Ok(None);
            }
            copy => {
                libc::waitpid(copy, std::ptr::null_mut(), libc::WUNTRACED);
                copy
            }
        }
    };
    let targets = descriptors
        .into_iter()
        .map(|(_, target)| target)
        .filter(|target| target != "/");
    let (files, others): (Vec<String>, Vec<String>) =
        targets.partition(|target| target.starts_with('/'));
    let sockets = others
        .iter()
        .filter(|target| target.starts_with("socket:"))
        .count();
    let counts = [
        (files.len().saturating_sub(5), "more open file"),
        (sockets, "socket"),
        (others.len() - sockets, "pipe or other descriptor"),
        (threads, "thread"),
        (children.len(), "child process handle"),
    ];
    let counted = (counts.into_iter().filter(|(count, _)| *count > 0))
        .map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
    let lacks = files
        .iter()
        .take(5)
        .map(|path| format!("the open file {path}"))
        .chain(counted)
        .collect();
    Ok(Some(Snapshot {
        parked: Parked {
            worker,
            copy,
            lacks,
            lacks_threads: threads > 0,
        },
    }))
}

impl Snapshot {
    pub fn dismiss(self) {
        // SAFETY: neither call is given a pointer.
        unsafe {
            libc::kill(self.parked.copy, libc::SIGKILL);
            libc::waitpid(self.parked.copy, std::ptr::null_mut(), 0);
        }
    }
}

pub fn user_descriptors() -> io::Result<Vec<(i32, String)>> {
    let entries: Vec<_> = fs::read_dir("/proc/self/fd")?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    // The listing's own descriptor is closed by now, and so drops out.
    let described = entries.iter().filter_map(|path| {
        let number: i32 = path.file_name()?.to_str()?.parse().ok()?;
        Some((number, fs::read_link(path).ok()?.display().to_string()))
    });
    Ok(described
        .filter(|(number, _)| *number > 2 && *number != CONTROL_DESCRIPTOR)
        .collect())
}
