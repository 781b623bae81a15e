"""Records as a user who cannot load the probes, and imitates the kernels that such users have."""

import os
import pathlib

from harness import record, run
from seccomp_filter import filtering

# The user id stays, so the same files can be read.
NO_PRIVILEGES = ["setpriv", "--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"] * (
    os.geteuid() == 0
)
ALONE = ["--no-sudo", "--no-daemon"]
NO_BTF = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs - /sys/kernel/btf; exec "$@"', "-"]
PTRACE_SCOPE = pathlib.Path("/proc/sys/kernel/yama/ptrace_scope")

# A mount cannot hide a file from every task's directory, since new ones keep appearing.
HIDE_FILES = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
static int is_hidden(const char *path) {
    const char *name = strrchr(path, '/');
    if (!name || (strncmp(path, "/proc/", 6) && strncmp(path, "task/", 5))) return 0;
    const char *hidden[] = {"/schedstat", "/wchan", "/syscall", "/stack", "/locks", 0};
    for (const char **each = hidden; *each; each++)
        if (!strcmp(name, *each)) return errno = ENOENT;
    return 0;
}
#define HIDE(name, path, failure) long name(char *a, char *b, long c, long d) { \
    long (*real)(char *, char *, long, long) = dlsym(RTLD_NEXT, #name); \
    return is_hidden(path) ? failure : real(a, b, c, d); }
HIDE(open, a, -1) HIDE(open64, a, -1) HIDE(openat, b, -1) HIDE(openat64, b, -1)
HIDE(fopen, a, 0) HIDE(fopen64, a, 0)
"""


def record_unprivileged(logdir, *job, prefix=(), options=(), **more):
    return record(
        logdir, *job, prefix=[*prefix, *NO_PRIVILEGES], options=[*ALONE, *options], **more
    )


def with_only_old_syscalls(directory):
    """Returns a prefix under which every syscall from Linux 5.1 on is missing, as on RHEL 8."""
    return [filtering(directory, "pidfd_send_signal", "ERRNO|ENOSYS", "-DTEST=BPF_JGE")]


def without_gvisors_missing_files(directory):
    run("cc", "-w", "-shared", "-fPIC", "-o", directory / "hide.so", "-xc", "-", input=HIDE_FILES)
    return ["env", f"LD_PRELOAD={directory}/hide.so"]


def ptrace_scope():
    return int(PTRACE_SCOPE.read_text()) if PTRACE_SCOPE.exists() else 0
