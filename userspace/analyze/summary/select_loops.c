// SPDX-License-Identifier: BSD-2-Clause
#include "analyze/summary/select_loops.h"

#include "analyze/steps/infer_loop.h"
#include "analyze/window/thread_window.h"

struct selection {
    const struct model *model;
    const loop_list *loops;
    bool has_many_jobs;
};

/* On a host, a daemon that wakes regularly has a loop too. */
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

/* A small part of what its thread did is set-up, unless it runs the model and little follows. */
static bool covers_enough(const struct selection *selection, const struct loop_summary *summed)
{
    const struct thread *thread = summed->loop->thread;
    struct period period = loop_summary_period(summed);
    uint64_t rest_ns = thread->state_ns[STATE_RUNNING];

    if (runs_model(summed->loop))
        rest_ns =
            min_u64(rest_ns, sub_sat(selection->model->recording.period.end_ns, period.end_ns));
    else if (2 * rest_ns < thread->leader->state_ns[STATE_RUNNING])
        return false; /* a monitor or a logger, beside a busy main thread */
    return period_length(period) >= rest_ns / MINOR_DIVISOR;
}

static bool is_loop(const struct selection *selection, const struct loop_summary *summed)
{
    if (!summed->loop)
        return false;
    enum step_method method = summed->loop->method;

    /* One batch from a dataset is a peek at its shapes. */
    if (is_of_tf_data(method) || method == METHOD_TORCH_EVALUATION)
        return summed->steps.count > 1;
    return !is_inferred(method) ||
           (summed->steps.count >= MIN_ITERATIONS && covers_enough(selection, summed) &&
            (!selection->has_many_jobs || does_work(summed)));
}

/* A launcher is the parent of its ranks as a rank is of its workers, but has another's number. */
static bool is_launched_by(const struct selection *selection, const struct loop *loop,
                           const struct loop *other)
{
    const struct rank_record *rank = thread_rank(&selection->model->threads, loop->thread);
    const struct rank_record *others = thread_rank(&selection->model->threads, other->thread);

    return rank && (!others || others->job != rank->job) &&
           thread_descends_from(loop->thread, other->thread->pid);
}

static bool are_different_ranks(const struct selection *selection, const struct loop *loop,
                                const struct loop *other)
{
    const struct rank_record *rank = thread_rank(&selection->model->threads, loop->thread);
    const struct rank_record *others = thread_rank(&selection->model->threads, other->thread);

    return rank && others && rank->job == others->job && rank->rank != others->rank;
}

static bool is_of_another_job(const struct selection *selection, const struct loop *loop,
                              const struct loop *other)
{
    return is_launched_by(selection, loop, other) ||
           (are_different_ranks(selection, loop, other) && is_inferred(other->method)) ||
           (selection->has_many_jobs && !thread_is_within(loop->thread, other->thread->pid));
}

/* Whether an inferred loop only prepares for the other, feeds it, or is a sideline to it. */
static bool is_secondary_to(const struct loop_summary *summed, const struct loop_summary *others)
{
    const struct loop *loop = summed->loop, *other = others->loop;
    uint64_t length_ns = period_length(loop_summary_period(summed));
    uint64_t others_ns = period_length(loop_summary_period(others));

    if (other->is_weak || (other->method == METHOD_TORCH_EVALUATION && !other->runs_model))
        return false;
    if (!runs_model(loop) && (!is_inferred(other->method) ||
                              (runs_model(other) && others_ns > length_ns / MINOR_DIVISOR)))
        return true;
    if (runs_model(loop) && !runs_model(other) && is_inferred(other->method))
        return false;
    if (loop->thread->pid != other->thread->pid)
        return thread_descends_from(loop->thread, other->thread->pid);
    if (loop->thread == other->thread)
        return others_ns / 4 > length_ns;
    if (!period_overlap(loop_summary_period(summed), loop_summary_period(others)))
        return false;
    /* Of two threads, the main one consumes what the other makes. Else the busier does. */
    if (loop->thread == loop->thread->leader || other->thread == other->thread->leader)
        return other->thread == other->thread->leader;
    return other->thread->state_ns[STATE_RUNNING] > loop->thread->state_ns[STATE_RUNNING];
}

