// Preloaded, this takes from a process and its children what gVisor and strict containers lack.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS(test, value, skip) BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, skip)
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error)
#define DENY(call) UNLESS(BPF_JEQ, call, 1), FAIL(ENOSYS)

__attribute__((constructor)) static void deny_calls(void) {
    struct sock_filter filter[] = {
        LOAD(nr),
        DENY(SYS_pidfd_open),
        DENY(SYS_perf_event_open),
        DENY(SYS_sched_setaffinity),
        // Packet pipes.
        UNLESS(BPF_JEQ, SYS_fcntl, 5),
        LOAD(args[1]),
        UNLESS(BPF_JEQ, F_SETFL, 3),
        LOAD(args[2]),
        UNLESS(BPF_JSET, O_DIRECT, 1),
        FAIL(EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        abort();
}

// A thread's clock moves in ticks of 10 ms, or with NO_THREAD_CLOCK is not there.
int clock_gettime(clockid_t clock, struct timespec* time) {
    if (clock == CLOCK_THREAD_CPUTIME_ID && getenv("NO_THREAD_CLOCK")) return errno = EINVAL, -1;
    int status = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_THREAD_CPUTIME_ID) time->tv_nsec -= time->tv_nsec % 10000000;
    return status;
}

int open64(const char* path, int flags, ...) {
    if (fnmatch("/proc/*/syscall", path, 0) == 0) return errno = ENOENT, -1;
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}
