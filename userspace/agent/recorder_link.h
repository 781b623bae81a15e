// SPDX-License-Identifier: BSD-2-Clause
/*
 * Spawns the recorder, and talks to it; see formats/recorder_protocol.h. It is not left as our
 * child, so the job's own wait() never meets it. Failures return -errno, and set the outcome.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "formats/recorder_protocol.h"

struct recorder_link {
    int fd;
    uint64_t cookie; /* the job may close our descriptor, and use its number again */
    pid_t pid;
};

int recorder_begin(struct recorder_link *link, const struct recorder_request *request,
                   struct recorder_reply *reply);

/* False if the recorder has gone, or does not answer. */
bool recorder_finish(struct recorder_link *link, bool saves, struct recorder_reply *reply);

/* Waits a moment for the recorder to exit. In a forked child, only close. */
void recorder_end(struct recorder_link *link);
void recorder_close(struct recorder_link *link);

/* This library's absolute path, or "". */
const char *own_library_path(void);
