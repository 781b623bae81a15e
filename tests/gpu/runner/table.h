// SPDX-License-Identifier: BSD-2-Clause
/* The table of results. Each row is printed, and added to table.txt, as soon as it is known. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum outcome {
    PASSED,
    FAILED,
    NOTED, /* an answer to an open question, which can be neither right nor wrong */
    SKIPPED,
    OUTCOMES,
};
extern const char *const outcome_words[OUTCOMES];

/* Before the first fork. The counts are shared with children. */
void table_init(void);
unsigned table_count(enum outcome outcome);

PRINTF_LIKE(1, 2) void table_line(const char *format, ...);
PRINTF_LIKE(3, 4) void row(enum outcome outcome, const char *name, const char *format, ...);

#define expect(condition, ...) row((condition) ? PASSED : FAILED, __VA_ARGS__)

/* Takes the error. One gets a row: skipped if it is ETIME, and else failed. */
bool went_well(const char *name, struct error *error);
