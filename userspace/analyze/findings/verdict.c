// SPDX-License-Identifier: BSD-2-Clause
/* Applies the verdict's thresholds, and sorts a loop's causes into findings and minor causes. */
#include "analyze/findings/verdict.h"

#include <signal.h>

#include "analyze/findings/evidence.h"
#include "analyze/findings/loop_gpus.h"
#include "analyze/findings/names.h"
#include "analyze/findings/predicted_remedies.h"
#include "analyze/findings/thin_sample.h"
#include "analyze/findings/timed_steps.h"
#include "analyze/window/thread_window.h"
#include "base/text.h"

#define KILL_MARGIN_NS (2 * SECOND) /* a large process takes a while to exit */

/*
 * The time that a loop's losses are measured against. For an evaluation loop, this includes the
 * training loops on the same thread.
 */
static uint64_t reference_time_ns(const struct verdict_context *run,
                                  const struct loop_summary *loop)
{
    uint64_t time_ns = loop->totals.whole_ns;

    vector_for_each (other, run->loops)
        if (loop->loop->is_evaluation && !other->loop->is_evaluation &&
            other->loop->thread == loop->loop->thread)
            time_ns += other->totals.whole_ns;
    return time_ns;
}

uint64_t unexplained_ns(const struct recording *recording, const struct loop_totals *totals)
{
    /* An imported profile never shows why input was slow, so `input` counts as explained there. */
    return totals->categories_ns[CATEGORY_UNKNOWN] +
           (recording->settings.imported_from ? 0 : totals->categories_ns[CATEGORY_INPUT]);
}

static void add_evidence_and_remedies(const struct verdict_context *run, struct finding *finding,
                                      bool names_steps)
{
    finding->is_guess = finding->totals->guessed_ns > finding->totals->lost_ns / 2;
    gather_evidence(run->model, finding, names_steps);
    find_remedies(run->model, run->loads, finding);
}

/*
 * CPU time is attributed to the nearest sample, so a long activity can spill into a neighbouring
 * step by one sample period. Returns the amount to ignore in each step.
 */
static uint64_t spill_ns(const struct loop_summary *loop, enum category cause)
{
    uint64_t longest_ns = 0;

    for (size_t i = 0; category_info[cause].is_deliberate && i < loop->totals.steps; i++)
        longest_ns =
            max_u64(longest_ns, step_category_ns(&loop_summary_first_counted(loop)[i], cause));
    return longest_ns > 3 * SAMPLE_PERIOD_NS ? SAMPLE_PERIOD_NS : 0;
}

static struct finding finding_of(const struct loop_summary *loop, enum category cause)
{
    return (struct finding){
        .cause = cause,
        .loop = loop,
        .totals = &loop->by_category[cause],
        .lost_ns = loop->totals.categories_ns[cause],
        .whole_ns = loop->totals.whole_ns,
        .spill_ns = spill_ns(loop, cause),
    };
}

struct finding describe_cause(const struct verdict_context *run, const struct loop_summary *loop,
                              enum category cause, bool names_steps)
{
    struct finding finding = finding_of(loop, cause);

    add_evidence_and_remedies(run, &finding, names_steps);
    return finding;
}

bool describe_long_warm_up(const struct verdict_context *run, const struct loop_summary *loop,
                           struct finding *finding)
{
    uint64_t length_ns = loop_summary_warm_up_ns(loop);
    enum category largest = CATEGORY_COMPUTE;

    if (!loop->warm_up || length_ns < STALL_NS ||
        !is_stall(length_ns, loop->totals.whole_median_ns))
        return false;
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (loop->warm_up[category].lost_ns > loop->warm_up[largest].lost_ns)
            largest = category;
    *finding = (struct finding){
        .cause = largest,
        .loop = loop,
        .totals = &loop->warm_up[largest],
        .lost_ns = loop->warm_up[largest].lost_ns,
        .whole_ns = loop->totals.whole_ns + length_ns,
        .is_rare = true,
        .is_first_batch = true,
    };
    if (is_cause(largest))
        add_evidence_and_remedies(run, finding, true);
    return true;
}

