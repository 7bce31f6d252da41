//! The seccomp filter: system calls that reach past a program's folder without opening a file.

use libc::*;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// Later calls are refused as unknown. Among them are new ways to set a file's attributes.
const LAST_KNOWN: c_long = SYS_set_mempolicy_home_node;

const REFUSED: &[c_long] = &[
    // The network, and services that listen in the file system.
    SYS_socket,
    SYS_io_uring_setup,
    // A file's attributes, which Landlock does not cover.
    #[cfg(target_arch = "x86_64")]
    SYS_chown,
    SYS_fchown,
    #[cfg(target_arch = "x86_64")]
    SYS_lchown,
    SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    SYS_utime,
    #[cfg(target_arch = "x86_64")]
    SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    SYS_futimesat,
    SYS_utimensat,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
    // What is shared among a user's processes, or outlives them.
    SYS_shmget,
    SYS_shmat,
    SYS_shmctl,
    SYS_msgget,
    SYS_msgsnd,
    SYS_msgrcv,
    SYS_msgctl,
    SYS_semget,
    SYS_semop,
    SYS_semtimedop,
    SYS_semctl,
    SYS_mq_open,
    SYS_mq_unlink,
    SYS_add_key,
    SYS_request_key,
    SYS_keyctl,
    SYS_ioprio_set,
    SYS_pidfd_send_signal,
    SYS_inotify_add_watch,
    SYS_fanotify_mark,
    SYS_unshare,
    SYS_setns,
    SYS_bpf,
];

/// Calls that start a thread or a process.
pub const STARTS: &[c_long] = &[
    SYS_clone,
    SYS_clone3,
    #[cfg(target_arch = "x86_64")]
    SYS_fork,
    #[cfg(target_arch = "x86_64")]
    SYS_vfork,
];
/// Calls whose first argument is a process that they act on.
pub const ON_A_PROCESS: &[c_long] = &[
    SYS_kill,
    SYS_tkill,
    SYS_tgkill,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
    SYS_prlimit64,
    SYS_sched_setaffinity,
    SYS_sched_setscheduler,
    SYS_sched_setparam,
    SYS_sched_setattr,
];
const ALSO_REFERRED: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    SYS_chmod,
    SYS_fchmod,
    SYS_fchmodat,
    SYS_socketpair,
    SYS_setpriority,
];

/// Those of `fcntl` that choose a process to be signalled.
pub const F_SETOWN_EX: c_int = 15;

/// Filters this thread, and whatever it starts. Referred calls wait for an answer on the descriptor.
pub fn install() -> io::Result<OwnedFd> {
    if !cfg!(target_arch = "x86_64") {
        return Err(io::Error::other(
            "its filter knows only the system calls of x86-64",
        ));
    }
    let mut instructions = program();
    let program = sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_mut_ptr(),
    };
    let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    nix::sys::prctl::set_no_new_privs()?;
    drop_capabilities()?;
    // SAFETY: the program outlives the call, and a descriptor that it returns is new.
    unsafe {
        let listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
        Ok(OwnedFd::from_raw_fd(nix::Error::result(listener)? as c_int))
    }
}

/// Root's powers would reach past Landlock and the filter.
fn drop_capabilities() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (header, none) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: the arrays have the layouts of capset's header and of its two sets.
    nix::Error::result(unsafe { syscall(SYS_capset, &header, &none) })?;
    Ok(())
}

fn program() -> Vec<sock_filter> {
    let instruction = |code: u32, k, jt, jf| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let give = |action| instruction(BPF_RET | BPF_K, action, 0, 0);
    let fail = |error: c_int| SECCOMP_RET_ERRNO | error as u32;
    let when = |test, value: c_long, action| {
        [
            instruction(BPF_JMP | test | BPF_K, value as u32, 0, 1),
            give(action),
        ]
    };

    let mut program = vec![
        load(std::mem::offset_of!(seccomp_data, arch)),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
        give(fail(ENOSYS)),
        load(std::mem::offset_of!(seccomp_data, nr)),
    ];
    program.extend(when(BPF_JGT, LAST_KNOWN, fail(ENOSYS)));
    // It would fill a disk faster than the warden looks.
    program.extend(when(BPF_JEQ, SYS_fallocate, fail(EOPNOTSUPP)));
    for &call in REFUSED {
        program.extend(when(BPF_JEQ, call, fail(EPERM)));
    }
    for call in [STARTS, ON_A_PROCESS, ALSO_REFERRED].concat() {
        program.extend(when(BPF_JEQ, call, SECCOMP_RET_USER_NOTIF));
    }

    // These two go by their second argument.
    const FIOSETOWN: c_long = 0x8901;
    const SIOCSPGRP: c_long = 0x8902;
    const FS_IOC_FSSETXATTR: c_long = 0x401c_5820;
    let ioctls = [
        FIOSETOWN,
        SIOCSPGRP,
        FS_IOC_SETFLAGS as c_long,
        FS_IOC_FSSETXATTR,
    ];
    let requests: [(c_long, &[c_long], u32); 2] = [
        (
            SYS_fcntl,
            &[F_SETOWN.into(), F_SETOWN_EX.into()],
            SECCOMP_RET_USER_NOTIF,
        ),
        (SYS_ioctl, &ioctls, fail(EPERM)),
    ];
    for (call, requests, action) in requests {
        let mut block = vec![load(
            std::mem::offset_of!(seccomp_data, args) + size_of::<u64>(),
        )];
        block.extend(
            requests
                .iter()
                .flat_map(|&request| when(BPF_JEQ, request, action)),
        );
        block.push(give(SECCOMP_RET_ALLOW));
        program.push(instruction(
            BPF_JMP | BPF_JEQ | BPF_K,
            call as u32,
            0,
            block.len() as u8,
        ));
        program.extend(block);
    }
    program.push(give(SECCOMP_RET_ALLOW));
    program
}
