// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sets each segment's GPU label. The host's work counts as lost time only during a gap, which here
 * means GPU idle time. Plain host compute in a gap is attributed to launching, or to an earlier
 * call that kept the host from queueing work. docs/reference/causes.md has the rules.
 */
#pragma once

#include "analyze/attribute/critical_path.h"
#include "analyze/attribute/gpu_phases.h"

/*
 * A sync debt is time for which a call blocked the host while the GPU worked. The host could have
 * been queueing more work, so up to this much of the GPU's later idle time is attributed to the
 * call.
 */
struct sync_debt {
    struct segment segment; /* the blocking call; its period is the call's duration */
    uint64_t left_ns;       /* the part of the debt that no idle time has used up yet */
};

struct sync_debts {
    VECTOR(struct sync_debt) all; /* oldest first */
};

/*
 * Like follow_critical_path, but in each long gap it follows the thread whose launch ends the gap.
 */
void follow_gaps(const struct path_context *context, const struct gpu_phases *phases,
                 segment_list *segments);

/*
 * Splits the host's segments at each change of GPU phase, sets their GPU labels and categories, and
 * appends them to `segments`.
 */
void label_gpu(struct thread_window *window, const struct gpu_phases *phases,
               struct sync_debts *debts, struct step_gpu *gpu, const struct segment *host_segments,
               size_t count, segment_list *segments);

void sync_debts_forget_before(struct sync_debts *debts, uint64_t time_ns);
