// SPDX-License-Identifier: BSD-2-Clause
/* Checks the replay against the recording, and turns simulated times into gains with intervals. */
#include "analyze/replay/replay.h"

#include <math.h>

#include "analyze/replay/fit.h"
#include "analyze/replay/step_tasks.h"
#include "base/units.h"

#define MIN_STEPS 4
#define MAX_ERROR 0.15
/* Every interval allows this much either way for what the model leaves out. */
#define BASE_MARGIN 0.02
#define MARGIN_PER_DOUBLING 0.015
#define SAMPLED_MARGIN 0.05
#define MAX_SPEEDUP 1000

const char *const assumption_texts[ASSUMPTIONS] = {
    [ASSUMES_SERVER] = "The server and the network bear more requests at once. If they are at "
                       "their limit already, more workers gain nothing.",
    [ASSUMES_STORAGE] = "The storage bears more reads at once. If it is at its limit already, "
                        "more workers gain nothing.",
    [ASSUMES_NO_LOCK] = "The file that the loader locks does not make workers wait for each other.",
    [ASSUMES_WORKER_COST] = "The loading can run in another process, and a batch has only a few "
                            "tensors. Each tensor takes time to pass on.",
    [ASSUMES_GIL] = "Extension modules mostly release the GIL while they work.",
    [ASSUMES_THREADS] = "The model uses a thread for each CPU, and gains less from each new one.",
    [ASSUMES_ALL_RANKS] = "The change is made on every rank.",
    [ASSUMES_SAMPLES] = "The samples show the loader fairly. They miss short waits, and locks that "
                        "nothing had to wait for.",
};

struct replay {
    struct replay_source source;
    bool is_checked;
    struct replay_check check;
    char *obstacle;
    struct fitted_job job;
    struct outcome unchanged[OUTLOOKS];
};

struct replay *replay_create(const struct replay_source *source)
{
    struct replay *replay = allocate(1, sizeof(*replay));

    replay->source = *source;
    return replay;
}

void replay_destroy(struct replay *replay)
{
    if (!replay)
        return;
    task_set_deinit(&replay->job.workload.set);
    vector_deinit(&replay->source.other_ranks);
    free(replay->obstacle);
    free(replay);
}

static size_t count_logged_steps(const struct recorded_loop *recorded)
{
    size_t count = 0;

    for (size_t i = 1; i < recorded->log->steps.count; i++)
        count += recorded->log->steps.items[i].index >= recorded->uncounted_steps;
    return count;
}

static struct fitted_job fit_recording(const struct replay_source *source)
{
    struct recorded_loop recorded = source->recorded;
    struct fitted_job job = fit_job(make_workload(&recorded), recorded.cpus, source->quota_cpus);

    if (!recorded.is_sampled || job.workload.loader != LOADER_DATALOADER ||
        fit_error(&job) < SAMPLED_MARGIN)
        return job;
    /* The sampler misses some deliveries, which makes the batches look more uneven than they are.
     */
    recorded.cuts_evenly = true;
    struct fitted_job even = fit_job(make_workload(&recorded), recorded.cpus, source->quota_cpus);
    bool is_even_better = fit_error(&even) < fit_error(&job);

    task_set_deinit(is_even_better ? &job.workload.set : &even.workload.set);
    return is_even_better ? even : job;
}

