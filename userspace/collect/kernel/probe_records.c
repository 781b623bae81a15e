// SPDX-License-Identifier: BSD-2-Clause
/* One converter for each kind of probe event, and the table of traced processes. */
#include "collect/kernel/probe_records.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/os/liveness.h"
#include "collect/kernel/blocked_threads.h"
#include "collect/kernel/framework_marks.h"
#include "collect/probes/syscall_table.h"
#include "collect/proc/procfs.h"
#include "collect/sources/memory_log.h"
#include "collect/stacks/user_stacks.h"

#define RECENT_RESOURCES 64
#define WORKER_GENERATIONS 2 /* a worker may be the child of a fork server */

struct process {
    uint32_t key;             /* pid */
    uint32_t creator_tid;     /* the thread that forked it */
    bool is_new;              /* not yet visited by probe_records_visit_new_processes */
    bool makes_marks;         /* set only in the monitor */
    bool has_own_environment; /* false for a forked process, which has its parent's */
    UT_hash_handle hh;
};

/*
 * A cache entry. Formatting a name costs more than the rest of an event, and bursts of events
 * repeat a few resources.
 */
struct recent_resource {
    struct resource resource;
    char name[64];
};

struct probe_records {
    struct capture_writer *writer;
    const struct kallsyms *kallsyms;
    struct rank_source *ranks;
    struct process *processes;
    bool has_seen_threads;
    bool is_for_monitor;
    struct user_stacks stacks;
    struct blocked_threads blocked_threads;
    struct memory_log memory;
    struct recent_resource recent[RECENT_RESOURCES];
    /* Storage for the current record's strings. */
    char syscall[24];
    char path[PROBE_PATH_BYTES + 16]; /* holds a path or a thread's name */
    char cgroup[PROBE_CGROUP_BYTES + 8];
    char preemptor[17];
    char stack[2048];
};

struct probe_records *probe_records_create(struct capture_writer *writer,
                                           const struct kallsyms *kallsyms,
                                           struct address_spaces *spaces, struct rank_source *ranks,
                                           enum scope scope, enum collector_role role)
{
    struct probe_records *records = allocate(1, sizeof(*records));

    records->writer = writer;
    records->kallsyms = kallsyms;
    records->ranks = ranks;
    records->is_for_monitor = role == ROLE_MONITOR;
    records->stacks.spaces = spaces;
    records->stacks.writer = writer;
    records->memory.writer = writer;
    records->blocked_threads.spaces = spaces;
    records->blocked_threads.unwinds_main_threads = !scope_can_be_entered(scope);
    return records;
}

void probe_records_destroy(struct probe_records *records)
{
    hash_destroy(records->processes, free);
    user_stacks_deinit(&records->stacks);
    memory_log_deinit(&records->memory);
    free(records);
}

void probe_records_forget_gone(struct probe_records *records)
{
    hash_for_each (process, records->processes) {
        if (task_is_gone(process->key)) {
            rank_source_forget(records->ranks, process->key, UINT64_MAX);
            HASH_DEL(records->processes, process); /* NOLINT(clang-analyzer-*): false positive */
            free(process);
        }
    }
    memory_log_forget_gone(&records->memory);
}

bool probe_records_has_process(const struct probe_records *records, uint32_t pid)
{
    return hash_find(records->processes, pid) != NULL;
}

void probe_records_list_processes(const struct probe_records *records, struct id_list *pids)
{
    hash_for_each (process, records->processes)
        vector_push(&pids->ids, process->key);
}

bool probe_records_has_seen_threads(const struct probe_records *records)
{
    return records->has_seen_threads;
}

void probe_records_read_ranks(struct probe_records *records)
{
    hash_for_each (process, records->processes) {
        if (!process->has_own_environment || records->is_for_monitor)
            continue;
        const struct address_space *space =
            address_space_at(records->stacks.spaces, process->key, UINT64_MAX);

        rank_source_update(records->ranks, process->key, space && space->program->python);
    }
}

void probe_records_visit_new_processes(struct probe_records *records,
                                       void (*visit)(void *context, uint32_t pid), void *context)
{
    hash_for_each (process, records->processes) {
        if (process->is_new)
            visit(context, process->key);
        process->is_new = false;
    }
}

