"""Runs a command with one syscall refused, as container runtimes do."""

from harness import run

FILTER = """
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifndef TEST
#define TEST BPF_JEQ
#endif
int install(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | TEST | BPF_K, CALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, ACTION), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
}
int main(int argc, char **argv) { return install() ?: execvp(argv[1], argv + 1); }
"""


def filtering(directory, call, action="ERRNO|EACCES", *cc_flags):
    """Builds a wrapper program that installs the filter, or with -shared a library that does."""
    flags = f"-DCALL=SYS_{call}", f"-DACTION=SECCOMP_RET_{action}", *cc_flags
    run("cc", "-include", "errno.h", *flags, "-o", directory / "filter", "-xc", "-", input=FILTER)
    return directory / "filter"
