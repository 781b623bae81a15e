// SPDX-License-Identifier: BSD-2-Clause
/*
 * A progress line on standard error. It is shown only on a terminal and only after half a second,
 * and is erased afterwards. A process has one such line, which only its main thread may use.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

/* Progress is off until a command allows it. The half second counts from this call. */
void progress_allow(bool is_allowed);

struct progress {
    const char *verb;
    const char *subject; /* may be untrusted; only the last component of a path is shown */
    uint64_t total;      /* in the unit of `done`; if 0, `done` is shown as bytes, not as a share */
};

/* This function reads the clock, so call it once per buffer, not once per event. */
void progress_show(const struct progress *progress, uint64_t done);

/* Erases the line. Call it before any other output. */
void progress_end(const struct progress *progress);
#define AUTO_PROGRESS CLEANUP(progress_end)

/* Erases a progress line that a child may have left on the screen when it died. */
void progress_erase_after_child(void);
