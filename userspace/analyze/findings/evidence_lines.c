// SPDX-License-Identifier: BSD-2-Clause
/* Builds, copies and frees `struct evidence` and `struct where`. */
#include "analyze/findings/evidence_lines.h"

#include "base/text.h"

#define MAX_PIDS 64

/* A long line is shortened in the middle, so that a path at its end keeps its file name. */
void evidence_add(struct evidence *evidence, const char *format, ...)
{
    va_list arguments;
    size_t used = 0;

    va_start(arguments, format);
    AUTO_FREE char *raw = format_string_v(format, arguments);
    va_end(arguments);
    AUTO_FREE char *line = text_abbreviate(raw, EVIDENCE_MAX_CHARACTERS / 3);

    vector_for_each (earlier, &evidence->lines)
        used += strlen(*earlier) + 1;
    if (used + strlen(line) <= EVIDENCE_MAX_CHARACTERS)
        vector_push(&evidence->lines, take(line));
}

void evidence_add_frame(struct evidence *evidence, const char *prefix, const struct frame *frame)
{
    AUTO_FREE char *location = describe_frame_briefly(frame);

    evidence_add(evidence, "%s%s", prefix, location);
}

void evidence_append(struct evidence *evidence, const struct evidence *more)
{
    vector_for_each (line, &more->lines)
        evidence_add(evidence, "%s", *line);
}

void evidence_deinit(struct evidence *evidence)
{
    vector_for_each (line, &evidence->lines)
        free(*line);
    vector_deinit(&evidence->lines);
}

void where_set_frame(struct where *where, const struct frame *frame)
{
    if (where->function)
        return;
    where->function = describe_function(frame);
    where->file = copy_string(frame_path(frame));
    where->line = frame->line;
}

void where_add_pid(struct where *where, uint32_t pid)
{
    vector_for_each (known, &where->pids)
        if (*known == pid)
            return;
    if (where->pids.count < MAX_PIDS)
        vector_push(&where->pids, pid);
}

struct where where_copy(const struct where *where)
{
    struct where copy = {
        .thread = copy_string(where->thread),
        .resource = copy_string(where->resource),
        .function = copy_string(where->function),
        .file = copy_string(where->file),
        .line = where->line,
    };

    vector_for_each (pid, &where->pids)
        vector_push(&copy.pids, *pid);
    return copy;
}

void where_deinit(struct where *where)
{
    vector_deinit(&where->pids);
    free(where->thread);
    free(where->resource);
    free(where->function);
    free(where->file);
    *where = (struct where){0};
}
