//! Stepping this thread with the trap flag, and moving code by padding it.

/// The instructions that one call of a function ran.
#[derive(Clone, Debug, Default)]
pub struct Steps {
    /// The address of each, in order. One that the processor repeats may appear for each repeat.
    pub addresses: Vec<u64>,
    /// Whether stepping stopped before the function returned.
    pub is_cut: bool,
}

/// A thousand calls of an empty function, which are the same code in every build.
#[cfg(target_arch = "x86_64")]
pub const FIXED_LOOP: Option<fn()> = Some(|| {
    // SAFETY: this changes only its counter, the flags and the stack below the stack pointer.
    unsafe {
        std::arch::asm!(
            "jmp 3f",
            ".p2align 6",
            "2: ret",
            ".p2align 6",
            "3: call 2b",
            "call 2b",
            "dec {count}",
            "jnz 3b",
            count = inout(reg) 500u64 => _,
        );
    }
});
/// There is no fixed loop for this processor.
#[cfg(not(target_arch = "x86_64"))]
pub const FIXED_LOOP: Option<fn()> = None;

/// Whether [`pad`] does anything on this processor.
pub const HAS_PADDING: bool = cfg!(target_arch = "x86_64");

/// An address in the caller's code, which shows where padding has put it. Zero if there is no padding.
#[inline(always)]
pub fn here() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this only sets its output.
    unsafe {
        let address;
        std::arch::asm!("lea {}, [rip]", out(reg) address, options(nostack, preserves_flags));
        address
    }
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// Makes the code that follows start `OFFSET` bytes into a cache line.
#[inline(always)]
pub fn pad<const OFFSET: usize>() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this adds only instructions that do nothing.
    unsafe {
        std::arch::asm!(
            ".p2align 6",
            ".if {offset}",
            ".nops {offset}",
            ".endif",
            offset = const OFFSET,
            options(nostack, preserves_flags),
        );
    }
}

/// Calls `run`, and steps at most `limit` instructions of its first call of the function at `entry`.
/// `None` where there is no stepping, as on other processors and under an emulator.
pub fn step(entry: u64, limit: usize, run: &mut dyn FnMut()) -> Option<Steps> {
    #[cfg(target_arch = "x86_64")]
    return trap_flag::step(entry, limit, run);
    #[cfg(not(target_arch = "x86_64"))]
    {
        let _ = (entry, limit, run);
        None
    }
}

#[cfg(target_arch = "x86_64")]
mod trap_flag {
    use super::Steps;
    use libc::{REG_EFL, REG_RAX, REG_RIP, REG_RSP, SIGTRAP, c_int, c_void};
    use std::arch::asm;
    use std::ptr::null_mut;
    use std::sync::atomic::{AtomicPtr, Ordering};
    use std::sync::{Mutex, PoisonError};

    const TRAP_FLAG: i64 = 1 << 8;
    /// After these a trap would be fatal, or would reach another thread or process.
    const UNSTEPPABLE_SYSTEM_CALLS: [i64; 7] = [
        libc::SYS_rt_sigprocmask,
        libc::SYS_rt_sigaction,
        libc::SYS_clone,
        libc::SYS_clone3,
        libc::SYS_fork,
        libc::SYS_vfork,
        libc::SYS_execve,
    ];

    static RECORDING: AtomicPtr<Recording> = AtomicPtr::new(null_mut());

    struct Recording {
        entry: u64,
        limit: usize,
        return_address: Option<u64>,
        has_returned: bool,
        /// Has room for `limit` addresses, since the handler must not allocate.
        addresses: Vec<u64>,
    }

    /// Holds the handler that was there before, and puts it back even if the call panics.
    struct Stepping(libc::sigaction);

