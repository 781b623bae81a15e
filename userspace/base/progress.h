// SPDX-License-Identifier: BSD-2-Clause
/*
 * One line that says how far long work has come. It is shown only on a terminal, and only after
 * half a second, and is wiped afterwards. A process has one such line, and only its main thread may
 * use it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

/* Nothing is shown unless a command allows it, which starts the half second. */
void progress_allow(bool is_allowed);

struct progress {
    const char *verb;
    const char *subject; /* users' text; only the end of a path is shown */
    uint64_t total;      /* 0 if unknown; then `done` is shown as bytes */
};

/* It reads the clock, so call it for each buffer and not for each event. */
void progress_show(const struct progress *progress, uint64_t done);

/* Wipes the line. This must come before any other output. */
void progress_end(const struct progress *progress);
#define AUTO_PROGRESS CLEANUP(progress_end)

/* For a child that may have died with its line on the screen. */
void progress_wipe_for_child(void);
