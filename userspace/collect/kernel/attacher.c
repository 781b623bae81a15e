// SPDX-License-Identifier: BSD-2-Clause
/* Each sweep lists the scope's processes, and passes the new ones to the task iterator. */
#include "collect/kernel/attacher.h"

#include <errno.h>

#include "base/clock.h"
#include "base/files.h"
#include "collect/probes/syscall_table.h"
#include "privilege/client_identity.h"

#define MAX_INITIAL_SWEEPS 8

struct listed_process {
    uint32_t key;   /* pid */
    unsigned sweep; /* the latest sweep that listed the process, counting from 1 */
    UT_hash_handle hh;
};

void attacher_deinit(struct attacher *attacher)
{
    hash_destroy(attacher->listed, free);
}

/* Removes from `pids` the processes that the previous sweep also listed. */
static void keep_new_pids(struct attacher *attacher, struct id_list *pids)
{
    size_t kept = 0;

    attacher->sweep_count++;
    vector_for_each (pid, &pids->ids) {
        struct listed_process *listed = hash_ensure(attacher->listed, *pid);

        if (!listed->sweep)
            pids->ids.items[kept++] = *pid;
        listed->sweep = attacher->sweep_count;
    }
    pids->ids.count = kept;
    hash_for_each (listed, attacher->listed) {
        if (listed->sweep != attacher->sweep_count) {
            HASH_DEL(attacher->listed, listed); /* NOLINT(clang-analyzer-*): false positive */
            free(listed);
        }
    }
}

static void report_refusal(struct attacher *attacher)
{
    if (!attacher->refused_count++)
        capture_notice(attacher->writer,
                       "Other users' processes are left out%s (run all of stallplane under sudo to "
                       "record them).",
                       untrusted_client_uid() ? ", as are privileged ones" : "");
}

static bool is_our_helper(const struct attacher *attacher, const struct process_status *status)
{
    return status->parent_pid == (uint32_t)getpid() ||
           (status->parent_pid == attacher->client_pid && !strcmp(status->name, "capture-writer"));
}

/* Excludes stallplane's own processes: handling their events would make more events. */
static bool should_attach(struct attacher *attacher, uint32_t pid)
{
    struct process_status status;

    if (pid == (uint32_t)getpid() || pid == attacher->client_pid ||
        probe_records_has_process(attacher->records, pid) || !process_read_status(pid, &status) ||
        status.has_ended || is_our_helper(attacher, &status))
        return false;
    /*
     * With SCOPE_COMMAND the owner is not checked, because the job's process may look like root's
     * until it execs. request_check has verified that process instead.
     */
    if (!attacher->owner || status.owner == attacher->owner ||
        attacher->scope->kind == SCOPE_COMMAND)
        return true;
    report_refusal(attacher);
    return false;
}

/*
 * Reports the live processes in `offered` that the probes refused to trace. The probes can refuse
 * one that should_attach accepted: they check the task itself, whereas should_attach checks a pid,
 * which may since have been reused.
 */
static void report_refusals_by_probes(struct attacher *attacher, const struct id_list *offered)
{
    struct process_status status;

    vector_for_each (pid, &offered->ids)
        if (!probe_records_has_process(attacher->records, *pid) &&
            process_read_status(*pid, &status) && !status.has_ended)
            report_refusal(attacher);
}

static void report_privileged_execs(struct attacher *attacher)
{
    uint64_t sums[PROBE_SUMS];

    if (attacher->has_warned_of_privileged_exec || !untrusted_client_uid())
        return;
    broker_read_sums(SUM_BIT(COUNT_PRIVILEGED_EXECS), sums);
    if (!sums[COUNT_PRIVILEGED_EXECS])
        return;
    attacher->has_warned_of_privileged_exec = true;
    capture_notice(attacher->writer,
                   "A process ran a privileged program (setuid, setgid or with capabilities), so "
                   "it was not traced from there on (record with --no-daemon, through sudo).");
}

/* Gives the probes a copy of the memory that a blocked thread's syscall argument points to. */
static void copy_syscall_argument(uint32_t tid, int memory_fd, uint16_t traits,
                                  const uint64_t arguments[3])
{
    if (traits & (SYSCALL_POLLS | SYSCALL_IS_FUTEX)) {
        struct argument_copy argument_copy = {.address = arguments[0]};

        if (pread(memory_fd, argument_copy.words, sizeof(argument_copy.words),
                  (off_t)argument_copy.address) > 0)
            broker_set_argument_copy(tid, &argument_copy);
    } else if (traits & SYSCALL_TAKES_PATH) {
        struct path_copy path_copy = {.address = arguments[0]};

        /* SYSCALL_PATH_N means that the path is the Nth argument. */
        if (traits & SYSCALL_PATH_2)
            path_copy.address = arguments[1];
        if (traits & SYSCALL_PATH_3)
            path_copy.address = arguments[2];
        if (pread(memory_fd, path_copy.text, sizeof(path_copy.text) - 1, (off_t)path_copy.address) >
            0)
            broker_set_path_copy(tid, &path_copy);
    }
}

static void copy_blocked_threads_arguments(uint32_t pid, int memory_fd)
{
    AUTO_IDS struct id_list tids = {0};
    uint64_t number, arguments[3];

    list_threads(pid, &tids);
    vector_for_each (tid, &tids.ids)
        if (thread_read_syscall(pid, *tid, &number, arguments))
            copy_syscall_argument(*tid, memory_fd, syscall_traits(number), arguments);
}

