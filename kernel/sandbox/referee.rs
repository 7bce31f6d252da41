//! Ruling on the system calls that the filter cannot judge by their numbers.

use super::{Policy, filter, usage};
use libc::{c_int, c_long};
use nix::unistd::{Pid, getpgid};
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

enum Ruling {
    Proceed,
    /// The warden has done it.
    Done,
    Refuse,
}

/// Answers one call. Tells whether it starts a thread or a process.
pub fn answer(listener: &OwnedFd, policy: &Policy) -> bool {
    // SAFETY: the structure is plain numbers, and Linux wants it zeroed.
    let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    let descriptor = listener.as_raw_fd();
    // SAFETY: the request fills that structure. It fails if the caller has been interrupted.
    if unsafe { libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request) } != 0 {
        return false;
    }
    let call = c_long::from(request.data.nr);
    let (error, flags) = match rule(call, request.data.args, request.pid, policy) {
        Ruling::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Ruling::Done => (0, 0),
        Ruling::Refuse => (-libc::EPERM, 0),
    };
    let response = libc::seccomp_notif_resp {
        id: request.id,
        val: 0,
        error,
        flags,
    };
    // SAFETY: the request reads that structure. It fails if the caller has died.
    unsafe { libc::ioctl(descriptor, libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
    filter::STARTS.contains(&call)
}

/// A call proceeds only on what is in registers, since its memory could change after the ruling.
fn rule(call: c_long, arguments: [u64; 6], caller: u32, policy: &Policy) -> Ruling {
    let [first, second, third, ..] = arguments.map(|argument| argument as c_int);
    let caller = PathBuf::from(format!("/proc/{caller}"));
    let path = |folder: c_int, address: u64| {
        let folder = if folder == libc::AT_FDCWD {
            "cwd".into()
        } else {
            format!("fd/{folder}")
        };
        Ok(caller.join(folder).join(read_path(&caller, address)?))
    };
    let is_allowed = match call {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => return set_mode(path(libc::AT_FDCWD, arguments[0]), second, policy),
        libc::SYS_fchmodat => return set_mode(path(first, arguments[1]), third, policy),
        libc::SYS_fchmod => {
            return set_mode(Ok(caller.join(format!("fd/{first}"))), second, policy);
        }
        // A datagram socket can send to any address, even as one of a pair.
        libc::SYS_socketpair => {
            let kind = second & !(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
            first == libc::AF_UNIX && [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].contains(&kind)
        }
        libc::SYS_fcntl => second != filter::F_SETOWN_EX && is_inside(third),
        libc::SYS_setpriority => match first as u32 {
            libc::PRIO_PROCESS => second == 0 || is_inside(second),
            libc::PRIO_PGRP => is_inside(second.wrapping_neg()),
            _ => false,
        },
        libc::SYS_kill => is_inside(first),
        _ if filter::ON_A_PROCESS.contains(&call) => first == 0 || is_inside(first),
        _ => filter::STARTS.contains(&call),
    };
    if is_allowed {
        Ruling::Proceed
    } else {
        Ruling::Refuse
    }
}

/// Whether a thread or process, or if it is negative a process group, is under this warden.
fn is_inside(target: c_int) -> bool {
    let own_group = std::process::id() as c_int;
    usage::processes().into_iter().any(|process| {
        if target >= 0 {
            return Path::new(&format!("/proc/{process}/task/{target}")).exists();
        }
        let group = getpgid(Some(Pid::from_raw(process))).map(Pid::as_raw);
        group.is_ok_and(|group| group > 1 && group != own_group && -group == target)
    })
}

fn read_path(caller: &Path, address: u64) -> io::Result<PathBuf> {
    let mut bytes = [0; libc::PATH_MAX as usize];
    let length = File::open(caller.join("mem"))?.read_at(&mut bytes, address)?;
    let text = CStr::from_bytes_until_nul(&bytes[..length]).map_err(io::Error::other)?;
    Ok(OsStr::from_bytes(text.to_bytes()).into())
}

/// A linker must be able to make its output executable, and nothing outside may change its mode.
fn set_mode(path: io::Result<PathBuf>, mode: c_int, policy: &Policy) -> Ruling {
    let set = || {
        // The file that is checked is the file that is changed, whatever becomes of its path.
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_PATH)
            .open(path?)?;
        let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
        let real = fs::read_link(&handle)?;
        let mut folders = policy.writable.iter().chain([&policy.folder]);
        if !folders.any(|folder| real.starts_with(folder)) {
            return Ok(Ruling::Refuse);
        }
        fs::set_permissions(handle, PermissionsExt::from_mode(mode as u32 & 0o777))?;
        Ok::<_, io::Error>(Ruling::Done)
    };
    match set() {
        Ok(ruling) => ruling,
        // A process that cannot be traced cannot be looked into either. Its file keeps its mode.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ruling::Done,
        Err(_) => Ruling::Refuse,
    }
}
