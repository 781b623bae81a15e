// SPDX-License-Identifier: BSD-2-Clause
/*
 * Filters the loops in three passes. The first drops loops that are too short or idle, the second
 * drops those of launchers and helpers, and the third keeps the best of any duplicates.
 */
#include "analyze/summary/select_loops.h"

#include "analyze/steps/infer_loop.h"
#include "analyze/window/thread_window.h"

struct selection {
    const struct model *model;
    const loop_list *loops;
    bool has_many_jobs;
};

/* Rules out idle loops: in a recording of a whole host, any daemon that wakes regularly has one. */
static bool does_work(const struct loop_summary *loop)
{
    uint64_t work_ns = 0;

    vector_for_each (step, &loop->steps)
        for (enum category category = 0; category < CATEGORY_COUNT; category++)
            if (category == CATEGORY_COMPUTE || category == CATEGORY_COLLECTIVE ||
                category_info[category].is_on_gpu)
                work_ns += step->categories_ns[category];
    return work_ns >= period_length(loop_summary_period(loop)) / 100 &&
           work_ns / loop->steps.count >= BRIEF_NS;
}

static bool runs_model(const struct loop *loop)
{
    return loop->runs_model || loop->method == METHOD_JITTED_LOOP ||
           step_method_info[loop->method].means_training;
}

/*
 * A loop that is short compared with its thread's running time is set-up, unless it runs the model
 * and the recording ends soon after it.
 */
static bool covers_enough(const struct selection *selection, const struct loop_summary *candidate)
{
    const struct thread *thread = candidate->loop->thread;
    struct period period = loop_summary_period(candidate);
    uint64_t reference_ns = thread->state_ns[STATE_RUNNING];

    if (runs_model(candidate->loop))
        reference_ns = min_u64(reference_ns,
                               sub_sat(selection->model->recording.period.end_ns, period.end_ns));
    else if (2 * reference_ns < thread->leader->state_ns[STATE_RUNNING])
        return false; /* a monitor or a logger, beside a busy main thread */
    return period_length(period) >= reference_ns / MINOR_DIVISOR;
}

static bool is_real_loop(const struct selection *selection, const struct loop_summary *candidate)
{
    if (!candidate->loop)
        return false;
    enum step_method method = candidate->loop->method;

    /* A single batch from a dataset is usually fetched only to inspect its shapes. */
    if (is_tf_data_method(method) || method == METHOD_TORCH_EVALUATION)
        return candidate->steps.count > 1;
    return !is_inferred(method) ||
           (candidate->steps.count >= MIN_ITERATIONS && covers_enough(selection, candidate) &&
            (!selection->has_many_jobs || does_work(candidate)));
}

/*
 * Whether `other` belongs to the launcher of `loop`. Ancestry is not enough, since a rank is also
 * the parent of its workers. The difference is that workers inherit the `job` of their rank's
 * record, while a launcher has another `job` or none.
 */
static bool is_launched_by(const struct selection *selection, const struct loop *loop,
                           const struct loop *other)
{
    const struct rank_record *rank = thread_rank(&selection->model->threads, loop->thread);
    const struct rank_record *other_rank = thread_rank(&selection->model->threads, other->thread);

    return rank && (!other_rank || other_rank->job != rank->job) &&
           thread_descends_from(loop->thread, other->thread->pid);
}

static bool are_different_ranks(const struct selection *selection, const struct loop *loop,
                                const struct loop *other)
{
    const struct rank_record *rank = thread_rank(&selection->model->threads, loop->thread);
    const struct rank_record *other_rank = thread_rank(&selection->model->threads, other->thread);

    return rank && other_rank && rank->job == other_rank->job && rank->rank != other_rank->rank;
}

static bool is_independent_of(const struct selection *selection, const struct loop *loop,
                              const struct loop *other)
{
    return is_launched_by(selection, loop, other) ||
           (are_different_ranks(selection, loop, other) && is_inferred(other->method)) ||
           (selection->has_many_jobs && !thread_is_within(loop->thread, other->thread->pid));
}

/*
 * Whether an inferred loop only prepares for the other loop, feeds it, or is minor compared with
 * it.
 */
static bool is_secondary_to(const struct loop_summary *candidate,
                            const struct loop_summary *other_candidate)
{
    const struct loop *loop = candidate->loop, *other = other_candidate->loop;
    uint64_t length_ns = period_length(loop_summary_period(candidate));
    uint64_t other_length_ns = period_length(loop_summary_period(other_candidate));

    if (other->may_be_unrelated_calls ||
        (other->method == METHOD_TORCH_EVALUATION && !other->runs_model))
        return false;
    if (!runs_model(loop) && (!is_inferred(other->method) ||
                              (runs_model(other) && other_length_ns > length_ns / MINOR_DIVISOR)))
        return true;
    if (runs_model(loop) && !runs_model(other) && is_inferred(other->method))
        return false;
    if (loop->thread->pid != other->thread->pid)
        return thread_descends_from(loop->thread, other->thread->pid);
    if (loop->thread == other->thread)
        return other_length_ns / 4 > length_ns;
    if (!period_overlap(loop_summary_period(candidate), loop_summary_period(other_candidate)))
        return false;
    /* Of two threads, the consumer is the main thread, or failing that the busier one. */
    if (loop->thread == loop->thread->leader || other->thread == other->thread->leader)
        return other->thread == other->thread->leader;
    return other->thread->state_ns[STATE_RUNNING] > loop->thread->state_ns[STATE_RUNNING];
}

