// SPDX-License-Identifier: BSD-2-Clause
/* Decides which work is responsible when a thread on the critical path lacks a CPU. */
#include "analyze/attribute/contention.h"

bool shares_task_with(const struct path_position *position, const struct thread *preemptor)
{
    const struct thread *thread = position->thread, *step_thread = position->context->thread;

    if (!preemptor)
        return false;
    if (thread == step_thread)
        return preemptor->pid == thread->pid &&
               !thread_past_of(position->context->window, preemptor)->runs_python;
    if (preemptor->pid == thread->pid || preemptor->pid == step_thread->pid)
        return true;
    /* The workers of one loader have the same parent and run the same program. */
    return thread->pid != step_thread->pid &&
           preemptor->leader->creator == thread->leader->creator &&
           preemptor->leader->has_execed == thread->leader->has_execed &&
           (!preemptor->leader->has_execed || preemptor->name == thread->name);
}

/* The ranks on one host share its CPUs, so the other ranks and their workers count too. */
static bool is_in_same_job(const struct path_context *context, const struct thread *thread)
{
    const struct thread *parent = context->thread->leader->creator;

    return thread_is_within(thread, context->thread->pid) ||
           (parent && thread_rank(context->window->threads, context->thread) &&
            thread_descends_from(thread, parent->pid));
}

/* True for a DataLoader worker, a fork that sends data to the job, or a helper of either. */
static bool works_for_loader(const struct path_context *context, const struct thread *thread)
{
    if (!is_in_same_job(context, thread))
        return false;
    for (; thread && thread->pid != context->thread->pid; thread = thread->leader->creator) {
        const struct thread_past *process = thread_past_of(context->window, thread->leader);

        if (process->is_loader_worker)
            return true;
        if (process->first_delivery_ns && !thread->leader->has_execed &&
            thread_descends_from(thread, context->thread->pid))
            return true;
        if (thread->leader->creator && thread->leader->creator->index >= thread->index)
            break; /* reused ids or a forged capture could make the creators form a loop */
    }
    return false;
}

static void attribute_to_loader(const struct path_position *position, const struct thread *loader,
                                struct segment *segment)
{
    const struct stack_sample *sample =
        cpu_sample_near(thread_past_of(position->context->window, loader), segment->period.end_ns);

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

/* Whether the sampler's data suggests that the thread is in a pool; see is_pool_sample. */
static bool is_presumed_pool_thread(const struct thread_window *window, const struct thread *thread)
{
    const struct thread_past *past = thread_past_of(window, thread);

    return recording_is_sampled(window->recording) && past->is_in_pool && !past->runs_python;
}

static const char *pool_spun_by(const struct thread_window *window, const struct thread *thread,
                                uint64_t time_ns)
{
    const struct stack_sample *sample = cpu_sample_near(thread_past_of(window, thread), time_ns);

    /* The sampler cannot see spinning, but a pool in each worker is too many threads either way. */
    if (is_presumed_pool_thread(window, thread) &&
        thread_past_of(window, thread->leader)->is_loader_worker)
        return OPENMP_VARIABLE;
    return sample ? spinning_pool(sample->native, sample->syscall) : NULL;
}

/* Does the work of attribute_to_preemptor when the preemptor is in another process. */
static bool attribute_to_other_process(const struct path_position *position,
                                       const struct wait_reason *reason, struct segment *segment)
{
    if (!reason->other || !is_in_same_job(position->context, reason->other))
        return false;
    const char *pool =
        pool_spun_by(position->context->window, reason->other, segment->period.end_ns);

    /*
     * Blame a spinning pool unless it is the training process's, which spins only because the
     * loader has taken its CPUs.
     */
    if (pool && reason->other->pid != position->context->thread->pid)
        attribute_to_competitor(reason, pool, segment);
    else if (!position->is_input && works_for_loader(position->context, reason->other))
        attribute_to_loader(position, reason->other, segment);
    else
        return false;
    return true;
}

/* How long a pool's threads waited for CPUs around some moment. */
struct pool_delay {
    size_t busy_members; /* leaves out idle threads, which belong to another library's pool */
    uint64_t total_ns;
    uint64_t longest_ns[2];               /* indexed by whether another process had the CPU */
    const struct wait_reason *reasons[2]; /* the reasons for those longest waits */
};

static void add_delays(const struct thread_past *past, struct period period,
                       struct pool_delay *delay)
{
    bool is_busy = false;

