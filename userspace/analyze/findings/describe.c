// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/findings/describe.h"

#include "base/text.h"
#include "base/units.h"

#define FAIR_FRACTION 10
#define NAMED_THREADS 3
#define NAMED_RESOURCES 2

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

/* Threads of one name are the same kind of worker. */
static char *name_group(const struct tally *threads, const struct thread *first,
                        const struct thread *step_thread)
{
    bool are_processes = first->leader == first;
    AUTO_FREE char *ids = NULL;
    size_t count = 0;

    vector_for_each (item, &threads->items) {
        const struct thread *thread = item->subject;

        if (!thread || thread == step_thread || thread->name != first->name ||
            (thread->leader == thread) != are_processes ||
            (item->time_ns < threads->items.items[0].time_ns / FAIR_FRACTION && thread != first) ||
            ++count > NAMED_THREADS)
            continue;
        AUTO_FREE char *id = format_string("%u", thread->tid);
        text_append(&ids, ", ", id);
    }
    if (count > NAMED_THREADS)
        return format_string("%s (%s %s)", first->name ?: "unnamed", format_count(count).text,
                             are_processes ? "processes" : "threads");
    return format_string("%s (%s%s %s)", first->name ?: "unnamed", are_processes ? "pid" : "thread",
                         count > 1 ? "s" : "", ids);
}

char *name_threads(const struct tally *threads, const struct thread *step_thread)
{
    const struct thread *other = NULL;
    uint64_t own_ns = 0;

    vector_for_each (item, &threads->items) {
        if (item->subject == step_thread)
            own_ns = item->time_ns;
        else
            other = other ?: item->subject;
    }
    if (!other || own_ns >= threads->total_ns - threads->total_ns / 4)
        return own_ns ? copy_string("the training thread") : NULL;
    char *names = name_group(threads, other, step_thread);

    if (own_ns >= threads->total_ns / 4)
        text_append(&names, " and ", "the training thread");
    return names;
}

/* The length of the directory that holds them all. */
static int common_directory(const struct tally *resources, const char *first)
{
    size_t length = strlen(first);

    vector_for_each (item, &resources->items) {
        const char *other = item->subject ?: first;
        size_t same = 0;

        while (same < length && other[same] == first[same])
            same++;
        if (item->time_ns >= resources->items.items[0].time_ns / FAIR_FRACTION / FAIR_FRACTION)
            length = same;
    }
    while (length && first[length] != '/')
        length--;
    return *first == '/' ? (int)length : 0;
}

char *name_resources(const struct tally *resources)
{
    AUTO_FREE char *names = NULL;
    const char *first = NULL;
    uint64_t named_ns = 0;
    size_t named = 0;

    vector_for_each (item, &resources->items) {
        if (!item->subject || named == NAMED_RESOURCES ||
            (named && item->time_ns < resources->total_ns / FAIR_FRACTION))
            continue;
        first = first ?: item->subject;
        text_append(&names, ", ", item->subject);
        named_ns += item->time_ns;
        named++;
    }
    if (!names || named_ns >= resources->total_ns - resources->total_ns / FAIR_FRACTION)
        return take(names);
    int directory = common_directory(resources, first);

    return format_string("%s and %s%s more%s%.*s", names, resources->has_overflowed ? "over " : "",
                         format_count(resources->items.count - named).text, directory ? " in " : "",
                         directory, first);
}

static int compare_sites(const void *left, const void *right)
{
    const struct site *a = left, *b = right;

    return COMPARE(b->time_ns, a->time_ns) ?: strcmp(a->stack->text, b->stack->text);
}

size_t find_sites(const struct tally *stacks, bool in_leaves, struct site sites[MAX_SITES])
{
    VECTOR(struct site) all = {0};
    size_t count = 0;

    vector_for_each (item, &stacks->items) {
        const struct frame *frame =
            in_leaves ? innermost(item->subject) : stack_site(item->subject);
        size_t i = 0;

        while (i < all.count && !is_same_function(all.items[i].frame, frame))
            i++;
        if (i == all.count)
            vector_push(&all, (struct site){item->subject, frame});
        all.items[i].time_ns += item->time_ns;
    }
    vector_sort(&all, compare_sites);
    for (; count < all.count && count < MAX_SITES &&
           (!count || all.items[count].time_ns >= stacks->total_ns / FAIR_FRACTION);
         count++)
        sites[count] = all.items[count];
    vector_deinit(&all);
    return count;
}

const struct frame *dominant_frame(const struct tally *stacks, const struct stack *stack)
{
    for (size_t i = stack->depth; i--;) {
        uint64_t beneath_ns = 0;

        vector_for_each (item, &stacks->items)
            beneath_ns += stack_holds(item->subject, &stack->frames[i]) ? item->time_ns : 0;
        if (beneath_ns >= stacks->total_ns / 2 && has_own_name(&stack->frames[i]))
            return &stack->frames[i];
    }
    return NULL;
}