static const char *name_syscall(struct probe_records *records, uint32_t number)
{
    const char *name = syscall_name(number);

    if (name || number == (uint32_t)SYSCALL_NONE)
        return name;
    snprintf(records->syscall, sizeof(records->syscall), "syscall_%u", number);
    return records->syscall;
}

/*
 * Joins a path's components into `path`. They are null-terminated, in reverse order, and take `end`
 * bytes in all.
 */
static const char *join_path(const char *components, size_t end, enum path_extent extent,
                             char *path)
{
    char *out = extent == PATH_CUT ? stpcpy(path, "...") : path;

    for (size_t start; end; end = start) {
        for (start = end - 1; start && components[start - 1];)
            start--;
        if (out != path || extent == PATH_ABSOLUTE)
            *out++ = '/';
        out = mempcpy(out, components + start, end - 1 - start);
    }
    *out = '\0';
    return out == path ? "/" : path;
}

/* Drops "." and empty components. Keeps "..", because the component before it may be a symlink. */
static void simplify_path(char *path)
{
    char *out = path;

    for (const char *at = path; *at; at++) {
        if (at[0] == '/' && at[1] == '.' && (at[2] == '/' || !at[2]))
            at++;
        else if (at[0] != '/' || (at[1] && at[1] != '/'))
            *out++ = *at;
    }
    if (out == path)
        *out++ = '/';
    *out = '\0';
}

static const char *name_path(const struct path_text *text, char *path)
{
    size_t size_bytes = min_u64(text->bytes, sizeof(text->components));

    if (!size_bytes && text->extent == PATH_CUT)
        return NULL;
    const char *joined = join_path(text->components, size_bytes, text->extent, path);

    if (!text->has_argument || joined != path)
        return joined;
    simplify_path(path);
    /* An argument that fills the probe's buffer may have been truncated. */
    if (strnlen(text->components, size_bytes) == PROBE_PATH_ARGUMENT_BYTES - 1)
        memcpy(path + strlen(path), "...", sizeof("..."));
    return path;
}

static void format_resource(const struct resource *resource, char *out, size_t size)
{
    static const uint8_t ipv4_in_ipv6[12] = {[10] = 0xff, [11] = 0xff};
    const uint8_t *address = resource->address;
    bool is_ipv4 = resource->kind == RESOURCE_IPV4;
    char host[INET6_ADDRSTRLEN];
    uint64_t futex;

    memcpy(&futex, address, sizeof(futex));
    if (resource->kind == RESOURCE_SEMAPHORE) {
        snprintf(out, size, RESOURCE_PREFIX_SEMAPHORE "0x%" PRIx64 "]", futex);
    } else if (resource->kind == RESOURCE_MUTEX) {
        snprintf(out, size, RESOURCE_PREFIX_MUTEX "0x%" PRIx64 "]", futex);
    } else if (resource->kind == RESOURCE_PIPE) {
        snprintf(out, size, RESOURCE_PREFIX_PIPE "%u]", resource->id);
    } else if (resource->kind == RESOURCE_SOCKET) {
        snprintf(out, size, RESOURCE_PREFIX_SOCKET "%u]", resource->id);
    } else if (resource->kind == RESOURCE_UNIX) {
        snprintf(out, size, RESOURCE_PREFIX_UNIX "%u]", resource->id);
    } else {
        if (!is_ipv4 && memcmp(address, ipv4_in_ipv6, sizeof(ipv4_in_ipv6)) == 0) {
            address += sizeof(ipv4_in_ipv6);
            is_ipv4 = true;
        }
        inet_ntop(is_ipv4 ? AF_INET : AF_INET6, address, host, sizeof(host));
        snprintf(out, size, is_ipv4 ? "%s:%u" : "[%s]:%u", host, ntohs(resource->port));
    }
}

static const char *name_resource(struct probe_records *records, const struct resource *resource,
                                 const struct event_detail *detail)
{
    if (resource->kind == RESOURCE_NONE)
        return NULL;
    if (resource->kind == RESOURCE_PATH)
        return detail ? name_path(&detail->path, records->path) : NULL;
    if (resource->kind == RESOURCE_GIL)
        return RESOURCE_NAME_GIL;

    struct recent_resource *recent =
        &records->recent[hash_bytes(resource, sizeof(*resource)) % RECENT_RESOURCES];
    if (memcmp(&recent->resource, resource, sizeof(*resource)) != 0) {
        recent->resource = *resource;
        format_resource(resource, recent->name, sizeof(recent->name));
    }
    return recent->name;
}

