// SPDX-License-Identifier: BSD-2-Clause
/* The files that the broker opens for a collector, and whose they may be. */
#pragma once

#include "collect/broker/broker_children.h"
#include "collect/files/process_files.h"

/* Whether the recording may take in a process that is already running. */
bool broker_may_adopt(const struct broker_settings *settings, uint32_t pid);

/* As process_file_open_at. EACCES unless the process is the served user's, if there is one. */
int broker_open_process_file(const struct broker_settings *settings,
                             const struct process_file *file);

struct opened_code {
    int fd;
    struct code_file_status status;
    bool has_reader; /* it took a job's rights to open, and may take its ids to read */
    struct identity reader;
};

/* Returns 0 or an errno, as code_file_open. If `may_copy`, it may give a copy in memory. */
int broker_open_code(const struct broker_settings *settings, struct code_location *location,
                     bool may_copy, struct opened_code *code);
