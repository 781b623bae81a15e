// SPDX-License-Identifier: BSD-2-Clause
/* Reads a blocked thread's Python and native stacks, and finds who holds its lock or pipe. */
#include "collect/kernel/blocked_threads.h"

#include "base/clock.h"
#include "base/text.h"
#include "collect/probes/syscall_table.h"
#include "collect/proc/lock_holders.h"
#include "collect/proc/procfs.h"

/*
 * Limits the time spent on finding holders and copying native stacks. Thousands of threads may wait
 * for one lock, and the rings keep filling during the search.
 */
#define MAX_SEARCH_NS_PER_SECOND (300 * MILLISECOND)

static void read_python_stack(struct blocked_threads *blocked_threads,
                              const struct blocked_thread_event *event)
{
    const struct address_space *space =
        address_space_at(blocked_threads->spaces, event->pid, event->header.time_ns);
    struct stack_event *stack = &blocked_threads->last.stack;
    bool had_gil_last = false;

    if (!space || !space->program->python)
        return;
    stack->python.depth = (uint32_t)python_reader_walk(space->program->python, (pid_t)event->pid,
                                                       event->thread_pointer, PROBE_PYTHON_DEPTH,
                                                       blocked_threads->last.frames, &had_gil_last);
    stack->python.is_cut = stack->python.depth == PROBE_PYTHON_DEPTH;
    stack->flags |= had_gil_last ? STACK_HAD_GIL_LAST : 0;
}

static bool copy_native_stack(const struct blocked_thread_event *event, struct stack_copy *copy)
{
    AUTO_CLOSE int memory_fd = process_open_memory(event->pid);
    ssize_t got = pread(memory_fd, copy->bytes, PROBE_COPY_BYTES, (off_t)event->registers.sp);

    copy->registers = event->registers;
    copy->size_bytes = got > 0 ? (uint64_t)got : 0;
    return got > 0;
}

static void set_holder(struct blocked_thread *blocked, uint32_t tid)
{
    struct process_status status;

    if (tid && process_read_status(tid, &status)) {
        blocked->holder_tid = tid;
        memcpy(blocked->holder, status.name, sizeof(blocked->holder));
    }
}

static uint32_t holder_of_lock(const struct blocked_thread_event *event)
{
    uint64_t futex;

    if (event->resource.kind != RESOURCE_MUTEX)
        return holder_of_file_lock(event->pid, event->resource.id);
    memcpy(&futex, event->resource.address, sizeof(futex));
    return holder_of_mutex(event->pid, futex);
}

static bool writes_to_pipe(const struct blocked_thread_event *event)
{
    return event->pipe_fd != NO_FD &&
           is_listed(" write writev pwritev2 sendfile ", syscall_name((uint32_t)event->syscall));
}

static bool waits_for_lock(const struct blocked_thread_event *event)
{
    return event->resource.kind == RESOURCE_MUTEX ||
           (event->resource.kind == RESOURCE_PATH &&
            is_listed(" flock fcntl ", syscall_name((uint32_t)event->syscall)));
}

const struct blocked_thread *blocked_thread_read(struct blocked_threads *blocked_threads,
                                                 const struct blocked_thread_event *event)
{
    struct blocked_thread *blocked = &blocked_threads->last;
    bool is_on_lock = waits_for_lock(event);

    blocked->stack = (struct stack_event){
        .header = event->header,
        .duration_ns = event->duration_ns,
        .pid = event->pid,
        .syscall = event->syscall,
        .trigger = TRIGGER_ASLEEP,
        .flags = event->flags,
        .resource = event->resource,
        .detail = event->detail,
    };
    blocked->has_copy = false;
    blocked->holder_tid = 0;
    read_python_stack(blocked_threads, event);

    uint64_t began_ns = monotonic_ns();
    if (began_ns >= blocked_threads->second_start_ns + SECOND) {
        blocked_threads->second_start_ns = began_ns;
        blocked_threads->spent_ns = 0;
    }
    if (blocked_threads->spent_ns >= MAX_SEARCH_NS_PER_SECOND)
        return blocked;
    if (is_on_lock)
        set_holder(blocked, holder_of_lock(event));
    else if (writes_to_pipe(event))
        set_holder(blocked, reader_of_pipe(event->pid, event->pipe_fd));
    /* Unwinding opens every library on the stack, which is too costly for idle pool threads. */
    bool is_main_thread = event->header.tid == event->pid;
    bool is_worth_unwinding = is_on_lock || event->is_uninterruptible ||
                              (blocked_threads->unwinds_main_threads && is_main_thread);

    if (!blocked->stack.python.depth && is_worth_unwinding)
        blocked->has_copy = copy_native_stack(event, &blocked->copy);
    blocked_threads->spent_ns += monotonic_ns() - began_ns;
    return blocked;
}
