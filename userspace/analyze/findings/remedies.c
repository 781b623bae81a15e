// SPDX-License-Identifier: BSD-2-Clause
/* Each cause has a default remedy in category_info. This file adds the more specific ones. */
#include "analyze/findings/remedies.h"

#include "analyze/findings/evidence.h"
#include "analyze/findings/gpu_evidence.h"
#include "analyze/findings/predicted_remedies.h"
#include "base/text.h"

#define MIN_USEFUL_SPARE_CPUS 0.5

/*
 * Remedies for one library. Each applies if that library has a frame at or above the one where the
 * activity begins.
 */
static const struct {
    enum category cause;
    enum activity activity;
    const char *library;
    const char *remedy;
} library_remedies[] = {
    {CATEGORY_COMPILE, ACTIVITY_COMPILE, "torch/",
     "Pad batches to a few shapes, or use torch.compile(dynamic=True). TORCH_LOGS=recompiles says "
     "what changed."},
    {CATEGORY_COMPILE, ACTIVITY_COMPILE, "jax/",
     "Pad batches to a few shapes, and call jax.jit once, outside the loop. "
     "JAX_EXPLAIN_CACHE_MISSES=1 says what changed."},
    {CATEGORY_COMPILE, ACTIVITY_COMPILE, "tensorflow/",
     "Pass tensors of one shape and not Python numbers, or give tf.function an input_signature. "
     "Create it once, outside the loop."},
    {CATEGORY_CALL_OVERHEAD, ACTIVITY_CALL_OVERHEAD, "keras/",
     "Each predict or fit builds a whole tf.data pipeline. In a loop, call predict_on_batch, "
     "train_on_batch or the model itself."},
};

static const char *remedy_for_library(const struct finding *finding)
{
    const struct stack *stack = time_totals_top(&finding->totals->views[BY_PYTHON_STACK]).subject;

    for (size_t i = 0; i < ARRAY_LENGTH(library_remedies); i++) {
        const struct frame *entry = stack_find_activity(stack, library_remedies[i].activity);

        /*
         * Search outwards from the entry frame, because the entry frame of Keras's set-up work may
         * be in TensorFlow.
         */
        for (size_t depth = entry ? (size_t)(entry - stack->frames) + 1 : 0; depth--;)
            if (library_remedies[i].cause == finding->cause &&
                starts_with(frame_path(&stack->frames[depth]) ?: "", library_remedies[i].library))
                return library_remedies[i].remedy;
    }
    return NULL;
}

/* Finds how many more CPUs the thread could have used during the loop. Returns false if unknown. */
static bool find_spare_cpus(const struct model *model, const cpu_load_list *loads,
                            const struct loop_summary *loop, const struct thread *thread,
                            double *cpus)
{
    struct period period = loop_summary_period(loop);
    size_t first = vector_partition(loads, load, load->time_ns < period.start_ns);
    size_t end = vector_partition(loads, load, load->time_ns <= period.end_ns);

    if (end < first + 2) /* for a short loop, use the ticks just outside it */
        end = min_u64(end + 1, loads->count);
    if (end < first + 2)
        first = sub_sat(first, 1);
    if (end < first + 2)
        return false;
    const struct cpu_load *from = &loads->items[first], *to = &loads->items[end - 1];
    double span_ns = (double)max_u64(sub_sat(to->time_ns, from->time_ns), 1);
    double allowed = thread->allowed_cpus, quota = model->recording.settings.quota_millicpus / 1e3;

    if (quota > 0 && (!thread->allowed_cpus || quota < allowed))
        allowed = quota;
    double unused_allowance =
        allowed - (double)sub_sat(to->job_running_ns, from->job_running_ns) / span_ns;

    *cpus = (double)sub_sat(to->host_idle_ns, from->host_idle_ns) / span_ns;
    if (allowed > 0 && unused_allowance < *cpus)
        *cpus = unused_allowance;
    return true;
}

static bool loses_time_to(const struct loop_summary *loop, enum category cause)
{
    return loop->totals.categories_ns[cause] > loop->totals.whole_ns / MINOR_DIVISOR;
}