static const char *name_kernel_stack(struct probe_records *records,
                                     const struct event_detail *detail)
{
    size_t depth = detail ? min_u64(detail->stack_bytes / sizeof(__u64), PROBE_STACK_DEPTH) : 0;
    char *out = records->stack;

    for (size_t i = 0; records->kallsyms && i < depth; i++) {
        /* A return address may lie just past the function that made the call. */
        const char *name = kallsyms_find(records->kallsyms, detail->stack[i] - 1) ?: "[unknown]";

        if (i)
            *out++ = ';';
        out = mempcpy(out, name, strnlen(name, sizeof(records->stack) / PROBE_STACK_DEPTH - 2));
    }
    *out = '\0';
    return out == records->stack ? NULL : records->stack;
}

/* Returns the data that follows the event's `fixed` bytes, or NULL if there is none. */
static const void *extension_of(const void *event, size_t fixed, size_t size_bytes)
{
    return size_bytes > fixed ? (const void *)((const char *)event + fixed) : NULL;
}

static void convert_delay(struct probe_records *records, const struct cpu_delay *delay,
                          struct cycle_record *cycle)
{
    if (delay->preemptor[0]) {
        memcpy(records->preemptor, delay->preemptor, sizeof(delay->preemptor));
        cycle->rival = records->preemptor;
        cycle->rival_pid = delay->preemptor_pid;
        cycle->rival_tid = delay->preemptor_tid;
    }
    cycle->throttled_ns = delay->throttled_ns;
    if (delay->throttled_ns && delay->quota_millicpus) {
        cycle->quota_millicpus = delay->quota_millicpus;
        cycle->cgroup =
            join_path(delay->cgroup, min_u64(delay->cgroup_bytes, sizeof(delay->cgroup)),
                      PATH_ABSOLUTE, records->cgroup);
    }
}

static void convert_cycle(struct probe_records *records, const struct cycle_event *event,
                          size_t size_bytes, struct record *record)
{
    const struct event_detail *detail = extension_of(event, sizeof(*event), size_bytes);
    bool has_slept = event->syscall != SYSCALL_NONE || event->woken_ns > event->out_ns;

    record->kind = RECORD_CYCLE;
    record->cycle = (struct cycle_record){
        .tid = event->header.tid,
        .cpu = event->cpu,
        .running_ns = sub_sat(event->out_ns, event->in_ns),
        .blocked_ns = sub_sat(event->woken_ns, event->out_ns),
        .runnable_ns = sub_sat(event->header.time_ns, event->woken_ns),
        .flags = event->flags | (event->resource.is_stream ? CYCLE_ON_STREAM : 0),
        .wake_context = has_slept ? event->wake_context : WAKE_UNKNOWN,
        .waker_tid = has_slept && event->wake_context != WAKE_UNKNOWN ? event->waker_tid : 0,
        .syscall = name_syscall(records, (uint32_t)event->syscall),
        .resource = name_resource(records, &event->resource, detail),
        .kernel_stack = name_kernel_stack(records, detail),
    };
    if (detail)
        convert_delay(records, &detail->delay, &record->cycle);
}

static void convert_syscall(struct probe_records *records, const struct syscall_event *event,
                            size_t size_bytes, struct record *record)
{
    record->kind = RECORD_SYSCALL;
    record->syscall = (struct syscall_record){
        .tid = event->header.tid,
        .name = name_syscall(records, event->syscall),
        .duration_ns = event->duration_ns,
        .result = event->result,
        .resource = name_resource(records, &event->resource,
                                  extension_of(event, sizeof(*event), size_bytes)),
    };
}

static void convert_syscall_sum(struct probe_records *records,
                                const struct syscall_sum_event *event, struct record *record)
{
    record->kind = RECORD_SYSCALL_SUM;
    record->syscall_sum = (struct syscall_sum_record){
        .tid = event->header.tid,
        .name = name_syscall(records, event->syscall),
        .count = event->count,
        .total_ns = event->total_ns,
    };
}

