// SPDX-License-Identifier: BSD-2-Clause
/* Names threads and resources, and summarises long lists of them. */
#include "analyze/findings/names.h"

#include "base/text.h"
#include "base/units.h"

#define MAX_NAMED_THREADS 3
#define MAX_NAMED_RESOURCES 2

char *name_thread(const struct thread *thread)
{
    AUTO_FREE char *inner =
        thread->inner_pid ? format_string(", %u in its namespace", thread->inner_pid) : NULL;

    return format_string("%s (%s %u%s)", thread->name ?: "unnamed",
                         thread->leader == thread ? "pid" : "thread", thread->tid, inner ?: "");
}

char *describe_wait(const char *syscall, const char *resource)
{
    if (!syscall)
        return copy_string("outside syscalls, as in page faults");
    return format_string("in %s%s%s", syscall, resource ? " on " : "", resource ?: "");
}

/*
 * Names `first` together with the threads that share its name, which are the same kind of worker.
 */
static char *name_group(const struct time_totals *threads, const struct thread *first,
                        const struct thread *step_thread)
{
    bool are_processes = first->leader == first;
    AUTO_FREE char *ids = NULL;
    size_t count = 0;

    vector_for_each (item, &threads->items) {
        const struct thread *thread = item->subject;

        if (!thread || thread == step_thread)
            continue;
        bool is_same_kind =
            thread->name == first->name && (thread->leader == thread) == are_processes;
        bool is_minor =
            item->time_ns < threads->items.items[0].time_ns / MINOR_DIVISOR && thread != first;

        if (!is_same_kind || is_minor || ++count > MAX_NAMED_THREADS)
            continue;
        AUTO_FREE char *id = format_string("%u", thread->tid);
        text_append(&ids, ", ", id);
    }
    if (count > MAX_NAMED_THREADS)
        return format_string("%s (%s %s)", first->name ?: "unnamed", format_count(count).text,
                             are_processes ? "processes" : "threads");
    return format_string("%s (%s%s %s)", first->name ?: "unnamed", are_processes ? "pid" : "thread",
                         count > 1 ? "s" : "", ids);
}

char *name_threads(const struct time_totals *threads, const struct thread *step_thread)
{
    const struct thread *other = NULL;
    uint64_t own_ns = 0;

    vector_for_each (item, &threads->items) {
        if (item->subject == step_thread)
            own_ns = item->time_ns;
        else if (!other)
            other = item->subject;
    }
    if (!other || own_ns >= threads->total_ns - threads->total_ns / 4)
        return own_ns ? copy_string("the training thread") : NULL;
    char *names = name_group(threads, other, step_thread);

    if (own_ns >= threads->total_ns / 4)
        text_append(&names, " and ", "the training thread");
    return names;
}

/* The length of the directory prefix that `first` shares with all significant resources, or 0. */
static int common_directory_length(const struct time_totals *resources, const char *first)
{
    size_t length = strlen(first);

    vector_for_each (item, &resources->items) {
        const char *other = item->subject ?: first;
        size_t same = 0;

        while (same < length && other[same] == first[same])
            same++;
        if (item->time_ns >= resources->items.items[0].time_ns / MINOR_DIVISOR / MINOR_DIVISOR)
            length = same;
    }
    while (length && first[length] != '/')
        length--;
    return *first == '/' ? (int)length : 0;
}

char *name_resources(const struct time_totals *resources)
{
    AUTO_FREE char *names = NULL;
    const char *first = NULL;
    uint64_t named_ns = 0;
    size_t named = 0;

    vector_for_each (item, &resources->items) {
        if (!item->subject || named == MAX_NAMED_RESOURCES ||
            (named && item->time_ns < resources->total_ns / MINOR_DIVISOR))
            continue;
        if (!first)
            first = item->subject;
        text_append(&names, ", ", item->subject);
        named_ns += item->time_ns;
        named++;
    }
    if (!names || named_ns >= resources->total_ns - resources->total_ns / MINOR_DIVISOR)
        return take(names);
    int directory_length = common_directory_length(resources, first);

    return format_string("%s and %s%s more%s%.*s", names, resources->has_overflowed ? "over " : "",
                         format_count(resources->items.count - named).text,
                         directory_length ? " in " : "", directory_length, first);
}
