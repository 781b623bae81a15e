// SPDX-License-Identifier: BSD-2-Clause
/* Switches the sampling mode as the job's marks start and stop. */
#include "collect/kernel/sampling_mode.h"

#include "base/clock.h"
#include "collect/ipc/broker_client.h"

/*
 * The job has stopped marking if no mark comes for this long, or for TIMEOUT_GAPS times mark_gap_ns
 * if that is longer.
 */
#define MIN_MARK_TIMEOUT_NS (2 * SECOND)
#define TIMEOUT_GAPS 3
/*
 * Each mark shrinks mark_gap_ns by 1/8, so that one long gap, such as a compilation, is forgotten.
 */
#define GAP_DECAY_DIVISOR 8

static void apply_mode(struct sampling_controller *sampling, bool renews_samplers)
{
    AUTO_ERROR struct error *error = broker_set_sampling((struct sampling_request){
        .mode = sampling->mode,
        .has_many_jobs = sampling->has_many_jobs,
        .has_step_function = sampling->has_step_function,
        .renews_samplers = sampling->takes_samples && renews_samplers,
    });

    if (!error)
        return;
    sampling->takes_samples = false;
    capture_notice(sampling->writer, "There are no CPU samples: %s (run as root).", error->message);
}

static void set_mode(struct sampling_controller *sampling, enum sampling_mode mode)
{
    bool changes_rate = (mode == SAMPLING_DENSE) != (sampling->mode == SAMPLING_DENSE);

    if (mode == sampling->mode)
        return;
    sampling->mode = mode;
    sampling->changed_ns = monotonic_ns();
    apply_mode(sampling, changes_rate);
}

void sampling_reopen_events(struct sampling_controller *sampling)
{
    apply_mode(sampling, true);
}

void sampling_begin(struct sampling_controller *sampling)
{
    set_mode(sampling, SAMPLING_DENSE);
}

static void update_mark_gap(struct sampling_controller *sampling, uint64_t now_ns)
{
    uint64_t decayed_ns = sampling->mark_gap_ns - sampling->mark_gap_ns / GAP_DECAY_DIVISOR;

    if (sampling->marked_ns)
        sampling->mark_gap_ns = max_u64(decayed_ns, now_ns - sampling->marked_ns);
    sampling->marked_ns = now_ns;
}

static void check_uprobe_hits(struct sampling_controller *sampling, uint64_t now_ns)
{
    enum {
        BACKWARD = UPROBE_SUM(UPROBE_TORCH_BACKWARD),
        FETCH = UPROBE_SUM(UPROBE_TF_FETCH),
        JITTED = UPROBE_SUM(UPROBE_JAX_CALL),
    };
    uint64_t sums[PROBE_SUMS];

    broker_read_sums(SUM_BIT(BACKWARD) | SUM_BIT(FETCH) | SUM_BIT(JITTED), sums);
    uint64_t framework_mark_count = sums[BACKWARD] + sums[FETCH], jitted_call_count = sums[JITTED];

    if (framework_mark_count != sampling->framework_mark_count)
        sampling->framework_marked_ns = now_ns;
    if (framework_mark_count != sampling->framework_mark_count ||
        jitted_call_count != sampling->jitted_call_count)
        sampling->has_new_step = true;
    sampling->framework_mark_count = framework_mark_count;
    sampling->jitted_call_count = jitted_call_count;
}

static bool is_recent(const struct sampling_controller *sampling, uint64_t mark_ns, uint64_t now_ns)
{
    uint64_t timeout_ns = max_u64(MIN_MARK_TIMEOUT_NS, TIMEOUT_GAPS * sampling->mark_gap_ns);

    return mark_ns && now_ns - mark_ns < timeout_ns;
}

void sampling_update(struct sampling_controller *sampling, bool has_uprobes)
{
    uint64_t now_ns = monotonic_ns();

    if (sampling->stays_dense)
        return;
    if (has_uprobes)
        check_uprobe_hits(sampling, now_ns);
    if (sampling->has_new_step)
        update_mark_gap(sampling, now_ns);
    sampling->has_new_step = false;

    if (is_recent(sampling, sampling->framework_marked_ns, now_ns))
        set_mode(sampling, SAMPLING_SPARSE);
    else if (is_recent(sampling, sampling->marked_ns, now_ns))
        set_mode(sampling, SAMPLING_MEDIUM);
    else
        set_mode(sampling, SAMPLING_DENSE);
}