/*
 * Reads the process's mappings and blocked syscalls. This runs before the probes trace the process,
 * so that even a thread's first event gets the names of its functions and its resource.
 */
static void prepare_process(struct attacher *attacher, uint32_t pid)
{
    if (attacher->scope->kind == SCOPE_COMMAND) {
        address_spaces_add_before_exec(attacher->spaces, pid);
        return;
    }
    AUTO_CLOSE int memory_fd = process_open_memory(pid);

    /*
     * An untrusted client needs no notice here: the probes refuse an unreadable process, and
     * report_refusal says so.
     */
    if (memory_fd < 0 && errno == EACCES && !attacher->has_warned_of_unreadable_memory &&
        !untrusted_client_uid()) {
        attacher->has_warned_of_unreadable_memory = true;
        capture_notice(attacher->writer,
                       "Process %u, and perhaps others, have no stacks: reading their memory needs "
                       "CAP_SYS_PTRACE (record as root).",
                       pid);
    }
    if (address_spaces_add_running(attacher->spaces, pid, is_framework_file))
        framework_marks_inspect(attacher->marks, pid);
    if (memory_fd >= 0)
        copy_blocked_threads_arguments(pid, memory_fd);
    if (attacher->on_attach)
        attacher->on_attach(attacher->context, pid);
}

static struct error *sweep(struct attacher *attacher, size_t *attached)
{
    AUTO_IDS struct id_list pids = {0}, offered = {0};
    struct error *error = NULL;

    attacher->hidden_count = scope_list(attacher->scope, &pids);
    keep_new_pids(attacher, &pids);
    *attached = 0;
    for (size_t i = 0; i < pids.ids.count && !error; i++) {
        if (should_attach(attacher, pids.ids.items[i])) {
            prepare_process(attacher, pids.ids.items[i]);
            vector_push(&offered.ids, pids.ids.items[i]);
        }
        if (offered.ids.count == PROBE_MAX_ATTACH_PIDS ||
            (offered.ids.count && i + 1 == pids.ids.count)) {
            struct iterator_pass pass = {.purpose = ITERATE_TO_ATTACH,
                                         .pids = offered.ids.items,
                                         .pid_count = offered.ids.count};

            error = broker_run_iterator(pass, probe_records_add, attacher->records);
            if (untrusted_client_uid())
                report_refusals_by_probes(attacher, &offered);
            *attached += offered.ids.count;
            offered.ids.count = 0;
        }
    }
    return error;
}

static void write_process_record(void *context, uint32_t pid)
{
    struct attacher *attacher = context;
    struct process_status status;

    if (!process_read_status(pid, &status))
        return;
    AUTO_FREE char *cgroup = process_cgroup(pid),
                   *script = address_spaces_script(attacher->spaces, pid);
    uint32_t inner_pid = inner_id_of(pid, pid);
    struct process_record process = {
        .pid = pid,
        .parent_pid = status.parent_pid,
        .inner_pid = inner_pid == pid ? 0 : inner_pid,
        .flags = status.flags,
        .cgroup = cgroup,
        .script = script,
    };

    capture_add(
        attacher->writer,
        &(struct record){.kind = RECORD_PROCESS, .time_ns = monotonic_ns(), .process = process});
}

struct error *attacher_begin(struct attacher *attacher)
{
    struct error *error = NULL;
    size_t attached = 1;

    if (attacher->scope->kind == SCOPE_COMMAND)
        return sweep(attacher, &attached);
    /* Repeat the sweep, because a process may fork after it is listed and before it is traced. */
    for (int i = 0; !error && attached && i < MAX_INITIAL_SWEEPS; i++)
        error = sweep(attacher, &attached);
    probe_records_visit_new_processes(attacher->records, write_process_record, attacher);
    return error;
}

struct error *attacher_update(struct attacher *attacher)
{
    size_t attached;
    struct error *error =
        scope_can_be_entered(attacher->scope->kind) ? sweep(attacher, &attached) : NULL;

    if (attacher->scope->kind != SCOPE_COMMAND)
        probe_records_visit_new_processes(attacher->records, write_process_record, attacher);
    report_privileged_execs(attacher);
    return error;
}

struct error *attacher_check(const struct attacher *attacher)
{
    const struct scope_request *scope = attacher->scope;

    if (probe_records_has_seen_threads(attacher->records))
        return NULL;
    if (attacher->refused_count)
        return error_new("nothing was recorded: the processes belong to other users%s (run all of "
                         "stallplane under sudo)",
                         untrusted_client_uid() ? ", or are privileged" : "");
    if (attacher->hidden_count)
        return error_new("nothing was recorded: the processes of %s are outside this PID namespace "
                         "(record from the host, or give the container --pid=host or hostPID)",
                         scope->cgroup);
    if (scope->kind == SCOPE_CGROUP)
        return error_new("nothing was recorded: %s held no process that this PID namespace can see "
                         "(/proc/PID/cgroup shows the job's cgroup)",
                         scope->cgroup);
    if (scope->kind == SCOPE_HOST)
        return error_new("nothing was recorded: there is no other process in this PID namespace "
                         "(record from the host, or give the container --pid=host or hostPID)");
    return error_new("nothing was recorded: process %u has ended, or the probes cannot see it "
                     "(see \"stallplane doctor\")",
                     scope->pids[0]);
}