/*
 * Waiting for a shuffle buffer to fill recurs in every epoch, so it counts as a stall even though
 * it is in the warm-up.
 */
static bool find_first_batch_stall(const struct verdict_context *run,
                                   const struct loop_summary *loop, struct finding *finding)
{
    if (!describe_long_warm_up(run, loop, finding))
        return false;
    if (is_cause(finding->cause) && !category_info[finding->cause].is_deliberate &&
        finding->totals->input_ns >= 2 * STALL_NS &&
        has_percent(finding->lost_ns, reference_time_ns(run, loop) + finding->lost_ns,
                    SLOW_PERCENT))
        return true;
    finding_deinit(finding);
    return false;
}

static bool counts_as_lost(enum category category, const struct finding *straggler)
{
    /*
     * Some rank is last in every step. Waiting for it is a loss only if comparing the ranks made a
     * finding.
     */
    return is_cause(category) && (category != CATEGORY_STRAGGLER || straggler);
}

/*
 * A single bad step in a short run may be chance. So unless the loss is large, the other steps must
 * lose time too.
 */
static bool is_slow(const struct loop_summary *loop, const struct finding *straggler,
                    uint64_t reference_ns)
{
    const struct step *steps = loop_summary_first_counted(loop);
    uint64_t worst_ns = 0;

    for (size_t i = 0; loop->totals.steps > 2 && i < loop->totals.steps; i++) {
        uint64_t lost_ns = 0;

        for (enum category category = 0; category < CATEGORY_COUNT; category++)
            lost_ns +=
                counts_as_lost(category, straggler) ? step_category_ns(&steps[i], category) : 0;
        worst_ns = max_u64(worst_ns, lost_ns);
    }
    return loop->lost_ns >= BRIEF_NS && has_percent(loop->lost_ns, reference_ns, SLOW_PERCENT) &&
           (loop->lost_ns >= STALL_NS ||
            has_percent(loop->lost_ns - worst_ns, reference_ns - worst_ns, SLOW_PERCENT / 2.0));
}

static bool has_stalls(const struct loop_summary *loop, enum category cause, uint64_t reference_ns)
{
    const struct step *steps = loop_summary_first_counted(loop);
    uint64_t stalls_ns = 0;

    for (size_t i = 0; i < loop->totals.steps; i++)
        if (is_stall(step_category_ns(&steps[i], cause), loop->totals.whole_median_ns))
            stalls_ns += step_category_ns(&steps[i], cause);
    return !category_info[cause].is_deliberate && stalls_ns >= STALL_NS &&
           has_percent(stalls_ns, reference_ns, LISTED_PERCENT);
}

static int compare_most_lost_first(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;

    if (a->lost_ns != b->lost_ns)
        return COMPARE(b->lost_ns, a->lost_ns);
    return COMPARE(a->cause, b->cause);
}

static finding_list list_causes(const struct verdict_context *run, const struct loop_summary *loop,
                                const struct finding *straggler)
{
    finding_list causes = {0};

    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        if (is_cause(category) && category != CATEGORY_STRAGGLER &&
            has_percent(loop->totals.categories_ns[category], loop->totals.whole_ns,
                        LISTED_PERCENT))
            vector_push(&causes, describe_cause(run, loop, category, true));
    if (straggler) {
        vector_push(&causes, finding_copy(straggler));
        vector_last(&causes)->loop = loop;
        vector_last(&causes)->totals = &loop->by_category[CATEGORY_STRAGGLER];
        predict_remedies(vector_last(&causes));
    }
    vector_sort(&causes, compare_most_lost_first);
    return causes;
}

/*
 * Returns a DataLoader's worker that crashed or was killed as the loop ended, or NULL. A loader
 * ends its own workers with SIGTERM, and a signal that also ended the trainer was meant for the
 * whole job.
 */
