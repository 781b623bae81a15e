// SPDX-License-Identifier: BSD-2-Clause
#include "collect/kernel/adoption.h"

#include <errno.h>

#include "base/clock.h"
#include "base/files.h"
#include "collect/probes/syscall_table.h"
#include "privilege/confinement.h"

#define MAX_FIRST_SWEEPS 8

struct listed_process {
    uint32_t key; /* pid */
    unsigned sweep;
    UT_hash_handle hh;
};

void adoption_deinit(struct adoption *adoption)
{
    hash_destroy(adoption->listed, free);
}

/* Leaves only those that the last sweep did not list. */
static void keep_newcomers(struct adoption *adoption, struct id_list *pids)
{
    size_t kept = 0;

    adoption->sweeps++;
    vector_for_each (pid, &pids->ids) {
        struct listed_process *listed = hash_ensure(adoption->listed, *pid);

        if (!listed->sweep)
            pids->ids.items[kept++] = *pid;
        listed->sweep = adoption->sweeps;
    }
    pids->ids.count = kept;
    hash_for_each (listed, adoption->listed) {
        if (listed->sweep != adoption->sweeps) {
            HASH_DEL(adoption->listed, listed); /* NOLINT(clang-analyzer-*): it loses the list */
            free(listed);
        }
    }
}

static void note_refusal(struct adoption *adoption)
{
    if (!adoption->refused++)
        capture_notice(adoption->writer,
                       "Other users' processes are left out%s (run all of stallplane under sudo to "
                       "record them).",
                       confined_uid() ? ", as are privileged ones" : "");
}

static bool is_our_helper(const struct adoption *adoption, const struct process_status *status)
{
    return status->parent_pid == (uint32_t)getpid() ||
           (status->parent_pid == adoption->client_pid && !strcmp(status->name, "capture-writer"));
}

/* Tracing ourselves would feed on its own events. */
static bool should_adopt(struct adoption *adoption, uint32_t pid)
{
    struct process_status status;

    if (pid == (uint32_t)getpid() || pid == adoption->client_pid ||
        probe_records_has_process(adoption->records, pid) || !process_read_status(pid, &status) ||
        status.has_ended || is_our_helper(adoption, &status))
        return false;
    /* A job that is yet to exec has been vouched for, and may still look like root's. */
    if (!adoption->owner || status.owner == adoption->owner ||
        adoption->scope->kind == SCOPE_COMMAND)
        return true;
    note_refusal(adoption);
    return false;
}

/* The probes have the last word, since they look at the task itself and not at its id. */
static void note_refusals_by_probes(struct adoption *adoption, const struct id_list *offered)
{
    struct process_status status;

    vector_for_each (pid, &offered->ids)
        if (!probe_records_has_process(adoption->records, *pid) &&
            process_read_status(*pid, &status) && !status.has_ended)
            note_refusal(adoption);
}

static void note_privileged_execs(struct adoption *adoption)
{
    uint64_t sums[PROBE_SUMS];

    if (adoption->has_warned_of_exec || !confined_uid())
        return;
    broker_read_sums(SUM_BIT(COUNT_PRIVILEGED_EXECS), sums);
    if (!sums[COUNT_PRIVILEGED_EXECS])
        return;
    adoption->has_warned_of_exec = true;
    capture_notice(adoption->writer,
                   "A process ran a privileged program (setuid, setgid or with capabilities), so "
                   "it was not traced from there on (record with --no-daemon, through sudo).");
}

static void peek_for_sleeper(uint32_t tid, int memory_fd, uint16_t traits,
                             const uint64_t arguments[3])
{
    if (traits & (SYSCALL_POLLS | SYSCALL_IS_FUTEX)) {
        struct peek peek = {.address = arguments[0]};

        if (pread(memory_fd, peek.words, sizeof(peek.words), (off_t)peek.address) > 0)
            broker_set_peek(tid, &peek);
    } else if (traits & SYSCALL_TAKES_PATH) {
        struct path_peek peek = {.address = arguments[0]};

        if (traits & SYSCALL_PATH_2)
            peek.address = arguments[1];
        if (traits & SYSCALL_PATH_3)
            peek.address = arguments[2];
        if (pread(memory_fd, peek.text, sizeof(peek.text) - 1, (off_t)peek.address) > 0)
            broker_set_path_peek(tid, &peek);
    }
}

static void peek_for_sleepers(uint32_t pid, int memory_fd)
{
    AUTO_IDS struct id_list tids = {0};
    uint64_t number, arguments[3];

    list_threads(pid, &tids);
    vector_for_each (tid, &tids.ids)
        if (thread_read_syscall(pid, *tid, &number, arguments))
            peek_for_sleeper(*tid, memory_fd, syscall_traits(number), arguments);
}