    for (size_t i = intervals_begun_by(past, period.end_ns); i--;) {
        const struct past_interval *interval = &past->intervals.items[i];
        const struct wait_reason *reason = wait_reason_of(past, interval);
        uint64_t length_ns = period_overlap(interval->period, period);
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
    if (is_busy)
        delay->busy_members++;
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
 * A pool's threads wait for each other, so one thread without a CPU delays them all. Even if they
 * only preempt each other, the cause is whatever occupies the other CPUs.
 */
static bool attribute_to_crowded_pool(const struct path_position *position, const char *pool,
                                      uint64_t time_ns, struct segment *segment)
{
    const struct thread_window *window = position->context->window;
    const struct thread_past *process = thread_past_of(window, position->thread->leader);
    struct period nearby = {sub_sat(time_ns, SAMPLE_PERIOD_NS), time_ns + SAMPLE_PERIOD_NS};
    struct pool_delay delay = {0};

    vector_for_each (member, &process->pool)
        add_delays(thread_past_of(window, *member), nearby, &delay);
    /*
     * If CPUs were free, the thread only waited for a busier pool thread. That counts as compute.
     */
    if (delay.total_ns < period_length(nearby) / MINOR_DIVISOR)
        return false;
    const struct wait_reason *foreign = delay.reasons[true], *own = delay.reasons[false];
    const struct thread *loader =
        position->is_input ? NULL : running_loader(position->context, time_ns);
    bool is_too_large =
        position->thread->allowed_cpus && delay.busy_members > position->thread->allowed_cpus;

    if (!foreign && !own)
        return false;
    if (foreign && attribute_to_other_process(position, foreign, segment))
        return true;
    if (position->thread->pid != position->context->thread->pid || (is_too_large && own))
        attribute_to_competitor(own ?: foreign, pool, segment);
    else if (loader)
        attribute_to_loader(position, loader, segment);
    else if (foreign)
        attribute_to_competitor(foreign, NULL, segment);
    else
        return false;
    return true;
}

/*
 * Whether nearly all of the thread's time on the critical path was during input, as for tf.data's
 * threads.
 */
static bool is_loader_thread(const struct path_context *context, const struct thread *thread)
{
    const uint64_t *on_path_ns = thread_past_of(context->window, thread)->on_path_ns;

    return thread != context->thread && on_path_ns[true] / MINOR_DIVISOR > on_path_ns[false];
}

static bool is_presumed_model_thread(const struct path_position *position,
                                     const struct thread *thread)
{
    return is_presumed_pool_thread(position->context->window, thread) &&
           is_on_step_thread(position) && !position->is_input &&
           !is_loader_thread(position->context, thread);
}

bool attribute_to_preemptor(const struct path_position *position, const struct wait_reason *reason,
                            struct segment *segment)
{
    if (!reason->other || reason->other->pid != position->thread->pid)
        return attribute_to_other_process(position, reason, segment);
    if (is_presumed_model_thread(position, reason->other))
        return attribute_to_crowded_pool(position, OPENMP_VARIABLE, segment->period.end_ns,
                                         segment);
    if (!position->is_input && is_loader_thread(position->context, reason->other)) {
        attribute_to_loader(position, reason->other, segment);
        return true;
    }
    const char *pool =
        pool_spun_by(position->context->window, reason->other, segment->period.end_ns);

    return pool && attribute_to_crowded_pool(position, pool, segment->period.end_ns, segment);
}

void attribute_spinning(const struct path_position *position, const char *pool,
                        struct segment *segment)
{
    attribute_to_crowded_pool(position, pool, segment->seen_ns, segment);
}

/* The thread's last wait for a CPU that overlaps the period, unless a quota caused it. */
static const struct past_interval *last_preemption(const struct thread_past *past,
                                                   struct period period)
{
    for (size_t i = intervals_begun_by(past, period.end_ns - 1); i--;) {
        const struct past_interval *interval = &past->intervals.items[i];

        if (!period_overlap(interval->period, period))
            break;
        if (interval->state == STATE_RUNNABLE && !interval->is_throttled && interval->has_reason)
            return interval;
    }
    return NULL;
}

void attribute_unseen_spinning(const struct path_position *position, struct segment *segment)
{
    const struct thread_window *window = position->context->window;
    struct period latest = {0};

    vector_for_each (member, &thread_past_of(window, position->thread->leader)->pool) {
        const struct past_interval *wait =
            is_presumed_model_thread(position, *member)
                ? last_preemption(thread_past_of(window, *member), segment->period)
                : NULL;

        if (wait && wait->period.end_ns > latest.end_ns)
            latest = wait->period;
    }
    if (latest.end_ns < segment->period.end_ns) {
        segment->period.start_ns = max_u64(segment->period.start_ns, latest.end_ns);
        return;
    }
    segment->period = period_clip(segment->period, latest);
    attribute_to_crowded_pool(position, OPENMP_VARIABLE, segment->period.end_ns, segment);
}
