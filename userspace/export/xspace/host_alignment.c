// SPDX-License-Identifier: BSD-2-Clause
/*
 * Computes each capture's offset on a shared time axis, so that the first steps of all jobs begin
 * together. A job's first step is that of its reference rank. The job's other ranks are placed so
 * that their steps end when that rank's do.
 */
#include "export/xspace/host_alignment.h"

#include "analyze/ranks/step_pairing.h"

const struct rank_loop *loop_to_align(const struct capture_set *set, size_t capture)
{
    const struct rank_loop *best = NULL;

    vector_for_each (item, &set->ranks.loops) {
        const struct rank_loop *loop = *item;

        if (loop->capture != capture)
            continue;
        /* Prefer the loop whose job has the most ranks. */
        if (!best || (loop->job && (!best->job || loop->job->ranks.count > best->job->ranks.count)))
            best = loop;
    }
    return best;
}

/*
 * Returns the time from the start of the capture to its job's first step. The result is negative
 * if that step began before this capture did.
 */
static int64_t time_to_first_step_ns(const struct capture_set *set, size_t capture)
{
    const struct rank_loop *loop = loop_to_align(set, capture);
    const struct rank_loop *reference = loop->job ? loop->job->reference : loop;
    uint64_t clock_offset_ns = loop->job ? (uint64_t)clock_difference_ns(reference, loop) : 0;

    return (int64_t)(reference->start_ns - clock_offset_ns -
                     set->captures.items[capture].period.start_ns);
}

void align_hosts(const struct capture_set *set, const bool *should_align,
                 struct xspace_alignment *alignments)
{
    /* The axis begins with the capture that has the longest time before its job's first step. */
    const struct set_capture *earliest = NULL;
    int64_t longest_time_ns = 0;

    for (size_t i = 0; i < set->captures.count; i++) {
        if (should_align[i] && (!earliest || time_to_first_step_ns(set, i) > longest_time_ns)) {
            earliest = &set->captures.items[i];
            longest_time_ns = time_to_first_step_ns(set, i);
        }
    }
    for (size_t i = 0; i < set->captures.count; i++) {
        if (should_align[i] && earliest)
            alignments[i] = (struct xspace_alignment){
                .delay_ns = (uint64_t)longest_time_ns - (uint64_t)time_to_first_step_ns(set, i),
                .realtime_ns = earliest->realtime_ns,
            };
        else
            alignments[i] =
                (struct xspace_alignment){.realtime_ns = set->captures.items[i].realtime_ns};
    }
}
