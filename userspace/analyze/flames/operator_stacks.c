// SPDX-License-Identifier: BSD-2-Clause
/* Flattens each thread's nested operators into slices of time, each with one stack. */
#include "analyze/flames/operator_stacks.h"

#include "analyze/summary/step_reader.h"
#include "base/hash.h"

#define LONG_OPERATOR_NS SECOND
#define MAX_NESTING 256

struct operator_range {
    struct period period;
    const char *name;
    size_t serial; /* of two ranges with the same period, the later record is the outer one */
    bool is_annotation;
};
typedef VECTOR(struct operator_range) range_list;

/* A period in which the innermost operator stayed the same. */
struct slice {
    struct period period;
    const struct flame_stack *stack;
    bool is_annotation;
};

struct operator_thread {
    uint32_t key; /* tid */
    uint32_t pid;
    size_t ranges_seen;
    range_list short_ranges, long_ranges; /* each sorted by end time */
    VECTOR(struct slice) slices;          /* within the focus, in order */
    bool is_focused;                      /* `slices` is up to date */
    UT_hash_handle hh;
};

/* Strips a trailing "#N". Otherwise "ProfilerStep#6" would give every step its own stacks. */
static const char *name_of(struct flame_table *table, const struct host_op_record *op)
{
    const char *name = op->name && *op->name ? op->name : "unnamed", *hash = strrchr(name, '#');

    if (!hash || hash == name || !hash[1] || hash[1 + strspn(hash + 1, "0123456789")])
        return intern(&table->strings, name);
    AUTO_FREE char *stem = format_string("%.*s", (int)(hash - name), name);

    return intern(&table->strings, stem);
}

static void add_range(struct operator_stacks *operators, const struct record *record, bool is_long)
{
    const struct host_op_record *op = &record->host_op;

    if (record->kind != RECORD_HOST_OP || (op->duration_ns >= LONG_OPERATOR_NS) != is_long)
        return;
    struct operator_thread *thread = hash_ensure(operators->threads, op->tid);
    struct operator_range range = {
        .period = {.start_ns = sub_sat(record->time_ns, op->duration_ns),
                   .end_ns = record->time_ns},
        .name = name_of(operators->table, op),
        .serial = thread->ranges_seen++,
        .is_annotation = op->is_annotation,
    };
    range_list *ranges = is_long ? &thread->long_ranges : &thread->short_ranges;

    thread->pid = op->pid;
    vector_push(ranges, range);
}

static void add_if_long(void *operators, const struct record *record)
{
    add_range(operators, record, true);
}

struct error *operator_stacks_prepare(struct operator_stacks *operators,
                                      const struct summary *summary, struct capture_reader *reader)
{
    operators->is_prepared = true;
    return read_steps_again(summary, reader,
                            (struct reader_sinks){.host_op = add_if_long, .context = operators});
}

void operator_stacks_push(struct operator_stacks *operators, const struct record *record)
{
    if (operators->is_prepared)
        add_range(operators, record, false);
}

static void operator_thread_destroy(struct operator_thread *thread)
{
    vector_deinit(&thread->short_ranges);
    vector_deinit(&thread->long_ranges);
    vector_deinit(&thread->slices);
    free(thread);
}

void operator_stacks_deinit(struct operator_stacks *operators)
{
    hash_destroy(operators->threads, operator_thread_destroy);
}

void operator_stacks_forget_before(struct operator_stacks *operators, uint64_t time_ns)
{
    hash_for_each (thread, operators->threads) {
        range_list *ranges = &thread->short_ranges;
        size_t expired = vector_partition(ranges, range, range->period.end_ns <= time_ns);

        /* Removing in bulk means that each range is moved only a few times. */
        if (expired > ranges->count / 2)
            vector_remove(ranges, 0, expired);
    }
}

void operator_stacks_focus(struct operator_stacks *operators, struct period period)
{
    operators->focus = period;
    hash_for_each (thread, operators->threads)
        thread->is_focused = false;
}

static int compare_outer_first(const void *left, const void *right)
{
    const struct operator_range *a = left, *b = right;

    if (a->period.start_ns != b->period.start_ns)
        return COMPARE(a->period.start_ns, b->period.start_ns);
    if (a->period.end_ns != b->period.end_ns)
        return COMPARE(b->period.end_ns, a->period.end_ns);
    return COMPARE(b->serial, a->serial);
}