static void track_process(struct probe_records *records, const struct thread_probe_event *event)
{
    struct process *process = hash_ensure(records->processes, event->pid);

    if (event->event == THREAD_FORK)
        process->creator_tid = event->parent_tid;
    process->is_new |= event->event != THREAD_STATUS;
    process->has_own_environment |= event->event == THREAD_EXEC || event->event == THREAD_FOUND;
    if (event->event == THREAD_EXIT) {
        HASH_DEL(records->processes, process);
        free(process);
    }
}

static void convert_thread(struct probe_records *records, const struct thread_probe_event *event,
                           struct record *record)
{
    records->has_seen_threads = true;
    if (event->event != THREAD_STATUS && event->event != THREAD_FOUND)
        rank_source_forget(records->ranks, event->header.tid, event->header.time_ns);
    if (event->header.tid == event->pid) {
        track_process(records, event);
        address_spaces_on_thread_event(records->stacks.spaces, event->pid, event->event,
                                       event->header.time_ns);
    }
    snprintf(records->path, sizeof(records->path), "%.*s", (int)sizeof(event->name), event->name);
    record->kind = RECORD_THREAD;
    record->thread = (struct thread_record){
        .tid = event->header.tid,
        .pid = event->pid,
        .born_ns = event->born_ns,
        .event = event->event,
        .parent_tid = event->parent_tid,
        .running_ns = event->running_ns,
        .runnable_ns = event->runnable_ns,
        .blocked_ns = event->blocked_ns,
        .switches = event->switches,
        .name = records->path,
        .allowed_cpus = event->allowed_cpus,
        .exit_signal = event->exit_signal,
    };
}

static void convert_mark(struct probe_records *records, const struct mark_event *event,
                         size_t size_bytes, struct record *record)
{
    record->kind = RECORD_MARK;
    record->mark = (struct mark_record){
        .tid = event->header.tid,
        .pid = event->pid,
        .source = event->source,
        .kind = event->kind,
        .key = event->key,
        .value = event->value,
        .name = event->name[0] ? event->name : NULL,
    };
    struct process *process =
        records->is_for_monitor ? hash_find(records->processes, event->pid) : NULL;

    if (process)
        process->makes_marks = true;
    if (event->kind == MARK_BACKWARD || event->kind == MARK_FETCH_END ||
        event->kind == MARK_STEP_BEGIN)
        rank_source_on_training(records->ranks, event->pid);
    if (size_bytes > sizeof(*event))
        record->mark.value =
            mark_value_from_frames(&records->stacks, event, (const void *)(event + 1));
}

static void convert_stack(struct probe_records *records, const struct stack_event *event,
                          const struct python_frame *frames, const struct stack_copy *copy,
                          struct record *record)
{
    struct stack_record *stack = &record->stack;

    record->kind = RECORD_STACK;
    *stack = (struct stack_record){
        .tid = event->header.tid,
        .trigger = event->trigger,
        .duration_ns = event->duration_ns,
        .flags = event->flags | (event->resource.is_stream ? STACK_ON_STREAM : 0),
        .syscall = name_syscall(records, (uint32_t)event->syscall),
        .resource = name_resource(records, &event->resource, &event->detail),
        .kernel = name_kernel_stack(records, &event->detail),
        .generations = event->generations,
    };
    if (event->trigger == TRIGGER_JITTED)
        rank_source_on_training(records->ranks, event->pid);
    name_user_stacks(&records->stacks, event, frames, copy, stack);
    /*
     * The probes mistake the work that follows an interrupt for a page fault, so correct the flag.
     */
    if (stack->kernel && (strstr(stack->kernel, "softirq") || strstr(stack->kernel, "schedule")))
        stack->flags &= ~(uint32_t)STACK_IN_FAULT;
}

static void convert_probe_stack(struct probe_records *records, const struct stack_event *event,
                                size_t size_bytes, struct record *record)
{
    size_t copy_offset = sizeof(*event) + event->frame_blocks * sizeof(struct frame_block);

    convert_stack(records, event, (const void *)(event + 1),
                  extension_of(event, copy_offset, size_bytes), record);
}

