// SPDX-License-Identifier: BSD-2-Clause
/* Writes folded stacks: one line for each sample, as flamegraph.pl reads them. */
#include "export/profiles.h"

#include <inttypes.h>

#include "base/text.h"

struct folded_writer {
    const struct summary *summary;
    FILE *out;
    VECTOR(char *) names; /* formatted frames, by frame id */
};

/* The format has no quoting, so its separator, ";", is escaped as control characters are. */
static char *escape_field(const char *text)
{
    AUTO_FREE char *safe = text_for_terminal(text);
    char *folded = NULL;

    for (char *rest = safe; rest;)
        text_append(&folded, "\\x3b", strsep(&rest, ";"));
    return folded;
}

static char *format_frame(const struct flame_frame *frame)
{
    const char *file = frame->is_user_defined ? basename(frame->file) : frame->file;
    AUTO_FREE char *name = NULL;

    if (!file)
        name = copy_string(frame->function);
    else if (frame->line)
        name = format_string("%s (%s:%u)", frame->function, file, frame->line);
    else
        name = format_string("%s (%s)", frame->function, file);
    return escape_field(name);
}

static const char *cached_frame_name(struct folded_writer *writer, const struct flame_frame *frame)
{
    while (writer->names.count <= frame->id)
        vector_push(&writer->names, NULL);
    char **name = &writer->names.items[frame->id];

    if (!*name)
        *name = format_frame(frame);
    return *name;
}

static void put_stack(struct folded_writer *writer, const struct flame_stack *stack)
{
    size_t depth = stack->depth;
    AUTO_FREE const char **names = allocate(depth, sizeof(*names));

    for (; stack; stack = stack->caller)
        names[stack->depth - 1] = cached_frame_name(writer, stack->frame);
    for (size_t i = 0; i < depth; i++)
        fprintf(writer->out, ";%s", names[i]);
}

/*
 * If the sample is outside any loop, writes its thread's name. Otherwise writes its loop's number,
 * but only if the capture has several loops.
 */
static void put_thread_or_loop(const struct folded_writer *writer,
                               const struct flame_sample *sample)
{
    const struct summary *summary = writer->summary;

    if (!sample->loop) {
        bool has_name = sample->thread && sample->thread->name && *sample->thread->name;
        AUTO_FREE char *name = escape_field(has_name ? sample->thread->name : "thread");

        fprintf(writer->out, ";%s", name);
    } else if (summary->loops.count > 1) {
        const struct rank_loop *joined = summary_joined_loop(summary, sample->loop->loop);

        fprintf(writer->out, ";loop %td", sample->loop - summary->loops.items + 1);
        if (joined->has_rank)
            fprintf(writer->out, " (rank %u)", joined->rank.rank);
    }
}

/*
 * The step is the innermost frame, so that a flame graph merges all steps. The closing bracket
 * stops flamegraph.pl from reading the step's number as a second count.
 */
static void put_line(void *context, const struct flame_sample *sample)
{
    struct folded_writer *writer = context;
    FILE *out = writer->out;

    fputs(flame_state_names[sample->state], out);
    put_thread_or_loop(writer, sample);
    fprintf(out, ";%s", category_info[sample->cause].key);
    if (sample->stack)
        put_stack(writer, sample->stack);
    else
        fputs(";[no stack]", out);
    if (sample->resource) {
        AUTO_FREE char *resource = escape_field(sample->resource);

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
    struct folded_writer writer = {.summary = summary, .out = out};
    struct error *error = flames_read(summary, reader, &table, put_line, &writer);

    vector_for_each (name, &writer.names)
        free(*name);
    vector_deinit(&writer.names);
    return error;
}
