// SPDX-License-Identifier: BSD-2-Clause
#include "cli/inputs.h"

#include "formats/capture.h"

void inputs_deinit(struct inputs *inputs)
{
    capture_list_deinit(&inputs->captures);
    redaction_destroy_indirect(&inputs->redaction);
}

struct error *inputs_find(struct inputs *inputs, char *const *runs, size_t count)
{
    return runs_find(runs, count, &inputs->captures);
}

size_t inputs_count(const struct inputs *inputs)
{
    return inputs->captures.paths.count;
}

/* Some outputs give the capture's own path. It is absolute so that nothing resolves it. */
static void redact_capture(struct redaction *redaction, size_t index, struct capture_reader *reader,
                           char **path)
{
    redaction_apply(redaction, reader);
    free(*path);
    *path = format_string("/redacted/capture%zu" CAPTURE_SUFFIX, index + 1);
}

struct error *inputs_open_one(const struct inputs *inputs, struct run *run)
{
    struct error *error = run_open(run, inputs->captures.paths.items[0]);

    if (!error && inputs->redaction)
        redact_capture(inputs->redaction, 0, run->reader, &run->capture_path);
    return error;
}

void inputs_open_all(const struct inputs *inputs, struct capture_set *set)
{
    runs_open(&inputs->captures, set);
    if (!inputs->redaction)
        return;
    for (size_t i = 0; i < set->captures.count; i++) {
        struct set_capture *capture = &set->captures.items[i];

        redact_capture(inputs->redaction, i, capture->reader, &capture->path);
    }
    vector_for_each (reason, &set->unread) {
        AUTO_FREE char *original = *reason;

        *reason = redact_message(inputs->redaction, original);
    }
}