struct sweep {
    struct operator_thread *thread;
    struct slice open[MAX_NESTING];
    size_t depth;
    uint64_t time_ns;
};

/* Emits the slices up to `time_ns`, and pops the operators that have ended by then. */
static void sweep_to(struct sweep *sweep, uint64_t time_ns)
{
    for (; sweep->depth; sweep->depth--) {
        struct slice slice = sweep->open[sweep->depth - 1];
        bool continues = slice.period.end_ns > time_ns;

        slice.period = period_clip(slice.period,
                                   (struct period){.start_ns = sweep->time_ns, .end_ns = time_ns});
        if (period_length(slice.period))
            vector_push(&sweep->thread->slices, slice);
        sweep->time_ns = max_u64(sweep->time_ns, slice.period.end_ns);
        if (continues)
            break;
    }
}

/* Appends the ranges that overlap `focus`. Short ones that end well after it cannot overlap it. */
static void find_overlapping(const range_list *ranges, bool are_long, struct period focus,
                             range_list *found)
{
    for (size_t i = vector_partition(ranges, range, range->period.end_ns <= focus.start_ns);
         i < ranges->count; i++) {
        if (!are_long && sub_sat(ranges->items[i].period.end_ns, focus.end_ns) >= LONG_OPERATOR_NS)
            break;
        if (period_overlap(ranges->items[i].period, focus))
            vector_push(found, ranges->items[i]);
    }
}

static void find_slices(struct operator_stacks *operators, struct operator_thread *thread)
{
    struct period focus = operators->focus;
    range_list inside = {0};
    struct sweep sweep = {.thread = thread};

    if (thread->is_focused)
        return;
    thread->is_focused = true;
    thread->slices.count = 0;
    find_overlapping(&thread->short_ranges, false, focus, &inside);
    find_overlapping(&thread->long_ranges, true, focus, &inside);
    vector_sort(&inside, compare_outer_first);
    vector_for_each (range, &inside) {
        struct period period = period_clip(range->period, focus);

        sweep_to(&sweep, period.start_ns);
        if (sweep.depth == MAX_NESTING)
            continue;
        const struct flame_stack *stack =
            flame_call(operators->table, sweep.depth ? sweep.open[sweep.depth - 1].stack : NULL,
                       (struct flame_frame){.function = range->name, .kind = FLAME_OPERATOR});

        sweep.open[sweep.depth++] =
            (struct slice){.period = period, .stack = stack, .is_annotation = range->is_annotation};
    }
    sweep_to(&sweep, focus.end_ns);
    vector_deinit(&inside);
}

/*
 * Returns the thread's slice at the start of the period, or NULL if there is a gap there. Shortens
 * the period to end with that slice or gap.
 */
static const struct slice *first_slice(struct operator_stacks *operators,
                                       struct operator_thread *thread, struct period *period)
{
    if (!thread)
        return NULL;
    find_slices(operators, thread);
    size_t index =
        vector_partition(&thread->slices, slice, slice->period.end_ns <= period->start_ns);

    if (index == thread->slices.count)
        return NULL;
    const struct slice *next = &thread->slices.items[index];
    bool has_begun = next->period.start_ns <= period->start_ns;

    period->end_ns =
        min_u64(period->end_ns, has_begun ? next->period.end_ns : next->period.start_ns);
    return has_begun ? next : NULL;
}

void operator_stacks_visit(struct operator_stacks *operators, uint32_t tid, uint32_t helpers_pid,
                           struct period period, operator_sink *sink, void *context)
{
    struct operator_thread *own = hash_find(operators->threads, tid);

    for (struct period piece = period; period_length(period); piece = period) {
        const struct slice *found = first_slice(operators, own, &piece);
        uint32_t found_tid = tid;

        hash_for_each (helper, operators->threads) {
            if (!helpers_pid || (found && !found->is_annotation))
                break;
            const struct slice *other =
                helper->pid == helpers_pid ? first_slice(operators, helper, &piece) : NULL;

            if (other && !other->is_annotation) {
                found = other;
                found_tid = helper->key;
            }
        }
        if (found)
            sink(context, found_tid, found->stack, period_length(piece));
        period.start_ns = piece.end_ns;
    }
}

void operator_stacks_visit_all(struct operator_stacks *operators, operator_sink *sink,
                               void *context)
{
    hash_for_each (thread, operators->threads)
        operator_stacks_visit(operators, thread->key, 0, operators->focus, sink, context);
}
