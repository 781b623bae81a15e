// SPDX-License-Identifier: BSD-2-Clause
/* Writes readings of resident memory into a capture, and drops redundant readings. */
#pragma once

#include "capture/writer.h"

struct memory_log {
    struct capture_writer *writer;
    struct logged_process *processes;
};

/*
 * What to do with a repeat: a reading that equals the previous one. A step has a memory figure only
 * if a reading falls within it, so some repeats are worth keeping.
 */
enum memory_repeats {
    DROP_REPEATS,
    KEEP_REPEATS,
};

void memory_log_deinit(struct memory_log *log);

/* Readings may arrive out of order. A reading of 0 bytes is ignored. */
void memory_log_add(struct memory_log *log, uint64_t time_ns, const struct memory_record *reading,
                    enum memory_repeats repeats);

/* Records that the process has exited. */
void memory_log_end(struct memory_log *log, uint64_t time_ns, uint32_t pid);

/* Forgets dead processes whose exit event was lost or arrived before their last reading. */
void memory_log_forget_gone(struct memory_log *log);