static bool is_inferred_in_vain(const struct selection *selection,
                                const struct loop_summary *summed)
{
    vector_for_each (other, selection->loops)
        if (other != summed && (is_launched_by(selection, other->loop, summed->loop) ||
                                (!is_of_another_job(selection, summed->loop, other->loop) &&
                                 is_secondary_to(summed, other))))
            return true;
    return false;
}

/* Fetches with no backward are evaluation or inference if the model runs. Else they feed someone.
 */
static bool only_feeds(const struct selection *selection, const struct loop *loop)
{
    bool has_others = false;

    vector_for_each (summed, selection->loops) {
        const struct loop *other = summed->loop;

        if (other->method == METHOD_TORCH_EVALUATION || is_of_another_job(selection, loop, other))
            continue;
        if (other->thread == loop->thread && !is_inferred(other->method))
            return false;
        has_others = true;
    }
    return !loop->runs_model && (has_others || loop->thread->leader != loop->thread);
}

static bool is_wanted(const struct selection *selection, const struct loop_summary *summed)
{
    if (is_inferred(summed->loop->method) && !summed->loop->is_of_step_function)
        return !is_inferred_in_vain(selection, summed);
    return summed->loop->method != METHOD_TORCH_EVALUATION || !only_feeds(selection, summed->loop);
}

static bool outranks(const struct loop_summary *a, const struct loop_summary *b)
{
    if (a->loop->is_weak != b->loop->is_weak)
        return b->loop->is_weak;
    if (a->loop->is_of_step_function != b->loop->is_of_step_function &&
        a->loop->method > METHOD_PYTHON_FUNCTION && b->loop->method > METHOD_PYTHON_FUNCTION)
        return a->loop->is_of_step_function;
    if (a->loop->method != b->loop->method)
        return a->loop->method < b->loop->method;
    /* Two datasets on one thread: zipped, or one feeds the other and so is fetched more often. */
    if (a->steps.count != b->steps.count)
        return a->loop->thread == b->loop->thread && a->steps.count < b->steps.count;
    return a->loop->thread == b->loop->thread && a->loop->index < b->loop->index;
}

/* By count and not by time, which one long warm-up step would decide. */
static bool mostly_overlaps(const struct loop_summary *a, const struct loop_summary *b)
{
    /* An evaluation loop belongs in the gaps of another. Any other there would be counted twice. */
    bool counts_gaps = !a->loop->is_evaluation && !is_of_tf_data(a->loop->method);
    size_t count = 0;

    vector_for_each (step, &a->steps) {
        size_t i = loop_summary_seek(b, step->period.start_ns);

        count += i < b->steps.count &&
                 b->steps.items[i].period.start_ns <
                     step->period.end_ns + (counts_gaps ? b->steps.items[i].gap.length_ns : 0);
    }
    return 2 * count >= a->steps.count;
}

/* A job may mark its steps in several ways at once. The loops are in order of process. */
static bool is_most_trusted(const struct selection *selection, const struct loop_summary *summed)
{
    const loop_list *loops = selection->loops;
    uint32_t pid = summed->loop->thread->pid;

    for (size_t i = vector_partition(loops, other, other->loop->thread->pid < pid);
         i < loops->count && loops->items[i].loop->thread->pid == pid; i++)
        if (outranks(&loops->items[i], summed) && mostly_overlaps(summed, &loops->items[i]))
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

    keep_if(&selection, loops, is_loop);
    keep_if(&selection, loops, is_wanted);
    vector_sort(loops, compare_by_process);
    keep_if(&selection, loops, is_most_trusted);
}
