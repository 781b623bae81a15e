// SPDX-License-Identifier: BSD-2-Clause
#include "export/profiles.h"

#include <inttypes.h>

#include "base/text.h"

struct folding {
    const struct summary *summary;
    FILE *out;
    VECTOR(char *) names; /* of the frames, by id */
};

/* The format has no quoting, so its separator is shown as control characters are. */
static char *fold(const char *text)
{
    AUTO_FREE char *safe = text_for_terminal(text);
    char *folded = NULL;

    for (char *rest = safe; rest;)
        text_append(&folded, "\\x3b", strsep(&rest, ";"));
    return folded;
}

static char *name_frame(const struct flame_frame *frame)
{
    const char *file = frame->is_users ? basename(frame->file) : frame->file;
    AUTO_FREE char *name = !file ? copy_string(frame->function)
                           : frame->line
                               ? format_string("%s (%s:%u)", frame->function, file, frame->line)
                               : format_string("%s (%s)", frame->function, file);

    return fold(name);
}

static const char *name_of(struct folding *folding, const struct flame_frame *frame)
{
    while (folding->names.count <= frame->id)
        vector_push(&folding->names, NULL);
    char **name = &folding->names.items[frame->id];

    return *name = *name ?: name_frame(frame);
}

static void put_stack(struct folding *folding, const struct flame_stack *stack)
{
    size_t depth = stack->depth;
    AUTO_FREE const char **names = allocate(depth, sizeof(*names));

    for (; stack; stack = stack->caller)
        names[stack->depth - 1] = name_of(folding, stack->frame);
    for (size_t i = 0; i < depth; i++)
        fprintf(folding->out, ";%s", names[i]);
}

static void put_origin(const struct folding *folding, const struct flame_sample *sample)
{
    const struct summary *summary = folding->summary;

    if (!sample->loop) {
        AUTO_FREE char *name = fold(sample->thread && sample->thread->name && *sample->thread->name
                                        ? sample->thread->name
                                        : "thread");

        fprintf(folding->out, ";%s", name);
    } else if (summary->loops.count > 1) {
        const struct rank_loop *joined = summary_joined_loop(summary, sample->loop->loop);

        fprintf(folding->out, ";loop %td", sample->loop - summary->loops.items + 1);
        if (joined->has_rank)
            fprintf(folding->out, " (rank %u)", joined->rank.rank);
    }
}

/*
 * The step is innermost, so that a flame graph shows all steps as one. The bracket that ends it
 * keeps flamegraph.pl from taking its number for a second count.
 */
static void put_line(void *context, const struct flame_sample *sample)
{
    struct folding *folding = context;
    FILE *out = folding->out;

    fputs(flame_state_names[sample->state], out);
    put_origin(folding, sample);
    fprintf(out, ";%s", category_info[sample->cause].key);
    if (sample->stack)
        put_stack(folding, sample->stack);
    else
        fputs(";[no stack]", out);
    if (sample->resource) {
        AUTO_FREE char *resource = fold(sample->resource);

        fprintf(out, ";[%s]", resource);
    }
    if (sample->step)
        fprintf(out, ";[%sstep %" PRId64 "]", sample->is_between_steps ? "before " : "",
                sample->step->number);
    else
        fprintf(out, ";[thread %u]", sample->thread ? sample->thread->tid : 0);
    fprintf(out, " %" PRIu64 "\n", sample->time_ns);
}

struct error *folded_write(const struct summary *summary, struct capture_reader *reader, FILE *out)
{
    AUTO_FLAME_TABLE struct flame_table table = {0};
    struct folding folding = {summary, out};
    struct error *error = flames_read(summary, reader, &table, put_line, &folding);

    vector_for_each (name, &folding.names)
        free(*name);
    vector_deinit(&folding.names);
    return error;
}
