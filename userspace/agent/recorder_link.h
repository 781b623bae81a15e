// SPDX-License-Identifier: BSD-2-Clause
/*
 * Spawns the recorder and exchanges messages with it; see formats/recorder_protocol.h. The recorder
 * does not remain a child of the job, so the job's own wait() never sees it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "formats/recorder_protocol.h"

struct recorder_link {
    int fd;
    uint64_t cookie; /* SO_COOKIE, to detect that the job closed `fd` and reused its number */
    pid_t pid;
};

/* Returns 0, or -errno after setting the thread's error text (see last_result.h). */
int recorder_begin(struct recorder_link *link, const struct recorder_request *request,
                   struct recorder_reply *reply);

/*
 * Asks the recorder to stop, and to save the profile if `saves` is set or else discard it. Returns
 * false if the recorder has gone, or does not answer.
 */
bool recorder_finish(struct recorder_link *link, bool saves, struct recorder_reply *reply);

/*
 * Both close the link. recorder_end first waits briefly for the recorder to exit. A forked child
 * must use recorder_close.
 */
void recorder_end(struct recorder_link *link);
void recorder_close(struct recorder_link *link);

/* This library's absolute path, or "". */
const char *own_library_path(void);
