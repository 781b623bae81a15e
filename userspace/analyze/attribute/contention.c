// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/attribute/contention.h"

bool is_same_pool(const struct path_position *place, const struct thread *preemptor)
{
    const struct thread *thread = place->thread, *step_thread = place->context->thread;

    if (!preemptor)
        return false;
    if (thread == step_thread)
        return preemptor->pid == thread->pid &&
               !thread_past_of(place->context->window, preemptor)->runs_python;
    if (preemptor->pid == thread->pid || preemptor->pid == step_thread->pid)
        return true;
    /* Workers of one loader have one parent, and run the same program. */
    return thread->pid != step_thread->pid &&
           preemptor->leader->creator == thread->leader->creator &&
           preemptor->leader->has_execed == thread->leader->has_execed &&
           (!preemptor->leader->has_execed || preemptor->name == thread->name);
}

/* The ranks on one host share its CPUs, so each other's workers count too. */
static bool is_in_same_job(const struct path_context *context, const struct thread *thread)
{
    const struct thread *parent = context->thread->leader->creator;

    return thread_is_within(thread, context->thread->pid) ||
           (parent && thread_rank(context->window->threads, context->thread) &&
            thread_descends_from(thread, parent->pid));
}

/* A DataLoader's worker, a fork that feeds the job, or a helper program of either. */
static bool works_for_loader(const struct path_context *context, const struct thread *thread)
{
    if (!is_in_same_job(context, thread))
        return false;
    for (; thread && thread->pid != context->thread->pid; thread = thread->leader->creator) {
        const struct thread_past *process = thread_past_of(context->window, thread->leader);

        if (process->is_loader_worker)
            return true;
        if (process->delivered_ns && !thread->leader->has_execed &&
            thread_descends_from(thread, context->thread->pid))
            return true;
        if (thread->leader->creator && thread->leader->creator->index >= thread->index)
            break; /* ids are reused, and a forged capture can make a cycle of them */
    }
    return false;
}

static void attribute_to_loader(const struct path_position *place, const struct thread *loader,
                                struct segment *segment)
{
    const struct stack_sample *sample =
        cpu_sample_near(thread_past_of(place->context->window, loader), segment->period.end_ns);

    segment->state = PATH_RUNNING;
    segment->is_running = segment->is_displacing = true;
    segment->thread = loader;
    segment->python = sample ? sample->python : NULL;
    segment->native = sample ? sample->native : NULL;
}

static void attribute_to_competitor(const struct wait_reason *reason, const char *pool,
                                    struct segment *segment)
{
    segment->state = PATH_PREEMPTED;
    segment->pool = pool;
    segment->resource = reason->resource;
    segment->number = reason->number;
    segment->holder = reason->other;
}

static const char *pool_spun_by(const struct thread_window *window, const struct thread *thread,
                                uint64_t time_ns)
{
    const struct stack_sample *sample = cpu_sample_near(thread_past_of(window, thread), time_ns);

    return sample ? spinning_pool(sample->native, sample->syscall) : NULL;
}

/* For a preemptor in another process. */
static bool attribute_to_other_process(const struct path_position *place,
                                       const struct wait_reason *reason, struct segment *segment)
{
    if (!reason->other || !is_in_same_job(place->context, reason->other))
        return false;
    const char *pool = pool_spun_by(place->context->window, reason->other, segment->period.end_ns);

    /* The trainer's pool spins only because the loader is in its way, and not the reverse. */
    if (pool && reason->other->pid != place->context->thread->pid)
        attribute_to_competitor(reason, pool, segment);
    else if (!place->is_input && works_for_loader(place->context, reason->other))
        attribute_to_loader(place, reason->other, segment);
    else
        return false;
    return true;
}

/* The waits for a CPU of a pool's threads, around some moment. */
struct pool_delay {
    size_t busy_members; /* an idle one is of some other library's pool */
    uint64_t total_ns;
    uint64_t longest_ns[2];               /* by whether another process had the CPU */
    const struct wait_reason *reasons[2]; /* of those */
};

static void add_delays(const struct thread_past *past, struct period window,
                       struct pool_delay *delay)
{
    bool is_busy = false;