static void run_unchanged(struct replay *replay)
{
    const struct recorded_loop *recorded = &replay->source.recorded;
    const struct workload *workload = &replay->job.workload;
    struct replay_check *check = &replay->check;

    replay->job = fit_recording(&replay->source);
    for (enum outlook outlook = 0; outlook < OUTLOOKS; outlook++)
        replay->unchanged[outlook] = simulate_change(&replay->job, &(struct what_if){0}, outlook);
    double replayed_ns = fmax(replay->unchanged[OUTLOOK_LIKELY].total_ns, workload->relay_ns);

    check->has_run = true;
    check->error = replayed_ns / fmax(workload->total_ns, 1) - 1;
    check->loader = workload->loader;
    check->workers = workload->workers;
    if (replay->source.sees_threads && (replay->source.knows_cpus || replay->source.quota_cpus > 0))
        check->cpus = usable_cpus(
            &(struct machine){.cpus = recorded->cpus, .quota_cpus = replay->source.quota_cpus});
    check->steps = workload->steps;
    check->has_input = workload->has_input && replay->source.sees_threads;
    for (size_t i = 1; i < workload->set.steps.count; i++)
        check->restarts_workers |= workload->set.steps.items[i].starts_workers;
    if (fabs(check->error) > MAX_ERROR)
        check->obstacle = replay->obstacle = format_string(
            "with nothing changed, the replay's steps take %s and the recorded ones %s, so the job "
            "works in a way that the replay does not model",
            format_duration((uint64_t)fmin(replayed_ns / (double)workload->steps, 1e18)).text,
            format_duration((uint64_t)fmin(workload->total_ns / (double)workload->steps, 1e18))
                .text);
}

const struct replay_check *replay_check(struct replay *replay)
{
    struct replay_check *check = &replay->check;

    if (replay->is_checked)
        return check;
    replay->is_checked = true;
    check->mean_ns = replay->source.mean_ns;
    if (replay->source.obstacle)
        check->obstacle = replay->source.obstacle;
    else if (count_logged_steps(&replay->source.recorded) < MIN_STEPS)
        check->obstacle = "a replay needs four steps after the warm-up (record more)";
    else
        run_unchanged(replay);
    return check;
}

/* The share of the recorded time that the critical path spent in a category. */
static double share_of(const struct replay *replay, enum category category)
{
    return replay->source.categories_ns[category] / replay->source.mean_ns;
}

static bool changes_workers(const struct replay *replay, const struct what_if *change)
{
    return workers_after(&replay->job, change) != replay->job.workload.workers;
}

static const char *find_obstacle(struct replay *replay, const struct what_if *change)
{
    if (replay_check(replay)->obstacle)
        return replay->check.obstacle;
    if (!replay->source.sees_threads && (change->sets_workers || change->cpus > 0))
        return "an imported profile does not show the loader's workers or the use of CPUs (record "
               "the job with `stallplane record`)";
    if (!changes_workers(replay, change))
        return NULL;
    if (!replay->job.workload.has_input)
        return "nothing in the recording shows where the loop gets its batches (iterate through "
               "stallplane.steps)";
    if (!replay->job.workload.workers && share_of(replay, CATEGORY_INPUT) > 1.0 / MINOR_DIVISOR)
        return "the loop waits for input from something that was not recorded";
    return NULL;
}

/* The mean step of the slowest other rank, if the change removes all that it could there. */
static double slowest_other_rank_ns(const struct replay *replay, const struct what_if *change)
{
    bool may_hide_input = changes_workers(replay, change) || change->cpus > 0;
    double model_saved = change->model_speed > 0 ? 1 - 1 / change->model_speed : 0;
    double slowest_ns = 0;

    vector_for_each (rank, &replay->source.other_ranks) {
        const double *times_ns = rank->categories_ns;
        double saved_ns = model_saved * (times_ns[CATEGORY_COMPUTE] + times_ns[CATEGORY_GPU_BUSY]);

        if (rank->is_straggler && removes(change, CATEGORY_STRAGGLER))
            continue;
        for (enum category category = 0; category < CATEGORY_COUNT; category++)
            saved_ns += removes(change, category) ? times_ns[category] : 0;
        saved_ns += may_hide_input ? rank->input_ns : 0;
        slowest_ns = fmax(slowest_ns, rank->own_ns - saved_ns);
    }
    return slowest_ns;
}

