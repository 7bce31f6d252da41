//! The processor's own counts of cycles and branch misses, where Linux offers them.

use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;

/// Hardware counts for one call, outside the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counters {
    /// Processor cycles.
    pub cycles: f64,
    /// Branches that were predicted wrongly.
    pub branch_misses: f64,
}

/// The open counters of the calling thread.
pub(super) struct Events([File; 2]);

impl Events {
    /// `None` on most virtual machines, and wherever `perf_event_paranoid` forbids it.
    pub fn open() -> Option<Self> {
        const CYCLES: u64 = 0;
        const BRANCH_MISSES: u64 = 5;
        Some(Self([open_event(CYCLES)?, open_event(BRANCH_MISSES)?]))
    }

    /// The totals so far; `None` if another user of the counters has displaced these.
    pub fn read(&self) -> Option<[u64; 2]> {
        let total = |mut event: &File| {
            let mut bytes = [0; 8];
            event.read_exact(&mut bytes).ok()?;
            Some(u64::from_ne_bytes(bytes))
        };
        Some([total(&self.0[0])?, total(&self.0[1])?])
    }
}

/// The first version of `perf_event_attr`, which every kernel accepts.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    event: u64,
    sampling: [u64; 3],
    flags: u64,
    rest: [u64; 2],
}

fn open_event(event: u64) -> Option<File> {
    const PINNED: u64 = 1 << 2;
    const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 1 << 5 | 1 << 6;
    const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;
    let attributes = Attributes {
        size: size_of::<Attributes>() as u32,
        event,
        flags: PINNED | EXCLUDE_KERNEL_AND_HYPERVISOR,
        ..Attributes::default()
    };
    let (this_thread, any_core, no_group) = (0, -1, -1);
    // SAFETY: the attributes are as long as they say, and a descriptor that is returned is new.
    unsafe {
        let descriptor = libc::syscall(
            libc::SYS_perf_event_open,
            &raw const attributes,
            this_thread,
            any_core,
            no_group,
            CLOSE_ON_EXEC,
        );
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor as i32))
    }
}