    pub fn step(entry: u64, limit: usize, run: &mut dyn FnMut()) -> Option<Steps> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let mut recording = Recording {
            entry,
            limit,
            return_address: None,
            has_returned: false,
            addresses: Vec::with_capacity(limit),
        };
        RECORDING.store(&raw mut recording, Ordering::SeqCst);
        let stepping = Stepping::start();
        run();
        drop(stepping);
        recording.return_address.map(|_| Steps {
            addresses: recording.addresses,
            is_cut: !recording.has_returned,
        })
    }

    impl Stepping {
        fn start() -> Self {
            // SAFETY: all zeros is a valid action, and the handler is in place before the flag is set.
            unsafe {
                let [mut action, mut before]: [libc::sigaction; 2] = std::mem::zeroed();
                action.sa_sigaction = on_trap as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO;
                libc::sigaction(SIGTRAP, &action, &mut before);
                asm!("pushfq", "or qword ptr [rsp], {}", "popfq", const TRAP_FLAG);
                Self(before)
            }
        }
    }

    impl Drop for Stepping {
        fn drop(&mut self) {
            // SAFETY: only the trap flag changes, and it is clear before the handler goes.
            unsafe {
                asm!("pushfq", "and qword ptr [rsp], {}", "popfq", const !TRAP_FLAG);
                libc::sigaction(SIGTRAP, &self.0, null_mut());
            }
            RECORDING.store(null_mut(), Ordering::SeqCst);
        }
    }

    extern "C" fn on_trap(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel passes the interrupted thread's context. The recording outlives this
        // handler's time in place, and its owner does not touch it meanwhile.
        let (registers, recording) = unsafe {
            (
                &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs,
                &mut *RECORDING.load(Ordering::SeqCst),
            )
        };
        let next = registers[REG_RIP as usize] as u64;
        if recording.return_address.is_none() {
            if next != recording.entry {
                return;
            }
            // SAFETY: at a function's entry, the top of the stack holds its return address.
            recording.return_address =
                Some(unsafe { *(registers[REG_RSP as usize] as *const u64) });
        }
        recording.has_returned = recording.return_address == Some(next);
        // SAFETY: this is the next instruction, and those bytes are `syscall`.
        let is_system_call = unsafe { starts_with(next as i64, &[0x0f, 0x05]) };
        if recording.has_returned
            || recording.addresses.len() == recording.limit
            || is_system_call && UNSTEPPABLE_SYSTEM_CALLS.contains(&registers[REG_RAX as usize])
        {
            registers[REG_EFL as usize] &= !TRAP_FLAG;
        } else {
            recording.addresses.push(next);
            // SAFETY: these are the registers with which the thread is about to run that instruction.
            unsafe { finish_repeats(registers) };
        }
    }

    /// Does the work of a repeated copy or fill, which would otherwise trap for every byte. The
    /// instruction then runs with nothing left to repeat.
    unsafe fn finish_repeats(registers: &mut [i64; 23]) {
        const BACKWARDS_FLAG: i64 = 1 << 10;
        let code = registers[REG_RIP as usize];
        if registers[REG_EFL as usize] & BACKWARDS_FLAG != 0 {
            return;
        }
        macro_rules! repeat {
            ($instruction:literal) => {
                asm!(
                    $instruction,
                    in("rax") registers[REG_RAX as usize],
                    inout("rcx") registers[libc::REG_RCX as usize],
                    inout("rsi") registers[libc::REG_RSI as usize],
                    inout("rdi") registers[libc::REG_RDI as usize],
                )
            };
        }
        // SAFETY: the thread was about to do exactly this, and each list of bytes is one instruction.
        unsafe {
            if starts_with(code, &[0xf3, 0xa4]) {
                repeat!("rep movsb");
            } else if starts_with(code, &[0xf3, 0xaa]) {
                repeat!("rep stosb");
            } else if starts_with(code, &[0xf3, 0x48, 0xa5]) {
                repeat!("rep movsq");
            } else if starts_with(code, &[0xf3, 0x48, 0xab]) {
                repeat!("rep stosq");
            }
        }
    }

    /// # Safety
    /// An instruction must start at `code`. `bytes` must be one instruction, so that no byte past
    /// the end of that at `code` is read.
    unsafe fn starts_with(code: i64, bytes: &[u8]) -> bool {
        // SAFETY: reading stops at the first byte that differs.
        (0..bytes.len()).all(|index| unsafe { *(code as *const u8).add(index) } == bytes[index])
    }
}
