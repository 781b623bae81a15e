// SPDX-License-Identifier: BSD-2-Clause
/*
 * A temporary file with each step's segments and an import's operators, in the order in which the
 * analysis produced them. A summary keeps only sums, so the outputs that need segments read them
 * back from here. The file holds pointers, and is valid only as long as the analysis that wrote it.
 */
#pragma once

#include <stdio.h>

#include "analyze/core/step.h"
#include "capture/reader.h"

/* A zeroed spool is closed, and ignores additions. A spool closes itself if a write fails. */
struct step_spool {
    FILE *file;
    uint64_t room_bytes;    /* how much more may be written */
    VECTOR(uint8_t) packed; /* scratch space for the step that is being added */
};

void step_spool_open(struct step_spool *spool);
void step_spool_deinit(struct step_spool *spool);

void step_spool_add_step(struct step_spool *spool, const struct loop *loop, const struct step *step,
                         const struct step_detail *detail);
void step_spool_add_operator(struct step_spool *spool, const struct record *record);
void step_spool_finish(struct step_spool *spool);

/* Whether a finished spool holds everything that was added. */
static inline bool step_spool_is_complete(const struct step_spool *spool)
{
    return spool->file != NULL;
}

/*
 * Reads a complete spool back, within the reader's memory limit. A step gets back only its period
 * and its detail's segments. An operator loses every string except its name.
 */
MUST_CHECK struct error *step_spool_read(const struct step_spool *spool,
                                         struct capture_reader *reader, step_sink *on_step,
                                         record_sink *on_operator, void *context);
