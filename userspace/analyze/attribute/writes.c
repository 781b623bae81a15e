// SPDX-License-Identifier: BSD-2-Clause
/* Tells checkpoints from logs by the size of the writes and by whether they repeat. */
#include "analyze/attribute/writes.h"

#define LARGE_WRITE_BYTES (256 << 10)
/*
 * If more frames than this separate the user's line from the write, that line is taken to run a
 * library's whole training loop, not a save.
 */
#define MAX_FRAMES_TO_WRITE 4

void write_patterns_deinit(struct write_patterns *patterns)
{
    id_set_deinit(&patterns->non_saving_functions);
}

/* A write by a worker or a helper is part of preparing input, so it is not the loop's own. */
static bool is_write_by_loop(uint32_t pid, const struct segment *segment)
{
    return segment->state == PATH_FILE_WRITE && segment->marked != ACTIVITY_INPUT &&
           (!segment->is_input || segment->thread->pid == pid);
}

static uint64_t bytes_written(const struct thread_past *past, struct period period)
{
    uint64_t size_bytes = 0;

    for (size_t i = vector_partition(&past->writes, old, old->time_ns < period.start_ns);
         i < past->writes.count && past->writes.items[i].time_ns <= period.end_ns; i++)
        size_bytes += past->writes.items[i].size_bytes;
    return size_bytes;
}

static void add_non_saving_functions(const segment_list *segments, struct period step,
                                     struct write_patterns *patterns)
{
    const struct stack *last = NULL;

    vector_for_each (segment, segments) {
        const struct stack *stack = segment->python;

        /* Skip samples from a neighbouring step, which may have saved a checkpoint. */
        if (!stack || stack == last || segment->seen_ns < step.start_ns ||
            segment->seen_ns > step.end_ns)
            continue;
        last = stack;
        for (const struct frame *frame = stack->frames; frame <= innermost(stack); frame++)
            if (frame->is_user_defined)
                id_set_add(&patterns->non_saving_functions, frame->id);
    }
}

static void find_saver(const struct stack *stack, struct write_patterns *patterns,
                       struct step_writes *writes)
{
    const struct frame *frame = stack_user_frame(stack);

    if (!frame || innermost(stack) - frame > MAX_FRAMES_TO_WRITE)
        return;
    writes->saving_line = patterns->saving_line = frame_line_id(frame);
    if (patterns->non_saving_functions.entries &&
        !id_set_has(&patterns->non_saving_functions, frame->id) && frame > stack->frames)
        writes->saver = frame;
}

struct step_writes examine_writes(const struct thread_window *window,
                                  const struct thread *step_thread, const segment_list *segments,
                                  struct write_patterns *patterns)
{
    struct step_writes writes = {
        .activity = ACTIVITY_LOGGING,
        .pid = step_thread->pid,
        .saving_line = patterns->saving_line,
    };
    struct period step = {segments->items[0].period.start_ns, vector_last(segments)->period.end_ns};
    const struct segment *longest = NULL;
    const char *last_file = patterns->last_file;
    uint64_t writing_ns = 0;

    vector_for_each (segment, segments) {
        if (!is_write_by_loop(writes.pid, segment) ||
            stack_activity(segment->step_python) > ACTIVITY_COMMUNICATION)
            continue;
        writing_ns += segment->lost_ns;
        if (!longest || segment->lost_ns > longest->lost_ns)
            longest = segment;
    }
    patterns->last_file = longest ? longest->resource : NULL;
    if (!longest || writing_ns < BRIEF_NS) {
        add_non_saving_functions(segments, step, patterns);
        return writes;
    }
    /*
     * A small write to the same file as in the previous step is a log. Quick writes are not
     * recorded, so the size is only a lower bound.
     */
    if (last_file && last_file == longest->resource &&
        bytes_written(thread_past_of(window, longest->thread), step) < LARGE_WRITE_BYTES) {
        writes.saving_line = patterns->saving_line = 0;
        add_non_saving_functions(segments, step, patterns);
        return writes;
    }
    writes.activity = ACTIVITY_CHECKPOINT;
    find_saver(longest->python, patterns, &writes);
    return writes;
}

enum activity write_activity(const struct step_writes *writes, const struct segment *segment)
{
    bool has_saved = writes->saving_line || writes->saver;
    const struct frame *frame = has_saved ? stack_user_frame(segment->python) : NULL;

    /*
     * Only the saving line or the saver's own code counts. The model does not, nor do other user
     * functions that the saver calls.
     */
    if (frame && segment->marked == ACTIVITY_OTHER && !stack_activity(segment->python) &&
        (frame_line_id(frame) == writes->saving_line ||
         (writes->saver && is_same_function(frame, writes->saver))))
        return ACTIVITY_CHECKPOINT;
    return is_write_by_loop(writes->pid, segment) ? writes->activity : ACTIVITY_OTHER;
}
