// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/flames/flame_batch.h"

#include "base/hash.h"

const char *const flame_state_names[FLAME_STATES] = {"running", "waiting", "unseen"};

struct batch_key {
    const struct thread *thread;
    const char *resource;
    const struct flame_stack *stack;
    uint16_t cause;
    uint16_t activity;
    uint16_t state;
    uint16_t is_between_steps;
};

struct batch_entry {
    struct batch_key key;
    uint64_t time_ns;
    UT_hash_handle hh;
};

void flame_batch_add(struct flame_batch *batch, struct flame_sample sample)
{
    const struct thread_table *threads = &batch->summary->model->threads;

    if (!sample.time_ns)
        return;
    struct batch_key key = {
        .thread = sample.thread && sample.thread->index < threads->all.count
                      ? threads->all.items[sample.thread->index]
                      : NULL,
        .resource = intern(&batch->table->strings, sample.resource),
        .stack = sample.stack,
        .cause = sample.cause,
        .activity = sample.activity,
        .state = sample.state,
        .is_between_steps = sample.is_between_steps,
    };

    hash_ensure(batch->entries, key)->time_ns += sample.time_ns;
}

void flame_batch_flush(struct flame_batch *batch, const struct loop_summary *loop,
                       const struct step *step)
{
    hash_for_each (entry, batch->entries) {
        const struct batch_key *key = &entry->key;

        batch->sink(batch->context,
                    &(struct flame_sample){loop, step, key->is_between_steps, key->cause,
                                           key->state, key->thread, key->resource, key->stack,
                                           entry->time_ns, key->activity});
    }
    hash_destroy(batch->entries, free);
}

static enum flame_state state_of(const struct segment *segment, bool has_states)
{
    /* An import knows of work on a CPU only by its operators and launches. */
    if (segment->category == CATEGORY_GPU_BUSY)
        return FLAME_WAITING;
    if (segment->is_running || segment->category == CATEGORY_COMPUTE ||
        segment->category == CATEGORY_LAUNCH_BOUND)
        return FLAME_RUNNING;
    return segment->category == CATEGORY_UNKNOWN && !(has_states && segment->thread)
               ? FLAME_UNSEEN
               : FLAME_WAITING;
}

static enum activity activity_of(const struct segment *segment)
{
    if (segment->is_input)
        return ACTIVITY_INPUT;
    return segment->category == CATEGORY_EVALUATION ? ACTIVITY_EVALUATION : segment->activity;
}

struct flame_sample flame_of_segment(struct flame_batch *batch, const struct segment *segment,
                                     bool has_states)
{
    return (struct flame_sample){
        .cause = segment->category,
        .activity = activity_of(segment),
        .state = state_of(segment, has_states),
        .thread = segment->thread,
        .resource = segment->resource,
        .stack = flame_join(batch->table, segment->python ?: segment->awaited_in, segment->native),
        .time_ns = segment->lost_ns,
    };
}

struct error *flames_read(const struct summary *summary, struct capture_reader *reader,
                          struct flame_table *table, flame_sink *sink, void *context)
{
    struct flame_batch batch = {summary, table, {table}, .sink = sink, .context = context};
    struct error *error = NULL;

    if (summary->model->recording.settings.imported_from)
        error = operator_stacks_prepare(&batch.operators, reader);
    error = error ?: (summary->loops.count ? read_step_flames : read_thread_flames)(&batch, reader);
    hash_destroy(batch.entries, free);
    operator_stacks_deinit(&batch.operators);
    flame_forget_joins(table);
    return error;
}
