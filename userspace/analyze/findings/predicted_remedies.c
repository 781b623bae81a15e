// SPDX-License-Identifier: BSD-2-Clause
/* Asks the replay about the finding's cause, the number of workers and the number of CPUs. */
#include "analyze/findings/predicted_remedies.h"

#include <math.h>

#include "analyze/replay/sizing.h"
#include "base/text.h"

#define MIN_GAIN 1.01
/* A setting must clear the error of its prediction, and CPUs cost money too. */
#define MIN_GAIN_OF_WORKERS 1.05
#define MIN_GAIN_OF_CPUS 1.15
/* See detects_anomalies. */
#define MAX_ANOMALY_COST_FACTOR 4

static bool is_about_input(const struct cause_totals *totals)
{
    return totals->input_ns + totals->displaced_ns > totals->lost_ns / 2;
}

/* Whether the numbers of workers and CPUs bear on the cause. */
static bool depends_on_sizes(const struct loop_summary *loop, enum category cause)
{
    return is_cause(cause) && (is_about_input(&loop->by_category[cause]) ||
                               cause == CATEGORY_CPU_QUOTA || cause == CATEGORY_CPU_CONTENTION);
}

/* The numbers are advised once for each loop, with the largest cause that depends on them. */
static bool advises_sizes(const struct finding *finding)
{
    const uint64_t *times_ns = finding->loop->totals.categories_ns;

    for (enum category other = 0; other < CATEGORY_COUNT; other++)
        if (depends_on_sizes(finding->loop, other) &&
            (COMPARE(times_ns[other], times_ns[finding->cause]) ?: COMPARE(finding->cause, other)) >
                0)
            return false;
    return depends_on_sizes(finding->loop, finding->cause) &&
           has_percent(finding->lost_ns, finding->whole_ns, LISTED_PERCENT);
}

/* Says it in the terms of the job's own loader. Returns a new string. */
static char *name_workers(const struct loop_summary *loop, unsigned workers)
{
    enum loader_kind loader = replay_check(loop->replay)->loader;
    enum step_method method = loop->loop->method;
    const char *plural = workers == 1 ? "" : "s";

    if (loader == LOADER_DATALOADER ||
        (loader == LOADER_INLINE &&
         (method == METHOD_TORCH_FETCH || method == METHOD_TORCH_EVALUATION)))
        return format_string("num_workers=%u", workers);
    if (!workers)
        return copy_string("no workers");
    if (is_tf_data_method(method))
        return format_string("num_parallel_calls=%u%s", workers,
                             loader == LOADER_INLINE ? " and prefetch" : "");
    if (loader == LOADER_THREADS)
        return format_string("%u loading thread%s", workers, plural);
    return format_string("%u worker process%s%s", workers, workers == 1 ? "" : "es",
                         loader == LOADER_INLINE ? " to load ahead" : "");
}

static char *name_sizes(const struct loop_summary *loop, const struct what_if *change)
{
    char *name = change->sets_workers ? name_workers(loop, change->workers) : NULL;
    double more = change->cpus - replay_check(loop->replay)->cpus;
    AUTO_FREE char *cpus = format_string("%.3g more CPU%s", more, more == 1 ? "" : "s");

    if (change->cpus > 0)
        text_append(&name, " and ", cpus);
    return name;
}

/* Adds the change if it gains at least this much. Returns the gain that a costlier one must beat.
 */
static double add_sizes(remedy_list *remedies, const struct finding *finding, struct what_if change,
                        double least_gain)
{
    const struct loop_summary *loop = finding->loop;

    if (!change.sets_workers && change.cpus <= 0)
        return 1;
    struct prediction prediction = replay_predict(loop->replay, &change);
    struct remedy remedy = {.is_setting = true, .gain = prediction.gain};

    /* Behind a lock, more workers gain only what they prefetch during a short run's warm-up. */
    bool only_queues = finding->cause == CATEGORY_LOCK && prediction.limit == CATEGORY_LOCK &&
                       change.sets_workers && change.workers > replay_check(loop->replay)->workers;

    if (prediction.gain.speedup < least_gain || only_queues)
        return 1;
    if (prediction.assumptions & 1U << ASSUMES_SERVER)
        remedy.assumption = "the server bears the load";
    else if (prediction.assumptions & 1U << ASSUMES_STORAGE)
        remedy.assumption = "the storage bears the load";
    else if (prediction.assumptions & 1U << ASSUMES_NO_LOCK)
        remedy.assumption = "they need not wait for each other's lock";
    remedy.change = name_sizes(loop, &change);
    insert_by_gain(remedies, remedy);
    return prediction.gain.speedup;
}

