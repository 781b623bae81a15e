// SPDX-License-Identifier: BSD-2-Clause
/* Whether the report names the cause that was planted in a C job. */
#include "base/text.h"
#include "checks.h"
#include "outputs.h"
#include "table.h"

static const struct plant {
    const char *name;
    const char *causes; /* of which the first finding must be one; NULL if there must be none */
} plants[] = {
    {"healthy"},
    {"loader", " sleep input "}, /* without the kernel's probes, a wait for input has no cause */
    {"launch_bound", " launch_bound "},
    {"gpu_sync", " gpu_sync "},
    {"gpu_copy", " gpu_copy "},
};

static void judge_verdict(const struct plant *plant, const char *name, const struct trace *trace)
{
    const json_t *finding = json_array_get(json_object_get(trace->report, "findings"), 0);
    const char *evidence =
        json_string_value(json_array_get(json_object_get(finding, "evidence"), 0));
    long steps = (long)json_array_size(trace_steps(trace));
    bool is_right = plant->causes ? is_listed(plant->causes, text_in(finding, "cause")) : !finding;

    if (steps != answer(name, "steps"))
        row(FAILED, plant->name, "%ld of %ld steps were found", steps, answer(name, "steps"));
    else if (finding)
        expect(is_right, plant->name, "%s, %.0f%% of step time: %s", text_in(finding, "cause"),
               100 * json_number_value(json_object_get(finding, "share")), evidence ?: "");
    else
        expect(is_right, plant->name, "no finding in %ld steps", steps);
}

void check_causes(void)
{
    for (const struct plant *plant = plants; plant < plants + ARRAY_LENGTH(plants); plant++) {
        AUTO_FREE char *name = format_string("planted-%s", plant->name);
        AUTO_TRACE struct trace trace = {0};
        struct job *job = WORKLOAD(name, 0, "planted", plant->name);

        if (went_well(plant->name, trace_job(job, &trace) ?: trace_require_gpu(&trace)))
            judge_verdict(plant, name, &trace);
    }
}
