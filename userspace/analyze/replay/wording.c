// SPDX-License-Identifier: BSD-2-Clause
/* Formats gains, and lists the parts of a change. */
#include "analyze/replay/wording.h"

#include <math.h>
#include <stdio.h>

#include "base/text.h"

struct short_text format_speedup(double speedup)
{
    struct short_text out;
    int decimals = speedup < 9.95 ? 1 : 0;

    if (speedup < 0.01)
        snprintf(out.text, sizeof(out.text), "%.1g", speedup);
    else
        snprintf(out.text, sizeof(out.text), "%.*f", speedup < 1.2 ? 2 : decimals, speedup);
    return out;
}

struct short_text format_step(double step_ns)
{
    return format_duration((uint64_t)fmin(round(step_ns), 1e18));
}

char *describe_gain(struct gain gain)
{
    return format_string("%sx %s (%s to %s)", format_speedup(gain.speedup).text,
                         gain.speedup >= 1.005 ? "faster" : "as fast",
                         format_speedup(gain.low).text, format_speedup(gain.high).text);
}

char *describe_change(const struct what_if *change)
{
    VECTOR(char *) parts = {0};
    char *text = NULL;

    if (change->sets_workers)
        vector_push(&parts,
                    format_string("%u worker%s", change->workers, change->workers == 1 ? "" : "s"));
    if (change->cpus > 0)
        vector_push(&parts,
                    format_string("%.4g CPU%s", change->cpus, change->cpus == 1 ? "" : "s"));
    if (change->model_speed > 0)
        vector_push(&parts, format_string("a model %gx as fast", change->model_speed));
    for (enum category cause = 0; cause < CATEGORY_COUNT; cause++)
        if (removes(change, cause))
            vector_push(&parts, format_string("no %s", category_info[cause].key));
    vector_for_each (part, &parts) {
        text_append(&text, part == vector_last(&parts) ? " and " : ", ", *part);
        free(*part);
    }
    vector_deinit(&parts);
    return text;
}