/* The mean step that some other part of the job allows at best. */
static double floor_ns(const struct replay *replay, const struct what_if *change,
                       enum category *limit)
{
    const struct workload *workload = &replay->job.workload;
    bool has_relay = workers_after(&replay->job, change) && !removes(change, CATEGORY_HANDOFF);
    double relay_ns = has_relay ? workload->relay_ns / (double)workload->steps : 0;
    double ranks_ns = slowest_other_rank_ns(replay, change);

    *limit = relay_ns > ranks_ns ? CATEGORY_HANDOFF : CATEGORY_STRAGGLER;
    return fmin(fmax(relay_ns, ranks_ns), replay->source.mean_ns);
}

/*
 * Scales a result from the logged steps to all the steps. The log may have more or less than its
 * share of rare costs, such as checkpoints, and those do not shrink with the rest.
 */
static double scale_to_loop_ns(const struct replay *replay, const struct what_if *change,
                               double ratio)
{
    const struct workload *workload = &replay->job.workload;
    double logged_ns = workload->total_ns / (double)workload->steps * ratio, step_ns = logged_ns;

    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        double missed_ns = replay->source.categories_ns[category] -
                           workload->categories_ns[category] / (double)workload->steps;

        if (!removes(change, category))
            step_ns += missed_ns * (category_info[category].is_deliberate ? 1 : ratio);
    }
    return fmax(fmax(step_ns, logged_ns / 2), replay->source.mean_ns / MAX_SPEEDUP);
}

/*
 * The changed time as a share of the recorded one. The unchanged replay's error carries over fully
 * to a small change, and less to a large one, after which something else sets the pace.
 */
static double correct_for_error(const struct replay *replay, double changed_ns, double unchanged_ns)
{
    double ratio = fmax(changed_ns, 1) / fmax(unchanged_ns, 1);

    return ratio * pow(1 + replay->check.error, 1 - fmin(ratio, 1 / ratio));
}

static double predict_step_ns(const struct replay *replay, const struct what_if *change,
                              enum outlook outlook, enum category *limit)
{
    struct outcome outcome = simulate_change(&replay->job, change, outlook);
    double ratio = correct_for_error(replay, outcome.total_ns, replay->unchanged[outlook].total_ns);
    double step_ns = scale_to_loop_ns(replay, change, ratio);
    double least_ns = floor_ns(replay, change, limit);

    if (step_ns >= least_ns)
        *limit = is_cause(outcome.limit) ? outcome.limit : CATEGORY_COMPUTE;
    return fmax(step_ns, least_ns);
}

static bool loader_waits_for(const struct replay *replay, const struct what_if *change,
                             enum category category)
{
    const struct task_set *set = &replay->job.workload.set;
    double waits_ns = 0, total_ns = 0;

    vector_for_each (batch, &set->batches) {
        for (size_t i = batch->first; i < batch->end; i++) {
            total_ns += set->tasks.items[i].time_ns;
            waits_ns += set->tasks.items[i].category == category ? set->tasks.items[i].time_ns : 0;
        }
    }
    return !removes(change, category) && waits_ns > total_ns / MINOR_DIVISOR;
}

static unsigned find_assumptions(const struct replay *replay, const struct what_if *change)
{
    const struct workload *workload = &replay->job.workload;
    bool has_more = workers_after(&replay->job, change) > max_u64(workload->workers, 1);
    const bool holds[ASSUMPTIONS] = {
        [ASSUMES_SERVER] = has_more && loader_waits_for(replay, change, CATEGORY_NETWORK),
        [ASSUMES_STORAGE] = has_more && loader_waits_for(replay, change, CATEGORY_STORAGE),
        [ASSUMES_NO_LOCK] = has_more && workload->may_lock,
        [ASSUMES_WORKER_COST] = !workload->workers && changes_workers(replay, change),
        [ASSUMES_GIL] = has_more && workload->loader == LOADER_THREADS && !replay->job.knows_gil,
        [ASSUMES_THREADS] =
            change->cpus > 0 && !change->keeps_threads && has_thread_pool(&replay->job),
        [ASSUMES_ALL_RANKS] =
            replay->source.other_ranks.count && !removes(change, CATEGORY_STRAGGLER),
        [ASSUMES_SAMPLES] = replay->source.recorded.is_sampled && is_a_change(&replay->job, change),
    };
    unsigned assumptions = 0;

    for (enum assumption assumption = 0; assumption < ASSUMPTIONS; assumption++)
        assumptions |= (unsigned)holds[assumption] << assumption;
    return assumptions;
}