/* Says whether more workers would help. Returns a new string, or NULL if that is unclear. */
static char *remedy_about_workers(const struct model *model, const cpu_load_list *loads,
                                  const struct finding *finding)
{
    const struct loop_summary *loop = finding->loop;
    const struct thread *worker = time_totals_top(&finding->totals->views[BY_THREAD]).subject;
    double spare_cpus;

    if (loses_time_to(loop, CATEGORY_LOCK))
        return copy_string("A lock serialises the workers, so adding any will not help.");
    if (loses_time_to(loop, CATEGORY_GIL))
        return copy_string("Threads share one GIL, so any more workers must be processes.");
    if (!worker || !find_spare_cpus(model, loads, loop, worker, &spare_cpus))
        return NULL;
    if (spare_cpus < MIN_USEFUL_SPARE_CPUS || loses_time_to(loop, CATEGORY_CPU_QUOTA)) {
        /*
         * Workers that mostly wait need little CPU, so more of them may help even if no CPU is
         * spare.
         */
        bool is_cpu_bound =
            finding->cause == CATEGORY_INPUT_CPU && !loses_time_to(loop, CATEGORY_NETWORK) &&
            !loses_time_to(loop, CATEGORY_STORAGE) && !loses_time_to(loop, CATEGORY_SLEEP);

        return is_cpu_bound ? copy_string("No CPU is spare, so adding workers will not help.")
                            : NULL;
    }
    if (cause_is_mostly_on(finding->totals, loop->loop->thread))
        return format_string("Move the loading into workers: %.1f CPUs were idle.", spare_cpus);
    return format_string("Use more workers: %.1f CPUs were idle.", spare_cpus);
}

static bool competes_with_itself(const struct finding *finding)
{
    const struct thread *step_thread = finding->loop->loop->thread;
    uint64_t own_ns = 0;

    vector_for_each (item, &finding->totals->views[BY_HOLDER].items) {
        const struct thread *other = item->subject;

        if (other &&
            (other->pid == step_thread->pid ||
             (!other->leader->has_execed && thread_descends_from(other, step_thread->pid))))
            own_ns += item->time_ns;
    }
    return own_ns > finding->lost_ns / 2;
}

/* Returns a new string if the evidence suggests a more specific remedy, or else NULL. */
static char *specific_remedy(const struct model *model, const struct finding *finding)
{
    const struct cause_totals *totals = finding->totals;
    const struct finding *from_ranks = finding->loop->communication;
    const char *pool = cause_spinning_pool(totals),
               *gpu_remedy = specific_gpu_remedy(model, finding);

    if (pool)
        return format_string(
            "Limit the thread pool: set %s=1, or to the number of CPUs per process.", pool);
    if (finding->cause == CATEGORY_CPU_CONTENTION && competes_with_itself(finding))
        return copy_string("The job competes with itself: give it more CPUs, or use fewer threads "
                           "and workers.");
    if (finding->cause == CATEGORY_COMMUNICATION && from_ranks && from_ranks->advice)
        return copy_string(from_ranks->advice);
    if (gpu_remedy)
        return copy_string(gpu_remedy);
    if (finding->cause == CATEGORY_INPUT && model->recording.settings.imported_from)
        return copy_string(
            "Load in more workers, or prefetch. To see what the loader waits for, "
            "profile under `stallplane record`, and join the two with `import --into`.");
    if (finding->is_first_batch)
        return copy_string("If a shuffle buffer is filling, make it smaller, or shuffle file names "
                           "instead of decoded data. Otherwise, prepare the data in advance.");
    if (count_helper_processes(model, finding, NULL))
        return copy_string("Do that work inside the process, with a library, or keep one helper "
                           "running.");
    if (totals->stream_ns > totals->lost_ns / 2)
        return copy_string(
            "Read several streams at once, with more workers, or keep a local copy.");
    return copy_string(remedy_for_library(finding));
}

void find_remedies(const struct model *model, const cpu_load_list *loads, struct finding *finding)
{
    const struct cause_totals *totals = finding->totals;
    char *specific = specific_remedy(model, finding);

    finding_add_remedy(finding, specific ?: copy_string(category_info[finding->cause].remedy));
    /* The rules of thumb below serve only where the loop cannot be replayed. */
    if (predict_remedies(finding) || specific)
        return;
    if (totals->displaced_ns > totals->lost_ns / 2) {
        finding_add_remedy(finding, copy_string("Give the job more CPUs, or lower OMP_NUM_THREADS "
                                                "to leave some for the workers."));
    } else if (category_info[finding->cause].could_use_workers &&
               totals->input_ns > totals->lost_ns / 2) {
        char *workers = remedy_about_workers(model, loads, finding);

        if (workers)
            finding_add_remedy(finding, workers);
    }
}
