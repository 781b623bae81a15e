// SPDX-License-Identifier: BSD-2-Clause
/* Turns the addresses in the probes' stacks into the text that formats/records.h describes. */
#pragma once

#include "collect/stacks/address_spaces.h"
#include "collect/stacks/loop_frames.h"
#include "formats/capture.h"

struct stack_text {
    size_t length;
    char text[CAPTURE_MAX_STRING_BYTES];
};

struct user_stacks {
    struct address_spaces *spaces;
    struct capture_writer *writer;
    bool has_reported_refusal;  /* the notice that the job's memory is unreadable was written */
    bool has_only_native_stack; /* no Python frames show what the current thread is doing */
    bool is_importing;          /* the current thread is importing a module */
    struct loop_frame_finder loop_frames;
    /* The frames of the current stack, without the interpreter's trampolines. */
    struct python_frame frames[PROBE_PYTHON_DEPTH];
    struct python_location locations[PROBE_PYTHON_DEPTH];
    struct stack_text python;
    struct stack_text native;
};

void user_stacks_deinit(struct user_stacks *stacks);

/*
 * Fills in the record's Python and native stacks, which are valid until the next call. `copy` may
 * be NULL.
 */
void name_user_stacks(struct user_stacks *stacks, const struct stack_event *event,
                      const struct python_frame *frames, const struct stack_copy *copy,
                      struct stack_record *record);

/*
 * For a mark of a fetch or an optimiser step, computes the mark's value from its Python frames; see
 * enum mark_kind.
 */
int64_t mark_value_from_frames(struct user_stacks *stacks, const struct mark_event *event,
                               const struct mark_frames *frames);