/* Returns a new string if one setting removes the cause, or else NULL. */
static char *curing_setting(const struct finding *finding)
{
    const struct replay_check *check = replay_check(finding->loop->replay);
    const char *pool = cause_spinning_pool(finding->totals);
    const struct thread *thread = time_totals_top(&finding->totals->views[BY_THREAD]).subject;

    if (pool && thread && thread->pid != finding->loop->loop->thread->pid)
        return format_string("%s=1", pool);
    if (finding->cause == CATEGORY_WORKER_STARTUP && check->loader == LOADER_DATALOADER &&
        check->restarts_workers)
        return copy_string("persistent_workers=True");
    return NULL;
}

static void add_cures(remedy_list *remedies, const struct finding *finding, struct gain gain)
{
    char *setting = curing_setting(finding);

    if (setting) {
        insert_by_gain(remedies,
                       (struct remedy){.change = setting, .is_setting = true, .gain = gain});
        return;
    }
    vector_for_each (remedy, &finding->remedies)
        insert_by_gain(remedies,
                       (struct remedy){.change = copy_string(remedy->change), .gain = gain});
}

/* Without a replay, assume that curing one cause in the input could hide all the others. */
static double bound_from_share(const struct finding *finding)
{
    uint64_t lost_ns = finding->lost_ns;

    if (finding->cause == CATEGORY_DEBUG && detects_anomalies(finding->loop))
        lost_ns *= MAX_ANOMALY_COST_FACTOR;
    else if (is_about_input(finding->totals) && !finding->is_first_batch)
        lost_ns = max_u64(lost_ns, finding->loop->activities_ns[ACTIVITY_INPUT]);
    return speedup_without(lost_ns, finding->whole_ns);
}

bool predict_remedies(struct finding *finding)
{
    const struct loop_summary *loop = finding->loop;
    remedy_list remedies = {0};

    finding->best_speedup = bound_from_share(finding);
    /* The replay covers neither the warm-up nor the part of a cause that cannot be measured. */
    if (finding->is_first_batch || (finding->cause == CATEGORY_DEBUG && detects_anomalies(loop)))
        return false;
    struct prediction cure =
        replay_predict(loop->replay, &(struct what_if){.removed = CATEGORY_BIT(finding->cause)});

    if (cure.obstacle)
        return false;
    if (advises_sizes(finding)) {
        double gain =
            add_sizes(&remedies, finding, choose_workers(loop->replay), MIN_GAIN_OF_WORKERS);

        add_sizes(&remedies, finding, choose_cpus(loop->replay), gain * MIN_GAIN_OF_CPUS);
    }
    if (cure.gain.speedup >= MIN_GAIN)
        add_cures(&remedies, finding, cure.gain);
    finding_clear_remedies(finding);
    finding->best_speedup = cure.gain.high;
    vector_for_each (remedy, &remedies) {
        finding->best_speedup = fmax(finding->best_speedup, remedy->gain.high);
        finding_push_remedy(finding, *remedy);
    }
    vector_deinit(&remedies);
    if (!finding->advice)
        finding->advice = format_string("Removing this alone would gain nothing: %s sets the pace.",
                                        category_info[cure.limit].key);
    return true;
}

double speedup_without_causes(const struct loop_summary *loop, bool counts_straggler)
{
    struct what_if change = {0};

    for (enum category cause = 0; cause < CATEGORY_COUNT; cause++)
        if (is_cause(cause) && (cause != CATEGORY_STRAGGLER || counts_straggler))
            change.removed |= CATEGORY_BIT(cause);
    double predicted =
        loop->verdict == VERDICT_SLOW ? replay_predict(loop->replay, &change).gain.speedup : 0;

    return predicted > 0 ? predicted : speedup_without(loop->lost_ns, loop->totals.whole_ns);
}
