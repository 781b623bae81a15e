// SPDX-License-Identifier: BSD-2-Clause
#include "collect/kernel/sleepers.h"

#include "base/clock.h"
#include "base/text.h"
#include "collect/probes/syscall_table.h"
#include "collect/proc/lock_holders.h"
#include "collect/proc/procfs.h"

/* Of each second. Thousands may queue for one lock, and the rings are filling meanwhile. */
#define SEARCH_BUDGET_NS (300 * MILLISECOND)

static void read_python_stack(struct sleepers *sleepers, const struct sleeper_event *event)
{
    const struct address_space *space =
        address_space_at(sleepers->spaces, event->pid, event->header.time_ns);
    struct stack_event *stack = &sleepers->last.stack;
    bool had_gil_last = false;

    if (!space || !space->program->python)
        return;
    stack->python.depth = (uint32_t)python_reader_walk(space->program->python, (pid_t)event->pid,
                                                       event->thread_pointer, PROBE_PYTHON_DEPTH,
                                                       sleepers->last.frames, &had_gil_last);
    stack->python.is_cut = stack->python.depth == PROBE_PYTHON_DEPTH;
    stack->flags |= had_gil_last ? STACK_HAD_GIL_LAST : 0;
}

static bool copy_native_stack(const struct sleeper_event *event, struct stack_copy *copy)
{
    AUTO_CLOSE int memory_fd = process_open_memory(event->pid);
    ssize_t got = pread(memory_fd, copy->bytes, PROBE_COPY_BYTES, (off_t)event->registers.sp);

    copy->registers = event->registers;
    copy->size_bytes = got > 0 ? (uint64_t)got : 0;
    return got > 0;
}

static void note_holder(struct sleeper *sleeper, uint32_t tid)
{
    struct process_status status;

    if (tid && process_read_status(tid, &status)) {
        sleeper->holder_tid = tid;
        memcpy(sleeper->holder, status.name, sizeof(sleeper->holder));
    }
}

static uint32_t holder_of_lock(const struct sleeper_event *event)
{
    uint64_t futex;

    if (event->resource.kind != RESOURCE_MUTEX)
        return holder_of_file_lock(event->pid, event->resource.id);
    memcpy(&futex, event->resource.address, sizeof(futex));
    return holder_of_mutex(event->pid, futex);
}

static bool writes_to_pipe(const struct sleeper_event *event)
{
    return event->pipe_fd != NO_FD &&
           is_listed(" write writev pwritev2 sendfile ", syscall_name((uint32_t)event->syscall));
}

static bool waits_for_lock(const struct sleeper_event *event)
{
    return event->resource.kind == RESOURCE_MUTEX ||
           (event->resource.kind == RESOURCE_PATH &&
            is_listed(" flock fcntl ", syscall_name((uint32_t)event->syscall)));
}

const struct sleeper *sleeper_examine(struct sleepers *sleepers, const struct sleeper_event *event)
{
    struct sleeper *sleeper = &sleepers->last;
    bool is_on_lock = waits_for_lock(event);

    sleeper->stack = (struct stack_event){
        .header = event->header,
        .duration_ns = event->duration_ns,
        .pid = event->pid,
        .syscall = event->syscall,
        .trigger = TRIGGER_ASLEEP,
        .flags = event->flags,
        .resource = event->resource,
        .detail = event->detail,
    };
    sleeper->has_copy = false;
    sleeper->holder_tid = 0;
    read_python_stack(sleepers, event);

    uint64_t began_ns = monotonic_ns();
    if (began_ns >= sleepers->budget_from_ns + SECOND) {
        sleepers->budget_from_ns = began_ns;
        sleepers->spent_ns = 0;
    }
    if (sleepers->spent_ns >= SEARCH_BUDGET_NS)
        return sleeper;
    if (is_on_lock)
        note_holder(sleeper, holder_of_lock(event));
    else if (writes_to_pipe(event))
        note_holder(sleeper, reader_of_pipe(event->pid, event->pipe_fd));
    /* Unwinding opens every library on the stack, which an idle pool's threads are not worth. */
    if (!sleeper->stack.python.depth &&
        (is_on_lock || event->is_uninterruptible ||
         (sleepers->unwinds_main_threads && event->header.tid == event->pid)))
        sleeper->has_copy = copy_native_stack(event, &sleeper->copy);
    sleepers->spent_ns += monotonic_ns() - began_ns;
    return sleeper;
}