/*
 * The monitor reads stacks only in processes that make marks and in their workers. Reading the
 * stack of every thread that sleeps for a second would be most of the monitor's cost.
 */
static bool is_worth_examining(const struct probe_records *records,
                               const struct blocked_thread_event *event)
{
    const struct process *process = hash_find(records->processes, event->pid);

    for (int i = 0; i < WORKER_GENERATIONS && process && !process->makes_marks; i++)
        process = hash_find(records->processes, process->creator_tid);
    return !records->is_for_monitor || (process && process->makes_marks);
}

static void convert_blocked_thread(struct probe_records *records,
                                   const struct blocked_thread_event *event, struct record *record)
{
    const struct blocked_thread *blocked = blocked_thread_read(&records->blocked_threads, event);

    convert_stack(records, &blocked->stack, blocked->frames,
                  blocked->has_copy ? &blocked->copy : NULL, record);
    record->stack.holder_tid = blocked->holder_tid;
    record->stack.holder = blocked->holder_tid ? blocked->holder : NULL;
}

static void convert_cuda_wait(const struct cuda_wait_event *event, struct record *record)
{
    record->kind = RECORD_GPU_CALL;
    record->gpu_call = (struct gpu_call_record){
        .tid = event->header.tid,
        .pid = event->pid,
        .kind = GPU_CALL_WAIT,
        .duration_ns = event->duration_ns,
        .name = cuda_wait_name(event->function),
    };
}

static void add_memory(struct probe_records *records, uint64_t time_ns, uint32_t pid,
                       struct resident_pages pages, enum memory_repeats repeats)
{
    uint64_t page_bytes = (uint64_t)getpagesize();
    struct memory_record reading = {
        .pid = pid,
        .resident_bytes = pages.now * page_bytes,
        .peak_bytes = max_u64(pages.now, pages.earlier_peak) * page_bytes,
    };

    memory_log_add(&records->memory, time_ns, &reading, repeats);
}

/* Call after writing the event's own record, which may be the first to mention the process. */
static void add_memory_of_event(struct probe_records *records, const struct event_header *header)
{
    const struct thread_probe_event *thread = (const void *)header;
    const struct mark_event *mark = (const void *)header;
    const struct stack_event *stack = (const void *)header;

    if (header->kind == EVENT_MARK)
        add_memory(records, header->time_ns, mark->pid, mark->resident, KEEP_REPEATS);
    else if (header->kind == EVENT_STACK)
        add_memory(records, header->time_ns, stack->pid, stack->resident, KEEP_REPEATS);
    else if (header->kind != EVENT_THREAD || thread->event == THREAD_FORK)
        return; /* other events have no memory reading, and a fork's reading is the parent's */
    else if (thread->event == THREAD_EXIT && header->tid == thread->pid)
        memory_log_end(&records->memory, header->time_ns, thread->pid);
    else
        add_memory(records, header->time_ns, thread->pid, thread->resident, DROP_REPEATS);
}

void probe_records_add(void *context, const void *event, size_t size_bytes)
{
    struct probe_records *records = context;
    const struct event_header *header = event;
    struct record record;

    record.time_ns = header->time_ns;
    switch ((enum probe_event_kind)header->kind) {
    case EVENT_CYCLE:
        convert_cycle(records, event, size_bytes, &record);
        break;
    case EVENT_SYSCALL:
        convert_syscall(records, event, size_bytes, &record);
        break;
    case EVENT_SYSCALL_SUM:
        convert_syscall_sum(records, event, &record);
        break;
    case EVENT_THREAD:
        convert_thread(records, event, &record);
        break;
    case EVENT_MARK:
        convert_mark(records, event, size_bytes, &record);
        break;
    case EVENT_STACK:
        convert_probe_stack(records, event, size_bytes, &record);
        break;
    case EVENT_BLOCKED_THREAD:
        if (!is_worth_examining(records, event))
            return;
        convert_blocked_thread(records, event, &record);
        break;
    case EVENT_CUDA_WAIT:
        convert_cuda_wait(event, &record);
        break;
    }
    capture_add(records->writer, &record);
    add_memory_of_event(records, header);
}
