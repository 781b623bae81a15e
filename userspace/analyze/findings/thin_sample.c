// SPDX-License-Identifier: BSD-2-Clause
/* Treats each sweep as one draw of whether the loop was losing time. */
#include "analyze/findings/thin_sample.h"

#include <math.h>

#include "analyze/core/thresholds.h"
#include "base/text.h"

#define MIN_SWEEPS 20
/* With this many, even a loop that is close to the threshold gets a verdict. */
#define AMPLE_SWEEPS 200
#define STANDARD_ERRORS 2

static double sweeps_of(const struct recording *recording, const struct loop_summary *loop)
{
    struct period counted = {.start_ns = loop_summary_first_counted(loop)->period.start_ns,
                             .end_ns = loop_summary_period(loop).end_ns};

    return recording_sweeps_during(recording, counted);
}

bool is_sample_too_thin(const struct recording *recording, const struct loop_summary *loop)
{
    if (!recording_is_sampled(recording))
        return false;
    double sweeps = sweeps_of(recording, loop), threshold = SLOW_PERCENT / 100.0;
    double lost = (double)loop->lost_ns / (double)max_u64(loop->totals.whole_ns, 1);

    if (sweeps < MIN_SWEEPS)
        return true;
    return sweeps < AMPLE_SWEEPS &&
           fabs(lost - threshold) < STANDARD_ERRORS * sqrt(threshold * (1 - threshold) / sweeps);
}

char *describe_thin_sample(const struct recording *recording, const struct loop_summary *loop)
{
    uint64_t sweeps = (uint64_t)sweeps_of(recording, loop);

    return format_string("the loop has only %s sample%s, which is too few for a verdict. Record "
                         "more steps.",
                         format_count(sweeps).text, sweeps == 1 ? "" : "s");
}