    for (size_t i = intervals_begun_by(past, window.end_ns); i--;) {
        const struct past_interval *interval = &past->intervals.items[i];
        const struct wait_reason *reason = reason_for(past, interval);
        uint64_t length_ns = period_overlap(interval->period, window);
        bool is_foreign = reason->number != past->thread->pid;

        if (!length_ns)
            break;
        is_busy |= interval->state != STATE_BLOCKED;
        if (interval->state != STATE_RUNNABLE || interval->is_throttled || !interval->has_reason)
            continue;
        delay->total_ns += length_ns;
        if (length_ns > delay->longest_ns[is_foreign]) {
            delay->longest_ns[is_foreign] = length_ns;
            delay->reasons[is_foreign] = reason;
        }
    }
    delay->busy_members += is_busy;
}

static const struct thread *running_loader(const struct path_context *context, uint64_t time_ns)
{
    const struct thread_window *window = context->window;

    for (size_t i = window->loaders.count;
         i-- > sub_sat(window->loaders.count, SAMPLES_SEARCHED);) {
        const struct thread_past *past = thread_past_of(window, window->loaders.items[i]);
        size_t begun = intervals_begun_by(past, time_ns);

        if (begun && past->intervals.items[begun - 1].state == STATE_RUNNING &&
            past->intervals.items[begun - 1].period.end_ns >= time_ns &&
            is_in_same_job(context, past->thread))
            return past->thread;
    }
    return NULL;
}

/*
 * A pool's threads wait for each other, so one without a CPU holds up all. Even where they only
 * push each other off, the reason is whatever has the CPUs that they lack.
 */
static bool attribute_to_crowded_pool(const struct path_position *place, const char *pool,
                                      uint64_t time_ns, struct segment *segment)
{
    const struct thread_window *window = place->context->window;
    const struct thread_past *process = thread_past_of(window, place->thread->leader);
    struct period nearby = {sub_sat(time_ns, SAMPLE_PERIOD_NS), time_ns + SAMPLE_PERIOD_NS};
    struct pool_delay delay = {0};

    vector_for_each (member, &process->pool)
        add_delays(thread_past_of(window, *member), nearby, &delay);
    /* With CPUs to spare it only waits for a member with more work, which is part of computing. */
    if (delay.total_ns < period_length(nearby) / MINOR_DIVISOR)
        return false;
    const struct wait_reason *foreign = delay.reasons[true], *own = delay.reasons[false];
    const struct thread *loader = place->is_input ? NULL : running_loader(place->context, time_ns);
    bool is_too_large =
        place->thread->allowed_cpus && delay.busy_members > place->thread->allowed_cpus;

    if (!foreign && !own)
        return false;
    if (foreign && attribute_to_other_process(place, foreign, segment))
        return true;
    if (place->thread->pid != place->context->thread->pid || (is_too_large && own))
        attribute_to_competitor(own ?: foreign, pool, segment);
    else if (loader)
        attribute_to_loader(place, loader, segment);
    else if (foreign)
        attribute_to_competitor(foreign, NULL, segment);
    else
        return false;
    return true;
}

/* A thread that the loop has waited for only when it wanted a batch, such as one of tf.data's. */
static bool is_loader_thread(const struct path_context *context, const struct thread *thread)
{
    const uint64_t *awaited_ns = thread_past_of(context->window, thread)->awaited_ns;

    return thread != context->thread && awaited_ns[true] / MINOR_DIVISOR > awaited_ns[false];
}

bool attribute_to_preemptor(const struct path_position *place, const struct wait_reason *reason,
                            struct segment *segment)
{
    if (!reason->other || reason->other->pid != place->thread->pid)
        return attribute_to_other_process(place, reason, segment);
    if (!place->is_input && is_loader_thread(place->context, reason->other)) {
        attribute_to_loader(place, reason->other, segment);
        return true;
    }
    const char *pool = pool_spun_by(place->context->window, reason->other, segment->period.end_ns);

    return pool && attribute_to_crowded_pool(place, pool, segment->period.end_ns, segment);
}

void attribute_spinning(const struct path_position *place, const char *pool,
                        struct segment *segment)
{
    attribute_to_crowded_pool(place, pool, segment->seen_ns, segment);
}