/* All this comes first, so that a thread's very first event can be named. */
static void prepare(struct adoption *adoption, uint32_t pid)
{
    if (adoption->scope->kind == SCOPE_COMMAND) {
        address_spaces_expect(adoption->spaces, pid);
        return;
    }
    AUTO_CLOSE int memory_fd = process_open_memory(pid);

    /* For a stranger the probes refuse such a process too, and that is reported. */
    if (memory_fd < 0 && errno == EACCES && !adoption->has_warned_of_memory && !confined_uid()) {
        adoption->has_warned_of_memory = true;
        capture_notice(adoption->writer,
                       "Process %u, and perhaps others, have no stacks: reading their memory takes "
                       "CAP_SYS_PTRACE.",
                       pid);
    }
    if (address_spaces_find(adoption->spaces, pid, is_marked_library))
        framework_marks_inspect(adoption->marks, pid);
    if (memory_fd >= 0)
        peek_for_sleepers(pid, memory_fd);
    if (adoption->on_adoption)
        adoption->on_adoption(adoption->context, pid);
}

static struct error *sweep(struct adoption *adoption, size_t *adopted)
{
    AUTO_IDS struct id_list pids = {0}, batch = {0};
    struct error *error = NULL;

    adoption->hidden = scope_list(adoption->scope, &pids);
    keep_newcomers(adoption, &pids);
    *adopted = 0;
    for (size_t i = 0; i < pids.ids.count && !error; i++) {
        if (should_adopt(adoption, pids.ids.items[i])) {
            prepare(adoption, pids.ids.items[i]);
            vector_push(&batch.ids, pids.ids.items[i]);
        }
        if (batch.ids.count == PROBE_MAX_WANTED || (batch.ids.count && i + 1 == pids.ids.count)) {
            struct visit visit = {
                .purpose = VISIT_TO_ADOPT, .pids = batch.ids.items, .pid_count = batch.ids.count};

            error = broker_visit(visit, probe_records_add, adoption->records);
            if (confined_uid())
                note_refusals_by_probes(adoption, &batch);
            *adopted += batch.ids.count;
            batch.ids.count = 0;
        }
    }
    return error;
}

static void describe(void *context, uint32_t pid)
{
    struct adoption *adoption = context;
    struct process_status status;

    if (!process_read_status(pid, &status))
        return;
    AUTO_FREE char *cgroup = process_cgroup(pid),
                   *script = address_spaces_script(adoption->spaces, pid);
    uint32_t inner_pid = inner_id_of(pid, pid);
    struct process_record process = {
        pid, status.parent_pid, inner_pid == pid ? 0 : inner_pid, status.flags, cgroup, script};

    capture_add(adoption->writer,
                &(struct record){RECORD_PROCESS, monotonic_ns(), .process = process});
}

struct error *adoption_begin(struct adoption *adoption)
{
    struct error *error = NULL;
    size_t adopted = 1;

    if (adoption->scope->kind == SCOPE_COMMAND)
        return sweep(adoption, &adopted);
    /* A process may have forked between being listed and being adopted. */
    for (int i = 0; !error && adopted && i < MAX_FIRST_SWEEPS; i++)
        error = sweep(adoption, &adopted);
    probe_records_visit_new_processes(adoption->records, describe, adoption);
    return error;
}

struct error *adoption_review(struct adoption *adoption)
{
    size_t adopted;
    struct error *error = scope_is_open(adoption->scope->kind) ? sweep(adoption, &adopted) : NULL;

    if (adoption->scope->kind != SCOPE_COMMAND)
        probe_records_visit_new_processes(adoption->records, describe, adoption);
    note_privileged_execs(adoption);
    return error;
}

struct error *adoption_check(const struct adoption *adoption)
{
    const struct scope_request *scope = adoption->scope;

    if (probe_records_has_seen_threads(adoption->records))
        return NULL;
    if (adoption->refused)
        return error_new("nothing was recorded: those processes are other users'%s (run all of "
                         "stallplane under sudo)",
                         confined_uid() ? ", or privileged" : "");
    if (adoption->hidden)
        return error_new("nothing was recorded: the processes of %s are outside this PID namespace "
                         "(record from the host, or give the container --pid=host or hostPID)",
                         scope->cgroup);
    if (scope->kind == SCOPE_CGROUP)
        return error_new("nothing was recorded: %s held no process that this PID namespace can see "
                         "(/proc/PID/cgroup names the job's)",
                         scope->cgroup);
    if (scope->kind == SCOPE_HOST)
        return error_new("nothing was recorded: there is no other process in this PID namespace "
                         "(record from the host, or give the container --pid=host or hostPID)");
    return error_new("nothing was recorded: process %u has ended, or the probes cannot see it "
                     "(see \"stallplane doctor\")",
                     scope->pids[0]);
}
