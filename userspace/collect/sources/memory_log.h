// SPDX-License-Identifier: BSD-2-Clause
/* Writes readings of resident memory into a capture, less those that say nothing new. */
#pragma once

#include "capture/writer.h"

struct memory_log {
    struct capture_writer *writer;
    struct logged_process *processes;
};

/* A step has a figure only if a reading falls in it, so in some places a repeat is news. */
enum memory_repeats {
    DROP_REPEATS,
    KEEP_REPEATS,
};

void memory_log_deinit(struct memory_log *log);

/* Readings may come out of order. One of 0 bytes is no reading. */
void memory_log_add(struct memory_log *log, uint64_t time_ns, const struct memory_record *reading,
                    enum memory_repeats repeats);

void memory_log_end(struct memory_log *log, uint64_t time_ns, uint32_t pid);

/* For those whose end came before their last reading, or never. */
void memory_log_forget_gone(struct memory_log *log);
