//! Keeping a timing on one core, without confining the code that is timed.
//!
//! Threads inherit their parent's affinity, and pools take their size from it. So a thread is never
//! pinned while it runs a case or a set-up. It is moved to the core beforehand, and Linux leaves it
//! there unless something else wants that core.

use serde::{Deserialize, Serialize};

/// One of the machine's cores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Core(pub usize);

/// Holds this thread on one core until it is dropped. It keeps the cores that were allowed before.
pub(super) struct Pinned(libc::cpu_set_t);

impl Core {
    /// The core that this thread is on; the first, on a system that does not say.
    pub fn current() -> Self {
        // SAFETY: sched_getcpu takes no arguments.
        Self(usize::try_from(unsafe { libc::sched_getcpu() }).unwrap_or(0))
    }

    /// Moves this thread to the core, and leaves it free. False if it is not there afterwards.
    pub fn enter(self) -> bool {
        if Self::current() != self {
            drop(self.pin());
        }
        Self::current() == self
    }

    /// `None` if the system forbids it, or if the user's code has confined the thread to other cores.
    pub fn pin(self) -> Option<Pinned> {
        // SAFETY: all zeros is the empty set, and the call is given a whole set of the size stated.
        // It fails on a machine with more cores than a set can hold.
        unsafe {
            let [mut allowed, mut only]: [libc::cpu_set_t; 2] = std::mem::zeroed();
            if libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) != 0
                || !libc::CPU_ISSET(self.0, &allowed)
            {
                return None;
            }
            libc::CPU_SET(self.0, &mut only);
            set_affinity(&only).then(|| Pinned(allowed))
        }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        set_affinity(&self.0);
    }
}

fn set_affinity(cores: &libc::cpu_set_t) -> bool {
    // SAFETY: the set is of the size stated.
    unsafe { libc::sched_setaffinity(0, size_of_val(cores), cores) == 0 }
}
