// SPDX-License-Identifier: BSD-2-Clause
/* Reads the kernel's BTF, and tests how the uretprobe syscall interacts with seccomp. */
#include "collect/probes/kernel_features.h"

#include <bpf/btf.h>
#include <errno.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/os/spawn.h"
#include "collect/probes/syscall_table.h"
#include "collect/proc/procfs.h"
#include "privilege/client_identity.h"
#include "symbols/kallsyms.h"

#define INITIAL_PID_NAMESPACE 0xeffffffcU /* its fixed inode number */

DEFINE_GUARD(struct btf *, btf__free)

static const struct btf_type *find_type(const struct btf *btf, const char *name, uint32_t kind)
{
    int id = btf__find_by_name_kind(btf, name, kind);

    return id > 0 ? btf__type_by_id(btf, (uint32_t)id) : NULL;
}

/* The previous task's state became an argument of sched_switch in Linux 5.18. */
static bool switch_has_state(const struct btf *btf)
{
    const struct btf_type *type = find_type(btf, "btf_trace_sched_switch", BTF_KIND_TYPEDEF);

    while (type && (btf_is_typedef(type) || btf_is_ptr(type)))
        type = btf__type_by_id(btf, type->type);
    /* The five parameters are the tracepoint's data, preempt, prev, next and prev_state. */
    return type && btf_vlen(type) >= 5;
}

/* Returns -1 if there is no such per-CPU variable. */
static int64_t per_cpu_offset(const struct btf *btf, const char *name)
{
    const struct btf_type *section = find_type(btf, ".data..percpu", BTF_KIND_DATASEC);

    /*
     * With pahole 1.18 to 1.21, the BTF has no per-CPU variables. An address from kallsyms works
     * too, because only the distance between two variables matters.
     */
    if (!section) {
        uint64_t address = kallsyms_address_of("/proc/kallsyms", name);

        return address ? (int64_t)(address & INT64_MAX) : -1;
    }
    for (int i = 0; i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *variable = btf_var_secinfos(section) + i;

        if (!strcmp(btf__name_by_offset(btf, btf__type_by_id(btf, variable->type)->name_off), name))
            return variable->offset;
    }
    return -1;
}

/*
 * Returns -1 if there is no such member. Also searches anonymous members. That recursion is
 * bounded, because the types come from the kernel.
 */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int64_t member_offset(const struct btf *btf, const struct btf_type *type, const char *name)
{
    for (uint32_t i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = btf_members(type) + i;
        int64_t inner_offset = -1;

        if (!member->name_off)
            inner_offset = member_offset(btf, btf__type_by_id(btf, member->type), name);
        else if (strcmp(btf__name_by_offset(btf, member->name_off), name) == 0)
            inner_offset = 0;
        if (inner_offset >= 0)
            return btf_member_bit_offset(type, i) / 8 + inner_offset;
    }
    return -1;
}

/* Returns the distance from a CPU's run queue to its preempt count, or 0 if that is unknown. */
static int64_t preempt_count_from_rq(const struct btf *btf)
{
    int64_t rq = per_cpu_offset(btf, "runqueues");
    int64_t preempt_count = per_cpu_offset(btf, "__preempt_count");

    if (preempt_count < 0) { /* in Linux 6.2 to 6.14 it is a member of pcpu_hot */
        int64_t hot = per_cpu_offset(btf, "pcpu_hot");
        int64_t inner_offset =
            member_offset(btf, find_type(btf, "pcpu_hot", BTF_KIND_STRUCT), "preempt_count");

        preempt_count = hot < 0 || inner_offset < 0 ? -1 : hot + inner_offset;
    }
    return rq < 0 || preempt_count < 0 ? 0 : preempt_count - rq;
}

struct error *kernel_fill_probe_settings(struct probe_settings *settings)
{
    CLEANUP(btf__free_indirect) struct btf *btf = btf__parse_raw(BTF_PATH);
    struct stat namespace;

    if (!btf)
        return error_remedy(error_system(errno, "cannot read the kernel's BTF from " BTF_PATH),
                            "mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF=y");
    if (stat("/proc/self/ns/pid", &namespace) < 0)
        return error_remedy(error_system(errno, "cannot read /proc/self/ns/pid"), "mount /proc");
    settings->pid_namespace =
        namespace.st_ino == INITIAL_PID_NAMESPACE ? 0 : (uint32_t) namespace.st_ino;
    settings->clock_offset_ns = process_clock_offset_ns((uint32_t)getpid());
    if (client_identity()) {
        settings->user_uid = client_identity()->uid;
        settings->user_gid = client_identity()->gid;
        settings->traces_only_user = untrusted_client_uid() != 0;
    }
    settings->switch_has_state = switch_has_state(btf);
    settings->preempt_count_from_rq = preempt_count_from_rq(btf);
    syscall_fill_traits(settings->syscall_traits);
    return NULL;
}

#ifdef __x86_64__

#define SYS_URETPROBE 335

static void exit_on_sigill(int signal_number)
{
    _exit(0);
}

/*
 * A child calls uretprobe under a seccomp filter that denies it. If the call bypasses the filter,
 * the kernel answers with SIGILL.
 */
static bool uretprobe_bypasses_seccomp(void)
{
    int status;
    pid_t child = -1;
    AUTO_ERROR struct error *error = spawn("a process", 0, &child, NULL);

    if (error)
        return false;
    if (child == 0) {
        scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

        signal(SIGILL, exit_on_sigill);
        if (seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_URETPROBE, 0) == 0 &&
            seccomp_load(filter) == 0)
            syscall(SYS_URETPROBE);
        _exit(1);
    }
    return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

/* The syscall's function has several aliases, and the compiler may have kept any one of them. */
static bool has_uretprobe_syscall(const struct btf *btf)
{
    return find_type(btf, "__x64_sys_uretprobe", BTF_KIND_FUNC) ||
           find_type(btf, "__do_sys_uretprobe", BTF_KIND_FUNC) ||
           find_type(btf, "__ia32_sys_uretprobe", BTF_KIND_FUNC);
}

/*
 * Since Linux 6.11, a return probe makes a syscall. The first kernels that did so applied seccomp
 * filters to that syscall. Later kernels exempt it.
 */
bool kernel_return_probes_are_safe(void)
{
    CLEANUP(btf__free_indirect) struct btf *btf = btf__parse_raw(BTF_PATH);

    return btf && (!has_uretprobe_syscall(btf) || uretprobe_bypasses_seccomp());
}

#else

bool kernel_return_probes_are_safe(void)
{
    return true;
}

#endif
