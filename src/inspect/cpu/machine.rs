//! The registers of another process, which this thread traces.

use super::Register;
use std::io;

/// The instruction that stops a traced process. The stop reports the address that follows it.
pub const BREAKPOINT: [u8; 1] = [0xcc];

/// The general registers of a stopped thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    /// The address of the next instruction.
    pub next: u64,
    values: [u64; Register::COUNT],
}

impl Machine {
    /// What `register` holds.
    pub fn value(&self, register: Register) -> u64 {
        self.values[register.index()]
    }
}

#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
impl Machine {
    /// The registers of `thread`.
    pub fn of(thread: i32) -> io::Result<Self> {
        let r = Self::raw(thread)?;
        Ok(Self {
            next: r.rip,
            values: [
                r.rax, r.rcx, r.rdx, r.rbx, r.rsp, r.rbp, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11,
                r.r12, r.r13, r.r14, r.r15,
            ],
        })
    }

    /// Makes `thread` go on from `address`.
    pub fn resume_at(thread: i32, address: u64) -> io::Result<()> {
        let mut registers = Self::raw(thread)?;
        registers.rip = address;
        Self::exchange(libc::PTRACE_SETREGS, thread, &mut registers)
    }

    fn raw(thread: i32) -> io::Result<libc::user_regs_struct> {
        // SAFETY: the structure holds only integers, for which zero is valid.
        let mut registers = unsafe { std::mem::zeroed() };
        Self::exchange(libc::PTRACE_GETREGS, thread, &mut registers)?;
        Ok(registers)
    }

    fn exchange(
        request: u32,
        thread: i32,
        registers: &mut libc::user_regs_struct,
    ) -> io::Result<()> {
        // SAFETY: both requests take a pointer to this structure, and do not keep it.
        match unsafe { libc::ptrace(request, thread, 0usize, std::ptr::from_mut(registers)) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
impl Machine {
    /// The registers of `thread`.
    pub fn of(_thread: i32) -> io::Result<Self> {
        Err(io::Error::other(super::UNSUPPORTED.unwrap_or_default()))
    }

    /// Makes `thread` go on from `address`.
    pub fn resume_at(thread: i32, _address: u64) -> io::Result<()> {
        Self::of(thread).map(drop)
    }
}