static const struct thread *find_killed_worker(const struct verdict_context *run,
                                               const struct loop_summary *loop)
{
    const struct thread *trainer = loop->loop->thread->leader;
    uint64_t end_ns = loop_summary_period(loop).end_ns;
    uint64_t margin_ns = KILL_MARGIN_NS + 2 * loop->totals.whole_median_ns;

    vector_for_each (each, &run->window->loaders) {
        const struct thread *worker = *each;

        if (worker->exit_signal && worker->exit_signal != SIGTERM &&
            worker->exit_signal != trainer->exit_signal &&
            thread_descends_from(worker, trainer->pid) &&
            worker->known_until_ns + margin_ns > end_ns &&
            worker->known_until_ns < end_ns + margin_ns)
            return worker;
    }
    return NULL;
}

char *describe_killed_worker(const struct loop_summary *loop)
{
    AUTO_FREE char *who = name_thread(loop->killed_worker);
    uint32_t signal = loop->killed_worker->exit_signal;

    return format_string("the loop ended as %s was killed by signal %u. %s", who, signal,
                         signal == SIGKILL
                             ? "The usual cause is a lack of memory: see its peak below, and the "
                               "job's memory limit."
                             : "Run with num_workers=0 to see the error.");
}

void decide_loop_verdict(const struct verdict_context *run, struct loop_summary *loop,
                         const struct finding *straggler, finding_list *findings,
                         finding_list *minor)
{
    uint64_t reference_ns = reference_time_ns(run, loop);
    bool is_beside_training = reference_ns != loop->totals.whole_ns;
    finding_list causes = list_causes(run, loop, straggler);
    struct finding first_batch;

    loop->killed_worker = find_killed_worker(run, loop);
    loop->lost_ns = 0;
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        loop->lost_ns +=
            counts_as_lost(category, straggler) ? loop->totals.categories_ns[category] : 0;
    if (is_sample_too_thin(&run->model->recording, loop)) {
        loop->verdict = VERDICT_UNSURE;
        vector_for_each (cause, &causes)
            vector_push(minor, *cause);
        vector_deinit(&causes);
        return;
    }
    /*
     * A steady straggler makes the loop SLOW whatever is_slow says. It was judged on the steps that
     * the ranks share, which may be few of this loop's.
     */
    bool waits_steadily = straggler && !straggler->is_rare;

    if (waits_steadily || detects_anomalies(loop) ||
        (causes.count && is_slow(loop, straggler, reference_ns)))
        loop->verdict = VERDICT_SLOW;
    else
        loop->verdict = VERDICT_OK;
    loop->speedup = speedup_without_causes(loop, straggler != NULL);
    vector_for_each (cause, &causes) {
        /*
         * No stalls are reported for an evaluation loop on a thread that also trains: its time is
         * already a cause in the training loop.
         */
        cause->is_rare = !is_beside_training && loop->verdict != VERDICT_SLOW &&
                         has_stalls(loop, cause->cause, reference_ns);
        if (cause->is_rare)
            loop->verdict = VERDICT_STALLS;
        vector_push(loop->verdict == VERDICT_SLOW || cause->is_rare ? findings : minor, *cause);
    }
    vector_deinit(&causes);
    if (loop->verdict == VERDICT_OK && find_first_batch_stall(run, loop, &first_batch)) {
        loop->verdict = VERDICT_STALLS;
        vector_push(findings, first_batch);
    }
    if (loop->verdict == VERDICT_OK &&
        unexplained_ns(&run->model->recording, &loop->totals) >= reference_ns / MINOR_DIVISOR)
        loop->verdict = VERDICT_UNSURE;
    if (loop->verdict == VERDICT_OK && is_slow_without_detail(loop))
        loop->verdict = VERDICT_UNSURE;
    if (loop->verdict == VERDICT_OK && loop->killed_worker)
        loop->verdict = VERDICT_UNSURE;
    loop->has_unseen_gpu = needs_missing_gpu_timeline(run->model, loop);
    if (loop->has_unseen_gpu)
        loop->verdict = VERDICT_UNSURE;
}
