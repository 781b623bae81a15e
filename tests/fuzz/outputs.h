// SPDX-License-Identifier: BSD-2-Clause
/*
 * Passes a capture through the analysis and one output, and checks the invariants of any capture.
 */
#pragma once

#include <jansson.h>

#include "analyze/summary/summarize.h"
#include "export/html/html.h"
#include "export/profiles.h"
#include "export/report.h"
#include "export/timeline/chrome.h"
#include "export/xspace/xspace.h"
#include "tests/fuzz/fuzz.h"

enum output {
    OUTPUT_TEXT,
    OUTPUT_JSON,
    OUTPUT_HTML,
    OUTPUT_XSPACE,
    OUTPUT_CHROME,
    OUTPUT_PPROF,
    OUTPUT_FOLDED,
    OUTPUTS,
};

static inline void check_categories_add_up(json_t *step)
{
    json_int_t left_ns = json_integer_value(json_object_get(step, "end_ns")) -
                         json_integer_value(json_object_get(step, "start_ns"));
    const char *name;
    json_t *category;

    json_object_foreach(json_object_get(step, "parts_ns"), name, category)
    {
        REQUIRE(json_integer_value(category) >= 0);
        left_ns -= json_integer_value(category);
    }
    REQUIRE(left_ns == 0);
}

static inline void check_json(const char *text, size_t size)
{
    json_t *root = json_loadb(text, size, 0, NULL), *loops = json_object_get(root, "loops");

    REQUIRE(root);
    for (size_t i = 0; i < json_array_size(loops); i++) {
        json_t *steps = json_object_get(json_array_get(loops, i), "steps");

        for (size_t j = 0; j < json_array_size(steps); j++)
            check_categories_add_up(json_array_get(steps, j));
    }
    json_decref(root);
}

static inline struct error *write_output(const struct summary *summary,
                                         struct capture_reader *reader, enum output output,
                                         uint64_t budget, FILE *out)
{
    AUTO_FREE char *omission = NULL;

    switch (output) {
    case OUTPUT_HTML:
        return report_write_html(summary, reader, out);
    case OUTPUT_XSPACE:
        return xspace_save(summary, reader, budget, NULL, "/dev/null", &omission);
    case OUTPUT_CHROME:
        return chrome_write(summary, reader, budget, out, &omission);
    case OUTPUT_PPROF:
        return pprof_write(summary, reader, out);
    case OUTPUT_FOLDED:
        return folded_write(summary, reader, out);
    default:
        (output == OUTPUT_JSON ? report_write_json : report_write_text)(summary, NULL, out);
        return NULL;
    }
}

/* `choice` picks the output, whether its event budget is small, and whether steps are spooled. */
static inline void analyse_and_write(struct capture_reader *reader, uint8_t choice)
{
    enum output output = choice % OUTPUTS;
    uint64_t budget = choice / OUTPUTS % 2 ? 10 : XSPACE_EVENT_BUDGET;
    AUTO_SUMMARY struct summary summary = {0};
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    struct summary_options options = {.spools_steps = choice / OUTPUTS / 2 % 2};
    AUTO_ERROR struct error *error = summary_init(&summary, reader, options);

    if (!error)
        error = write_output(&summary, reader, output, budget, out);
    fclose(out);
    if (!error && output == OUTPUT_JSON)
        check_json(text, size);
    if (!error && output == OUTPUT_TEXT)
        REQUIRE(!memchr(text, '\x1b', size)); /* names must not inject terminal escapes */
}