/* Whether an inferred loop belongs to a launcher, or is secondary to another loop. */
static bool is_inferred_helper(const struct selection *selection,
                               const struct loop_summary *candidate)
{
    vector_for_each (other, selection->loops)
        if (other != candidate && (is_launched_by(selection, other->loop, candidate->loop) ||
                                   (!is_independent_of(selection, candidate->loop, other->loop) &&
                                    is_secondary_to(candidate, other))))
            return true;
    return false;
}

/*
 * Fetches with no backward pass are evaluation or inference if the model runs. Otherwise they only
 * supply batches to another loop or thread.
 */
static bool only_supplies_batches(const struct selection *selection, const struct loop *loop)
{
    bool has_others = false;

    vector_for_each (candidate, selection->loops) {
        const struct loop *other = candidate->loop;

        if (other->method == METHOD_TORCH_EVALUATION || is_independent_of(selection, loop, other))
            continue;
        if (other->thread == loop->thread && !is_inferred(other->method))
            return false;
        has_others = true;
    }
    return !loop->runs_model && (has_others || loop->thread->leader != loop->thread);
}

static bool is_own_loop_of_job(const struct selection *selection,
                               const struct loop_summary *candidate)
{
    if (is_inferred(candidate->loop->method) && !candidate->loop->is_of_step_function)
        return !is_inferred_helper(selection, candidate);
    return candidate->loop->method != METHOD_TORCH_EVALUATION ||
           !only_supplies_batches(selection, candidate->loop);
}

static bool is_preferred_to(const struct loop_summary *a, const struct loop_summary *b)
{
    if (a->loop->may_be_unrelated_calls != b->loop->may_be_unrelated_calls)
        return b->loop->may_be_unrelated_calls;
    if (a->loop->is_of_step_function != b->loop->is_of_step_function &&
        a->loop->method > METHOD_PYTHON_FUNCTION && b->loop->method > METHOD_PYTHON_FUNCTION)
        return a->loop->is_of_step_function;
    if (a->loop->method != b->loop->method)
        return a->loop->method < b->loop->method;
    /*
     * Prefer the loop with fewer steps: of two datasets on one thread, either both are zipped
     * together, or the one that is fetched more often feeds the other.
     */
    if (a->steps.count != b->steps.count)
        return a->loop->thread == b->loop->thread && a->steps.count < b->steps.count;
    return a->loop->thread == b->loop->thread && a->loop->index < b->loop->index;
}

/*
 * Whether at least half of a's steps overlap b's. It counts steps, since one long warm-up step
 * could dominate the time.
 */
static bool mostly_overlaps(const struct loop_summary *a, const struct loop_summary *b)
{
    /*
     * An evaluation or tf.data loop may run in the gaps between b's steps. For any other loop,
     * running there counts as overlap, since its time would be counted twice.
     */
    bool counts_gaps = !a->loop->is_evaluation && !is_tf_data_method(a->loop->method);
    size_t count = 0;

    vector_for_each (step, &a->steps) {
        size_t i = loop_summary_seek(b, step->period.start_ns);

        if (i >= b->steps.count)
            continue;
        uint64_t gap_ns = counts_gaps ? b->steps.items[i].gap.length_ns : 0;

        if (b->steps.items[i].period.start_ns < step->period.end_ns + gap_ns)
            count++;
    }
    return 2 * count >= a->steps.count;
}

/* A job may mark the same steps in several ways. The loops must be sorted by process. */
static bool is_best_of_duplicates(const struct selection *selection,
                                  const struct loop_summary *candidate)
{
    const loop_list *loops = selection->loops;
    uint32_t pid = candidate->loop->thread->pid;

    for (size_t i = vector_partition(loops, other, other->loop->thread->pid < pid);
         i < loops->count && loops->items[i].loop->thread->pid == pid; i++)
        if (is_preferred_to(&loops->items[i], candidate) &&
            mostly_overlaps(candidate, &loops->items[i]))
            return false;
    return true;
}

static void keep_if(const struct selection *selection, loop_list *loops,
                    bool (*test)(const struct selection *, const struct loop_summary *))
{
    AUTO_FREE bool *is_kept = allocate(loops->count, sizeof(*is_kept));

    for (size_t i = 0; i < loops->count; i++)
        is_kept[i] = test(selection, &loops->items[i]);
    loop_list_keep(loops, is_kept);
}

static int compare_by_process(const void *left, const void *right)
{
    const struct loop_summary *a = left, *b = right;

    return COMPARE(a->loop->thread->pid, b->loop->thread->pid);
}

void select_loops(const struct model *model, loop_list *loops)
{
    struct selection selection = {
        .model = model,
        .loops = loops,
        .has_many_jobs = scope_has_many_jobs(model->recording.settings.scope),
    };

    keep_if(&selection, loops, is_real_loop);
    keep_if(&selection, loops, is_own_loop_of_job);
    vector_sort(loops, compare_by_process);
    keep_if(&selection, loops, is_best_of_duplicates);
}
