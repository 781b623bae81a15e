// SPDX-License-Identifier: BSD-2-Clause
/*
 * Limits on the tables that are searched or swept, so that a small forged capture cannot take
 * hours. They grow with the file at a rate that no recording reaches. docs/internals/faults.md
 * lists them.
 */
#pragma once

#include "capture/reader.h"
#include "model/model.h"

struct capacity {
    struct capture_reader *reader;
    uint64_t records;
    uint64_t steps;
};

/* Ends the reading with an error if a limit has been passed. */
void capacity_check(struct capture_reader *reader, const struct model *model,
                    const struct record *record);

/*
 * Steps have a limit of their own, since even ones take only a few bytes of a real capture each.
 * Past it, this refuses the capture and returns false.
 */
bool capacity_take_step(struct capacity *capacity);

/* Call it for each record of the reading. */
static inline void capacity_note(struct capacity *capacity, const struct model *model,
                                 const struct record *record)
{
    if (++capacity->records % 1024 == 0 || record->kind == RECORD_SYSCALL_SUM)
        capacity_check(capacity->reader, model, record);
}