/* How far either way the model itself may be off, as a factor. */
static double find_margin(const struct replay *replay, const struct what_if *change, double speedup)
{
    const struct workload *workload = &replay->job.workload;
    double unlogged = workload->total_ns / (double)workload->steps / replay->source.mean_ns - 1;
    double margin = BASE_MARGIN + MARGIN_PER_DOUBLING * fabs(log2(speedup)) +
                    0.5 / (double)workload->steps + fabs(unlogged) / 2;

    if (replay->source.recorded.is_sampled)
        margin += SAMPLED_MARGIN;
    return 1 + fabs(replay->check.error) + (is_a_change(&replay->job, change) ? margin : 0);
}

/*
 * A pool's threads spin while one of them waits for a CPU. The sampler has no native stacks, and
 * takes that for the model's work. Returns the factor by which a change may therefore gain more.
 */
static double unseen_spinning(const struct replay *replay, const struct what_if *change)
{
    const struct workload *workload = &replay->job.workload;

    if (!replay->source.recorded.is_sampled || workload->model_width < MIN_POOL_WIDTH ||
        !is_a_change(&replay->job, change))
        return 1;
    return 1 + workload->delays.trainer_ns / fmax(workload->total_ns, 1);
}

struct prediction replay_predict(struct replay *replay, const struct what_if *change)
{
    struct prediction prediction = {.obstacle = find_obstacle(replay, change)};
    double mean_ns = replay->source.mean_ns;
    struct gain *gain = &prediction.gain;

    if (prediction.obstacle)
        return prediction;
    gain->speedup = mean_ns / predict_step_ns(replay, change, OUTLOOK_LIKELY, &prediction.limit);
    gain->low = gain->high = gain->speedup;
    for (enum outlook outlook = OUTLOOK_WORST; outlook < OUTLOOKS; outlook++) {
        enum category limit;
        double speedup = mean_ns / predict_step_ns(replay, change, outlook, &limit);

        gain->low = fmin(gain->low, speedup);
        gain->high = fmax(gain->high, speedup);
    }
    double margin = find_margin(replay, change, gain->speedup);

    gain->low /= margin;
    gain->high *= margin * unseen_spinning(replay, change);
    /* With less to do, tasks may happen to collide more often, but that is chance. */
    if (change->removed && !changes_resources(&replay->job, change))
        *gain = (struct gain){.speedup = fmax(gain->speedup, 1),
                              .low = fmax(gain->low, 1),
                              .high = fmax(gain->high, 1)};
    prediction.step_ns = mean_ns / gain->speedup;
    prediction.assumptions = find_assumptions(replay, change);
    return prediction;
}

double replay_score(struct replay *replay, const struct what_if *change)
{
    const struct outcome *unchanged = &replay->unchanged[OUTLOOK_LIKELY];
    enum category limit;

    if (find_obstacle(replay, change))
        return 0;
    struct outcome outcome = simulate_change(&replay->job, change, OUTLOOK_LIKELY);
    double time_ns = outcome.total_ns + fmax(0, outcome.warm_up_ns - unchanged->warm_up_ns);
    double step_ns =
        scale_to_loop_ns(replay, change, correct_for_error(replay, time_ns, unchanged->total_ns));

    return replay->source.mean_ns / fmax(step_ns, floor_ns(replay, change, &limit));
}
