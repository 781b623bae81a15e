// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/flames/operator_stacks.h"

#include "analyze/summary/replay.h"
#include "base/hash.h"

#define LONG_OPERATOR_NS SECOND
#define MAX_NESTING 256

struct operator_range {
    struct period period;
    const char *name;
    size_t serial; /* of two that coincide, the later record is the outer */
    bool is_annotation;
};

/* A stretch in which the innermost operator stayed the same. */
struct stretch {
    struct period period;
    const struct flame_stack *stack;
    bool is_annotation;
};

struct operator_thread {
    uint32_t key; /* tid */
    uint32_t pid;
    size_t ranges_seen;
    VECTOR(struct operator_range) ranges[2]; /* the short and the long, each by their ends */
    VECTOR(struct stretch) stretches;        /* of the focus, in order */
    bool is_focused;
    UT_hash_handle hh;
};

/* "ProfilerStep#6" would keep every step's stacks apart. */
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

    thread->pid = op->pid;
    vector_push(
        &thread->ranges[is_long],
        (struct operator_range){{sub_sat(record->time_ns, op->duration_ns), record->time_ns},
                                name_of(operators->table, op),
                                thread->ranges_seen++,
                                op->is_annotation});
}

static void add_if_long(void *operators, const struct record *record)
{
    add_range(operators, record, true);
}

struct error *operator_stacks_prepare(struct operator_stacks *operators,
                                      const struct summary *summary, struct capture_reader *reader)
{
    operators->is_prepared = true;
    return replay_steps(summary, reader,
                        (struct replay_sinks){.host_op = add_if_long, .context = operators});
}

void operator_stacks_push(struct operator_stacks *operators, const struct record *record)
{
    if (operators->is_prepared)
        add_range(operators, record, false);
}

static void operator_thread_destroy(struct operator_thread *thread)
{
    vector_deinit(&thread->ranges[0]);
    vector_deinit(&thread->ranges[1]);
    vector_deinit(&thread->stretches);
    free(thread);
}

void operator_stacks_deinit(struct operator_stacks *operators)
{
    hash_destroy(operators->threads, operator_thread_destroy);
}

void operator_stacks_forget_before(struct operator_stacks *operators, uint64_t time_ns)
{
    hash_for_each (thread, operators->threads) {
        size_t old = vector_partition(&thread->ranges[0], range, range->period.end_ns <= time_ns);

        if (old > thread->ranges[0].count / 2) /* so that each is moved only a few times */
            vector_remove(&thread->ranges[0], 0, old);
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

    return COMPARE(a->period.start_ns, b->period.start_ns)
               ?: COMPARE(b->period.end_ns, a->period.end_ns) ?: COMPARE(b->serial, a->serial);
}

struct sweep {
    struct operator_thread *thread;
    struct stretch open[MAX_NESTING];
    size_t depth;
    uint64_t time_ns;
};

static void sweep_to(struct sweep *sweep, uint64_t time_ns)
{
    for (; sweep->depth; sweep->depth--) {
        struct stretch stretch = sweep->open[sweep->depth - 1];
        bool goes_on = stretch.period.end_ns > time_ns;

        stretch.period = period_clip(stretch.period, (struct period){sweep->time_ns, time_ns});
        if (period_length(stretch.period))
            vector_push(&sweep->thread->stretches, stretch);
        sweep->time_ns = max_u64(sweep->time_ns, stretch.period.end_ns);
        if (goes_on)
            break;
    }
}

static void find_stretches(struct operator_stacks *operators, struct operator_thread *thread)
{
    struct period focus = operators->focus;
    VECTOR(struct operator_range) inside = {0};
    struct sweep sweep = {thread};

    if (thread->is_focused)
        return;
    thread->is_focused = true;
    thread->stretches.count = 0;
    for (size_t is_long = 0; is_long < 2; is_long++) {
        const __auto_type ranges = &thread->ranges[is_long];

        for (size_t i = vector_partition(ranges, range, range->period.end_ns <= focus.start_ns);
             i < ranges->count &&
             (is_long || sub_sat(ranges->items[i].period.end_ns, focus.end_ns) < LONG_OPERATOR_NS);
             i++)
            if (period_overlap(ranges->items[i].period, focus))
                vector_push(&inside, ranges->items[i]);
    }
    vector_sort(&inside, compare_outer_first);
    vector_for_each (range, &inside) {
        struct period period = period_clip(range->period, focus);

        sweep_to(&sweep, period.start_ns);
        if (sweep.depth == MAX_NESTING)
            continue;
        const struct flame_stack *stack =
            flame_call(operators->table, sweep.depth ? sweep.open[sweep.depth - 1].stack : NULL,
                       (struct flame_frame){range->name, .kind = FLAME_OPERATOR});

        sweep.open[sweep.depth++] = (struct stretch){period, stack, range->is_annotation};
    }
    sweep_to(&sweep, focus.end_ns);
    vector_deinit(&inside);
}

/* Shortens the period to what its first stretch, or the gap before that, covers. */
static const struct stretch *first_stretch(struct operator_stacks *operators,
                                           struct operator_thread *thread, struct period *period)
{
    if (!thread)
        return NULL;
    find_stretches(operators, thread);
    size_t index =
        vector_partition(&thread->stretches, stretch, stretch->period.end_ns <= period->start_ns);

    if (index == thread->stretches.count)
        return NULL;
    const struct stretch *next = &thread->stretches.items[index];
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
        const struct stretch *found = first_stretch(operators, own, &piece);
        uint32_t found_tid = tid;

        hash_for_each (helper, operators->threads) {
            if (!helpers_pid || (found && !found->is_annotation))
                break;
            const struct stretch *other =
                helper->pid == helpers_pid ? first_stretch(operators, helper, &piece) : NULL;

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
