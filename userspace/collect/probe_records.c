// SPDX-License-Identifier: BSD-2-Clause
#include "collect/probe_records.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/hash.h"
#include "collect/syscall_table.h"

#define RECENT_RESOURCES 64

struct process {
    uint32_t key; /* pid */
    UT_hash_handle hh;
};

/* Formatting a name costs more than all the rest of an event, and storms repeat a few. */
struct recent_resource {
    struct resource resource;
    char name[64];
};

struct probe_records {
    struct capture_writer *writer;
    const struct kallsyms *kallsyms;
    struct process *processes;
    struct recent_resource recent[RECENT_RESOURCES];
    /* The strings of the record being made. */
    char syscall[24];
    char path[PROBE_PATH_BYTES + 8];
    char stack[2048];
};

struct probe_records *probe_records_create(struct capture_writer *writer,
                                           const struct kallsyms *kallsyms)
{
    struct probe_records *records = allocate(1, sizeof(*records));

    records->writer = writer;
    records->kallsyms = kallsyms;
    return records;
}

void probe_records_destroy(struct probe_records *records)
{
    hash_destroy(records->processes, free);
    free(records);
}

bool probe_records_has_process(const struct probe_records *records, uint32_t pid)
{
    return hash_find(records->processes, pid) != NULL;
}

static const char *name_syscall(struct probe_records *records, uint32_t number)
{
    const char *name = syscall_name(number);

    if (name)
        return name;
    snprintf(records->syscall, sizeof(records->syscall), "syscall_%u", number);
    return records->syscall;
}

static const char *name_path(struct probe_records *records, const struct event_detail *detail)
{
    const char *components = detail->path;
    char *out = records->path;
    size_t end = min_u64(detail->path_bytes, sizeof(detail->path));

    if (detail->path_extent == PATH_CUT)
        out = stpcpy(out, "...");
    for (size_t start; end; end = start) {
        for (start = end - 1; start && components[start - 1];)
            start--;
        if (out != records->path || detail->path_extent == PATH_ABSOLUTE)
            *out++ = '/';
        out = mempcpy(out, components + start, end - 1 - start);
    }
    *out = '\0';
    return out == records->path ? "/" : records->path;
}

static void format_resource(const struct resource *resource, char *out, size_t size)
{
    static const uint8_t ipv4_in_ipv6[12] = {[10] = 0xff, [11] = 0xff};
    const uint8_t *address = resource->address;
    bool is_ipv4 = resource->kind == RESOURCE_IPV4;
    char host[INET6_ADDRSTRLEN];

    if (resource->kind == RESOURCE_PIPE) {
        snprintf(out, size, "pipe:[%u]", resource->id);
    } else if (resource->kind == RESOURCE_SOCKET) {
        snprintf(out, size, "socket:[%u]", resource->id);
    } else if (resource->kind == RESOURCE_UNIX) {
        snprintf(out, size, "unix:[pid %u]", resource->id);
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
        return detail ? name_path(records, detail) : NULL;

    struct recent_resource *recent = &records->recent[resource->id % RECENT_RESOURCES];
    if (memcmp(&recent->resource, resource, sizeof(*resource)) != 0) {
        recent->resource = *resource;
        format_resource(resource, recent->name, sizeof(recent->name));
    }
    return recent->name;
}

static const char *name_stack(struct probe_records *records, const struct event_detail *detail)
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

static const struct event_detail *detail_after(const void *event, size_t fixed, size_t size_bytes)
{
    return size_bytes > fixed ? (const void *)((const char *)event + fixed) : NULL;
}

static void convert_cycle(struct probe_records *records, const struct cycle_event *event,
                          size_t size_bytes, struct record *record)
{
    const struct event_detail *detail = detail_after(event, sizeof(*event), size_bytes);
    bool has_slept = event->syscall != SYSCALL_NONE || event->woken_ns > event->out_ns;

    record->kind = RECORD_CYCLE;
    record->cycle = (struct cycle_record){
        .tid = event->header.tid,
        .cpu = event->cpu,
        .running_ns = excess(event->out_ns, event->in_ns),
        .blocked_ns = excess(event->woken_ns, event->out_ns),
        .runnable_ns = excess(event->header.time_ns, event->woken_ns),
        .flags = event->flags,
        .wake_context = has_slept ? event->wake_context : WAKE_UNKNOWN,
        .waker_tid = has_slept && event->wake_context != WAKE_UNKNOWN ? event->waker_tid : 0,
        .syscall =
            event->syscall == SYSCALL_NONE ? NULL : name_syscall(records, (uint32_t)event->syscall),
        .resource = name_resource(records, &event->resource, detail),
        .kernel_stack = name_stack(records, detail),
    };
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
                                  detail_after(event, sizeof(*event), size_bytes)),
    };
}

static void convert_sum(struct probe_records *records, const struct syscall_sum_event *event,
                        struct record *record)
{
    record->kind = RECORD_SYSCALL_SUM;
    record->syscall_sum = (struct syscall_sum_record){
        event->header.tid, name_syscall(records, event->syscall), event->count, event->total_ns};
}

static void track_process(struct probe_records *records, const struct thread_probe_event *event)
{
    struct process *process = hash_ensure(records->processes, event->pid);

    if (event->event == THREAD_EXIT) {
        HASH_DEL(records->processes, process);
        free(process);
    }
}

static void convert_thread(struct probe_records *records, const struct thread_probe_event *event,
                           struct record *record)
{
    if (event->header.tid == event->pid)
        track_process(records, event);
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
    };
}

static void convert_mark(const struct mark_event *event, struct record *record)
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
        convert_sum(records, event, &record);
        break;
    case EVENT_THREAD:
        convert_thread(records, event, &record);
        break;
    case EVENT_MARK:
        convert_mark(event, &record);
        break;
    }
    capture_add(records->writer, &record);
}
